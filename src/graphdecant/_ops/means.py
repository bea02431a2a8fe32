"""Means over groups of rows."""

import torch

from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.logistic import Design


def group_means(rows: Design, group: torch.Tensor, count: int) -> torch.Tensor:
    """The mean row of each of `count` groups, none of them empty."""
    if isinstance(rows, torch.Tensor):
        sums = rows.new_zeros(count, rows.shape[1]).index_add_(0, group, rows)
    else:
        names = torch.arange(count, device=group.device)
        blocks = row_blocks(count, len(group) // 4)
        sums = torch.cat([(rows.T @ (group[:, None] == names[b]).float()).T for b in blocks])
    return sums / torch.bincount(group)[:, None]
