"""Searching for the edge weighting under which a linear model validates best."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._blockwise.threads import thread_map
from graphdecant._blockwise.workspace import IN_MEMORY, using
from graphdecant._ops.adjacency import entry_slice
from graphdecant._ops.blocks import entry_blocks, row_blocks
from graphdecant._ops.logistic import Linear
from graphdecant._ops.sampling import distinct, picked_entries
from graphdecant._ops.sparse import Matrix, SparseMatrix, select_rows
from graphdecant._ops.tensors import gather, tensor
from graphdecant._utils.openmp import single_threaded
from graphdecant.denoisers.posterior.edges import EdgeScores
from graphdecant.denoisers.posterior.mixture import CLEAN
from graphdecant.denoisers.posterior.weighting import (
    KEEP_ALL,
    SOLID,
    EdgeWeighting,
    Evidence,
    EvidenceTable,
)
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.extension import has_few_labels
from graphdecant.teachers.linear import features_of
from graphdecant.teachers.validation import Validator

GRID: dict[str, tuple[float, ...]] = {
    "gain": (0.0, 0.03, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 16.0),
    "cutoff": (KEEP_ALL, -2.0, 0.0, 2.0, 4.0),
    "agreement": (0.0, 0.5, 1.0, 2.0),
    "given": (0.0, 0.5, 1.0),
    "neighbours": (0.0, 0.04, 0.1, 0.3),
}
SPARSE_DEGREE = 6.0
"""Feature neighbours are tried only below this mean of trusted edges; the search is dear."""
UNWEIGHTED_SAY = 0.15
"""A point of a GCN's is given up only for seven points of the layers that take no weights."""
MAX_ENTRIES = 3_000_000
FEWER_NODES = 2000
"""Where two hops from the validation nodes read more entries, this many nodes validate, and the
neighbours of the busiest are sampled."""


@single_threaded()
def tune_weighting(task: Task, edges: EdgeScores, models: list[Linear]) -> EdgeWeighting:
    """Coordinate ascent on the grid. A setting scores as the best of the `models`' smoothed logits.

    `edges` are those of the task's validation graph.
    """
    sparse = tries_neighbours(task, edges)
    names = [name for name in GRID if name != "neighbours" or sparse]
    names = [name for name in names if name != "given" or edges.is_weighted]
    validator = Validator.of(task)
    if _reach(edges.adjacency, validator.nodes) > MAX_ENTRIES:
        validator = Validator(task, FEWER_NODES)
    best = EdgeWeighting(neighbours=0.1 if sparse else 0.0)
    hops = TwoHops(edges, best.feature_neighbours(edges) if sparse else None, validator.nodes)
    logits = _logits(features_of(task, task.validation), hops.sources, models)

    @cache
    def validated(weighting: EdgeWeighting) -> float:
        parts = hops.smooth(weighting, logits).chunk(len(models), 1)
        return max(thread_map(validator.score, parts, logits.device))

    def score(weighting: EdgeWeighting) -> float:
        return validated(weighting) + UNWEIGHTED_SAY * validated(_Unweighted.of(weighting))

    def climb(best: EdgeWeighting, rivals: list[EdgeWeighting]) -> EdgeWeighting:
        leader = max(rivals, key=score)
        return leader if score(leader) > score(best) + validator.resolution else best

    no_edges = EdgeWeighting(gain=0.0)
    starts = [
        best,
        no_edges,
        EdgeWeighting(gain=0.25),
        EdgeWeighting(gain=0.5, neighbours=0.04)
        if sparse
        else EdgeWeighting(gain=16.0, cutoff=4.0),
        EdgeWeighting(gain=0.03),
        replace(best, cutoff=KEEP_ALL),
        replace(best, gain=0.5, agreement=1.0, min_belief=SOLID),
    ]
    if edges.model.final.is_blind:  # such edges must prove their worth
        best = no_edges
    best = climb(best, starts + [EdgeWeighting(given=0.0)] * edges.is_weighted)
    previous = None
    while best != previous:
        previous = best
        for name in names:
            place = GRID[name].index(getattr(best, name))
            beside = GRID[name][max(place - 1, 0) : place + 2]
            moves: list[dict[str, Any]] = [{name: value} for value in beside]
            best = climb(best, [replace(best, **move) for move in moves])
    if best.is_selective:  # faint edges stay listed only if a GCN clearly gains
        best = climb(replace(best, min_belief=SOLID), [replace(best, min_belief=0.0)])
    return best.calibrated(edges)


def tries_neighbours(task: Task, edges: EdgeScores) -> bool:
    """Whether joining nodes to their nearest by features is among the choices."""
    # Added neighbours blur the means that a number depends on, for layers that take no weights.
    sparse = edges.trusted_degrees.mean() < SPARSE_DEGREE and task.target.task != "regression"
    # With few labels, they would make the extension of those labels echo its own errors.
    return sparse and not (has_few_labels(task) and edges.model.final.share < CLEAN)


class _Unweighted(EdgeWeighting):
    """The same edges as a layer sees them that takes no weights."""

    @classmethod
    def of(cls, weighting: EdgeWeighting) -> _Unweighted:
        gain, neighbours = float(weighting.gain > 0), float(weighting.neighbours > 0)
        if not weighting.min_belief:  # these two then change weights only
            weighting = replace(weighting, agreement=0.0, cutoff=min(weighting.cutoff, 0.0))
        return cls(**vars(replace(weighting, gain=gain, neighbours=neighbours, given=0.0)))

    def belief(self, evidence: Evidence) -> torch.Tensor:
        return super().belief(evidence).sign_()


def _reach(adjacency: sp.csr_array, nodes: np.ndarray) -> int:
    """The entries that two hops from `nodes` read, at least."""
    places = picked_entries(adjacency, nodes, MAX_ENTRIES).places
    near = distinct(adjacency.indices[places], adjacency.shape[0])[0]
    return int(np.diff(adjacency.indptr)[near].sum())


def _logits(x: Matrix, nodes: np.ndarray, models: list[Linear]) -> torch.Tensor:
    """The models' logits for `nodes`, side by side."""
    batch = Linear(torch.cat([m.weight for m in models], 1), torch.cat([m.bias for m in models]))
    blocks = row_blocks(len(nodes), max(batch.bias.numel(), 128), x.device)
    return map_blocks(lambda block: batch.logits(select_rows(x, nodes[block])).flatten(1), blocks)


class TwoHops:
    """Rows `nodes` of Â² under any weighting, on the columns `sources`."""

    def __init__(self, edges: EdgeScores, near: sp.csr_array | None, nodes: np.ndarray) -> None:
        self.edges, self.table = edges, EvidenceTable.of(edges)
        self.outer = _Hop(self.table, near, nodes, MAX_ENTRIES // 8)
        self.inner = _Hop(self.table, near, self.outer.columns, MAX_ENTRIES)
        self.sources = self.inner.columns
        added = np.zeros(len(self.sources)) if near is None else np.diff(near.indptr)[self.sources]
        device = edges.log_odds.device
        self._added = tensor(added.astype(np.float32), device)
        self._known: dict[EdgeWeighting, tuple[EdgeWeighting, torch.Tensor]] = {}

    def smooth(self, weighting: EdgeWeighting, values: torch.Tensor) -> torch.Tensor:
        """`values` has a row for each of the `sources`."""
        plain = replace(weighting, gain=1.0, neighbours=0.0)  # these two only scale the degrees
        if plain not in self._known:
            calibrated = plain.calibrated(self.edges)
            self._known[plain] = calibrated, self._degrees(calibrated)
        calibrated, degrees = self._known[plain]
        weighting = replace(weighting, unit=calibrated.unit)
        scale = (1 + weighting.gain * degrees + weighting.neighbours * self._added).rsqrt_()
        return self.outer.times(
            weighting, scale[self.inner.own], self.inner.times(weighting, scale, values)
        )

    def _degrees(self, weighting: EdgeWeighting) -> torch.Tensor:
        table, device = self.table, self.table.log_odds.device
        adjacency, numbers = table.numbering.adjacency, table.entry_edges
        of_edges = map_blocks(lambda b: weighting.weights(table.of_edges(b)), table.blocks())

        def degrees(block: slice) -> torch.Tensor:
            edges = tensor(numbers[entry_slice(adjacency, block)], device)
            weights = of_edges.index_select(0, edges)
            lengths = tensor(np.diff(adjacency.indptr[block.start : block.stop + 1]), device)
            return torch.segment_reduce(weights, "sum", lengths=lengths, unsafe=True)

        everywhere = map_blocks(degrees, entry_blocks(adjacency.indptr, 8, 8, device))
        return everywhere[tensor(self.sources, device)]


class _Hop:
    """Some rows of the edges, the feature neighbours and the self-loops."""

    def __init__(
        self, table: EvidenceTable, near: sp.csr_array | None, rows: np.ndarray, limit: int
    ) -> None:
        matrices = [table.numbering.adjacency] + ([] if near is None else [near])
        picks = [picked_entries(matrix, rows, limit) for matrix in matrices]
        reached = [m.indices.take(pick.places) for m, pick in zip(matrices, picks, strict=True)]
        self.columns, places = distinct(np.concatenate([rows, *reached]), matrices[0].shape[0])
        own, *ends = np.split(places, np.cumsum([len(part) for part in (rows, *reached)])[:-1])
        device, shape = table.log_odds.device, (len(rows), len(self.columns))
        self.own = tensor(own, device)
        self.edges, *self.added = (
            SparseMatrix(sp.csr_array((pick.boost, end, pick.indptr), shape), device)
            for pick, end in zip(picks, ends, strict=True)
        )
        self.evidence = table.of_entries(picks[0].places)

    def times(
        self, weighting: EdgeWeighting, scale: torch.Tensor, values: torch.Tensor
    ) -> torch.Tensor:
        """The normalised rows times `values`. `scale` is D^-½ of the columns."""

        def part(matrix: SparseMatrix, block: slice, weights: torch.Tensor | float) -> torch.Tensor:
            columns = matrix.indices[entry_slice(matrix.matrix, block)]
            return matrix.matmul_rows(block, values, scale.index_select(0, columns).mul_(weights))

        def rows(block: slice) -> torch.Tensor:
            entries, own = entry_slice(self.edges.matrix, block), self.own[block]
            evidence = Evidence._make(e if e is None else e[entries] for e in self.evidence)
            summed = part(self.edges, block, weighting.weights(evidence))
            for matrix in self.added if weighting.neighbours else ():
                summed += part(matrix, block, weighting.neighbours)
            own_scale = scale.index_select(0, own)[:, None]
            return summed.addcmul_(gather(values, own), own_scale).mul_(own_scale)

        blocks = entry_blocks(self.edges.matrix.indptr, 8, 4 * values.shape[1], values.device)
        with using(IN_MEMORY):
            return map_blocks(rows, blocks)
