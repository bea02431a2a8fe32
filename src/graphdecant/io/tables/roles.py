"""Which columns hold the ids, labels, splits, ends and weights."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant.data.graph import MASKS
from graphdecant.io.notices import examples
from graphdecant.io.options import Options
from graphdecant.io.tables.cells import text
from graphdecant.io.tables.ids import without_float_marks
from graphdecant.io.tables.labels import SPLIT_WORDS
from graphdecant.io.tables.names import is_id_name, side, words
from graphdecant.io.tables.table import Table, is_position, plain_name

ID_NAMES = (":id", "id", "node_id", "node", "nodeid", "vertex", "#")
END_NAMES = (
    (":start_id", ":end_id"),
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
USUAL_NAMES = {
    "weight": ("weight",),
    "node_type": ("node_type", "ntype", "node_kind"),
    "edge_type": ("edge_type", "etype", ":type", "relation", "relation_type", "rel_type", "type"),
}
END_TYPE_NAMES = (
    *((f"{source}_type", f"{target}_type") for source, target in END_NAMES[1:4]),
    ("source_kind", "target_kind"),
    ("head_type", "tail_type"),
)
SAMPLE_ROWS, SAMPLE_COLUMNS = 1000, 50

_INDEX = re.compile(
    r"unnamed:?_\d+|index|level_0|_index_level_0_|_null_dask_index_|_?c0|\.\.\.1|"
    r"row_?(?:n|no|nr|num|number|id|index)?"
)
"""What pandas, Dask, Spark, R and databases call the row numbers that they save."""


@dataclass(frozen=True)
class Roles:
    """The columns that are not features, and how they were read. None means not there.

    Attributes:
        kind: of the node table's nodes, unless a column says it or all nodes have one.
        keeps_ids: whether the ids differ between its kinds, so that they need no "kind:".
        relation: the edge table's name, which goes before those of its types.
        source_kind, target_kind: of its ends, likewise.
        bins: the amounts at which each quantile of `edge_bins` after the first begins.
        signed: whether any weight was negative.
        directed: what the user stated.
        oriented: otherwise, the types of edge whose direction is kept as an assumed one.
        exact_types: whether "Buy" and "buy" are two kinds or types, as they may be in an export.
    """

    id: str | None = None
    label: Any = None
    split: str | None = None
    source: str | None = None
    target: str | None = None
    weight: str | None = None
    unknown_labels: Sequence[str] | None = None
    repeated_edges: str | None = None
    kind: str | None = None
    node_type: str | None = None
    node_time: str | None = None
    keeps_ids: bool = False
    relation: str | None = None
    source_kind: str | None = None
    target_kind: str | None = None
    source_type: str | None = None
    target_type: str | None = None
    edge_type: str | None = None
    edge_time: str | None = None
    edge_bins: str | None = None
    bins: list[float] = field(default_factory=list)
    directed: bool | None = None
    oriented: list[str] = field(default_factory=list)
    exact_types: bool = False
    signed: bool = False

    def with_nodes_of(self, other: Roles) -> Roles:
        """An edge table's roles with those of a node table."""
        names = ["id", "label", "split", "unknown_labels"]
        names += ["kind", "node_type", "node_time", "keeps_ids"]
        return replace(self, **{name: getattr(other, name) for name in names})

    def swaps_ends_of(self, other: Roles) -> bool:
        """Whether its source is the column that is the other's target, and the reverse."""
        ends = [plain_name(name or "") for name in (self.source, self.target)]
        theirs = [plain_name(name or "") for name in (other.target, other.source)]
        return all(ends) and ends == theirs and not any(map(is_position, ends))

    def turned(self) -> Roles:
        pairs = [(f"source{part}", f"target{part}") for part in ("", "_kind", "_type")]
        return replace(self, **{a: getattr(self, b) for p in pairs for a, b in (p, p[::-1])})

    @property
    def edge_kinds(self) -> tuple[str | None, str | None]:
        return self.source_kind, self.target_kind

    @property
    def edge_columns(self) -> list[str]:
        ends = (self.source, self.target, self.source_type, self.target_type)
        others = (self.weight, self.edge_type, self.edge_time, self.edge_bins)
        return [name for name in (*ends, *others) if name]


def require_fitted_signs(found: Sequence[Roles], fitted: Sequence[Roles]) -> None:
    """What was fitted on one relation would merge a negative edge into it as a positive one."""
    column = next((own.weight for own in found if own.signed), None)
    if column and not any(own.signed for own in fitted):
        raise InputError(
            f"the edges' column {column!r} has negative weights, and the fitted edges had none: "
            "leave those rows out, or fit again"
        )


def label_names(label: str | Sequence[str] | None) -> list[str]:
    """The columns of a label, which are several for tags."""
    return [label] if isinstance(label, str) else list(label or ())


def id_role(nodes: Table, given: Options, saved: Roles) -> str | None:
    """None if the first column is a saved index, which only the edges can tell from ids."""
    if name := given.id or saved.id:
        return nodes.require(name, "id")
    columns = nodes.frame.columns
    typed = [name for name in columns if re.search(r":ID(?:\(.*\))?(?:{.*})?$", name)]
    if column := next(iter(typed), None) or nodes.first_of(ID_NAMES):
        return column
    if _is_index(columns[0]):
        return None

    def has_repeats(column: str) -> bool:
        return not _can_name(nodes.dtypes[column]) or nodes.columns[column].n_unique() < len(nodes)

    # A first column that repeats is no id, unless its name says so and each kind counts its own.
    others = [] if is_id_name(columns[0]) else [n for n in columns[1:] if words(n)[-1:] == ["id"]]
    if others and has_repeats(columns[0]):
        others = [name for name in others if not has_repeats(name)]
        return others[0] if len(others) == 1 else columns[0]
    return columns[0]


def id_beside_index(nodes: Table, edges: Table) -> str:
    """The column that holds the edges' ends, if there is just one."""
    index, ends = nodes.frame.columns[0], [n for n in edges.frame.columns if not _is_index(n)]
    usual = next((pair for pair in END_NAMES if all(map(edges.find, pair))), ())
    shares = id_columns(nodes, edges, [str(edges.find(n)) for n in usual] or ends[:SAMPLE_COLUMNS])
    best = [name for name in shares if shares[name] == max(shares.values())]
    if len(best) > 1 and text(nodes.columns[best[0]]).equals(text(nodes.columns[best[1]])):
        return best[1]
    if len(best) > 1:
        raise InputError(
            f"{nodes.name}: the edges may name nodes by {examples(best)}; a saved index is not "
            f"always the id: give `id={best[1]!r}` or `id={best[0]!r}`"
        )
    return best[0] if best else index


def id_columns(nodes: Table, edges: Table, ends: Sequence[str]) -> dict[str, float]:
    """The node columns without repeats that hold most of two `ends`, and the share that they do."""
    found = {}
    for column, dtype in list(nodes.dtypes.items())[:SAMPLE_COLUMNS]:
        if _can_name(dtype) and (cells := nodes.columns[column]).n_unique() == len(cells):
            shares = sorted(_share_among(edges, end, cells) for end in ends)[-2:]
            if shares and shares[0] > 0.5:
                found[column] = sum(shares)
    return found


def _is_index(name: str) -> bool:
    return bool(_INDEX.fullmatch(plain_name(name)))


def label_role(
    nodes: Table, given: Options, saved: Roles, claimed: Collection[str]
) -> str | list[str] | None:
    if wanted := label_names(given.label or saved.label):
        is_there = given.label or any(map(nodes.find, wanted))
        found = [nodes.require(name, "label") for name in wanted if is_there]
        return found if len(found) > 1 else next(iter(found), None)
    column = nodes.find("label")
    if column is None or column in claimed:
        return None
    # Graph editors keep each node's display name under "label".
    return column if nodes.columns[column].n_unique() <= max(len(nodes) / 2, 10) else None


def split_role(nodes: Table, given: Options, saved: Roles, claimed: Collection[str]) -> str | None:
    if given.split is not None:
        return nodes.require(given.split, "split")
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


def column_role(table: Table, option: str, given: Options, saved: Roles | None) -> str | None:
    """An optional column: as given, as it was fitted, or by a usual name. "" gives none."""
    if (name := getattr(given, option)) is not None:
        return table.require(name, option) if name else None
    if saved is None:
        return table.first_of(USUAL_NAMES.get(option, ()))
    name = getattr(saved, option)
    return name and table.require(name, option)


def end_roles(
    edges: Table, given: Options, saved: Roles, taken: Collection[str], ids: pl.Series | None
) -> tuple[str, str]:
    """The two columns of node ids: as given, by their usual names, or the only ones that fit."""
    named = [
        edges.require(name, option)
        for name, option in ((given.source, "source"), (given.target, "target"))
        if name is not None
    ]
    if len(named) == 2 and named[0] == named[1]:
        raise InputError(f"`source` and `target` are both {named[0]!r}")
    if len(named) == 2:
        return named[0], named[1]
    for pair in ((saved.source, saved.target), *END_NAMES):
        source, target = (edges.first_of([name]) for name in pair)
        if source and target and set(named) <= {source, target}:
            return source, target
    if shape := _other_shape(edges):
        raise InputError(
            f"{edges.name} looks like {shape}, but an edge table has a row for each edge, and a "
            "matrix goes in a .npz or .mtx file; if it is an edge table, give `source` and `target`"
        )
    others = [n for n in edges.frame.columns if n not in (*taken, *named) and not _is_index(n)]
    if len(others) > 2:
        others = [name for name in others if edges.columns[name].count() or not len(edges)]
    wanted = 2 - len(named)
    if len(others) < wanted and not len(edges):
        raise InputError(f"{edges.name} is empty; for no edges, give it the header source,target")
    if len(others) < wanted:
        raise InputError(
            f"{edges.name} needs two columns of node ids, but has {examples(edges.frame.columns)}; "
            "if they were not told apart, give `separator`"
        )
    for is_end in (side, is_id_name):
        if len(others) > wanted == len(marked := [name for name in others if is_end(name)]):
            others = marked
    if len(others) > wanted and others[:2] != ["0", "1"]:
        # With no node table, the ends are those first two columns that share their values.
        known = edges.columns[others[0]] if ids is None else ids
        fitting = [n for n in others if _share_among(edges, n, known) > 0.5]
        fitting *= ids is not None or fitting == others[:2]
        if len(fitting) != wanted:
            raise InputError(
                f"{edges.name} has the columns {examples(edges.frame.columns, 12)}: "
                "name the two that hold node ids with `source` and `target`"
            )
        others = fitting
    source, target = [*named, *others][:2]
    is_reversed = given.target is not None or (not named and side(source) > side(target))
    return (target, source) if is_reversed else (source, target)


def _other_shape(edges: Table) -> str | None:
    """What a table with no usual names is, if that is not a list of edges."""
    frame = edges.frame.head(SAMPLE_ROWS)
    if frame.width < 3 or len(frame) < 2 or not all(map(_can_name, frame.dtypes)):
        return None
    cast = frame.select(pl.all().cast(pl.String).str.strip_chars().cast(pl.Float64, strict=False))
    values, first = cast.to_numpy(), text(frame.to_series()).to_list()
    # A header of ids may have been taken for a row.
    names = [str(cell).strip() for cell in frame.row(0)] if edges.is_nameless else frame.columns
    listed = first[edges.is_nameless :]
    is_long_enough = len(listed) == frame.width - 1 or not edges.is_whole
    if len(listed) > 2 and is_long_enough and set(listed) <= set(names[1:]):
        return "an adjacency matrix"
    if np.array_equal(values[0], np.arange(frame.width)) and len(edges) == frame.width + 1:
        values = values[1:]  # pandas' header
    if not np.isnan(values).any():
        is_square = len(values) == frame.width
        is_even = is_square and (np.array_equal(values, values.T) or not np.ptp(values.diagonal()))
        is_wide = frame.width > 4 and edges.is_nameless
        if is_even or (is_wide and (is_square or frame.width > len(frame))):
            return "a matrix"
        if frame.width > 3 and np.isin(values, (0, 1)).all():
            return "a matrix"
    if not edges.is_nameless:
        return None
    third = np.nan_to_num(values[:, 2])
    ends = pl.concat([text(frame[:, 0]), text(frame[:, 1])])
    if frame[:, -1].has_nulls() and text(frame[:, 2]).drop_nulls().is_in(ends.implode()).any():
        return "a list of each node's neighbours"
    counts = len(frame) > 5 and np.array_equal(values[:, 0], np.arange(len(frame)))
    like_ids = not (third % 1).any() and third.max() <= 2 * values[:, 1].max()
    if counts and like_ids and len(np.unique(third)) > min(len(frame) / 3, 10):
        return "a table with a saved index"
    return None


def _can_name(dtype: pl.DataType) -> bool:
    return not dtype.is_nested() and dtype not in (pl.Binary, pl.Object, pl.Duration)


def _share_among(table: Table, column: str, ids: pl.Series) -> float:
    """The share of a column's first cells that are among `ids`."""
    cells = table.columns[column].head(SAMPLE_ROWS)
    if not len(cells) or not _can_name(cells.dtype) or not _can_name(ids.dtype):
        return 0
    found = without_float_marks(text(cells)).is_in(without_float_marks(text(ids)).implode())
    return float(found.sum()) / len(cells)
