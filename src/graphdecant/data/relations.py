"""Kinds of node, and the edges between them as named relations."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from graphdecant._ops.adjacency import edge_list, entry_rows, to_directed, to_undirected
from graphdecant._utils.errors import InputError
from graphdecant._utils.types import State
from graphdecant.data import checks

NODE, EDGE = "node", "to"
"""The names of the one kind and the one edge type of a graph that has no others."""
MAX_KINDS = 64
MAX_EDGE_SETS = 256


class Relation(NamedTuple):
    """Messages from nodes of one kind to nodes of another, named as PyG names an edge type."""

    source: str
    name: str
    target: str


@dataclass(frozen=True, eq=False)
class EdgeSet:
    """The edges of one type between two kinds: a relation and its reverse.

    Attributes:
        incoming: nodes × nodes, in which row i lists the nodes with an edge to i.
        outgoing: its transpose; the same object if the edges are undirected within one kind.
        reverse_name: the user's own type for the reversed edges, if they gave both.
    """

    relation: Relation
    incoming: sp.csr_array
    outgoing: sp.csr_array
    reverse_name: str | None = None

    @property
    def is_symmetric(self) -> bool:
        return self.incoming is self.outgoing

    @property
    def reverse(self) -> Relation:
        source, name, target = self.relation
        default = name if self.is_symmetric else f"rev_{name}"
        return Relation(target, self.reverse_name or default, source)

    @property
    def relations(self) -> dict[Relation, sp.csr_array]:
        return {self.relation: self.incoming, self.reverse: self.outgoing}

    @property
    def num_edges(self) -> int:
        return self.incoming.nnz // (2 if self.is_symmetric else 1)

    def edge_list(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sources, targets and weights of each edge once, in sorted order."""
        if self.is_symmetric:
            return edge_list(self.outgoing)
        return entry_rows(self.outgoing), self.outgoing.indices, self.outgoing.data

    def with_edges(self, sources: np.ndarray, targets: np.ndarray, weights: Any = None) -> EdgeSet:
        """The same relation, with the edges of another `edge_list`."""
        return self.of_size(sources, targets, weights, self.incoming.shape[0])

    def of_size(self, sources: np.ndarray, targets: np.ndarray, weights: Any, size: int) -> EdgeSet:
        """`with_edges`, among `size` other nodes."""
        matrices = _matrices(sources, targets, weights, size, self.is_symmetric)
        return EdgeSet(self.relation, *matrices, self.reverse_name)

    def map(self, change: Callable[[sp.csr_array], sp.csr_array]) -> EdgeSet:
        """With both matrices changed, by a function that commutes with transposing."""
        incoming = change(self.incoming)
        outgoing = incoming if self.is_symmetric else change(self.outgoing)
        return replace(self, incoming=incoming, outgoing=outgoing)

    def state(self) -> State:
        outgoing = None if self.is_symmetric else self.outgoing
        return vars(self) | {"relation": list(self.relation), "outgoing": outgoing}

    @classmethod
    def from_state(cls, state: State) -> EdgeSet:
        outgoing = state["incoming"] if state["outgoing"] is None else state["outgoing"]
        return cls(Relation(*state["relation"]), state["incoming"], outgoing, state["reverse_name"])


def type_codes(value: Any, field: str, length: int, unit: str) -> tuple[np.ndarray, list[str]]:
    """Each item's position among the sorted names of the types, and those names."""
    given = checks.vector(value, field, length, unit)
    if given.dtype.kind in "OT":
        present = [checks.is_value(item) for item in given]
        if not all(present):
            raise InputError(f"{field} has no value at {unit} {present.index(False)}")
        given = np.array(given.tolist())
    if given.dtype.kind in "bf":
        given = checks.integers(given, field)
    names, codes = np.unique(given, return_inverse=True)
    limit = MAX_KINDS if unit == "node" else MAX_EDGE_SETS
    if len(names) > limit:
        raise InputError(f"{field} has {len(names):,} distinct values; the limit is {limit}")
    return codes.astype(np.int16), names.astype(str).tolist()


def edge_sets(
    ends: np.ndarray,
    weights: np.ndarray | None,
    edge_type: Any,
    kinds: np.ndarray,
    kind_names: tuple[str, ...],
    directed: bool,
) -> tuple[EdgeSet, ...]:
    """One for each type of edge and pair of kinds. A type that reverses another joins it."""
    types, names = np.zeros(ends.shape[1], np.int16), [EDGE]
    if edge_type is not None:
        types, names = type_codes(edge_type, "edge_type", ends.shape[1], "edge")
    if not directed:
        ends = np.where(kinds[ends[0]] <= kinds[ends[1]], ends, ends[::-1])
    shape = len(names), len(kind_names), len(kind_names)
    keys = np.ravel_multi_index((types, kinds[ends[0]], kinds[ends[1]]), shape)
    counts = np.bincount(keys)
    if len(used := np.flatnonzero(counts)) > MAX_EDGE_SETS:
        raise InputError(
            f"the edges make {len(used):,} relations between kinds; the limit is {MAX_EDGE_SETS}"
        )
    found: list[EdgeSet] = []
    groups = np.split(np.argsort(keys, kind="stable"), np.cumsum(counts[used])[:-1])
    for key, rows in zip(used, groups[: len(used)], strict=True):
        name, source, target = np.unravel_index(key, shape)
        sources, targets = ends[:, rows]
        own = None if weights is None else weights[rows]
        matrices = _matrices(sources, targets, own, len(kinds), source == target and not directed)
        if source == target and _equal(*matrices):
            matrices = matrices[0], matrices[0]
        relation = Relation(kind_names[source], names[name], kind_names[target])
        _join(found, EdgeSet(relation, *matrices), directed)
    return tuple(found)


def _join(found: list[EdgeSet], new: EdgeSet, directed: bool) -> None:
    for place, earlier in enumerate(found):
        is_free = earlier.reverse_name is None and not earlier.is_symmetric and new.incoming.nnz
        if is_free and _equal(earlier.outgoing, new.incoming if directed else new.outgoing):
            found[place] = replace(earlier, reverse_name=new.relation.name)
            return
    found.append(new)


def merged(sets: Iterable[EdgeSet], num_nodes: int) -> sp.csr_array:
    """One undirected adjacency, with the largest weight of each pair."""
    matrices = [matrix for one in sets for matrix in one.relations.values()]
    if not matrices:
        return sp.csr_array((num_nodes, num_nodes), dtype=np.float32)
    return reduce(lambda first, second: first.maximum(second), matrices)


def _matrices(
    sources: np.ndarray, targets: np.ndarray, weights: Any, size: int, is_symmetric: bool
) -> tuple[sp.csr_array, sp.csr_array]:
    if is_symmetric:
        return (to_undirected(sources, targets, weights, size),) * 2
    incoming = to_directed(targets, sources, weights, size)
    return incoming, to_directed(sources, targets, weights, size)


def _equal(first: sp.csr_array, second: sp.csr_array) -> bool:
    parts = ("indptr", "indices", "data")
    return first.nnz == second.nnz and all(
        np.array_equal(getattr(first, part), getattr(second, part)) for part in parts
    )
