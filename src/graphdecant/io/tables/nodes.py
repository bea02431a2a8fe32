"""The node tables: which kinds of node each holds, and the columns that are no features."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant.data.relations import MAX_KINDS, NODE
from graphdecant.io.encoding.base import MIN_NODES
from graphdecant.io.encoding.encoding import Encoding
from graphdecant.io.notices import examples, logger
from graphdecant.io.options import NODE_COLUMNS, Options
from graphdecant.io.tables import roles
from graphdecant.io.tables.cells import filled
from graphdecant.io.tables.given import Given, Sharing, listed
from graphdecant.io.tables.ids import Finder, filled_ids, positions, require_distinct
from graphdecant.io.tables.labels import boolean_mask, split_masks
from graphdecant.io.tables.names import noun
from graphdecant.io.tables.roles import Roles, label_names
from graphdecant.io.tables.side_files import split_file
from graphdecant.io.tables.source import Source
from graphdecant.io.tables.storage import Storage
from graphdecant.io.tables.table import Table
from graphdecant.io.tables.targets import target_fields
from graphdecant.io.tables.times import time_column
from graphdecant.io.tables.types import type_codes

_NEVER_FEATURES = r"^y_soft_|:IGNORE$"  # our exports' and Neo4j's


@dataclass(eq=False)
class Kind:
    """The nodes of one kind.

    Attributes:
        ids: None until they are gathered from the edges, for a kind without a table.
        aliases: the nouns of its id column and of its file.
        is_named: whether the user gave the name.
        is_partial: whether its table lists only the labelled nodes.
        rows: its nodes' numbers in the graph, or the first of them if they are consecutive.
    """

    name: str
    ids: Any = None
    aliases: Sequence[str] = ()
    is_named: bool = False
    is_partial: bool = False
    rows: np.ndarray | int = 0

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self.ids)

    def find(self, cells: pl.Series) -> np.ndarray:
        """The node that each cell names, or -1."""
        if not len(self.ids):
            return np.full(len(cells), -1, np.int32)
        found = self._finder.find(cells)
        if isinstance(self.rows, int):
            return np.where(found < 0, found, found + self.rows) if self.rows else found
        return np.where(found < 0, found, self.rows[found])


@dataclass(eq=False)
class NodeTable:
    """A node table with the options that are meant for it.

    Attributes:
        taken: its columns that are no features.
        codes: each row's place in `kinds`, if a column tells.
    """

    table: Table
    sources: list[Source]
    options: Options
    roles: Roles
    ids: pl.Series
    taken: set[str] = field(default_factory=set)
    kinds: list[Kind] = field(default_factory=list)
    codes: np.ndarray | None = None

    def target_fields(self, fitted: Any) -> dict[str, Any]:
        """`Graph`'s arguments for the labels and the split. `fitted` has a task and classes."""
        table, options, own = self.table, self.options, self.roles
        fields: dict[str, Any]
        if _is_file(options.split):
            fields = split_file(self.ids, Path(str(options.split)), options.feature_order)
        elif options.splits_by_time:
            fields = {}
        elif own.split:
            fields = split_masks(table, own.split)
        else:
            columns = roles.mask_columns(table)
            fields = {mask: boolean_mask(table, column) for mask, column in columns.items()}
        if own.label is None:
            return fields
        task = options.task or (fitted and fitted.task)
        classes = fitted.classes if fitted and task == fitted.task else None
        masks = [mask for mask in fields.values() if mask is not None]
        return fields | target_fields(table, own.label, task, own.unknown_labels, classes, masks)


def _is_file(split: str | None) -> bool:
    return str(split).lower().endswith(".npz")


def node_tables(
    nodes: Any,
    sharing: Sharing,
    like: Encoding | None,
    storage: Storage,
    edges: Callable[[], Table],
) -> list[NodeTable]:
    """`edges` gives the first rows of an edge table, which tell a saved index from ids."""
    options, fitted = sharing.options, like.node_roles if like else []
    names = options.names("id", "label", "split", "features", "node_type", "node_time")
    names += [name for own in fitted for name in (own.id or "", *label_names(own.label))]
    names += like.columns if like else []
    givens = listed(nodes, "nodes", lambda one: storage.source(one, "nodes", names, options).peek())
    sharing.is_shared = len(givens) > 1
    found: list[tuple[NodeTable, Roles | None]] = []
    for number, given in enumerate(givens):
        source = storage.source(given.parts, "nodes", names, options)
        table = storage.node_table(source)
        if not len(table):
            raise InputError(f"{table.name} has no rows, so there are no nodes")
        saved = _fitted_roles(table, given, like) if like else None
        aliases = [given.name or "", "_".join(given.words), noun("_".join(given.words))]
        aliases += [noun(table.frame.columns[0]), (saved and saved.kind) or ""]
        own = sharing.of(table, aliases)
        column = roles.id_role(table, own, saved or Roles()) or roles.id_beside_index(
            table, edges()
        )
        new = NodeTable(table, [source], own, Roles(column), filled_ids(table, column))
        name = given.name or (saved and saved.kind)
        nouns = [word for word in (noun(column), aliases[2]) if word]
        default = next(iter(nouns), f"{NODE}{number or ''}")
        new.kinds = [Kind(name or default, new.ids, nouns, bool(name))]
        if earlier := next((one for one, _ in found if _is_same_kind(one, new)), None):
            _join(earlier, new)
        else:
            found.append((new, saved))
    for one, saved in found:
        _settle_roles(one, saved, like.kind_names if like else [], is_alone=len(found) == 1)
    if len(labelled := [one for one, _ in found if one.roles.label]) > 1:
        kind, label = labelled[0].kinds[0].name, label_names(labelled[0].roles.label)[0]
        raise InputError(
            f"{labelled[0].table.name} and {labelled[1].table.name} both have labels: choose one, "
            f"as in `label='{kind}.{label}'`, or give one table with a `node_type` column"
        )
    return [one for one, _ in found]


def _fitted_roles(table: Table, given: Given, like: Encoding) -> Roles:
    """Those of the fitted table that this one is most like."""
    if len(like.node_roles) < 2:
        return next(iter(like.node_roles), Roles())

    def likeness(saved: Roles) -> tuple[int, ...]:
        columns = [*like.columns_of(saved.kind), *label_names(saved.label)]
        has_id, found = bool(table.first_of([saved.id])), sum(map(bool, map(table.find, columns)))
        is_called = saved.kind == noun("_".join(given.words))
        return given.name == saved.kind, has_id, found, found - len(columns), is_called

    second, best = sorted(like.node_roles, key=likeness)[-2:]
    if likeness(second) == likeness(best) or not any(likeness(best)[:2]):
        raise InputError(
            f"{table.name} is not plainly of one fitted kind, {examples(like.kind_names, 12)}: "
            f"name it, as in `nodes={ {best.kind: table.name} }`"
        )
    return best


def _is_same_kind(first: NodeTable, later: NodeTable) -> bool:
    """Whether a later table has more columns for the nodes of an earlier one, such as labels."""
    (kind,), (other,) = first.kinds, later.kinds
    if kind.is_named and other.is_named:
        return kind.name == other.name
    if kind.name == other.name and noun(str(later.roles.id)):
        return True
    is_bare = any(one.table.frame.width < 4 and _lists_labels(one) for one in (first, later))
    return is_bare and first.roles.id == later.roles.id and other.name != kind.name


def _lists_labels(one: NodeTable) -> bool:
    words = {"label", "target", "class", "split", "y", "truth", "ground_truth", "gt"}
    return not one.kinds[0].is_named and one.kinds[0].name in words


def _join(first: NodeTable, later: NodeTable) -> None:
    """Give `first` the columns of both, and the rows of the longer."""
    whole, more = (later, first) if len(later.ids) > len(first.ids) else (first, later)
    require_distinct(more.table, more.ids)
    (rows,) = positions(more.ids, whole.ids)
    columns = [name for name in more.table.frame.columns if name != more.roles.id]
    if np.count_nonzero(rows >= 0) < len(more.ids) or any(map(whole.table.find, columns)):
        raise InputError(
            f"{more.table.name} has other columns than {whole.table.name} for the same kind of "
            "node, but does not just add new columns to some of its ids: give both the same "
            "columns, or name two kinds with a dict of `nodes`"
        )
    table, places = whole.table, pl.Series(rows).scatter(np.flatnonzero(rows < 0), None)
    for name in columns:
        table = table.with_column(more.table.columns[name].gather(places))
    logger.info(f"{more.table.name}: joined to {table.name} by {more.roles.id!r}")
    both: dict[str, Any] = {"kinds": {**(whole.options.kinds or {}), **(more.options.kinds or {})}}
    for name in NODE_COLUMNS[1:-1]:
        if getattr(more.options, name):
            names = [*filter(None, whole.options.names(name)), *more.options.names(name)]
            both[name] = names[0] if name == "split" else names
    kind = replace((more if _lists_labels(whole) else whole).kinds[0], ids=whole.ids)
    first.options, first.sources = replace(whole.options, **both), whole.sources + more.sources
    first.table, first.ids, first.roles, first.kinds = table, whole.ids, whole.roles, [kind]


def _settle_roles(
    one: NodeTable, saved: Roles | None, fitted_kinds: list[str], is_alone: bool
) -> None:
    table, options, id = one.table, one.options, str(one.roles.id)
    # A column that an option names is not given a role by its own name.
    claimed = {id, *filter(None, map(table.find, options.names(*NODE_COLUMNS)))}
    is_elsewhere = options.label == ""
    label = None if is_elsewhere else roles.label_role(table, options, saved or Roles(), claimed)
    split = None
    if not _is_file(options.split):
        split = roles.split_role(table, options, saved or Roles(), claimed)
    if {id, split} & set(label_names(label)):
        raise InputError(f"{table.name}: column {label!r} is the id or the split, so not `label`")
    ignored = (name for name in table.frame.columns if re.search(_NEVER_FEATURES, name))
    one.taken = {id, *label_names(label), *roles.mask_columns(table).values(), *ignored}
    node_type = roles.column_role(table, "node_type", options, saved)
    if options.node_type is None and saved is None:
        node_type = node_type or _likely_type(one, label)
        node_type = None if node_type in claimed else node_type
    time = roles.column_role(table, "node_time", options, None)
    if options.node_time is None and options.splits_by_time:
        time = table.first_of([(saved or Roles()).node_time])
        if time is None and (label or is_alone):
            time = time_column(table, one.taken, "node_time")
    one.taken.update(filter(None, (split, node_type, time)))
    unknown = options.unknown_labels
    unknown = saved.unknown_labels if saved and unknown is None else unknown
    one.roles = Roles(id, label, split, unknown_labels=unknown, node_type=node_type, node_time=time)
    if node_type:
        _split_into_kinds(one, node_type, fitted_kinds, bool(saved and saved.exact_types))
        is_distinct = is_alone and one.ids.n_unique() == len(one.ids)
        one.roles = replace(one.roles, keeps_ids=saved.keeps_ids if saved else is_distinct)
    for ids in [one.ids] if one.roles.keeps_ids else (kind.ids for kind in one.kinds):
        require_distinct(table, ids)
    has_features = options.feature_file is not None or set(table.frame.columns) - one.taken
    if label and not (has_features or node_type or options.drop_unknown_edges):
        one.kinds[0].is_partial = not _is_file(options.split)
    ids = one.ids
    if table.separator and 0 < len(marked := ids.filter(ids.str.starts_with("#"))) < len(ids) / 2:
        logger.warning(f"{examples(marked)}: read as ids; in a comment, put a space after the #")


def _likely_type(one: NodeTable, label: Any) -> str | None:
    """A "type" is a category, unless each type counts its own ids or just one has labels."""
    table = one.table
    column = table.first_of(("type", "kind", ":label"))
    if column is None or column in one.taken or table.dtypes[column].is_nested():
        return None
    if one.ids.n_unique() < len(one.ids):
        return column
    types = table.columns[column]
    if label is None or types.has_nulls() or not 1 < types.n_unique() <= MAX_KINDS:
        return None
    labels = table.columns[label_names(label)[0]]
    known = (
        labels if labels.dtype.is_nested() else filled(labels).replace("-1", None)
    ).is_not_null()
    labelled = types.filter(known).unique()
    others = (~types.is_in(labelled.implode())).sum()
    return column if len(labelled) == 1 and others >= max(len(types) / 50, MIN_NODES) else None


def _split_into_kinds(one: NodeTable, column: str, fitted: list[str], is_exact: bool) -> None:
    names, one.codes = type_codes(one.table, column, "node_type", MAX_KINDS, fitted, is_exact)
    if "" in names:
        empty = pl.Series(one.codes == names.index(""))
        raise one.table.refuse(one.table.columns[column], empty, "every node needs a `node_type`")
    if wrong := [name for name in names if ":" in name]:
        raise InputError(f"{one.table.name}: a `node_type` has no colon, but {wrong[0]!r} has")
    one.kinds = [
        Kind(name, one.ids.filter(one.codes == code), [noun(name)], is_named=True)
        for code, name in enumerate(names)
    ]
