"""A node and its neighbourhood as one row of a table. No label is read here."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.adjacency import row_slice, row_sums
from graphdecant._ops.blocks import entry_blocks, row_blocks
from graphdecant._ops.decomposition import SAMPLE_ROWS, principal_directions
from graphdecant._ops.hops import ANY, Path
from graphdecant._ops.sparse import as_matrix, product
from graphdecant._ops.tensors import dense, tensor, to_format
from graphdecant._utils.types import State
from graphdecant.data.graph import Graph
from graphdecant.models.auto.walker import Walker
from graphdecant.models.matrices import filled_columns, relation_kinds
from graphdecant.models.training_data import TrainingData
from graphdecant.preprocessing.edge_weights import is_unweighted

MAX_WIDTH = 128
PRINCIPAL_WIDTH = 64
"""Wider features are read through this many principal components."""
NARROW = 32
"""Up to this many columns get two more hops, and their spread and range among the neighbours."""
SPARE_COLUMNS = 128
"""For short paths in which the linear search found nothing, and again for spreads and ranges."""
FEW_RELATIONS = 4

Columns = list[torch.Tensor]
"""Matrices of one row a node, which stand side by side. Only some rows are ever joined."""


@dataclass(frozen=True)
class Reading:
    """How the table reads the features of one kind of node.

    Attributes:
        columns: the features that the kind has; None for the only kind.
        basis: those × components, if they are many.
        paths: along which their means reach a node.
        detailed: the relations among which they also give differences, spreads and ranges.
    """

    kind: int
    width: int
    columns: np.ndarray | None
    basis: np.ndarray | None
    paths: list[Path]
    detailed: list[int]

    def start(self, graph: Graph) -> torch.Tensor:
        """Zero for the other kinds."""
        x, kinds, columns, basis = graph.x, graph.kinds, self.columns, self.basis
        if columns is None:
            if basis is None:
                return tensor(to_format(x, sparse=False))
            return product(as_matrix(x), tensor(basis))

        def rows(block: slice) -> torch.Tensor:
            found = np.zeros((block.stop - block.start, self.width), np.float32)
            own = np.flatnonzero(kinds[block] == self.kind)
            part = x[own + block.start][:, columns]
            found[own] = dense(part) if basis is None else part @ basis
            return torch.from_numpy(found)

        return map_blocks(rows, row_blocks(len(kinds), self.width + x.size // len(kinds)))


@dataclass(frozen=True)
class Statistics:
    """The table's columns. For one relation: X, MX, M²X, …, the log degree and its mean.

    Attributes:
        kinds: those that have labels, and so rows.
        degrees: the relations in which a node's own degree is read.
        are_weighted: whether the sum of the weights stands beside each degree.
    """

    readings: list[Reading]
    kinds: list[int]
    degrees: list[int]
    are_weighted: bool = False

    @classmethod
    def plain(cls, width: int, basis: np.ndarray | None) -> Statistics:
        width = width if basis is None else basis.shape[1]
        is_narrow = width <= NARROW
        paths = [(ANY,) * hops for hops in range(5 if is_narrow else 3)]
        return cls([Reading(0, width, None, basis, paths, [ANY] * is_narrow)], [0], [ANY])

    @classmethod
    def fit(cls, data: TrainingData) -> Statistics:
        graph, kinds = data.graph, data.labelled_kinds.tolist()
        if len(graph.kind_names) == 1:
            merged = cls.plain(graph.num_features, _basis(graph.x, data.seed))
            if not graph.is_relational:
                return merged
            readings = merged.readings
        else:
            readings = [
                _reading(graph, kind, np.flatnonzero(own), kind in kinds, data.seed)
                for kind, own in enumerate(filled_columns(graph))
            ]
        first = _add_paths(readings, graph, kinds, data.useful_paths)
        used = [reading for reading in readings if reading.paths]
        return cls(used, kinds, [ANY, *first], not is_unweighted(graph))

    def state(self) -> State:
        return vars(self) | {"readings": [vars(reading) for reading in self.readings]}

    @classmethod
    def from_state(cls, state: State) -> Statistics:
        readings = [r | {"paths": list(map(tuple, r["paths"]))} for r in state["readings"]]
        restored: State = state | {"readings": [Reading(**reading) for reading in readings]}
        return cls(**restored)

    def components(self) -> list[slice]:
        """The table's blocks of principal components."""
        found, start = [], 0
        for reading in self.readings:
            for _ in reading.paths:
                found += [slice(start, start + reading.width)] * (reading.basis is not None)
                start += reading.width
        return found

    def columns(self, walker: Walker) -> Columns:
        columns, details = [], []
        for reading in self.readings:
            paths = list(dict.fromkeys([(), *reading.paths]))
            found = walker.means(f"kind {reading.kind}", reading.start, paths)
            means = dict(zip(paths, found, strict=True))
            columns += [means[path] for path in reading.paths]
            near = {r: means[r,] for r in reading.detailed}
            details += [_dispersion(walker.hops[r].matrix, means[()], near[r]) for r in near]
            pairs = combinations([near[r] for r in near if r != ANY][:FEW_RELATIONS], 2)
            details += [_difference(*pair) for pair in pairs]
        # Beyond a few relations, only the neighbours' whole degree is read.
        few = self.degrees if len(self.degrees) <= FEW_RELATIONS + 1 else [ANY]
        own = partial(_log_degrees, self.degrees, self.are_weighted)
        columns += walker.means("own degrees", own, [()])
        around = [(r,) for r in self.degrees[: 4 * FEW_RELATIONS + 1]]
        columns += walker.means("degrees", partial(_log_degrees, few, False), around)
        if len(self.kinds) > 1:
            columns += walker.means("kinds", partial(_marks, self.kinds), [()])
        return columns + details


def _basis(x: np.ndarray | sp.csr_array, seed: int) -> np.ndarray | None:
    if x.shape[1] <= MAX_WIDTH:
        return None
    return principal_directions(x, PRINCIPAL_WIDTH, seed).numpy()


def _reading(graph: Graph, kind: int, columns: np.ndarray, has_rows: bool, seed: int) -> Reading:
    nodes = np.flatnonzero(graph.kinds == kind)
    sample = graph.x[nodes[:: 1 + len(nodes) // SAMPLE_ROWS]][:, columns]
    basis = _basis(sample, seed) if len(nodes) else None
    width = len(columns) if basis is None else basis.shape[1]
    return Reading(kind, width, columns, basis, [()] * has_rows, [])


def _add_paths(
    readings: list[Reading], graph: Graph, kinds: list[int], useful: tuple[Path, ...]
) -> list[int]:
    """Give each kind's reading its paths. Returns the relations that lead to the labelled kinds."""
    sources, targets = relation_kinds(graph)
    sizes = [matrix.nnz for matrix in graph.relations.values()]
    widths = [reading.width for reading in readings]
    first = [r for r, size in enumerate(sizes) if size and targets[r] in kinds]
    first.sort(key=lambda r: ((r,) not in useful, -sizes[r]))
    second: list[Path] = [
        (r, s) for r in first for s in np.flatnonzero(targets == sources[r]).tolist()
    ]
    paths, spare = [path for path in useful if path and path[-1] != ANY], SPARE_COLUMNS
    groups: list[list[Path]] = [[(r,)] for r in first]
    for group in [*groups, second]:
        others = [path for path in group if path not in paths]
        if (width := sum(widths[sources[path[-1]]] for path in others)) <= spare:
            paths, spare = paths + others, spare - width
    for path in paths:
        readings[sources[path[-1]]].paths.append(path)
    spare = SPARE_COLUMNS
    for r in first:
        if (r,) in paths and (width := 4 * widths[sources[r]]) <= spare:
            readings[sources[r]].detailed.append(r)
            spare -= width
    if len(readings) > 1:  # several relations from one kind may say the same, with less noise
        for kind in np.flatnonzero(np.bincount(sources[first], minlength=1) > 2):
            readings[kind].paths.append((ANY,))
    return first


def _log_degrees(relations: list[int], with_weights: bool, graph: Graph) -> torch.Tensor:
    matrices = [[*graph.relations.values(), graph.adjacency][r] for r in relations]

    def rows(block: slice) -> torch.Tensor:
        parts = [row_slice(matrix, block) for matrix in matrices]
        sums = [np.diff(part.indptr) for part in parts]
        sums += [row_sums(part.data, part.indptr) for part in parts if with_weights]
        return torch.from_numpy(np.log1p(np.stack(sums, 1), dtype=np.float32))

    return map_blocks(rows, row_blocks(graph.num_nodes, 2 * len(matrices)))


def _marks(kinds: list[int], graph: Graph) -> torch.Tensor:
    return torch.from_numpy(graph.kinds[:, None] == kinds).float()


def _difference(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    return map_blocks(lambda block: first[block] - second[block], row_blocks(*first.shape))


def _dispersion(mean: sp.csr_array, x: torch.Tensor, means: torch.Tensor) -> torch.Tensor:
    """Each column's distance from its mean among the neighbours, and its spread and range there."""

    def rows(block: slice) -> torch.Tensor:
        part = row_slice(mean, block)
        values, offsets = x.index_select(0, tensor(part.indices)), tensor(part.indptr).long()
        degree = offsets.diff()

        def reduced(entries: torch.Tensor, how: str) -> torch.Tensor:
            found = torch.segment_reduce(entries, how, offsets=offsets)
            return found.where(degree[:, None] > 0, 0)

        squares = (values - means[block].repeat_interleave(degree, 0)).square_()
        spread = reduced(squares.mul_(tensor(part.data)[:, None]), "sum").sqrt_()
        extremes = reduced(values, "min"), reduced(values, "max")
        return torch.cat([x[block] - means[block], spread, *extremes], 1)

    return map_blocks(rows, entry_blocks(mean.indptr, 3 * x.shape[1], 8 * x.shape[1]))


def table_rows(columns: Columns, nodes: np.ndarray) -> torch.Tensor:
    index = tensor(nodes)
    return torch.cat([part.index_select(0, index) for part in columns], 1)


def table_width(columns: Columns) -> int:
    return sum(part.shape[1] for part in columns)
