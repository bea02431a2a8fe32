import pytest


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """So that small arrays take many blocks."""
    monkeypatch.setattr("graphdecant._ops.blocks.BLOCK_VALUES", 20_000)
