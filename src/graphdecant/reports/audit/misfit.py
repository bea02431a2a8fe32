"""Rows of features that fit their place in the graph no better than another node's row would."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.adjacency import entry_rows, row_slice, row_sums, with_values
from graphdecant._ops.blocks import entry_blocks, row_blocks
from graphdecant._ops.decomposition import principal_directions
from graphdecant._ops.pairs import sparse_pair_dots
from graphdecant._utils.types import Features
from graphdecant.denoisers.posterior.mixture import Mixture
from graphdecant.teachers.validation import sample_indices

WIDTH = 64
NEIGHBOURS = 16
"""How many of a node's neighbours are compared with it one by one."""
FITTED_NODES = 10_000
FOLDS = 4
MIN_NODES = 100
MIN_AUC = 0.85
"""Where sound rows outrank swapped ones less often than this, a list would be mostly noise."""
MAX_SHARE = 0.35
"""More misfits than this are no outliers: the edges just say little about those rows."""
RIDGE = 30.0
"""In nodes."""


def misfit_probabilities(
    x: Features, adjacency: sp.csr_array, kinds: np.ndarray, is_filled: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The chance that each scaled row is another node's, and for each kind if that can be told.

    Rows are taken for a mixture of sound ones and ones drawn at random from their kind, as the
    default denoiser takes the edges. An empty row neither is judged nor speaks for a neighbour.
    """
    found, can_tell = np.zeros(len(kinds), np.float32), np.zeros(kinds.max() + 1, bool)
    if is_filled.sum() < MIN_NODES or not adjacency.nnz:
        return found, can_tell
    places = _Places.of(x, adjacency, is_filled, seed)
    for kind in range(len(can_tell)):
        nodes = np.flatnonzero((kinds == kind) & is_filled & (places.degrees > 0))
        if len(nodes) >= MIN_NODES and (chances := _judged(places, nodes, seed)) is not None:
            found[nodes], can_tell[kind] = chances, True
    return found, can_tell


def _judged(places: _Places, nodes: np.ndarray, seed: int) -> np.ndarray | None:
    """Each fold is judged by what the others lead one to expect, and swaps rows within itself."""
    # A stream of its own: rows that were swapped with the same seed must not be drawn again.
    rng = np.random.default_rng(seed).spawn(1)[0]
    folds = np.array_split(rng.permutation(len(nodes)), FOLDS)
    samples = [nodes[fold[: FITTED_NODES // FOLDS]] for fold in folds]
    models = [
        _Expectation.fit(places, np.concatenate(samples[:k] + samples[k + 1 :]))
        for k in range(FOLDS)
    ]

    def signals(shift: int) -> torch.Tensor:
        pairs = zip(models, samples, strict=True)
        return torch.cat(
            [own.signals(places, some, np.roll(some, shift)) for own, some in pairs], 1
        )

    mixture = Mixture.fit(signals(0), signals(1))
    auc = (mixture.separation - mixture.share / 2) / (1 - mixture.share)
    if auc < MIN_AUC or mixture.share > MAX_SHARE:
        return None

    def chances(model: _Expectation, some: np.ndarray) -> np.ndarray:
        def odds(block: slice) -> torch.Tensor:
            return mixture.log_odds(model.signals(places, some[block], some[block]))

        return (-map_blocks(odds, row_blocks(len(some), 4 * WIDTH))).sigmoid().numpy()

    found = np.empty(len(nodes), np.float32)
    for model, fold in zip(models, map(np.sort, folds), strict=True):
        found[fold] = chances(model, nodes[fold])
    return found


@dataclass(frozen=True, eq=False)
class _Places:
    """Each node's embedding, and the sum and the count of its filled neighbours' embeddings.

    Sparse rows are compared by direction. They have `norms`, and `commonness`: the product of two
    of those is the cosine that their rows would have by chance.
    """

    x: Features
    adjacency: sp.csr_array
    is_filled: np.ndarray
    embedding: np.ndarray
    sums: np.ndarray
    degrees: np.ndarray
    norms: np.ndarray
    commonness: np.ndarray

    @classmethod
    def of(cls, x: Features, adjacency: sp.csr_array, is_filled: np.ndarray, seed: int) -> _Places:
        filled = np.flatnonzero(is_filled)
        sample = x[filled[sample_indices(len(filled), FITTED_NODES, seed)]]
        sample = sp.csr_array(sample / _norms(sample)[:, None]) if sp.issparse(x) else sample
        directions = principal_directions(sample, WIDTH, seed).numpy()
        mean = sample.mean(0, dtype=np.float64).astype(np.float32)
        centre, usual = mean @ directions, _unit(mean[None])[0]

        def embedded(block: slice) -> tuple[np.ndarray, ...]:
            part, is_kept = x[block], is_filled[block, None]
            norms = _norms(part)
            if not sp.issparse(part):
                return (part @ directions - centre) * is_kept, norms, norms
            embedding = _unit(part @ directions / norms[:, None] - centre) * is_kept
            return embedding, norms, part @ usual / norms

        blocks = (
            row_blocks(*x.shape) if isinstance(x, np.ndarray) else entry_blocks(x.indptr, 4, WIDTH)
        )
        embedding, norms, commonness = map_blocks(embedded, blocks)

        def summed(block: slice) -> tuple[np.ndarray, np.ndarray]:
            part = row_slice(adjacency, block)
            counts = is_filled.take(part.indices).astype(np.float32)
            degrees = row_sums(counts, part.indptr).astype(np.float32)
            return with_values(part, counts) @ embedding, degrees

        sums, degrees = map_blocks(summed, entry_blocks(adjacency.indptr, 4, WIDTH))
        return cls(x, adjacency, is_filled, embedding, sums, degrees, norms, commonness)

    def some_neighbours(self, nodes: np.ndarray) -> sp.csr_array:
        """Ones for up to `NEIGHBOURS` of each node's filled ones, evenly spread. It has some."""
        part = self.adjacency[nodes]
        filled = part.indices[self.is_filled.take(part.indices)]
        degrees = self.degrees[nodes].astype(np.int64)
        counts = degrees.clip(max=NEIGHBOURS)
        indptr, rows = np.r_[0, counts.cumsum()], np.repeat(np.arange(len(nodes)), counts)
        steps = (np.arange(len(rows)) - indptr[rows]) * degrees[rows] // counts[rows]
        columns = filled[(degrees.cumsum() - degrees)[rows] + steps]
        return sp.csr_array((np.ones(len(rows), np.float32), columns, indptr), part.shape)

    def context(self, nodes: np.ndarray, near: sp.csr_array) -> tuple[np.ndarray, ...]:
        """Mean embeddings one and two steps away, without the node's own, and its degree."""
        degrees = self.degrees[nodes, None]
        shares = with_values(near, 1 / (self.degrees.take(near.indices) - np.float32(0.5)))
        second = shares @ self.sums - shares.sum(1)[:, None] * self.embedding[nodes]
        second /= degrees.clip(max=NEIGHBOURS) + 0.5
        shape = np.hstack([np.log1p(degrees), 1 / (1 + degrees), np.ones_like(degrees)])
        return self.sums[nodes] / (degrees + 0.5), second, shape

    def likeness(self, first: np.ndarray, second: np.ndarray, spread: float) -> np.ndarray:
        if not sp.issparse(self.x):
            gaps = self.embedding[first] - self.embedding[second]
            return -np.log(_dots(gaps, gaps) / spread + 0.01)
        cosines = sparse_pair_dots(self.x, first, second) / self.norms[first] / self.norms[second]
        return np.sqrt(abs(cosines)) - np.sqrt(
            abs(self.commonness[first] * self.commonness[second])
        )


@dataclass(frozen=True, eq=False)
class _Expectation:
    """A ridge regression of the embedding on the context, and what whitens it and its errors."""

    weights: np.ndarray
    whitens_errors: np.ndarray
    whitens_rows: np.ndarray
    centre: np.ndarray
    spread: float

    @classmethod
    def fit(cls, places: _Places, nodes: np.ndarray) -> _Expectation:
        context = np.hstack(places.context(nodes, places.some_neighbours(nodes))).astype(float)
        centre = places.embedding[nodes].mean(0)
        rows, gram = places.embedding[nodes] - centre, context.T @ context
        ridge = np.diag(gram.diagonal() * RIDGE / len(nodes) + 1e-6)
        weights = np.linalg.solve(gram + ridge, context.T @ rows)
        errors = rows - context @ weights
        spread = float(_dots(rows, rows).mean()) + 1e-12
        floor = 1e-3 * spread / rows.shape[1] * np.eye(rows.shape[1])
        whiteners = (
            np.linalg.cholesky(np.linalg.inv(part.T @ part / len(nodes) + floor))
            for part in (errors, rows.astype(float))
        )
        small = [part.astype(np.float32) for part in (weights, *whiteners)]
        return cls(small[0], small[1], small[2], centre, spread)

    def signals(self, places: _Places, nodes: np.ndarray, donors: np.ndarray) -> torch.Tensor:
        """Signals × nodes: how well each donor's row would fit in that node's place."""
        near = places.some_neighbours(nodes)
        first, second, shape = places.context(nodes, near)
        expected = np.hstack([first, second, shape]) @ self.weights
        rows = places.embedding[donors] - self.centre
        whitened = (
            (rows - expected) @ self.whitens_errors,
            rows @ self.whitens_rows,
            expected @ self.whitens_rows,
        )
        likeness = places.likeness(donors[entry_rows(near)], near.indices, self.spread)
        starts, degrees = near.indptr[:-1], places.degrees[nodes]
        found = np.stack(
            [
                *(np.log(_dots(part, part) / part.shape[1] + 0.03) for part in whitened),
                *(_dots(_unit(rows), _unit(part)) for part in (expected, first, second)),
                np.add.reduceat(likeness, starts) / (np.diff(near.indptr) + 0.5),
                np.maximum.reduceat(likeness, starts),
            ]
        )
        say = degrees / (degrees + 2)  # few neighbours prove little
        return torch.from_numpy(np.r_[found, found * say, [say, say**2]].astype(np.float32))


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", first, second)


def _norms(rows: Features) -> np.ndarray:
    squares = (
        _dots(rows, rows) if isinstance(rows, np.ndarray) else row_sums(rows.data**2, rows.indptr)
    )
    return np.sqrt(squares).clip(1e-12).astype(np.float32)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / _norms(rows)[:, None]
