"""The kinds and relations that were fitted, and how a later graph is brought into them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy.sparse as sp

from graphdecant._utils.errors import InputError
from graphdecant._utils.types import State
from graphdecant.data.kinds import Columns, rebuilt, width_of
from graphdecant.data.relations import (
    EDGE,
    NODE,
    REVERSE,
    Direction,
    EdgeSet,
    Relation,
    both_ways,
    no_edges,
    union,
)

if TYPE_CHECKING:
    from graphdecant.data.graph import Graph

MANY_EDGES = 200
"""Fewer may all be mutual by chance."""


class Slot(NamedTuple):
    """An `EdgeSet` without its edges."""

    relation: Relation
    reverse: Relation
    directed: Direction

    @classmethod
    def of(cls, one: EdgeSet) -> Slot:
        return cls(one.relation, one.reverse, one.directed)

    @property
    def is_symmetric(self) -> bool:
        return self.relation == self.reverse

    def undirected(self) -> Slot:
        is_within = self.relation.source == self.relation.target
        return Slot(self.relation, self.relation if is_within else self.reverse, False)

    def filled(self, incoming: sp.csr_array, outgoing: sp.csr_array) -> EdgeSet:
        if self.is_symmetric:
            return EdgeSet(self.relation, incoming, incoming, None, self.directed)
        if outgoing is incoming:
            outgoing = sp.csr_array(incoming)  # another object, which shares the arrays
        name = None if self.reverse.name == REVERSE + self.relation.name else self.reverse.name
        return EdgeSet(self.relation, incoming, outgoing, name, self.directed)


@dataclass(frozen=True)
class Schema:
    """By default, one undirected relation among one kind, into which anything is merged.

    Attributes:
        columns: those of each kind; None for one kind.
        ignored: relations that had no edges when this was fitted, and are left out.
        labelled_kinds: the kinds that had training labels, where there were several.
    """

    kind_names: tuple[str, ...] = (NODE,)
    columns: Columns | None = None
    slots: tuple[Slot, ...] | None = None
    ignored: tuple[Relation, ...] = ()
    labelled_kinds: tuple[str, ...] | None = None

    @classmethod
    def of(cls, graph: Graph, ignored: Iterable[Relation] = ()) -> Schema:
        ignored = tuple(each for each in ignored if each.source in graph.kind_names)
        if not (graph.is_relational or ignored):
            return cls()
        return cls.named(graph, ignored)

    @classmethod
    def named(cls, graph: Graph, ignored: tuple[Relation, ...] = ()) -> Schema:
        """One that keeps the names even of a single kind and relation."""
        columns = graph.kind_columns if len(graph.kind_names) > 1 else None
        return cls(graph.kind_names, columns, tuple(map(Slot.of, graph.edge_sets)), ignored)

    @property
    def is_plain(self) -> bool:
        return self.slots is None

    @property
    def is_directed(self) -> bool:
        return any(slot.directed is not False for slot in self.slots or ())

    @property
    def has_names_only(self) -> bool:
        """Whether it differs from a plain one in nothing but its names."""
        slots = self.slots or ()
        return len(self.kind_names) == len(slots) == 1 and slots[0].is_symmetric

    def stated(self) -> Schema:
        """With each assumed direction as a stated one."""
        slots = [slot._replace(directed=slot.directed is not False) for slot in self.slots or ()]
        return self if self.is_plain else replace(self, slots=tuple(slots))

    def undirected(self, positions: Collection[int] | None = None) -> Schema:
        """Without the direction of the edge sets at those positions; by default, of all."""
        own, kept = self.slots or (), {}
        chosen = {s.relation for k, s in enumerate(own) if positions is None or k in positions}
        for slot in own:
            source, _, target = slot.relation
            is_later = self.kind_names.index(source) > self.kind_names.index(target)
            if slot.relation not in chosen:
                kept[slot.relation] = slot
            elif not (is_later and slot.relation.flipped in chosen):  # else it joins that one
                kept[slot.relation] = slot.undirected()
        found = replace(self, slots=tuple(kept.values()))
        return Schema() if self.is_plain or (found.has_names_only and not self.ignored) else found

    def conform(self, graph: Graph) -> Graph:
        """The graph with exactly these kinds, columns and edge sets, in this order."""
        if self.slots is None:
            return graph.merged()
        graph = self.conform_nodes(graph)
        given, reduce = graph.edge_sets, np.add if graph.sums_repeats else np.maximum
        if [Slot.of(one)[:2] for one in given] == [slot[:2] for slot in self.slots] and all(
            one.directed is not False or not slot.directed or not one.is_symmetric
            for one, slot in zip(given, self.slots, strict=True)
        ):
            pairs = zip(given, self.slots, strict=True)
            sets = tuple(replace(one, directed=slot.directed) for one, slot in pairs)
            return graph.derive(_edge_sets=sets)
        found: dict[Slot, list[EdgeSet]] = {slot: [] for slot in self.slots}
        for one in given:
            for slot, part in self._parts(one) if one.incoming.nnz else ():
                found[slot].append(part)
        empty = no_edges(graph.num_nodes)

        def filled(slot: Slot, parts: list[EdgeSet]) -> EdgeSet:
            if not parts:
                return slot.filled(empty, empty)
            if slot.is_symmetric:
                both = union([m for part in parts for m in both_ways(part, reduce)], reduce)
                return slot.filled(both, both)
            incoming = union([part.incoming for part in parts], reduce)
            return slot.filled(incoming, union([part.outgoing for part in parts], reduce))

        sets = tuple(filled(slot, parts) for slot, parts in found.items())
        return graph.with_edge_sets(sets) if self.ignored else graph.derive(_edge_sets=sets)

    def conform_nodes(self, graph: Graph) -> Graph:
        """The part of `conform` that concerns kinds and their columns."""
        if self.is_plain or (graph.kind_names == self.kind_names and self.columns is None):
            return graph
        if len(self.kind_names) == len(graph.kind_names) == 1:
            (kind,) = self.kind_names
            sets = [
                replace(one, relation=Relation(kind, one.relation.name, kind))
                for one in graph.edge_sets
            ]
            return graph.derive(kind_names=self.kind_names, _edge_sets=tuple(sets))
        present = np.bincount(graph.kinds, minlength=len(graph.kind_names)) > 0
        for name in np.array(graph.kind_names)[present].tolist():
            if name not in self.kind_names:
                cause = "no node_type" if graph.kind_names == (NODE,) else f"the kind {name!r}"
                raise InputError(
                    f"this graph has {cause}, but the kinds of node that were fitted are "
                    f"{', '.join(self.kind_names)}"
                )
        codes = [
            self.kind_names.index(name) if is_present else 0
            for name, is_present in zip(graph.kind_names, present, strict=True)
        ]
        kinds = np.array(codes, np.int16)[graph.kinds]
        x, own = graph.x, graph.stated_columns
        if own and self.columns:
            given = {codes[kind]: own[kind] for kind in np.flatnonzero(present)}
            if not all(_is_inside(self.columns[kind], given[kind]) for kind in given):
                self._require_widths(given)
                width = max(columns.stop for columns in self.columns)
                x = rebuilt(x, kinds, self.columns, width, lambda k, rows: rows[:, given[k]])
        linked = graph.edge_sets if graph.adjacency.nnz else ()
        return graph.derive(x=x, _edge_sets=linked).with_kinds(kinds, self.kind_names, self.columns)

    def _require_widths(self, given: dict[int, slice]) -> None:
        assert self.columns
        for kind, columns in given.items():
            if width_of(columns) != width_of(self.columns[kind]):
                raise InputError(
                    f"the kind {self.kind_names[kind]!r} has {width_of(columns)} features, "
                    f"but {width_of(self.columns[kind])} were fitted"
                )

    def _parts(self, one: EdgeSet) -> Iterator[tuple[Slot, EdgeSet]]:
        """Each slot that these edges belong in, with the edges in its orientation."""
        backward = replace(one, relation=one.reverse, incoming=one.outgoing, outgoing=one.incoming)
        named = [self._named(one), one.reverse_name and self._named(backward)]
        found = dict(match for match in named if match)
        if not found and not {one.relation, one.relation.flipped} & set(self.ignored):
            found = dict([self._unnamed(one)])
        for slot, part in found.items():
            if one.directed is False and self._needs_direction(slot):
                raise InputError(
                    f"this graph's {slot.relation.name!r} edges have no direction, but the fitted "
                    "ones had: give `directed=True`"
                )
            yield slot, part

    def _named(self, one: EdgeSet) -> tuple[Slot, EdgeSet] | None:
        turned = replace(one, incoming=one.outgoing, outgoing=one.incoming)
        for relation, is_flipped in ((one.relation, False), (one.relation.flipped, True)):
            for slot in self.slots or ():
                if relation in slot[:2] and not (is_flipped and one.directed and slot.directed):
                    return slot, one if (relation == slot.relation) != is_flipped else turned
        return None

    def _unnamed(self, one: EdgeSet) -> tuple[Slot, EdgeSet]:
        """Where only one side has types of edge, the kinds may still tell."""
        slots, (source, name, target) = self.slots or (), one.relation
        names = {s.relation.name for s in slots if set(s.relation[::2]) == {source, target}}
        is_untyped = name == EDGE or all(slot.relation.name == EDGE for slot in slots)
        if is_untyped and len(names) == 1:
            renamed = replace(one, relation=Relation(source, names.pop(), target))
            if match := self._named(renamed):
                return match

        def shown(relation: Relation) -> str:
            return repr(tuple(relation) if self.kind_names[1:] else relation.name)

        fitted = ", ".join(
            [shown(slot.relation) for slot in slots[:8]] + ["..."] * (len(slots) > 8)
        )
        cause = "no edge_type" if name == EDGE and names else f"edges {shown(one.relation)}"
        raise InputError(
            f"this graph has {cause}, but the edges that were fitted are {fitted or 'none'}: "
            "give each edge one of those types, or fit again"
        )

    def listed_both_ways(self, graph: Graph) -> list[str]:
        """The fitted directed types of which `graph` has many edges, and each with its reverse."""
        directed = {
            slot.relation.name
            for slot in self.slots or ()
            if slot.relation.source == slot.relation.target and not slot.is_symmetric
        }
        return [
            one.relation.name
            for one in graph.edge_sets
            if one.relation.name in directed
            and one.directed is not False  # `conform` refuses those
            and one.incoming.nnz >= MANY_EDGES
            and np.may_share_memory(one.incoming.indices, one.outgoing.indices)
        ]

    def _needs_direction(self, slot: Slot) -> bool:
        if slot.relation.source == slot.relation.target:
            return not slot.is_symmetric
        return any(other.relation == slot.relation.flipped for other in self.slots or ())

    def state(self) -> State:
        """JSON."""
        return {
            "kind_names": self.kind_names,
            "columns": self.columns and [[each.start, each.stop] for each in self.columns],
            "slots": self.slots,
            "ignored": self.ignored,
            "labelled_kinds": self.labelled_kinds,
        }

    @classmethod
    def from_state(cls, state: State) -> Schema:
        slots = state["slots"]
        if slots is not None:
            slots = tuple(Slot(Relation(*a), Relation(*b), way) for a, b, way in slots)
        columns = state["columns"] and tuple(slice(*ends) for ends in state["columns"])
        ignored = tuple(Relation(*relation) for relation in state["ignored"])
        labelled = state["labelled_kinds"] and tuple(state["labelled_kinds"])
        return cls(tuple(state["kind_names"]), columns, slots, ignored, labelled)


def _is_inside(inner: slice, outer: slice) -> bool:
    return not width_of(inner) or outer.start <= inner.start <= inner.stop <= outer.stop
