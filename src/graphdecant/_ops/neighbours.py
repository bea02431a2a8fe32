"""Nearest neighbours in near-linear time."""

from typing import Any

import numpy as np
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.tensors import tensor

EXACT_ROWS = 4096
LEAF_ROWS = 512
TREES = 3
FEW_NEIGHBOURS = 16
WHOLE_TREE_ROWS = 1 << 16
CELL_ROWS = 1 << 14
SAMPLES_PER_CELL = 128
MAX_DEPTH = 11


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
        similarities, indices = _exact_search(embedding, k)
        return indices, similarities
    rng = np.random.default_rng(seed)
    found: list[tuple[Any, ...]]
    if count <= WHOLE_TREE_ROWS:
        found = [(*_search_tree(embedding, k, rng), None) for _ in range(trees)]
    else:
        found = [_search_tree_by_cells(embedding, k, rng) for _ in range(trees)]

    def best(block: slice) -> tuple[torch.Tensor, torch.Tensor]:
        parts = [
            [part[block if positions is None else positions[block]] for part in tree]
            for *tree, positions in found
        ]
        indices, order = torch.cat([part[0] for part in parts], 1).sort(1)
        similarities = torch.cat([part[1] for part in parts], 1).gather(1, order)
        similarities[:, 1:].masked_fill_(indices[:, 1:] == indices[:, :-1], -torch.inf)
        similarities, top = similarities.topk(k)
        return indices.gather(1, top), similarities

    return map_blocks(best, row_blocks(count, 8 * trees * k, embedding.device))


def _search_tree(
    embedding: torch.Tensor, k: int, rng: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """What one tree finds."""
    count = len(embedding)
    indices = torch.empty(count, k, dtype=torch.long, device=embedding.device)
    similarities = embedding.new_empty(count, k)
    pending = [torch.arange(count, device=embedding.device)]
    while pending:
        members = pending.pop()
        rows = embedding.index_select(0, members)
        if len(members) > max(LEAF_ROWS, 4 * k):
            projections = (rows @ _split_direction(rows, rng)).cpu().numpy()
            pending += members[
                tensor(np.argpartition(projections, len(rows) // 2), rows.device)
            ].chunk(2)
        else:
            similarities[members], found = _exact_search(rows, k)
            indices[members] = members[found]
    return indices, similarities


def _search_tree_by_cells(
    embedding: torch.Tensor, k: int, rng: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """One tree whose top is grown on a sample, so that each cell below it is a block of a pass.

    The findings are in the cells' order. The third part is each row's place in it.
    """
    count, device = len(embedding), embedding.device
    cells = -(-count // max(CELL_ROWS, 16 * k))
    order = tensor(_cell_order(embedding, min(cells.bit_length(), MAX_DEPTH), rng), device)
    seed = int(rng.integers(2**62))

    def search(block: slice) -> tuple[torch.Tensor, torch.Tensor]:
        own = np.random.default_rng([seed, block.start])
        indices, similarities = _search_tree(embedding.index_select(0, order[block]), k, own)
        return order[block][indices], similarities

    cuts = [count * cell // cells for cell in range(cells + 1)]
    positions = torch.empty_like(order).index_copy_(0, order, torch.arange(count, device=device))
    indices, similarities = map_blocks(search, map(slice, cuts[:-1], cuts[1:]))
    return indices, similarities, positions


def _cell_order(embedding: torch.Tensor, depth: int, rng: np.random.Generator) -> np.ndarray:
    """The rows, leaf after leaf of a tree of this depth."""
    device = embedding.device
    drawn = np.sort(rng.integers(len(embedding), size=SAMPLES_PER_CELL << depth))
    groups, directions, medians = [embedding[tensor(drawn, device)]], [], []
    for rows in (groups[split] for split in range(2**depth - 1)):  # in the order of a heap
        directions.append(_split_direction(rows, rng))
        projections, order = (rows @ directions[-1]).sort()
        medians.append(projections[len(rows) // 2])
        groups += rows[order].chunk(2)
    planes, offsets = torch.stack(directions), torch.stack(medians)

    def leaves(block: slice) -> np.ndarray:
        rows = embedding[block]
        split = torch.zeros(len(rows), dtype=torch.long, device=device)
        for _ in range(depth):
            split = 2 * split + 1 + (planes[split].mul_(rows).sum(1) >= offsets[split])
        return split.short().cpu().numpy()

    blocks = row_blocks(len(embedding), 2 * embedding.shape[1], device)
    return np.argsort(map_blocks(leaves, blocks), kind="stable")


def _split_direction(rows: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """A noisy principal direction."""
    projections = rows @ tensor(rng.standard_normal(rows.shape[1], np.float32), rows.device)
    return (projections - projections.mean()) @ rows


def _exact_search(rows: torch.Tensor, k: int) -> tuple[torch.Tensor, torch.Tensor]:
    found = []
    for block in row_blocks(len(rows), len(rows), rows.device):
        products = rows[block] @ rows.T
        products.diagonal(block.start).fill_(-torch.inf)
        found.append(top_columns(products, k))
    return torch.cat([values for values, _ in found]), torch.cat(
        [positions for _, positions in found]
    )


def top_columns(products: torch.Tensor, k: int) -> tuple[torch.Tensor, torch.Tensor]:
    """`topk`, at the cost of `products`. A few rounds of NumPy's argmax beat it on the CPU."""
    if not products.is_cpu or k > FEW_NEIGHBOURS:
        return products.topk(k)
    table, rows = products.numpy(), np.arange(len(products))
    values, positions = np.empty((len(rows), k), table.dtype), np.empty((len(rows), k), np.int64)
    for turn in range(k):
        best = positions[:, turn] = table.argmax(1)
        values[:, turn], table[rows, best] = table[rows, best], -np.inf
    return tensor(values), tensor(positions)
