"""Which columns hold the ids, labels, splits, ends and weights."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant.data.graph import MASKS
from graphdecant.io.notices import examples
from graphdecant.io.tables.cells import text
from graphdecant.io.tables.labels import SPLIT_WORDS
from graphdecant.io.tables.table import UNNAMED, Table

ID_NAMES = ("id", "node_id", "node", "nodeid", "vertex", "#")
END_NAMES = (
    ("source", "target"),
    ("src", "dst"),
    ("from", "to"),
    ("source_id", "target_id"),
    ("src_id", "dst_id"),
    ("from_id", "to_id"),
    ("fromnodeid", "tonodeid"),
    ("node1", "node2"),
    ("id_1", "id_2"),
)
SPLIT_NAMES = ("split", "set", "subset", "partition", "fold", "role")
NODE_NAMES = (*ID_NAMES[:-1], "label", "split")
EDGE_NAMES = (*(name for pair in END_NAMES for name in pair), "weight")


@dataclass(frozen=True)
class Roles:
    """The columns that are not features. None means not given, or not there."""

    id: str | None = None
    label: str | None = None
    split: str | None = None
    source: str | None = None
    target: str | None = None
    weight: str | None = None

    @classmethod
    def named(cls, *columns: object) -> Roles:
        """From names, positions or paths, in the order of the fields."""
        return cls(*(None if column is None else str(column) for column in columns))


def id_role(nodes: Table, given: Roles, saved: Roles) -> str:
    if name := given.id or saved.id:
        return nodes.require(name, "--id")
    return nodes.first_of(ID_NAMES) or nodes.frame.columns[0]


def label_role(nodes: Table, given: Roles, saved: Roles, claimed: Collection[str]) -> str | None:
    if given.label is not None:
        return nodes.require(given.label, "--label")
    if saved.label is not None:
        return nodes.find(saved.label)
    column = nodes.find("label")
    if column is None or column in claimed:
        return None
    # Graph editors keep each node's display name under "label".
    return column if nodes.columns[column].n_unique() <= max(len(nodes) / 2, 10) else None


def split_role(nodes: Table, given: Roles, saved: Roles, claimed: Collection[str]) -> str | None:
    if given.split is not None:
        return nodes.require(given.split, "--split")
    if saved.split is not None:
        return nodes.find(saved.split)
    for column in filter(None, map(nodes.find, SPLIT_NAMES)):
        if column in claimed or nodes.dtypes[column].is_nested():
            continue
        known = text(nodes.columns[column]).str.to_lowercase().is_in(list(SPLIT_WORDS))
        if column.casefold() == "split" or (known.all() and known.any()):
            return column
    return None


def mask_columns(nodes: Table) -> dict[str, str]:
    """The columns named like PyG's masks."""
    return {mask: column for mask in MASKS if (column := nodes.find(mask))}


def weight_role(edges: Table, given: Roles, saved: Roles | None) -> str | None:
    if given.weight == "":
        return None
    if name := given.weight or (saved and saved.weight):
        return edges.require(name, "--weight")
    return None if saved else edges.find("weight")


def end_roles(
    edges: Table, given: Roles, saved: Roles, weight: str | None, ids: pl.Series | None
) -> tuple[str, str]:
    """The two columns of node ids: as given, by their usual names, or the only ones that fit."""
    named = [
        edges.require(name, option)
        for name, option in ((given.source, "--source"), (given.target, "--target"))
        if name is not None
    ]
    if len(named) == 2 and named[0] == named[1]:
        raise InputError(f"--source and --target are both {named[0]!r}")
    if len(named) == 2:
        return named[0], named[1]
    for pair in ((saved.source, saved.target), *END_NAMES):
        source, target = (edges.first_of([name]) for name in pair)
        if source and target and set(named) <= {source, target}:
            return source, target
    others = [
        name
        for name in edges.frame.columns
        if name not in (weight, *named) and not name.startswith(UNNAMED)
    ]
    if len(others) > 2:
        others = [name for name in others if edges.columns[name].count() or not len(edges)]
    wanted = 2 - len(named)
    if len(others) < wanted and not len(edges):
        raise InputError(f"{edges.name} is empty; for no edges, give it the header source,target")
    if len(others) < wanted:
        raise InputError(
            f"{edges.name} needs two columns of node ids, but has {examples(edges.frame.columns)}; "
            "if they were not told apart, give --separator"
        )
    headerless = edges.frame.columns[:2] == ["0", "1"]
    if len(others) > wanted and not headerless:
        fitting = [name for name in others if ids is not None and holds_ids(edges, name, ids)]
        if len(fitting) != wanted:
            raise InputError(
                f"{edges.name} has the columns {examples(edges.frame.columns, 12)}: "
                "name the two that hold node ids with --source and --target"
            )
        others = fitting
    source, target = [*named, *others][:2]
    return (target, source) if given.target is not None else (source, target)


def holds_ids(table: Table, column: str, ids: pl.Series) -> bool:
    """Whether most of a column's first cells are among `ids`."""
    cells = table.columns[column].head(1000)
    if cells.dtype.is_nested():
        return False
    return text(cells).is_in(text(ids).implode()).sum() > len(cells) / 2
