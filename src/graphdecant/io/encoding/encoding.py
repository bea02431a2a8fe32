"""The fitted encoders of a table, which turn its columns into a graph's features."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant._utils.types import Features, State
from graphdecant.data.graph import Graph
from graphdecant.io.decant import dumps
from graphdecant.io.encoding.base import Block, Encoder, Remarks
from graphdecant.io.encoding.conform import conformed, restructured
from graphdecant.io.encoding.discrete import Levels, Words
from graphdecant.io.encoding.findings import blank_columns, summary_lines
from graphdecant.io.encoding.matrices import by_kind, side_by_side
from graphdecant.io.encoding.numeric import Matrix, Scalar, Vector
from graphdecant.io.encoding.source import KindTables, Source, rows_of
from graphdecant.io.encoding.structure import Degrees, Structure, fit_structure
from graphdecant.io.limits import MAX_LEVELS
from graphdecant.io.notices import counted, examples, logger
from graphdecant.io.tables.roles import Roles
from graphdecant.io.tables.table import Table
from graphdecant.preprocessing.shift import Column, Shift

SCALED_COLUMN = "graphdecant_scaled"
"""Marks an exported table whose values are scaled, should it be parted from its state file."""

_BLANKS = ("missing", "with no known word", "with no path to a known node")
_CLASSES = (Scalar, Vector, Matrix, Levels, Words, Structure, Degrees)
_ENCODERS = {cls.__name__: cls for cls in _CLASSES}


@dataclass(frozen=True, eq=False)
class Encoding:
    """How the tables' columns became `x`.

    Attributes:
        encoders: in the order of their features, and so one kind's after another's.
        layout: the roles in each node and edge table, if `roles` cannot hold them all.
        kind_rows: in place of `rows`, those of each of several kinds.
        listing: on a graph, its edges as they were listed (`tables.linking.Listing`).
        source: on a graph, its table, so that a result fitted elsewhere can encode it anew.
        has_gaps: False if no cell of the table was missing.
        rows, blank: the table's length, and for each encoder the rows that gave it nothing.
        is_export: whether it reads a table whose state file is at hand.
        edge_rows: on a graph, reads its edge table again, if that has columns that were not used.
    """

    encoders: Sequence[Encoder]
    roles: Roles
    source: Source | None = field(default=None, repr=False)
    has_gaps: bool = True
    rows: int = 0
    blank: Sequence[int] = ()
    is_export: bool = False
    edge_rows: Iterable[Table] | None = field(default=None, repr=False)
    layout: Sequence[Roles] = ()
    kind_rows: Mapping[str, int] = field(default_factory=dict)
    listing: Any = field(default=None, repr=False)

    @property
    def node_roles(self) -> list[Roles]:
        return [own for own in self.layout if own.id] if self.layout else [self.roles]

    @property
    def edge_roles(self) -> list[Roles]:
        return [own for own in self.layout if own.source] if self.layout else [self.roles]

    @property
    def width(self) -> int:
        return sum(encoder.width for encoder in self.encoders)

    @property
    def kind_names(self) -> list[str]:
        """Those that have encoders of their own; none if the encoders are for all nodes."""
        return list(dict.fromkeys(filter(None, (own.node_kind for own in self.encoders))))

    @cached_property
    def parts(self) -> dict[str | None, Encoding]:
        """The encoding of each kind."""
        groups = groupby(self.encoders, lambda encoder: encoder.node_kind)
        return {k: Encoding(list(own), self.roles, is_export=self.is_export) for k, own in groups}

    def columns_of(self, kind: str | None) -> list[str]:
        return self.parts[kind].columns if kind in self.parts else []

    def column_slices(self) -> dict[str, slice]:
        """The features of each column, such as "age", or "user.age" among several kinds."""
        found: dict[str, slice] = {}
        starts = self.starts().tolist()
        for own, start, stop in zip(self.encoders, starts, starts[1:], strict=False):
            found[own.name] = slice(found[own.name].start if own.name in found else start, stop)
        return found

    @property
    def columns(self) -> list[str]:
        return [encoder.column for encoder in self.encoders if encoder.column is not None]

    @property
    def can_stand_for_numbers(self) -> bool:
        """Whether the features owe nothing to the table that they were fitted on."""
        return not any(encoder.is_fitted for encoder in self.encoders)

    @property
    def is_structural(self) -> bool:
        """Whether all the features come from the edges."""
        return all(encoder.kind == "structure" for encoder in self.encoders)

    @property
    def has_structure(self) -> bool:
        """Whether those of any kind do."""
        return any(encoder.kind == "structure" for encoder in self.encoders)

    def describe(self) -> list[str]:
        """A line for each column: what it was taken for and how many features it gives."""
        return summary_lines(self.encoders, [""] * len(self.encoders))

    def fitted(self) -> Encoding:
        """Without the tables."""
        return replace(self, source=None, edge_rows=None, listing=None)

    def encode(self, graph: Graph, tables: KindTables | Table) -> Graph:
        """The graph with features from `tables`, which have a row for each of its nodes."""
        given: KindTables = {None: tables} if isinstance(tables, Table) else tables
        graph = self.joined(graph, *self.blocks(graph, given, Encoding.encode_table))
        nodes = graph.derive(adjacency=None, encoding=None, timeline=None)
        nodes = nodes.with_kinds(graph.kinds, graph.kind_names) if self.kind_names else nodes
        copies = {kind: replace(own) for kind, own in given.items()}  # without what was parsed
        copies = copies if self.kind_names else {None: copies[None]}
        return graph.derive(encoding=replace(graph.encoding, source=Source(copies, nodes)))

    def encode_table(self, table: Table, graph: Graph) -> tuple[Features, Encoding]:
        """The features of one kind's rows, and the encoding that reports on them."""
        columns, remarks = self.columns_in(table), [Remarks() for _ in self.encoders]
        jobs = zip(self.encoders, columns, remarks, strict=True)
        x = side_by_side([encoder.encode(table, name, graph, own) for encoder, name, own in jobs])
        return x, self.reported(table, remarks)

    def blocks(
        self,
        graph: Graph,
        tables: KindTables | None,
        encode: Callable[[Encoding, Any, Graph], tuple[Features, Encoding]],
    ) -> tuple[list[Features], Encoding]:
        """Each kind's features, for which `encode` gets its part of this encoding and its table."""
        if self.kind_names and (others := set(graph.kind_names) - set(self.kind_names)):
            raise InputError(
                f"the graph has nodes of kind {min(others)!r}, but the fitted kinds are "
                f"{examples(self.kind_names, 12)}: read its tables with `like=model`"
            )
        blocks, parts = [], []
        structures: dict[str, tuple[Block, Remarks]] = {}
        for kind, part in self.parts.items():
            rows = rows_of(graph, kind)
            if not len(rows):
                block = np.zeros((0, part.width), np.float32)
                part = replace(part, has_gaps=False, blank=[0] * len(part.encoders))
            elif part.is_structural:
                block, part = part._structure(graph, rows, structures, is_logged=tables is not None)
            elif tables is not None and kind not in tables:
                whose = f"its nodes of kind {kind!r}" if kind else "all its nodes"
                raise InputError(
                    f"the graph has no table for {whose}, as the fitted one had: read its tables "
                    "with `like=model`"
                )
            else:
                block, part = encode(part, tables[kind] if tables else rows, graph)
            blocks.append(block)
            parts.append(part)
        return blocks, replace(
            self,
            has_gaps=any(part.has_gaps for part in parts),
            rows=graph.num_nodes,
            kind_rows={kind: own.rows for kind, own in zip(self.kind_names, parts, strict=False)},
            blank=[count for part in parts for count in part.blank],
        )

    def _structure(
        self,
        graph: Graph,
        rows: np.ndarray,
        known: dict[str, tuple[Block, Remarks]],
        is_logged: bool,
    ) -> tuple[Features, Encoding]:
        """Some nodes' structural features. `known` keeps all nodes', which other kinds share."""
        table, found = Table(pl.DataFrame(height=len(rows)), "the graph"), []
        for encoder in self.encoders:
            if (key := repr(replace(encoder, node_kind=None))) not in known:
                remarks = Remarks()
                known[key] = encoder.encode(table, "", graph, remarks), remarks
            found.append(known[key])
        is_all = len(rows) == graph.num_nodes
        x = side_by_side([block if is_all else block[rows] for block, _ in found], sparse=False)
        return x, self.reported(table, [remarks for _, remarks in found], is_logged)

    def kind_codes(self, graph: Graph) -> np.ndarray:
        """Each node's place in `kind_names`."""
        return np.array(list(map(self.kind_names.index, graph.kind_names)), np.int16)[graph.kinds]

    def on(self, graph: Graph, x: Features) -> Graph:
        """The graph with this encoding and the features that it gave."""
        graph = graph.derive(x=x, encoding=self)
        if not self.kind_names:
            return graph
        columns = self.kind_slices()
        return graph.derive(_kind_columns=tuple(columns[name] for name in graph.kind_names))

    def kind_slices(self) -> dict[str | None, slice]:
        starts = np.cumsum([0, *(part.width for part in self.parts.values())]).tolist()
        return dict(zip(self.parts, map(slice, starts, starts[1:]), strict=False))

    def joined(self, graph: Graph, blocks: list[Features], reported: Encoding) -> Graph:
        x = by_kind(blocks, self.kind_codes(graph)) if self.kind_names else blocks[0]
        return reported.on(graph, x)

    def columns_in(self, table: Table) -> list[str]:
        """The table's own name for the column of each encoder; "" if that reads none."""
        if (
            SCALED_COLUMN in table.dtypes
            and not self.is_export
            and SCALED_COLUMN not in self.columns
        ):
            raise InputError(
                f"{table.name} was exported with scaled features, as its column {SCALED_COLUMN!r} "
                "says: read it by its path, with the .graphdecant file that was written beside it"
            )
        absent = [column for column in self.columns if table.find(column) is None]
        if absent:
            raise InputError(
                f"{table.name} lacks {len(absent)} of the columns that the features were fitted "
                f"on: {examples(absent, 12)}"
            )
        return [table.first_of([encoder.column]) or "" for encoder in self.encoders]

    def reported(
        self, table: Table, remarks: Sequence[Remarks], is_logged: bool = True
    ) -> Encoding:
        """Log what became of each column. Returns the encoding for the graph that holds them."""
        for column, own in zip(self.columns_in(table), remarks, strict=True):
            if own.unseen:
                logger.warning(
                    f"{table.name}: column {column!r} has {counted(len(own.unseen), 'value')}"
                    f"{' or more' * (len(own.unseen) >= MAX_LEVELS)} that the fitted table had "
                    f"not, read as missing: {examples(sorted(own.unseen))}"
                )
        for line in summary_lines(self.encoders, list(map(str, remarks))) if is_logged else ():
            logger.info(line)
        has_gaps = any(own.counts["missing"] for own in remarks)
        blank = [0 if own.unseen else sum(int(own.counts[k]) for k in _BLANKS) for own in remarks]
        return replace(self, has_gaps=has_gaps, rows=len(table), blank=blank)

    def source_of(self, graph: Graph) -> Source | None:
        """The rows of `graph`'s nodes; None if there is no table, or the nodes were changed."""
        return self.source and self.source.of(graph)

    def follow_edges(self, graph: Graph) -> Graph:
        """`graph`, which has this encoding, with any structural features taken from its edges."""
        structure = next((own for own in self.encoders if isinstance(own, Structure)), None)
        if structure is None or graph.is_scaled:
            return graph
        is_anchored = structure.is_anchored(graph.node_ids)
        return restructured(self if is_anchored else self.anchored_in(graph.node_ids), graph)

    def anchored_in(self, ids: np.ndarray) -> Encoding:
        """This encoding, with any structural features anchored in those nodes."""
        if not self.has_structure:
            return self
        structure = Structure.fit(ids)
        encoders = [
            replace(structure, node_kind=own.node_kind) if isinstance(own, Structure) else own
            for own in self.encoders
        ]
        return replace(self, encoders=encoders)

    def conform(self, graph: Graph) -> Graph:
        """The graph with the features and relations of this encoding, whichever it had."""
        return conformed(self, graph)

    def starts(self) -> np.ndarray:
        return np.cumsum([0, *(encoder.width for encoder in self.encoders)])

    def feature_names(self) -> list[str]:
        """The features' names after their columns; x0, x1, ... for those that have none."""
        names: list[str] = []
        for encoder in self.encoders:
            numbered = (f"x{len(names) + place}" for place in range(encoder.width))
            own = list(numbered) if encoder.column is None else encoder.feature_names()
            names += [f"{encoder.node_kind}.{name}" for name in own] if encoder.node_kind else own
        return names

    def features(self, places: np.ndarray) -> list[Column]:
        """What the features at those places stand for."""
        starts, found = self.starts(), []
        for place, owner in zip(places, starts.searchsorted(places, "right") - 1, strict=True):
            encoder, position = self.encoders[owner], place - starts[owner]
            name = f"column {encoder.name!r}" if encoder.column else f"the {encoder.name}"
            if isinstance(encoder, Scalar) and not position:
                found.append(Column(name, encoder.offset, encoder.unit, "date" in encoder.kind))
            else:
                found.append(Column(f"feature {position} of {name}"))
        return found

    def shifts(self, new: Encoding) -> Iterator[Shift]:
        """The columns that are blank in the table of `new`, and were not in this one."""
        return blank_columns(self, new)

    @cached_property
    def record(self) -> bytes:
        """The state as a graph's provenance holds it."""
        return dumps("encoding", self.state())

    def state(self) -> State:
        encoders = [[type(encoder).__name__, vars(encoder)] for encoder in self.encoders]
        counts = {"has_gaps": self.has_gaps, "rows": self.rows, "blank": list(self.blank)}
        layout = {"layout": list(map(vars, self.layout)), "kind_rows": dict(self.kind_rows)}
        return {"encoders": encoders, "roles": vars(self.roles)} | counts | layout

    @classmethod
    def from_state(cls, state: State) -> Encoding:
        encoders = [_ENCODERS[name](**fields) for name, fields in state["encoders"]]
        names = ("has_gaps", "rows", "blank", "kind_rows")
        counts = {name: state[name] for name in names if name in state}
        layout = [Roles(**own) for own in state.get("layout", ())]
        return cls(encoders, Roles(**state["roles"]), layout=layout, **counts)


def with_structure(
    graph: Graph, like: Encoding | None, blocks: Mapping[str, Features | None] | None = None
) -> Graph:
    """The graph with structural features, but for the kinds whose own are among the `blocks`."""
    tables: dict[str | None, Table] = {}
    encoders: list[Encoder] = []
    structure = None if like else fit_structure(graph)
    for name in graph.kind_names:
        kind, block = name if len(graph.kind_names) > 1 else None, (blocks or {}).get(name)
        ids = pl.DataFrame({"id": graph.node_ids[rows_of(graph, kind)]})
        tables[kind] = Table(ids, "the graph", matrix=block)
        if structure is not None:
            own = structure(name) if block is None else [Matrix(None, "x", block.shape[1])]
            encoders += [replace(encoder, node_kind=kind) for encoder in own]
    if like and not like.kind_names:
        tables.setdefault(None, Table(pl.DataFrame({"id": graph.node_ids}), "the graph"))
    return Encoding(like.encoders if like else encoders, Roles()).encode(graph, tables)
