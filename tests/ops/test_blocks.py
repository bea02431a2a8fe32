import pytest
import torch

from graphdecant._ops import blocks
from graphdecant._ops.tensors import CPU


@pytest.mark.parametrize("rows", [0, 1, 10, 11])
@pytest.mark.parametrize("width", [0, 2, 50])
def test_blocks_cover_each_row_once_and_stay_within_their_size(rows, width, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 10)
    parts = [range(block.start, block.stop) for block in blocks.row_blocks(rows, width)]
    assert [row for part in parts for row in part] == list(range(rows))
    assert all(len(part) == 1 or 0 <= len(part) * width <= 10 for part in parts)
    table = torch.arange(3.0 * rows).reshape(rows, 3)
    stacked = blocks.map_rows(lambda block: 2 * table[block], rows, 3, CPU, working_width=width)
    assert torch.equal(stacked, 2 * table)
