"""Nearest neighbours in near-linear time."""

import numpy as np
import torch

from graphdecant.kernels.blocks import row_blocks
from graphdecant.kernels.tensors import tensor

EXACT_ROWS = 4096
LEAF_ROWS = 512
TREES = 3


def nearest_neighbours(
    embedding: torch.Tensor, k: int, seed: int = 0, *, trees: int = TREES
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each row's k other rows of largest dot product, best first, and those dot products.

    The search is exact up to `EXACT_ROWS` rows. Beyond that it is exact within the leaves of
    several trees that split the rows at the median of a direction in which they vary. With k or
    fewer rows, there are fewer columns.
    """
    count = len(embedding)
    k = min(k, count - 1)
    if count <= max(EXACT_ROWS, 4 * k):
        similarities, indices = _best_within(embedding, k)
        return indices, similarities
    rng = np.random.default_rng(seed)
    indices = torch.empty(count, trees, k, dtype=torch.long, device=embedding.device)
    similarities = embedding.new_empty(count, trees, k)
    for tree in range(trees):
        pending = [torch.arange(count, device=embedding.device)]
        while pending:
            members = pending.pop()
            rows = embedding.index_select(0, members)
            if len(members) > max(LEAF_ROWS, 4 * k):
                pending += members[_split_order(rows, rng)].chunk(2)
            else:
                similarities[members, tree], found = _best_within(rows, k)
                indices[members, tree] = members[found]
    indices, order = indices.flatten(1).sort(1)
    similarities = similarities.flatten(1).gather(1, order)
    similarities[:, 1:].masked_fill_(indices[:, 1:] == indices[:, :-1], -torch.inf)
    similarities, best = similarities.topk(k)
    return indices.gather(1, best), similarities


def _split_order(rows: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """An order whose two halves lie on either side of a noisy principal direction."""
    heights = rows @ tensor(rng.standard_normal(rows.shape[1], np.float32), rows.device)
    heights = rows @ ((heights - heights.mean()) @ rows)
    return tensor(np.argpartition(heights.cpu().numpy(), len(rows) // 2), rows.device)


def _best_within(rows: torch.Tensor, k: int) -> tuple[torch.Tensor, torch.Tensor]:
    found = []
    for block in row_blocks(len(rows), len(rows)):
        products = rows[block] @ rows.T
        products.diagonal(block.start).fill_(-torch.inf)
        found.append(products.topk(k))
    return torch.cat([top.values for top in found]), torch.cat([top.indices for top in found])
