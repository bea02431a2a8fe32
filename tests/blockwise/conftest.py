import pytest


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """So that small arrays take many blocks."""
    monkeypatch.setattr("graphdecant._ops.blocks.BLOCK_VALUES", 20_000)


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    """Samples of a fixed size shrink with the blocks, or they would hide what grows."""
    monkeypatch.setattr("graphdecant.preprocessing.shift.SAMPLE_ROWS", (32, 32))
