"""The default denoiser on a growing graph with relations.

A new edge changes what its ends hear, and what they send to the other kinds. The edges of every
node that sends or hears something new are scored again.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._ops.adjacency import entry_rows, remap_columns
from graphdecant._ops.blocks import uneven_blocks
from graphdecant._ops.growing import GrowingArray, GrowingMatrix, sorted_set
from graphdecant._ops.pairs import sparse_pair_dots
from graphdecant._ops.sparse import SparseMatrix, as_matrix
from graphdecant._ops.tensors import CPU, tensor
from graphdecant._utils.openmp import single_threaded
from graphdecant.data.graph import Graph
from graphdecant.data.relations import merged
from graphdecant.denoisers.growing import GivenEdges, GivenLinks, GrowingEdges
from graphdecant.denoisers.posterior.relational.cleaning import RelationalCleaner
from graphdecant.denoisers.posterior.relational.profiles import Profiles, Side, said, with_context
from graphdecant.denoisers.posterior.relational.selection import edge_weights, weighed, with_sets
from graphdecant.denoisers.posterior.relational.signals import PairSignals
from graphdecant.denoisers.posterior.signals import degree_unit
from graphdecant.denoisers.posterior.weighting import MAX_WEIGHT


class _Profiles:
    """The tables of `Profiles`, by (kind, the kind that sees it), as nodes and edges arrive."""

    def __init__(self, profiles: Profiles, cleaner: RelationalCleaner) -> None:
        self.encoder, self.adjacent = cleaner.trust.encoder, profiles.adjacent
        self.width, self.rates = profiles.width, profiles.rates
        self.kinds, self.places = GrowingArray(profiles.graph.kinds), GrowingArray(profiles.places)
        self.joined, self.own = GrowingMatrix(profiles.joined), [*map(GrowingArray, profiles.own)]
        self.tables: dict[tuple[int, int], list[GrowingArray]] = {}

    def keep(self, kinds: list[int], sides: Sequence[Side]) -> None:
        for (kind, other), side in zip((kinds, kinds[::-1]), sides, strict=True):
            if (kind, other) not in self.tables:
                sent = GrowingArray(side.sent) if len(self.adjacent[kind]) > 1 else self.own[kind]
                self.tables[kind, other] = [sent, *map(GrowingArray, side[1:])]

    def side(self, kind: int, other: int) -> Side:
        return Side(*(table.tensor for table in self.tables[kind, other]))

    def add(self, rows: np.ndarray, part: Graph) -> np.ndarray:
        """Returns the nodes whose rows changed, and `rows`."""
        is_new = rows >= len(self.kinds)
        self._extend(part, np.flatnonzero(is_new))
        edges, size = merged(part.edge_sets, len(rows)), len(self.kinds)
        near, far = rows[entry_rows(edges)], rows[edges.indices]
        self.joined.set(near, far, np.ones(len(near), np.float32))
        kinds, speakers, changed = self.kinds.values, {}, [rows]

        def touched(kind: int, by: np.ndarray, others: np.ndarray) -> np.ndarray:
            nodes = np.r_[rows[is_new], near[by], others]
            return sorted_set(nodes[kinds[nodes] == kind], size)

        for (kind, other), (sent, _, _) in self.tables.items():
            speakers[kind, other] = rows[:0]
            if sent is not self.own[kind]:
                speakers[kind, other] = nodes = touched(kind, kinds[far] != other, rows[:0])
                if len(nodes):
                    sent.values[self.places.values[nodes]] = self._sent(nodes, kind, other)
        for (kind, other), (_, heard, counts) in self.tables.items():
            nodes = touched(kind, kinds[far] == other, self.joined[speakers[other, kind]].indices)
            if len(nodes):
                places, sent = self.places.values[nodes], self.tables[other, kind][0]
                heard.values[places], counts.values[places] = self._sums(nodes, other, sent)
            changed.append(nodes)
        return sorted_set(np.concatenate(changed), size)

    def _extend(self, part: Graph, new: np.ndarray) -> None:
        kinds, places, x = part.kinds[new], np.empty(len(new), np.int32), as_matrix(part.x, CPU)
        for kind in np.unique(kinds).tolist():
            nodes, own = new[kinds == kind], self.own[kind]
            places[kinds == kind] = len(own) + np.arange(len(nodes))
            own.extend(len(nodes), self.encoder.rows(kind, x, nodes))
        for (kind, _), tables in self.tables.items():
            for table in tables:
                table.extend(len(self.own[kind]) - len(table))
        self.kinds.extend(len(new), kinds)
        self.places.extend(len(new), places)
        self.joined.grow(len(self.kinds))

    def _sums(
        self, nodes: np.ndarray, kind: int, table: GrowingArray
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Of the table's rows over the nodes' neighbours of that kind, and how many those are."""
        part = self.joined[nodes]
        is_of_kind = self.kinds.values[part.indices] == kind
        part = remap_columns(part, self.places.values[part.indices], is_of_kind, len(table))
        return SparseMatrix(part) @ table.tensor, tensor(np.diff(part.indptr)).float()

    def _sent(self, nodes: np.ndarray, kind: int, other: int) -> torch.Tensor:
        sums = (self._sums(nodes, k, self.own[k]) for k in self.adjacent[kind] - {other})
        sayings = torch.stack([said(*pair, self.width, self.rates) for pair in sums]).sum(0)
        own = tensor(self.own[kind].values[self.places.values[nodes]])
        return with_context(own, sayings, self.width)


class _Signals(PairSignals):
    """The same signals, read from the growing tables."""

    def __init__(self, signals: PairSignals, profiles: _Profiles, links: list[GivenLinks]) -> None:
        vars(self).update(vars(signals))
        self.profiles, self.links = profiles, links
        del self.joined, self.sides, self.places, self.all_degrees, self.degrees

    def current(self) -> _Signals:
        own, profiles = copy.copy(self), self.profiles
        own.sides = [profiles.side(*self.kinds), profiles.side(*self.kinds[::-1])]
        own.places, own.all_degrees = profiles.places.values, profiles.joined.lengths.values
        own.degrees = [self.links[end].matrix.lengths.values for end in (-1, 0)]
        count = self.links[0].matrix.nnz
        own.mean_degrees = [count / max(len(profiles.own[kind]), 1) for kind in self.kinds]
        return own

    def overlaps(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        ends, places = np.unique(np.r_[sources, targets], return_inverse=True)
        return sparse_pair_dots(self.profiles.joined[ends], *np.split(places, 2))


class _WeighedLinks(GivenLinks):
    """An edge that loses all trust stays stored, at 0."""

    def __getitem__(self, rows: np.ndarray) -> sp.csr_array:
        part = self.matrix[rows]
        part.data *= np.float32(self.factor)
        part.eliminate_zeros()
        return part


class GrowingRelations(GrowingEdges):
    """Attributes:
    weighed: for each edge set that the denoiser weighs, its incoming and any outgoing links.
    """

    links: list[GivenLinks]

    @classmethod
    @single_threaded()
    def start(cls, cleaner: RelationalCleaner, graph: Graph) -> tuple[Graph, GrowingEdges]:
        """`cleaner.apply`, and what follows it."""
        if not cleaner.cutoffs:
            return graph, GivenEdges(graph)
        own, changed = cls(cleaner, graph), {}
        profiles = Profiles(graph, cleaner.trust.encoder, CPU)
        own.profiles = _Profiles(profiles, cleaner)
        for place, cutoff in cleaner.cutoffs.items():
            one, first = graph.edge_sets[place], own.given.sets.index(place)
            signals, relations = (
                PairSignals(profiles, one),
                slice(first, first + len(one.relations)),
            )
            odds = cleaner.trust.sets[place].log_odds(signals, one.edge_list()[:2])
            changed[place] = weighed(one, odds, cutoff)
            own.weighed[place] = [*map(_WeighedLinks, changed[place].relations.values())]
            own.links[relations] = own.weighed[place]
            own.profiles.keep(signals.kinds, signals.sides)
            own.signals[place] = _Signals(signals, own.profiles, own.given.links[relations])
            own.heaviest[place] = float(one.incoming.data.max(initial=0))
        return with_sets(graph, changed), own

    def __init__(self, cleaner: RelationalCleaner, graph: Graph) -> None:
        self.cleaner, self.given = cleaner, GivenEdges(graph)
        self.links = self.given.links.copy()
        self.profiles: _Profiles
        self.weighed: dict[int, list[GivenLinks]] = {}
        self.signals: dict[int, _Signals] = {}
        self.heaviest: dict[int, float] = {}

    def rescale(self, factors: Sequence[float]) -> bool:
        for links, place in zip(self.links, self.given.sets, strict=True):
            links.factor = factors[place]
        return all(
            factors[place] == 1 or heaviest * max(factors[place], 1) < 0.99 * MAX_WEIGHT
            for place, heaviest in self.heaviest.items()
        )

    @single_threaded()
    def add(self, rows: np.ndarray, part: Graph) -> np.ndarray | None:
        self.given.add(rows, part)
        touched, changed = self.profiles.add(rows, part), [rows]
        for place, first in self.signals.items():
            signals, means = first.current(), self.cleaner.trust.sets[place].mean_degrees
            units = [list(map(degree_unit, means, own.mean_degrees)) for own in (first, signals)]
            if units[0] != units[1]:
                return None
            given = part.edge_sets[place].incoming.data
            self.heaviest[place] = max(self.heaviest[place], float(given.max(initial=0)))
            for links in self.weighed[place]:
                links.grow(len(self.profiles.kinds))
            degrees = np.sum([links.matrix.lengths.values[touched] for links in signals.links], 0)
            for block in uneven_blocks(8 * (degrees + 1)):
                changed.append(self._score(place, signals, touched[block]))
        return sorted_set(np.concatenate(changed), len(self.profiles.kinds))

    def _score(self, place: int, signals: _Signals, nodes: np.ndarray) -> np.ndarray:
        """Weigh the nodes' edges in one set. Returns the ends of those whose weight changed."""
        incoming, outgoing = (signals.links[end].matrix[nodes] for end in (0, -1))
        sources = np.r_[incoming.indices, nodes[entry_rows(outgoing)]]
        targets = np.r_[nodes[entry_rows(incoming)], outgoing.indices]
        given = np.r_[incoming.data, outgoing.data]
        once = np.unique(sources.astype(np.int64) << 32 | targets, return_index=True)[1]
        if signals.is_symmetric:
            once = once[sources[once] < targets[once]]
        if not len(once):
            return nodes[:0]
        sources, targets = sources[once], targets[once]
        odds = self.cleaner.trust.sets[place].log_odds(signals, [sources, targets])
        weights, links = (
            edge_weights(odds, given[once], self.cleaner.cutoffs[place]),
            self.weighed[place],
        )
        moved = weights != links[0].matrix.get(targets, sources)
        sources, targets, weights = sources[moved], targets[moved], weights[moved]
        links[0].set(targets, sources, weights)
        links[-1].set(sources, targets, weights)
        return np.r_[sources, targets]
