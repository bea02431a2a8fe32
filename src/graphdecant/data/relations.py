"""The edges between kinds of node, as named relations."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from graphdecant._blockwise.run import map_blocks, map_csr_blocks, sum_blocks
from graphdecant._blockwise.workspace import current
from graphdecant._ops.adjacency import (
    ENTRY_WIDTH,
    edge_list,
    entry_rows,
    row_slice,
    to_directed,
    to_undirected,
)
from graphdecant._ops.blocks import entry_blocks, row_blocks
from graphdecant._ops.sorting import sort, take
from graphdecant._utils.errors import InputError
from graphdecant._utils.types import State

NODE, EDGE = "node", "to"
"""The names of the one kind and the one edge type of a graph that has no others."""
REVERSE = "rev_"
MAX_KINDS = 64
MAX_EDGE_SETS = 256

Direction = bool | None
"""True if stated, False if there is none, and None if it is assumed from the order of the ends."""


class Relation(NamedTuple):
    """Messages from nodes of one kind to nodes of another, named as PyG names an edge type."""

    source: str
    name: str
    target: str

    @property
    def flipped(self) -> Relation:
        return Relation(self.target, self.name, self.source)


@dataclass(frozen=True, eq=False)
class Edges:
    """Edges as a table lists them, repeats included.

    Attributes:
        types: each edge's position in `names`.
        times: float64, with NaN for an edge that was always there.
    """

    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None = None
    types: np.ndarray | None = None
    names: Sequence[str] = (EDGE,)
    times: np.ndarray | None = None

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def take(self, rows: np.ndarray) -> Edges:
        arrays: State = {name: take(array, rows) for name, array in self.arrays.items()}
        return replace(self, **arrays)


@dataclass(frozen=True, eq=False)
class EdgeSet:
    """The edges of one type between two kinds: a relation and its reverse.

    Attributes:
        incoming: nodes × nodes, in which row i lists the nodes with an edge to i.
        outgoing: its transpose; the same object if each edge goes both ways within one kind.
        reverse_name: the user's own type for the reversed edges, if they gave both.
    """

    relation: Relation
    incoming: sp.csr_array
    outgoing: sp.csr_array
    reverse_name: str | None = None
    directed: Direction = False

    @property
    def is_symmetric(self) -> bool:
        return self.incoming is self.outgoing

    @property
    def reverse(self) -> Relation:
        source, name, target = self.relation
        default = name if self.is_symmetric else REVERSE + name
        return Relation(target, self.reverse_name or default, source)

    @property
    def relations(self) -> dict[Relation, sp.csr_array]:
        return {self.relation: self.incoming, self.reverse: self.outgoing}

    @property
    def num_edges(self) -> int:
        return self.incoming.nnz // (2 if self.is_symmetric else 1)

    def edge_list(self, both_ways: bool = False) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sources, targets and weights in sorted order. A symmetric pair counts once by default."""
        if self.is_symmetric and not both_ways:
            return edge_list(self.outgoing)
        return entry_rows(self.outgoing), self.outgoing.indices, self.outgoing.data

    def with_edges(
        self,
        sources: np.ndarray,
        targets: np.ndarray,
        weights: Any = None,
        reduce: np.ufunc = np.maximum,
    ) -> EdgeSet:
        """The same relation, with the edges of another `edge_list`."""
        return self.of_size(sources, targets, weights, self.incoming.shape[0], reduce)

    def of_size(
        self,
        sources: np.ndarray,
        targets: np.ndarray,
        weights: Any,
        size: int,
        reduce: np.ufunc = np.maximum,
    ) -> EdgeSet:
        """`with_edges`, among `size` other nodes."""
        edges = Edges(sources, targets, weights)
        incoming, outgoing = _matrices(edges, size, self.is_symmetric, reduce)
        return replace(self, incoming=incoming, outgoing=outgoing)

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
        fields: State = {"relation": Relation(*state["relation"]), "outgoing": outgoing}
        return cls(**state | fields)


def edge_sets(
    edges: Edges,
    kinds: np.ndarray,
    kind_names: Sequence[str],
    directed: Direction | Sequence[Direction],
    reduce: np.ufunc,
) -> tuple[EdgeSet, ...]:
    """One for each type of edge and pair of kinds. `directed` may differ between the types."""
    directions = list(directed) if isinstance(directed, Sequence) else [directed] * len(edges.names)
    shape = len(edges.names), len(kind_names), len(kind_names)
    if len(kind_names) > 1 and False in directions:
        edges = _oriented(edges, kinds, np.array([way is False for way in directions]))
    found = []
    for key, own in _groups(edges, kinds, shape):
        name, source, target = map(int, np.unravel_index(key, shape))
        is_symmetric = source == target and directions[name] is False
        relation = Relation(kind_names[source], edges.names[name], kind_names[target])
        matrices = _matrices(own, len(kinds), is_symmetric, reduce)
        found.append(EdgeSet(relation, *matrices, None, directions[name]))
    return settled(found)


def _oriented(edges: Edges, kinds: np.ndarray, is_undirected: np.ndarray) -> Edges:
    """Undirected edges lead from the earlier kind to the later."""
    sources, targets, types = edges.sources, edges.targets, edges.types

    def ends(block: slice) -> tuple[np.ndarray, np.ndarray]:
        first, second = sources[block], targets[block]
        flip = (kinds[first] > kinds[second]) & is_undirected[0 if types is None else types[block]]
        return np.where(flip, second, first), np.where(flip, first, second)

    first, second = map_blocks(ends, row_blocks(len(sources), 8))
    return replace(edges, sources=first, targets=second)


def _groups(
    edges: Edges, kinds: np.ndarray, shape: tuple[int, int, int]
) -> Iterable[tuple[int, Edges]]:
    """The edges of each type and pair of kinds that has any, by its place in `shape`."""
    size, sources, targets, types = int(np.prod(shape)), edges.sources, edges.targets, edges.types
    if size == 1:
        return [(0, edges)]

    def key(block: slice) -> np.ndarray:
        places = 0 if types is None else types[block], kinds[sources[block]], kinds[targets[block]]
        return np.ravel_multi_index(places, shape).astype(np.float32)  # exact within the limits

    blocks = list(row_blocks(len(sources), 8))
    keys = map_blocks(key, blocks)
    counts = sum_blocks(lambda b: np.bincount(keys[b].astype(int), minlength=size), blocks, size)
    used = np.flatnonzero(counts)
    if len(used) > MAX_EDGE_SETS:
        # A set and its reverse, which count once, have the same sum over their pairs.
        def pair_sums(block: slice) -> np.ndarray:
            products = (sources[block].astype(np.int64) + 1) * (targets[block] + 1)
            return np.bincount(keys[block].astype(int), products % 65521, size)

        is_reverse = np.array([name.startswith(REVERSE) for name in edges.names])[
            np.unravel_index(used, shape)[0]
        ]
        sums = sum_blocks(pair_sums, blocks, size)[used[~is_reverse]]
        if ((np.unique(sums, return_counts=True)[1] + 1) // 2).sum() > MAX_EDGE_SETS:
            raise _too_many(len(used))
    order, ends, bare = sort(keys)[1], counts.cumsum(), replace(edges, types=None, times=None)
    return ((int(k), bare.take(order[ends[k] - counts[k] : ends[k]])) for k in used)


def _too_many(count: int) -> InputError:
    return InputError(
        f"the edges have {count:,} types, counting each pair of kinds apart; "
        f"the limit is {MAX_EDGE_SETS}: give the rare ones one type"
    )


def settled(sets: Iterable[EdgeSet]) -> tuple[EdgeSet, ...]:
    """The same edges in the fewest sets: none is empty, and none only reverses another."""
    found: list[EdgeSet] = []
    for new in sorted(sets, key=lambda one: one.relation.name.startswith(REVERSE)):
        if not new.incoming.nnz:
            continue
        if not new.reverse_name and _equal(new.incoming, new.outgoing):
            new = replace(new, outgoing=new.incoming)
        for place, earlier in enumerate(found):
            if joined := _joined(earlier, new):
                found[place] = joined
                break
        else:
            found.append(new)
    if len(found) > MAX_EDGE_SETS:
        raise _too_many(len(found))
    return tuple(found)


def _joined(first: EdgeSet, second: EdgeSet) -> EdgeSet | None:
    """One set for both, if the second is the reverse of the first by its name or its edges."""
    if first.is_symmetric:
        return None
    if second.relation == first.reverse:
        incoming = union([first.incoming, second.outgoing])
        return replace(first, incoming=incoming, outgoing=union([first.outgoing, second.incoming]))
    # Undirected edges between two kinds have lost their orientation.
    reverse = second.outgoing if second.directed is False else second.incoming
    if first.reverse_name is None and _equal(first.outgoing, reverse):
        name = second.relation.name
        return replace(first, reverse_name=None if name == first.reverse.name else name)
    return None


def merged(sets: Iterable[EdgeSet], num_nodes: int, reduce: np.ufunc = np.maximum) -> sp.csr_array:
    """One undirected adjacency, in which `reduce` joins the weights of each pair."""
    matrices = [matrix for one in sets for matrix in both_ways(one, reduce)]
    return union(matrices, reduce) if matrices else no_edges(num_nodes)


def both_ways(one: EdgeSet, reduce: np.ufunc) -> list[sp.csr_array]:
    """The matrices whose union is the set without its direction."""
    counts_twice = reduce is np.add and one.directed is not False
    return [one.incoming] if one.is_symmetric and not counts_twice else [one.incoming, one.outgoing]


def no_edges(num_nodes: int) -> sp.csr_array:
    return sp.csr_array((num_nodes, num_nodes), dtype=np.float32)


def union(matrices: Sequence[sp.csr_array], reduce: np.ufunc = np.maximum) -> sp.csr_array:
    """The entries of all, joined by `np.maximum` or `np.add`."""
    if len(matrices) == 1:
        return matrices[0]

    def join(first: sp.csr_array, second: sp.csr_array) -> sp.csr_array:
        return first + second if reduce is np.add else first.maximum(second)

    if len(matrices) == 2 and np.isinf(current().allowance):  # blocks would be copied once more
        return join(*matrices)

    def rows(block: slice) -> sp.csr_array:
        parts = [row_slice(matrix, block) for matrix in matrices]
        while len(parts) > 1:  # in pairs, so that an entry is copied a few times only
            joined = list(map(join, parts[::2], parts[1::2]))
            parts = joined + parts[2 * len(joined) :]
        return parts[0]

    bounds = np.zeros(len(matrices[0].indptr), np.int64)
    for matrix in matrices:
        bounds += matrix.indptr
    return map_csr_blocks(rows, entry_blocks(bounds, ENTRY_WIDTH, ENTRY_WIDTH))


def _matrices(
    edges: Edges, size: int, is_symmetric: bool, reduce: np.ufunc
) -> tuple[sp.csr_array, sp.csr_array]:
    sources, targets, weights = edges.sources, edges.targets, edges.weights
    if is_symmetric:
        return (to_undirected(sources, targets, weights, size, reduce),) * 2
    incoming = to_directed(targets, sources, weights, size, reduce)
    if np.isinf(current().allowance):  # in memory, transposing takes half the time of a sort
        return incoming, incoming.T.tocsr()
    return incoming, to_directed(sources, targets, weights, size, reduce)


def _equal(first: sp.csr_array, second: sp.csr_array) -> bool:
    def same(one: np.ndarray, other: np.ndarray) -> bool:
        blocks = row_blocks(len(one), 64)  # small, as most pairs differ in the first
        return all(np.array_equal(one[block], other[block]) for block in blocks)

    return first.nnz == second.nnz and all(
        same(getattr(first, part), getattr(second, part)) for part in ("indices", "indptr", "data")
    )
