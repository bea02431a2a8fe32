"""Nearest neighbours that further rows change only near themselves, whatever the rows' order.

A row's code is its side of some fixed planes. Rows are split by bit after bit of it until a bucket
is small, and the search is exact within the buckets of a few such codes.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

import numpy as np
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.blocks import row_blocks, uneven_blocks
from graphdecant._ops.growing import GrowingArray
from graphdecant._ops.neighbours import EXACT_ROWS, top_columns
from graphdecant._ops.tensors import tensor

BUCKET_ROWS = 512
CODES = 3
BITS = 62
GRID = 2048
"""Unit rows are rounded to whole multiples of its inverse. Their dot products are then exact in
float32, so that no order of summing can settle a tie."""
NOBODY = np.iinfo(np.int64).min
_LAST_ROW = (1 << 31) - 1


def bucket_neighbours(embedding: torch.Tensor, k: int) -> np.ndarray:
    """For each unit row, the keys of the k other rows of largest dot product, best first."""
    count = len(embedding)
    if count <= EXACT_ROWS:
        rows = np.arange(count)
        blocks = row_blocks(count, count, embedding.device)
        return map_blocks(lambda block: _best(embedding, rows[block], rows, k), blocks)
    codes = _codes(embedding)
    found = [_search_all(embedding, codes[:, one], k) for one in range(CODES)]

    def best(block: slice) -> np.ndarray:
        return _merged([keys[places[block]] for keys, places in found])

    return map_blocks(best, row_blocks(count, 4 * CODES * k))


def unpacked(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that keys stand for, and whether each is there and has a positive dot product."""
    is_alike = keys >> 32 > 0
    return np.where(is_alike, _LAST_ROW - (keys & _LAST_ROW), 0), is_alike


class GrowingNeighbours:
    """Keeps `keys` as `bucket_neighbours` gives them, while rows are added."""

    def __init__(self, embedding: torch.Tensor, keys: np.ndarray) -> None:
        self.keys = GrowingArray(keys)
        self._index(embedding)

    def _index(self, embedding: torch.Tensor) -> None:
        self.is_exact = len(embedding) <= EXACT_ROWS
        self.codes = GrowingArray(self._codes(embedding))
        self.buckets = [_Buckets(codes, self.is_exact) for codes in self.codes.values.T]

    def _codes(self, rows: torch.Tensor) -> np.ndarray:
        return np.zeros((len(rows), 1), np.int64) if self.is_exact else _codes(rows)

    def add(self, embedding: torch.Tensor) -> np.ndarray:
        """`embedding` has all rows. Returns those whose neighbours may have changed."""
        new, k = np.arange(len(self.keys), len(embedding)), self.keys.values.shape[1]
        self.keys.extend(len(new), NOBODY)
        keys = self.keys.values
        if self.is_exact and len(embedding) > EXACT_ROWS:
            self._index(embedding)
            keys[:] = bucket_neighbours(embedding, k)
            return np.arange(len(keys))
        self.codes.extend(len(new), self._codes(embedding[len(keys) - len(new) :]))
        parts = list(zip(self.buckets, self.codes.values.T, strict=True))
        parted = [buckets.add(codes, new) for buckets, codes in parts]
        again = np.unique(np.concatenate([new, *parted]))
        keys[again], changed = NOBODY, [again]
        for buckets, codes in parts:
            for rows, members in buckets.groups(codes, again):
                found = [(rows, _best(embedding, rows, members, k))]
                if len(joined := rows[rows >= new[0]]):
                    found.append((members, _best(embedding, members, joined, k)))
                for some, offered in found:
                    gains = offered[:, 0] > keys[some, -1]
                    changed.append(some[gains])
                    keys[changed[-1]] = _merged([keys[changed[-1]], offered[gains]])
        return np.unique(np.concatenate(changed))


class _Buckets:
    """Sorted rows for each range of codes."""

    def __init__(self, codes: np.ndarray, is_one: bool) -> None:
        self.limit = np.inf if is_one else BUCKET_ROWS
        ranges = list(_ranges(codes, np.arange(len(codes)), 0, BITS, self.limit))
        self.lows = np.array([low for low, _, _ in ranges])
        self.ranges = ranges

    def _of(self, codes: np.ndarray, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        places = self.lows.searchsorted(codes[rows], "right") - 1
        order = np.argsort(places, kind="stable")
        used, starts = np.unique(places[order], return_index=True)
        return zip(used.tolist(), np.split(rows[order], starts[1:]), strict=False)

    def add(self, codes: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Returns the rows of the buckets that had to be split."""
        parted = [new[:0]]
        for place, rows in reversed(list(self._of(codes, new))):
            low, bits, members = self.ranges[place]
            found = list(_ranges(codes, np.r_[members, rows], low, bits, self.limit))
            self.ranges[place : place + 1] = found
            parted += [members] * (len(found) > 1)
        if len(parted) > 1:
            self.lows = np.array([low for low, _, _ in self.ranges])
        return np.concatenate(parted)

    def groups(self, codes: np.ndarray, rows: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """Some of the sorted `rows`, and all that they share a bucket with."""
        for place, own in self._of(codes, rows):
            for members in _pieces(self.ranges[place][2], self.limit):
                if len(some := own[(own >= members[0]) & (own <= members[-1])]):
                    yield some, members


def _ranges(
    codes: np.ndarray, rows: np.ndarray, low: int, bits: int, limit: float
) -> Iterator[tuple[int, int, np.ndarray]]:
    """In order, each bucket's lowest code, the bits that are open within it, and its rows."""
    if len(rows) <= limit or not bits:
        yield low, bits, rows
        return
    middle = low + (1 << bits - 1)
    is_high = codes[rows] >= middle
    yield from _ranges(codes, rows[~is_high], low, bits - 1, limit)
    yield from _ranges(codes, rows[is_high], middle, bits - 1, limit)


def _pieces(members: np.ndarray, limit: float) -> list[np.ndarray]:
    """Rows that no plane parts are nearly equal, so any of them will do as neighbours."""
    step = int(min(limit, max(len(members), 1)))
    return [members[start : start + step] for start in range(0, len(members), step)]


def _search_all(embedding: torch.Tensor, codes: np.ndarray, k: int) -> tuple[np.ndarray, ...]:
    """The keys, bucket after bucket, and each row's place in that order."""
    ranges = _ranges(np.array(codes), np.arange(len(codes)), 0, BITS, BUCKET_ROWS)
    buckets = [piece for _, _, rows in ranges for piece in _pieces(rows, BUCKET_ROWS)]
    order, sizes = np.concatenate(buckets), np.array(list(map(len, buckets)))
    starts = np.r_[0, np.cumsum(sizes)]

    def search(block: slice) -> np.ndarray:
        own = (order[starts[one] : starts[one + 1]] for one in range(block.start, block.stop))
        return np.concatenate([_best(embedding, rows, rows, k) for rows in own])

    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return map_blocks(search, uneven_blocks(sizes * 128), starts), places


def _rounded(rows: torch.Tensor) -> torch.Tensor:
    return (rows * GRID).round_()


@cache
def _planes(width: int) -> np.ndarray:
    """Whole numbers too. They lean on the first columns, which vary most."""
    normals = np.random.default_rng(0).standard_normal((width, CODES * BITS))
    return np.round(64 * normals / np.arange(1, width + 1)[:, None] ** 0.5).astype(np.float32)


def _codes(embedding: torch.Tensor) -> np.ndarray:
    planes = tensor(_planes(embedding.shape[1]), embedding.device)

    def codes(block: slice) -> np.ndarray:
        sides = np.zeros((block.stop - block.start, CODES, 64), bool)
        found = (_rounded(embedding[block]) @ planes > 0).cpu().numpy()
        sides[:, :, -BITS:] = found.reshape(-1, CODES, BITS)
        return np.packbits(sides, 2).view(">i8")[:, :, 0].astype(np.int64)

    return map_blocks(codes, row_blocks(len(embedding), CODES * BITS, embedding.device))


def _best(embedding: torch.Tensor, rows: np.ndarray, members: np.ndarray, k: int) -> np.ndarray:
    """The keys of each row's best among the sorted `members`. Of equals, the first row wins."""
    first, second = (
        _rounded(embedding.index_select(0, tensor(part, embedding.device)))
        for part in (rows, members)
    )
    products = (first @ second.T).cpu()
    places = members.searchsorted(rows).clip(max=len(members) - 1)
    own = np.flatnonzero(members[places] == rows)
    products.numpy()[own, places[own]] = -np.inf
    values, columns = (part.numpy() for part in top_columns(products, min(k, len(members))))
    keys = np.full((len(rows), k), NOBODY)
    found = values.clip(0).astype(np.int64) << 32 | _LAST_ROW - members[columns]
    keys[:, : values.shape[1]] = np.where(values > 0, found, NOBODY)
    return keys


def _merged(parts: list[np.ndarray]) -> np.ndarray:
    """The best distinct keys of each row, as many as one part has."""
    keys = np.sort(np.hstack(parts))
    keys[:, :-1][keys[:, :-1] == keys[:, 1:]] = NOBODY
    return np.ascontiguousarray(np.sort(keys)[:, : -parts[0].shape[1] - 1 : -1])
