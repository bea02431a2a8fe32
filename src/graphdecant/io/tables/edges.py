"""The edge tables, and their rows as node numbers, weights, types and times."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant.data.relations import MAX_EDGE_SETS, MAX_KINDS
from graphdecant.io.notices import examples, logger
from graphdecant.io.options import EDGE_COLUMNS, Options
from graphdecant.io.tables import roles
from graphdecant.io.tables.cells import MISSING, text
from graphdecant.io.tables.given import Given, Sharing, listed
from graphdecant.io.tables.ids import all_ids, as_written_or_whole, id_array, id_cells
from graphdecant.io.tables.nodes import Kind, NodeTable
from graphdecant.io.tables.numbers import marks_giving, numbers
from graphdecant.io.tables.roles import END_TYPE_NAMES, Roles, id_columns
from graphdecant.io.tables.source import Source
from graphdecant.io.tables.storage import Arrays, Storage
from graphdecant.io.tables.table import Table, is_position
from graphdecant.io.tables.times import Clock, time_column
from graphdecant.io.tables.types import too_many_types, type_codes


@dataclass(eq=False)
class EdgeTable:
    """An edge table, of which the first batch has been read.

    Attributes:
        saved: the roles of the fitted table that it stands for.
        kinds: of its two ends; None where that differs from row to row.
        types: the names in its type column, as far as it has been read.
    """

    given: Given
    source: Source
    top: Table
    rest: Iterator[Table] | None
    roles: Roles
    saved: Roles | None
    options: Options
    kinds: tuple[Kind | None, Kind | None] = (None, None)
    types: list[str] = field(default_factory=list)

    def batches(self) -> Iterator[Table]:
        rest, self.rest = self.rest, None
        if rest is not None:
            return chain([self.top], rest)
        return iter([self.top] if self.top.is_whole else self.source)

    def by_kind(
        self, batch: Table, side: int, known: Iterable[str]
    ) -> Iterator[tuple[str, np.ndarray]]:
        """The rows of each kind that an end's type column names."""
        column = str((self.roles.source_type, self.roles.target_type)[side])
        is_exact = self.roles.exact_types
        names, codes = type_codes(batch, column, "node_type", MAX_KINDS, known, is_exact)
        return ((name, np.flatnonzero(codes == code)) for code, name in enumerate(names))


def edge_tables(
    edges: Any,
    sharing: Sharing,
    fitted: Sequence[Roles],
    storage: Storage,
    kinds: Sequence[Kind],
) -> list[EdgeTable]:
    options, ids = sharing.options, all_ids([kind.ids for kind in kinds]) if kinds else None
    names = options.names(*EDGE_COLUMNS) + [n for own in fitted for n in (own.source, own.target)]

    def source(parts: Any) -> Source:
        return storage.source(parts, "edges", names, options, ids)

    givens, found = listed(edges, "edges", lambda one: source(one).peek()), []
    sharing.is_shared = len(givens) > 1
    for given in givens:
        batches = iter(own_source := source(given.parts))
        top, name = next(batches), given.name or "_".join(given.words)
        saved = fitted_edge_roles(top, name, fitted)
        own = sharing.of(top, [name, (saved and saved.relation) or ""])
        used = edge_roles(top, own, saved, ids, may_name_kinds=len(kinds) != 1)
        found.append(EdgeTable(given, own_source, top, batches, used, saved, own))
    return found


def fitted_edge_roles(top: Table, name: str, fitted: Sequence[Roles]) -> Roles | None:
    """Those of the fitted table with the same columns, or else with the same name."""
    if len(fitted) < 2:
        return next(iter(fitted), None)
    alike = [own for own in fitted if all(top.first_of([n]) for n in (own.source, own.target))]
    found = [own for own in alike or fitted if own.relation == name]
    if not found:
        counts = [sum(map(bool, map(top.find, own.edge_columns))) for own in alike]
        found = [own for own, count in zip(alike, counts, strict=True) if count == max(counts)]
    if len(found) != 1:
        relations = [own.relation for own in found or fitted]
        raise InputError(
            f"{top.name} is not plainly one of the fitted edge tables, {examples(relations, 12)}: "
            f"name it, as in `edges={ {relations[0]: top.name} }`"
        )
    return found[0]


def edge_roles(
    top: Table, options: Options, saved: Roles | None, ids: pl.Series | None, may_name_kinds: bool
) -> Roles:
    values = ("weight", "edge_type", "edge_bins")
    found: dict[str, Any] = {name: roles.column_role(top, name, options, saved) for name in values}
    found["edge_time"] = roles.column_role(top, "edge_time", options, None)
    named = set(map(top.find, options.names(*EDGE_COLUMNS)))
    if options.edge_type is None and found["edge_type"] in named:
        found["edge_type"] = None
    pairs = [(saved.source_type, saved.target_type)] if saved else END_TYPE_NAMES * may_name_kinds
    for pair in ([top.first_of([name]) for name in pair] for pair in pairs):
        if all(pair) and options.node_type != "":
            found["source_type"], found["target_type"] = pair
    source, target = roles.end_roles(top, options, saved or Roles(), found.values(), ids)
    if options.edge_time is None and options.splits_by_time:
        alike = [name for name in options.names("node_time") if not is_position(name)]
        found["edge_time"] = top.first_of([(saved or Roles()).edge_time, *alike]) or time_column(
            top, [source, target, *found.values()], "edge_time"
        )
    used = replace(saved or Roles(), **found)
    return replace(
        used.with_nodes_of(Roles()),
        source=source,
        target=target,
        repeated_edges=options.repeated_edges or used.repeated_edges,
        directed=used.directed if options.directed is None else bool(options.directed),
    )


class Mentions:
    """Gathers the ids in edge tables, for a kind of node that has no table."""

    def __init__(self) -> None:
        self.found: list[pl.Series] = []
        self.name, self.from_text = "", False

    def add(self, edges: Table, column: str, rows: np.ndarray | None = None) -> None:
        cells = id_cells(edges, column)
        cells = (cells if rows is None else cells.gather(rows)).unique()
        self.name, self.from_text = edges.name, self.from_text or bool(edges.separator)
        found = self.found = [*self.found, text(cells) if edges.separator else cells]
        if found[0].dtype != found[-1].dtype:
            integers = all(own.dtype.is_integer() and own.dtype != pl.UInt64 for own in found)
            self.found = [own.cast(pl.Int64) if integers else text(own) for own in found]
        if sum(map(len, found)) > 2 * len(found[0]):
            self.found = [pl.concat(self.found).unique()]

    def ids(self) -> pl.Series:
        """In order."""
        ids = pl.concat(self.found or [pl.Series(dtype=pl.Int64)]).drop_nulls().unique().alias("id")
        if self.from_text:
            ids = as_written_or_whole(ids).unique()
            self._refuse_strays(ids)
        return ids.gather(np.argsort(id_array(ids, self.from_text))) if len(ids) else ids

    def _refuse_strays(self, ids: pl.Series) -> None:
        """Among integers, "NA" or "#REF!" is a lost id, which would become a hub."""
        others = ids.filter(ids.cast(pl.Int128, strict=False).is_null())
        if len(others) and len(others) <= len(ids) / 4:
            odd = others.str.to_lowercase().is_in(MISSING) | others.str.contains(
                r"^#|^\d.*E\+|^-?inf$|\s\d|[０-９]"
            )
            if odd.any():
                raise InputError(
                    f"{self.name}: its ids are integers, apart from {examples(others.filter(odd))}"
                    ": correct those rows, or give `nodes` and `drop_unknown_edges=True`"
                )


class EdgeValues:
    """Reads what an edge table holds beside its ends, batch after batch."""

    def __init__(self, used: Roles, options: Options, types: list[str]) -> None:
        self.roles, self.types = used, types
        self.marks = {column: {".", ","} for column in (used.weight, used.edge_bins)}
        self.clock = used.edge_time and Clock(used.edge_time, options)

    def read(self, edges: Table) -> Arrays:
        used, arrays = self.roles, {}
        if used.weight:
            weights = self._numbers(edges, used.weight)
            if weights.has_nulls():
                cells = edges.frame[used.weight]
                raise edges.refuse(cells, weights.is_null(), "a weight is a number")
            arrays["weights"] = weights.to_numpy().astype(np.float32)
        if used.edge_bins:
            arrays["amounts"] = self._numbers(edges, used.edge_bins).to_numpy()
        if used.edge_type:
            names, codes = type_codes(
                edges, used.edge_type, "edge_type", MAX_EDGE_SETS, self.types, used.exact_types
            )
            self.types += [name for name in names if name not in self.types]
            if (count := len(self.types)) > MAX_EDGE_SETS:
                raise too_many_types(edges, used.edge_type, "edge_type", count, MAX_EDGE_SETS)
            arrays["types"] = np.array(list(map(self.types.index, names)), np.int16)[codes]
        if self.clock:
            arrays["times"] = self.clock.read(edges)
        return arrays

    def _numbers(self, edges: Table, column: str) -> pl.Series:
        marks = self.marks[column]  # the decimal marks that fit all batches so far
        values = numbers(edges, column, next(iter(marks)) if len(marks) == 1 else None)
        if not edges.is_whole:
            marks &= marks_giving(edges, column, values)
            if not marks:
                raise InputError(
                    f"{edges.name}: from row {edges.place(0)[1]}, column {column!r} has another "
                    "decimal mark than the rows before it seemed to: give `decimal`, . or ,"
                )
        return values


def edge_arrays(
    table: EdgeTable, kinds: Sequence[Kind], nodes: Sequence[NodeTable]
) -> Iterator[Arrays]:
    """The arrays of each batch, without the edges to unknown nodes.

    Those are refused after the last batch, unless they are to be dropped.
    """
    ends = str(table.roles.source), str(table.roles.target)
    values, count, lost = EdgeValues(table.roles, table.options, table.types), 0, 0
    first: tuple[Table, int, int] | None = None
    named: list[object] = []
    for edges in table.batches():
        sources, targets = (_nodes(table, edges, side, kinds) for side in (0, 1))
        arrays = {"sources": sources, "targets": targets} | values.read(edges)
        count += len(edges)
        if min(sources.min(initial=0), targets.min(initial=0)) < 0:
            known = (sources >= 0) & (targets >= 0)
            rows = np.flatnonzero(~known)
            first = first or (edges, int(rows[0]), int(sources[rows[0]] >= 0))
            lost += len(rows)
            for row in rows[: 100 - len(named)].tolist():
                cell = edges.frame[ends[int(sources[row] >= 0)]][row]
                named.append("" if cell is None else cell)
            arrays = {name: array[known] for name, array in arrays.items()}
        yield arrays
    if first is None:
        return
    edges, row, side = first
    own = next((one for one in nodes if table.kinds[side] in one.kinds), None)
    where = f"column {own.ids.name!r} of {own.table.name}" if own else "the node tables"
    found = (
        f"{edges.name}: {lost:,} of {count:,} edges name nodes that are not in {where}: "
        f"{examples(dict.fromkeys(named))} (first in row {edges.place(row)[1]})"
    )
    if own and lost > count / 2:
        others = id_columns(own.table, edges, ends[side : side + 1]).keys() - {own.ids.name}
        if column := min(others, default=None):
            raise InputError(f"{found}; they are in {column!r}: give `id={column!r}`")
    if lost == count:
        raise InputError(f"{found}; check `id`, `source` and `target`")
    if not table.options.drop_unknown_edges:
        may_be_labels = own and own.table.frame.width == 2 and not own.roles.label
        hint = ", and `label` says that the table lists only labelled nodes" * bool(may_be_labels)
        raise InputError(f"{found}; `drop_unknown_edges=True` drops them{hint}")
    logger.warning(f"{found}; they were dropped")


def _nodes(table: EdgeTable, edges: Table, side: int, kinds: Sequence[Kind]) -> np.ndarray:
    cells = id_cells(edges, str((table.roles.source, table.roles.target)[side]))
    if kind := table.kinds[side]:
        return kind.find(cells)
    found = np.full(len(cells), -1, np.int32)
    if table.roles.source_type:
        for name, rows in table.by_kind(edges, side, [kind.name for kind in kinds]):
            if kind := next((kind for kind in kinds if kind.name == name), None):
                found[rows] = kind.find(cells.gather(rows))
        return found
    for kind in kinds:
        own = kind.find(cells)
        if (twice := (own >= 0) & (found >= 0)).any():
            problem = "two kinds have that id: add the columns source_type and target_type"
            raise edges.refuse(cells, pl.Series(twice), problem)
        np.maximum(found, own, out=found)
    return found
