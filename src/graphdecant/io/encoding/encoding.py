"""The fitted encoders of a table, and how a graph is brought into their columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from graphdecant._blockwise.run import map_blocks, map_csr_blocks
from graphdecant._ops.adjacency import matrix_blocks, row_slice
from graphdecant._ops.blocks import row_blocks
from graphdecant._utils.errors import InputError
from graphdecant._utils.types import Features, State
from graphdecant.data.graph import MASKS, Graph, same_values
from graphdecant.io.decant import dumps
from graphdecant.io.encoding.base import Block, Encoder, Remarks
from graphdecant.io.encoding.discrete import Levels, Words
from graphdecant.io.encoding.matrices import by_kind, side_by_side
from graphdecant.io.encoding.numeric import Matrix, Scalar, Vector
from graphdecant.io.encoding.structure import Degrees, Structure, fit_structure
from graphdecant.io.limits import MAX_LEVELS
from graphdecant.io.notices import counted, examples, logger
from graphdecant.io.tables.ids import positions
from graphdecant.io.tables.roles import Roles
from graphdecant.io.tables.table import Table, plain_name
from graphdecant.preprocessing.shift import ENOUGH, FEW, Column, Shift

LONG_RUN = 20
SCALED_COLUMN = "graphdecant_scaled"
"""Marks an exported table whose values are scaled, should it be parted from its state file."""

_BLANKS = ("missing", "with no known word", "with no path to a known node")
_CLASSES = (Scalar, Vector, Matrix, Levels, Words, Structure, Degrees)
_ENCODERS = {cls.__name__: cls for cls in _CLASSES}

KindTables = Mapping[str | None, Table]
"""The rows of each of several kinds. Under None is the table of all nodes, if there is one."""


@dataclass(frozen=True, eq=False)
class Source:
    """The tables that a graph was read from, and the nodes that they gave, without their edges."""

    tables: KindTables
    nodes: Graph

    @property
    def table(self) -> Table:
        """That of a graph with one kind of node."""
        return self.tables[None]

    def column(self, name: str) -> pl.Series | None:
        """The cells of "age" or "user.age" for all nodes, with null where a kind lacks it."""
        parts, rows = [], []
        for kind, table in self.tables.items():
            own = name.removeprefix(f"{kind}.") if kind else name
            if (column := table.find(own)) and kind is None:
                return table.columns[column]
            if column:
                parts.append(table.columns[column].to_frame(name))
                rows.append(_rows_of(self.nodes, kind))
        if not parts:
            return None
        places = pl.Series(dtype=pl.Int64).extend_constant(None, self.nodes.num_nodes)
        cells = pl.concat(parts, how="vertical_relaxed").to_series()
        return cells.gather(places.scatter(np.concatenate(rows), np.arange(len(cells))))

    def take(self, rows: np.ndarray) -> Source:
        nodes, tables = self.nodes, {}
        for kind, table in self.tables.items():
            own = rows if kind is None else rows[nodes.kinds[rows] == nodes.kind_names.index(kind)]
            tables[kind] = table.take(_rows_of(nodes, kind).searchsorted(own))
        fields = {name: getattr(nodes, name)[rows] for name in ("x", "y", "node_ids", *MASKS)}
        return Source(
            tables, nodes.derive(**fields).with_kinds(nodes.kinds[rows], nodes.kind_names)
        )


def _rows_of(graph: Graph, kind: str | None) -> np.ndarray:
    if kind is None:
        return np.arange(graph.num_nodes)
    code = graph.kind_names.index(kind) if kind in graph.kind_names else -1
    return np.flatnonzero(graph.kinds == code)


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
        starts = self._starts().tolist()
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
        return _lines(self.encoders, [""] * len(self.encoders))

    def fitted(self) -> Encoding:
        """Without the tables."""
        return replace(self, source=None, edge_rows=None, listing=None)

    def encode(self, graph: Graph, tables: KindTables | Table) -> Graph:
        """The graph with features from `tables`, which have a row for each of its nodes."""
        given: KindTables = {None: tables} if isinstance(tables, Table) else tables
        graph = self._joined(graph, *self.blocks(graph, given, Encoding.encode_table))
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
            rows = _rows_of(graph, kind)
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
        columns = self._kind_slices()
        return graph.derive(_kind_columns=tuple(columns[name] for name in graph.kind_names))

    def _kind_slices(self) -> dict[str | None, slice]:
        starts = np.cumsum([0, *(part.width for part in self.parts.values())]).tolist()
        return dict(zip(self.parts, map(slice, starts, starts[1:]), strict=False))

    def _joined(self, graph: Graph, blocks: list[Features], reported: Encoding) -> Graph:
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
        for line in _lines(self.encoders, list(map(str, remarks))) if is_logged else ():
            logger.info(line)
        has_gaps = any(own.counts["missing"] for own in remarks)
        blank = [0 if own.unseen else sum(int(own.counts[k]) for k in _BLANKS) for own in remarks]
        return replace(self, has_gaps=has_gaps, rows=len(table), blank=blank)

    def source_of(self, graph: Graph) -> Source | None:
        """The rows of `graph`'s nodes; None if there is no table, or the nodes were changed."""
        if self.source is None:
            return None
        nodes = self.source.nodes
        if nodes.node_ids is graph.node_ids:
            return self.source if same_values(nodes.x, graph.x) else None
        (rows,) = positions(pl.Series(nodes.node_ids), pl.Series(graph.node_ids))
        if rows.min() < 0:
            return None
        source = self.source.take(rows)
        return source if same_values(source.nodes.x, graph.x) else None

    def follow_edges(self, graph: Graph) -> Graph:
        """`graph`, which has this encoding, with any structural features taken from its edges."""
        structure = next((own for own in self.encoders if isinstance(own, Structure)), None)
        if structure is None or graph.is_scaled:
            return graph
        is_anchored = structure.is_anchored(graph.node_ids)
        return (self if is_anchored else self.anchored_in(graph.node_ids))._encode_structure(graph)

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

    def _encode_structure(self, graph: Graph) -> Graph:
        """For a graph whose other features are in this encoding already."""
        own: Encoding = graph.encoding
        columns, source = own._kind_slices(), own.source_of(graph)
        counts = {one.name: count for one, count in zip(own.encoders, own.blank, strict=False)}

        def kept(part: Encoding, rows: np.ndarray, graph: Graph) -> tuple[Features, Encoding]:
            kind = part.encoders[0].node_kind
            blank = [counts.get(encoder.name, 0) for encoder in part.encoders]
            count = own.kind_rows.get(str(kind), own.rows)
            part = replace(part, has_gaps=own.has_gaps, rows=count, blank=blank)
            return graph.x[:, columns[kind]][rows], part

        graph = self._joined(graph, *self.blocks(graph, None, kept))
        source = source and replace(source, nodes=source.nodes.derive(x=graph.x))
        return graph.derive(encoding=replace(graph.encoding, source=source))

    def conform(self, graph: Graph) -> Graph:
        """The graph with the features and relations of this encoding, whichever it had."""
        if graph.encoding is None or graph.is_scaled:
            return graph
        graph, given = self._relinked(graph), graph
        own: Encoding = graph.encoding
        if list(own.encoders) == list(self.encoders) and (graph is given or not self.has_structure):
            return graph
        if self.has_structure and own._without_structure() == self._without_structure():
            return self._encode_structure(graph)
        if source := own.source_of(graph):
            return self.encode(graph, source.tables)
        if own.source is None:
            return self._rearranged(graph, own)
        raise InputError(
            "this graph's ids or features were changed after it was read, so its columns cannot "
            "be matched to the fitted ones: read it with `like=result`"
        )

    def _without_structure(self) -> list[Encoder]:
        return [encoder for encoder in self.encoders if encoder.kind != "structure"]

    def _relinked(self, graph: Graph) -> Graph:
        """The fitted bins, names and directions count, not those that its own rows suggested."""
        own: Encoding = graph.encoding
        relinked = own.listing and own.listing.relinked(graph, self.edge_roles)
        if relinked is graph:
            return graph
        if relinked is not None:
            layout = replace(own, roles=self.roles, layout=self.layout, listing=None)
            return relinked.derive(encoding=layout)
        fitted, found = ([one.bins for one in e.edge_roles if one.edge_bins] for e in (self, own))
        lacks_bins = bool(fitted) != bool(found) or any(bins not in fitted for bins in found)
        is_stated = all(one.directed for one in self.edge_roles)
        is_lost = is_stated and not graph.directed and own.roles.directed is None
        if own.roles.source and self.roles.source and (is_lost or lacks_bins):
            raise InputError(
                f"this graph's edges lack the fitted {'direction' if is_lost else 'bins'}: read "
                "or convert its tables again with `like=model`"
            )
        return graph

    def _rearranged(self, graph: Graph, own: Encoding) -> Graph:
        """A graph without its table may still have the fitted features, in any order."""

        def effect(encoder: Encoder) -> Encoder:
            encoder = replace(encoder, column=encoder.column and plain_name(encoder.column))
            if isinstance(encoder, Scalar):
                return replace(encoder, decimal=None, median=encoder.median * own.has_gaps)
            return encoder

        found = list(map(effect, own.encoders))
        places = {encoder.name: place for place, encoder in enumerate(found)}
        wanted = self._without_structure()
        chosen = [places.get(effect(encoder).name, 0) for encoder in wanted]
        for place, fitted in zip(chosen, wanted, strict=True):
            if found[place] != effect(fitted):
                raise InputError(
                    "this graph's features are not encoded as the fitted ones were, first in "
                    f"{fitted.name!r}, and it no longer has its table: read or "
                    "convert the table again with `like=model`"
                )
        x, starts = graph.x, own._starts()
        if chosen and chosen != list(range(len(found))):
            x = _columns(x, np.concatenate([np.arange(*starts[k : k + 2]) for k in chosen]))
        blank = [own.blank[place] for place in chosen if own.blank]
        encoding = replace(own, encoders=wanted or own.encoders, blank=blank)
        if self.has_structure:
            return self._encode_structure(graph.derive(x=x, encoding=encoding))
        return encoding.on(graph, x)

    def _starts(self) -> np.ndarray:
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
        starts, found = self._starts(), []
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
        for encoder, before, now in zip(self.encoders, self.blank, new.blank, strict=False):
            rows, new_rows = (
                own.kind_rows.get(str(encoder.node_kind), own.rows) for own in (self, new)
            )
            share = before / max(rows, 1)
            if isinstance(encoder, Structure) and now:
                whose = f" of kind {encoder.node_kind!r}" if encoder.node_kind else ""
                problem = f"the features{whose} are positions among the fitted graph's nodes"
                problem += ", and this graph has hardly any of their ids"
                yield Shift(self.is_structural, problem)
            elif now >= FEW and now / new_rows > share + 0.3:
                # The blank rows may be one kind of node, if the fitted table had as many.
                is_gross = now == new_rows >= ENOUGH and (share < 0.02 or now > 1.2 * before)
                found = f"blank in {now:,} of {new_rows:,} rows, against {share:.0%}"
                yield Shift(is_gross, f"column {encoder.name!r} is {found} when fitted")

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
        ids = pl.DataFrame({"id": graph.node_ids[_rows_of(graph, kind)]})
        tables[kind] = Table(ids, "the graph", matrix=block)
        if structure is not None:
            own = structure(name) if block is None else [Matrix(None, "x", block.shape[1])]
            encoders += [replace(encoder, node_kind=kind) for encoder in own]
    if like and not like.kind_names:
        tables.setdefault(None, Table(pl.DataFrame({"id": graph.node_ids}), "the graph"))
    return Encoding(like.encoders if like else encoders, Roles()).encode(graph, tables)


def _columns(x: Features, columns: np.ndarray) -> Features:
    if isinstance(x, np.ndarray):
        return map_blocks(lambda block: x[block].take(columns, 1), row_blocks(*x.shape))
    return map_csr_blocks(lambda b: row_slice(x, b)[:, columns].sorted_indices(), matrix_blocks(x))


def _lines(encoders: Sequence[Encoder], remarks: Sequence[str]) -> list[str]:
    """One line a column, or one for a long run of like columns."""
    lines = []
    pairs = zip(encoders, remarks, strict=True)
    for (summary, remark), group in groupby(pairs, lambda pair: (pair[0].summary(), pair[1])):
        run = [encoder for encoder, _ in group]
        for part in [run] if len(run) > LONG_RUN else [[encoder] for encoder in run]:
            name = part[0].name
            if len(part) > 1:
                name += f" to {part[-1].column} ({len(part):,} columns)"
            width = sum(encoder.width for encoder in part)
            what = ", ".join(filter(None, (summary, remark)))
            lines.append(f"{name}: {what} -> {counted(width, 'feature')}")
    return lines
