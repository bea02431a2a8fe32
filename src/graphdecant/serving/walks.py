"""The means along paths that "auto" reads, kept from one request to the next."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._ops.adjacency import row_sums
from graphdecant._ops.blocks import uneven_blocks
from graphdecant._ops.growing import GrowingArray
from graphdecant._ops.hops import ANY, Path
from graphdecant._ops.sparse import SparseMatrix
from graphdecant.data.graph import Graph
from graphdecant.models.auto.labels import LabelMemory
from graphdecant.models.auto.walker import Start, Walker
from graphdecant.serving.stale import Change, LazyRows
from graphdecant.serving.view import Cut, GraphView

FEATURE_STARTS = ("kind", "labels")
"""The starts whose names begin so read no edges."""


class Walks:
    """A table for each far end of a path. With them, a node's means take one hop."""

    def __init__(self, view: GraphView) -> None:
        self.view = view
        self.tables: dict[tuple[str, Path], LazyRows] = {}
        self.hops = 0
        self.memory: LabelMemory | None = None
        self.opened: LabelMemory | None = None

    def keep(self, name: str, path: Path, values: torch.Tensor) -> None:
        view, reads_edges = self.view, not name.startswith(FEATURE_STARTS)
        is_mixed = ANY in path and len(view.edges.links) > 1
        reads_scale = name == "own degrees" or is_mixed or not view.edges.is_scale_free
        self.tables[name, path] = LazyRows(values, len(path) - (not reads_edges), reads_scale)

    def remember(self, memory: LabelMemory, graph: Graph) -> None:
        self.memory, self.places = memory, GrowingArray(memory.places(graph))
        self.nodes = memory.nodes(self.places.values)
        self.is_recognised = self._recognises(memory)
        self.opened = memory.opened(graph, self.nodes) if self.is_recognised else None
        if self.opened and memory.seal:  # a sealed memory knows its nodes by their ids alone
            self.remember(self.opened, graph)

    def _recognises(self, memory: LabelMemory) -> bool:
        def are_linked(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
            return self.view.links[-1][rows][np.arange(len(rows)), columns] != 0

        return memory.recognises(self.nodes, are_linked)

    def expire(self, change: Change) -> bool:
        """False if the training labels now help and did not before, or the reverse."""
        for table in self.tables.values():
            table.expire(change)
        if self.memory is None:
            return True
        new = np.arange(len(self.places), len(self.view))
        places = self.memory.places(self.view.nodes(new)) if len(new) else new
        self.places.extend(len(new), places)
        self.nodes[places[places >= 0]] = new[places >= 0]
        may_open = self.is_recognised and self.opened is None and (places >= 0).any()
        return self._recognises(self.memory) == self.is_recognised and not may_open

    def rows(self, name: str, start: Start, path: Path, rows: np.ndarray) -> torch.Tensor:
        if (table := self.tables.get((name, path))) is None:
            return self._computed(name, start, path, rows)
        return table.get(rows, partial(self._refresh, name, start, path))

    def _refresh(self, name: str, start: Start, path: Path, rows: np.ndarray) -> None:
        table = self.tables[name, path]
        for block in uneven_blocks(2 * self.view.degrees(rows) + table.table.values.shape[1]):
            table.store(rows[block], self._computed(name, start, path, rows[block]))

    def _computed(self, name: str, start: Start, path: Path, rows: np.ndarray) -> torch.Tensor:
        if not path:
            reads_edges = not name.startswith(FEATURE_STARTS)
            return start(self.view.own_rows(rows) if reads_edges else self.view.nodes(rows))
        part, inner = self.view.links[path[0]][rows], self.tables[name, path[1:]]
        if len(stale := inner.stale(part.indices)):
            self._refresh(name, start, path[1:], stale)
        return SparseMatrix(_averaging(part)) @ inner.table.tensor


class KeepingWalker(Walker):
    """Walks the whole graph, and fills `walks`."""

    def __init__(self, graph: Graph, walks: Walks) -> None:
        super().__init__(graph)
        self.walks = walks

    def means(self, name: str, start: Start, paths: Sequence[Path]) -> Iterator[torch.Tensor]:
        inner = {path[first:] for path in paths for first in range(1, len(path) + 1)} | {()}
        every = sorted(inner | set(paths), key=len)
        found = dict(zip(every, super().means(name, start, every), strict=True))
        for path in inner:
            self.walks.keep(name, path, found[path])
        self.walks.hops = max([self.walks.hops, *map(len, paths)])
        return (found[path] for path in paths)

    def recall(self, memory: LabelMemory) -> tuple[LabelMemory, np.ndarray] | None:
        self.walks.remember(memory, self.graph)
        opened = self.walks.opened
        return None if opened is None else (opened, self.walks.places.values)


class CutWalker(Walker):
    """On one hop around some nodes. Only their rows are filled, apart from the starts."""

    is_whole = False

    def __init__(self, cut: Cut, walks: Walks) -> None:
        super().__init__(cut.graph)
        self.cut, self.walks = cut, walks

    def means(self, name: str, start: Start, paths: Sequence[Path]) -> Iterator[torch.Tensor]:
        nodes, places = self.cut.nodes, self.cut.places
        for path in paths:
            own = places if path or not name.startswith(FEATURE_STARTS) else slice(len(nodes))
            rows = self.walks.rows(name, start, path, nodes[own])
            found = rows.new_zeros(self.graph.num_nodes, rows.shape[1])
            found[own] = rows
            yield found

    def recall(self, memory: LabelMemory) -> tuple[LabelMemory, np.ndarray] | None:
        return self.recalled()

    def recalled(self) -> tuple[LabelMemory, np.ndarray] | None:
        if self.walks.opened is None:
            return None
        places = np.full(self.graph.num_nodes, -1)
        places[: len(self.cut.nodes)] = self.walks.places.values[self.cut.nodes]
        return self.walks.opened, places


def _averaging(part: sp.csr_array) -> sp.csr_array:
    """With the rounding of `normalised`, since trees split on the last bit."""
    sums = row_sums(part.data, part.indptr)
    part.data *= np.repeat((np.where(sums, sums, 1) ** -1).astype(np.float32), np.diff(part.indptr))
    return part
