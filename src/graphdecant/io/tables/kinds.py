"""All the nodes of a graph, from its node tables and from the ids that only its edges name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from graphdecant._ops.blocks import row_blocks
from graphdecant._utils.errors import InputError
from graphdecant.data.graph import MASKS, Graph
from graphdecant.data.relations import EDGE, MAX_KINDS, NODE
from graphdecant.io.encoding.encoding import Encoding
from graphdecant.io.encoding.source import KindTables
from graphdecant.io.notices import counted, examples, logger
from graphdecant.io.options import Options
from graphdecant.io.tables.edges import EdgeTable, Mentions
from graphdecant.io.tables.ends import settle_ends
from graphdecant.io.tables.ids import all_ids, positions
from graphdecant.io.tables.nodes import Kind, NodeTable
from graphdecant.io.tables.roles import Roles
from graphdecant.io.tables.storage import Storage
from graphdecant.io.tables.table import Table
from graphdecant.io.tables.times import Clock


@dataclass(eq=False)
class Nodes:
    """The nodes are the rows of one table after another's.

    Attributes:
        names: of the kinds, in order. A fitted kind may have no nodes.
    """

    tables: list[NodeTable]
    names: list[str]

    def __post_init__(self) -> None:
        self.starts = np.cumsum([0, *(len(one.ids) for one in self.tables)]).tolist()
        self.kinds = [kind for one in self.tables for kind in one.kinds]
        for one, start in zip(self.tables, self.starts, strict=False):
            for code, kind in enumerate(one.kinds):
                is_all = one.codes is None
                rows = start if is_all else start + np.flatnonzero(one.codes == code).astype("i4")
                kind.rows = rows

    @property
    def main(self) -> NodeTable:
        """The table that has the labels, or else the first."""
        return next((one for one in self.tables if one.roles.label), self.tables[0])

    def rows_of(self, one: NodeTable) -> slice:
        place = self.tables.index(one)
        return slice(*self.starts[place : place + 2])

    def table_of(self, name: str) -> NodeTable | None:
        return next((one for one in self.tables if name in (k.name for k in one.kinds)), None)

    @cached_property
    def ids(self) -> pl.Series:
        """Each node's id within its kind."""
        return all_ids([one.ids for one in self.tables])

    def orders(self, nodes: np.ndarray) -> list[np.ndarray]:
        """Some nodes' ranks by id, as text and as numbers."""
        ids = self.ids.gather(nodes).cast(pl.String)
        numbers = ids.str.extract(r"(-?\d+)\D*$").cast(pl.Float64).fill_null(0)
        return [ids.rank("dense").to_numpy(), numbers.to_numpy()]

    def graph(self, fitted: Any, storage: Storage) -> Graph:
        """With ids, kinds, labels and masks, but without features and edges."""
        main, count = self.main, self.starts[-1]
        fields = main.target_fields(fitted)
        graph = Graph(None, np.zeros((len(main.ids), 1), np.float32), **fields)
        if len(self.tables) > 1:
            graph = _among(graph, self.rows_of(main), count)
        if len(self.names) == 1:
            graph = graph.derive(node_ids=storage.node_ids(self.ids, bool(main.table.separator)))
            is_plain = self.names == [NODE]
            return graph if is_plain else graph.with_kinds(graph.kinds, self.names)
        kinds = np.empty(count, np.int16)
        for one in self.tables:
            codes = np.array([self.names.index(kind.name) for kind in one.kinds])
            kinds[self.rows_of(one)] = codes[0 if one.codes is None else one.codes]
        ids, from_text = self.ids, bool(main.table.separator)
        if self.tables[1:] or not main.roles.keeps_ids:
            ids = pl.Series([f"{name}:" for name in self.names]).gather(kinds) + ids.cast(pl.String)
        return graph.derive(node_ids=storage.node_ids(ids, from_text)).with_kinds(kinds, self.names)

    def times(self, graph: Graph) -> np.ndarray | None:
        """From their column. A node that has no other time arrives with its first timed edge."""
        timeline, splits = graph.timeline, self.main.options.splits_by_time
        if not splits and not any(one.roles.node_time for one in self.tables):
            return None
        if timeline is None and not self.main.roles.node_time:
            raise InputError(
                "a split by time needs times, and no column plainly holds them: name one with "
                "`node_time` or `edge_time`"
            )
        times = np.full(graph.num_nodes, np.nan)
        if timeline is not None and timeline.times is not None:
            was_always_there = np.zeros(graph.num_nodes, bool)
            for block in row_blocks(len(timeline.times), 4):
                for ends in (timeline.sources[block], timeline.targets[block]):
                    np.fmin.at(times, ends, timeline.times[block])
                    was_always_there[ends[np.isnan(timeline.times[block])]] = True
            # An edge without a time, such as a user's city, does not make a label an early one.
            has_labels = np.bincount(graph.kinds, graph.labelled) > 0
            times[was_always_there & ~has_labels[graph.kinds]] = np.nan
        for one in self.tables:
            if column := one.roles.node_time:
                times[self.rows_of(one)] = Clock(column, one.options).read(one.table)
            elif one.sources and one is not self.main:
                times[self.rows_of(one)] = np.nan
        return times

    def tables_by_kind(self) -> KindTables:
        found: dict[str | None, Table] = {None: self.tables[0].table} if not self.tables[1:] else {}
        for one in self.tables if len(self.names) > 1 else ():
            for code, kind in enumerate(one.kinds):
                rows = None if one.codes is None else np.flatnonzero(one.codes == code)
                found[kind.name] = one.table if rows is None else one.table.take(rows)
        return found


def _among(graph: Graph, rows: slice, count: int) -> Graph:
    """The labels and masks at these rows of a larger graph."""
    fields = {}
    for name in ("y", *MASKS):
        own = getattr(graph, name)
        unknown = {"b": False, "f": np.nan}.get(own.dtype.kind, -1)
        fields[name] = np.full((count, *own.shape[1:]), unknown, own.dtype)
        fields[name][rows] = own
    return Graph(None, np.zeros((count, 1), np.float32)).derive(
        class_names=graph.class_names, **fields
    )


def settle_kinds(
    tables: list[NodeTable],
    edges: Sequence[EdgeTable],
    like: Encoding | None,
    options: Options,
    storage: Storage,
) -> Nodes:
    """Gives each edge table its kinds and its name, and each kind without a table its ids."""
    kinds = [kind for one in tables for kind in one.kinds]
    if like:
        _fitted_ends(edges, kinds, like)
    else:
        settle_ends(edges, kinds)
    mentions = _mentions(edges, kinds)
    for one in tables:
        if one.kinds[0].is_partial and one.kinds[0] in mentions:
            _add_unlabelled(one, mentions[one.kinds[0]].ids(), storage)
    for kind in [kind for kind in kinds if kind.ids is None]:
        kind.ids = mentions[kind].ids()
        if len(kind.ids):
            tables = [*tables, _table_of_ids(kind, mentions[kind], options, storage)]
    if not tables:
        raise InputError(f"{edges[0].source.name} has no edges, and there is no node table")
    if len(kinds) == 1 and not kinds[0].is_named:
        kinds[0].name = NODE
    names = sorted(kind.name for kind in kinds)
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(
            f"two node tables would be of the kind {twice[0]!r}: name them with a dict of `nodes`"
        )
    if like and like.kind_names:
        _require_fitted_kinds(tables, names, like)
        names = like.kind_names
    for one in tables:
        name = one.kinds[0].name
        one.roles = replace(one.roles, kind=None if one.roles.node_type or name == NODE else name)
    _name_relations(edges, len(names) > 1)
    return Nodes(tables, names)


def _fitted_ends(edges: Sequence[EdgeTable], kinds: list[Kind], like: Encoding) -> None:
    is_alone = not like.kind_names and not like.roles.node_type
    if is_alone and len(kinds) > 1:
        raise InputError("`nodes` has several kinds of node, but the fitted graph had one")

    def kind(name: str | None) -> Kind | None:
        if is_alone and kinds:
            return kinds[0]
        if is_alone or (name and name not in (kind.name for kind in kinds)):
            kinds.append(Kind(name or NODE, is_named=bool(name)))
        return next((kind for kind in kinds if kind.name == name or is_alone), None)

    for one in edges:
        source, target = one.given.kinds or one.roles.edge_kinds
        one.kinds = kind(source), kind(target)


def _require_fitted_kinds(tables: list[NodeTable], names: list[str], like: Encoding) -> None:
    if others := sorted(set(names) - set(like.kind_names)):
        raise InputError(
            f"the nodes of kind {others[0]!r} are of none of the fitted kinds, "
            f"{examples(like.kind_names, 12)}"
        )
    for kind in (one.kinds[0].name for one in tables if not one.sources):
        if columns := like.columns_of(kind):
            raise InputError(
                f"the edges name nodes of kind {kind!r}, whose features were fitted on the columns "
                f"{examples(columns)}: add their table to `nodes`"
            )


def _mentions(edges: Sequence[EdgeTable], kinds: list[Kind]) -> dict[Kind, Mentions]:
    """The ids that the edges name, of each kind whose table does not list them all."""
    found: dict[Kind, Mentions] = {}
    for one in edges:
        sides = [
            n for n, kind in enumerate(one.kinds) if kind and (kind.ids is None or kind.is_partial)
        ]
        for batch in one.batches() if sides or one.roles.source_type else ():
            for side, column in enumerate((str(one.roles.source), str(one.roles.target))):
                if side in sides and (kind := one.kinds[side]):
                    found.setdefault(kind, Mentions()).add(batch, column)
                for name, rows in (
                    one.by_kind(batch, side, [kind.name for kind in kinds])
                    if one.kinds[side] is None and one.roles.source_type
                    else ()
                ):
                    if name and name not in (kind.name for kind in kinds):
                        kinds.append(Kind(name, is_named=True))
                    kind = next((kind for kind in kinds if kind.name == name), None)
                    if kind and kind.ids is None:
                        found.setdefault(kind, Mentions()).add(batch, column, rows)
            if len(kinds) > MAX_KINDS:
                raise InputError(
                    f"the edges name over {MAX_KINDS} kinds of node, which is the limit"
                )
    return found


def _add_unlabelled(one: NodeTable, mentioned: pl.Series, storage: Storage) -> None:
    """A table of ids and labels alone need not list the nodes that have no label."""
    others = mentioned.filter(positions(one.ids, mentioned)[0] < 0)
    if not len(others) or len(mentioned) - len(others) <= len(one.ids) / 2:
        return  # if they hardly share an id, reading the edges says so
    table, name = one.table, str(one.roles.id)
    ids = all_ids([one.ids, others.alias(name)])
    frame = pl.DataFrame(
        [table.columns[n].extend_constant(None, len(others)) for n in table.dtypes]
    )
    logger.info(
        f"{table.name} has no features, and the edges name {counted(len(others), 'more node')}"
    )
    longer = Table(
        frame.with_columns(ids), table.name, table.separator, table.decimal, int(table.place(0)[1])
    )
    one.table = storage.held(longer)
    one.ids, one.kinds[0].ids = ids, ids


def _table_of_ids(kind: Kind, mentions: Mentions, options: Options, storage: Storage) -> NodeTable:
    name = options.id if isinstance(options.id, str) else "id"
    kind.ids = kind.ids.alias(name)
    table = storage.held(
        Table(kind.ids.to_frame(), mentions.name, "," * mentions.from_text or None)
    )
    own = replace(options, features=None, exclude=None, kinds=None)
    return NodeTable(table, [], own, Roles(name), kind.ids, {name}, [kind])


def _name_relations(edges: Sequence[EdgeTable], has_kinds: bool) -> None:
    taken: set[object] = set()
    for number, one in enumerate(edges):
        source, target = (None if not k or k.name == NODE else k.name for k in one.kinds)
        name = one.given.name or one.roles.relation
        if name is None and one.saved is None:
            if len(edges) > 1 or (has_kinds and not one.roles.edge_type):
                name = "_".join(one.given.words) or None
            if (source, name, target) in taken:
                name = f"{name or EDGE}{number}"
        taken.add((source, name, target))
        one.roles = replace(one.roles, relation=name, source_kind=source, target_kind=target)
