"""Label propagation."""

from functools import partial

import numpy as np
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.sparse import SparseMatrix
from graphdecant._ops.tensors import tensor

ROUNDS = 5


def propagate_labels(
    adj_norm: SparseMatrix, labels: np.ndarray, num_classes: int, rounds: int = ROUNDS
) -> torch.Tensor:
    """F ← min(0.9 Â F + 0.1 F, 1) from F = Y, restoring the rows where `labels` is not -1.

    Each round is a pass, so the result may be read-only.
    """
    blocks = adj_norm.blocks(num_classes)

    def clamped(block: slice, rows: torch.Tensor) -> torch.Tensor:
        known = np.flatnonzero(labels[block] >= 0)
        indices, classes = tensor(known, rows.device), tensor(labels[block][known], rows.device)
        return rows.index_fill_(0, indices, 0).index_put_((indices, classes), rows.new_ones(()))

    def start(block: slice) -> torch.Tensor:
        return clamped(block, adj_norm.values.new_zeros(block.stop - block.start, num_classes))

    def propagate(scores: torch.Tensor, block: slice) -> torch.Tensor:
        return clamped(
            block, adj_norm.matmul_rows(block, scores).lerp_(scores[block], 0.1).clamp_(max=1)
        )

    scores = map_blocks(start, blocks)
    for _ in range(rounds):
        scores = map_blocks(partial(propagate, scores), blocks)
    return scores
