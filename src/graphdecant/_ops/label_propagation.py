"""Label propagation."""

from functools import partial

import numpy as np
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.sparse import SparseMatrix
from graphdecant._ops.tensors import tensor

ROUNDS = 5


def spread_labels(
    step: SparseMatrix, labels: np.ndarray, num_classes: int, rounds: int = ROUNDS
) -> torch.Tensor:
    """F ← min(0.9 Â F + 0.1 F, 1) from F = Y, restoring the rows where `labels` is not -1.

    Each round is a pass, so the result may be read-only.
    """
    blocks = step.blocks(num_classes)

    def restored(block: slice, rows: torch.Tensor) -> torch.Tensor:
        known = np.flatnonzero(labels[block] >= 0)
        places, classes = tensor(known, rows.device), tensor(labels[block][known], rows.device)
        return rows.index_fill_(0, places, 0).index_put_((places, classes), rows.new_ones(()))

    def start(block: slice) -> torch.Tensor:
        return restored(block, step.values.new_zeros(block.stop - block.start, num_classes))

    def spread(mass: torch.Tensor, block: slice) -> torch.Tensor:
        return restored(block, step.rows_times(block, mass).lerp_(mass[block], 0.1).clamp_(max=1))

    mass = map_blocks(start, blocks)
    for _ in range(rounds):
        mass = map_blocks(partial(spread, mass), blocks)
    return mass
