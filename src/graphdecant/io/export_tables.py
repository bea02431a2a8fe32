"""A graph's nodes and edges as tables, in the user's own columns as far as it still has them."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from graphdecant._ops.tensors import dense
from graphdecant._utils.errors import InputError
from graphdecant.data.graph import MASKS, Graph
from graphdecant.data.labels import is_known
from graphdecant.data.layout import edge_blocks, is_plain
from graphdecant.data.relations import Edges
from graphdecant.io.encoding.encoding import SCALED_COLUMN
from graphdecant.io.encoding.source import Source
from graphdecant.io.notices import logger
from graphdecant.io.read import id_column
from graphdecant.io.tables.cells import as_json
from graphdecant.io.tables.ids import id_cells, positions
from graphdecant.io.tables.labels import folded
from graphdecant.io.tables.roles import Roles, mask_columns
from graphdecant.io.tables.side_files import FEATURE_FILE
from graphdecant.io.tables.table import UNNAMED, Table, plain_name
from graphdecant.io.write_table import Columns, Rows, batch_rows

_EDGE_COLUMNS = ("source_type", "target_type", "edge_type", "edge_time")


def relation_roles(graph: Graph) -> Roles:
    """The columns for kinds, types and times, each named after its role, and how to read them."""
    has = dict.fromkeys(("node_type", "source_type", "target_type"), len(graph.kind_names) > 1)
    has |= {"edge_type": bool(graph.edge_type_names), "edge_time": graph.timeline is not None}
    has["node_time"] = graph.node_time is not None
    columns: dict[str, Any] = {name: name for name, is_there in has.items() if is_there}
    keeps_ids = has["node_type"] and graph.own_ids is graph.node_ids
    roles = Roles(unknown_labels=[], directed=not is_plain(graph), keeps_ids=keeps_ids, **columns)
    for names in (graph.kind_names, graph.edge_type_names or ()):
        if len(set(map(folded, names))) < len(set(names)):
            roles = replace(roles, exact_types=True)
    return replace(roles, repeated_edges="sum") if graph.sums_repeats and roles.edge_time else roles


def node_columns(graph: Graph, block: slice = slice(None)) -> dict[str, pl.Series]:
    """The kind and the time of a block of nodes, where the graph has them."""
    columns = {}
    if len(graph.kind_names) > 1:
        columns["node_type"] = pl.Series(graph.kind_names).gather(graph.kinds[block])
    if graph.node_time is not None:
        columns["node_time"] = pl.Series(graph.node_time[block], nan_to_null=True)
    return columns


def edge_columns(graph: Graph, edges: Edges, roles: Roles) -> dict[str, pl.Series]:
    """Those of `_EDGE_COLUMNS` that have a role, for one of `edge_blocks`."""
    columns = {}
    if roles.source_type:
        for name, ends in (("source_type", edges.sources), ("target_type", edges.targets)):
            columns[name] = pl.Series(graph.kind_names).gather(graph.kinds[ends])
    if roles.edge_type:
        columns["edge_type"] = pl.repeat(edges.names[0], len(edges.sources), eager=True)
    if roles.edge_time:
        columns["edge_time"] = pl.Series(edges.times, nan_to_null=True)
    return columns


@dataclass(frozen=True)
class NodeTable:
    """The rows to write, and what both tables' columns are called.

    Attributes:
        features: the column of each feature; None if the rows are those of the user's table.
    """

    rows: Rows
    roles: Roles
    features: list[str] | None

    @classmethod
    def of(cls, graph: Graph, id: str | None, is_text: bool) -> NodeTable:
        given: Roles = graph.encoding.roles if graph.encoding else Roles()
        ends = [_own_name(getattr(given, role), role) for role in ("source", "target", "weight")]
        ends = ends if _are_distinct([*ends, *_EDGE_COLUMNS]) else ["source", "target", "weight"]
        edges = replace(relation_roles(graph), source=ends[0], target=ends[1], weight=ends[2])
        has_table = given.id and not graph.is_scaled and len(graph.kind_names) == 1
        source = graph.encoding.source_of(graph) if has_table else None
        if source and graph.y_soft is None and _can_write(source, is_text):
            return cls._as_read(graph, source, edges, id or id_column(graph), is_text)
        return cls._encoded(graph, given, edges, id or id_column(graph))

    @classmethod
    def _as_read(
        cls, graph: Graph, source: Source, edges: Roles, id: str, is_text: bool
    ) -> NodeTable:
        """The user's table. Labels and splits are written anew only if they were changed."""
        frame, read, given = source.table.frame, source.nodes, graph.encoding.roles
        label, split, columns = given.label, given.split, label_columns(graph)
        if id in frame.columns or given.id in graph.encoding.columns:
            id = given.id
        frame = frame.rename({given.id: id}, strict=False).with_columns(
            pl.Series(id, graph.node_ids)
        )
        if columns["label"].equals(label_columns(read)["label"]):
            edges = replace(edges, unknown_labels=given.unknown_labels)
        else:
            if isinstance(label, list):
                frame, label = frame.drop(label), None
            label = label or _unused("label", frame.columns)
            frame = frame.with_columns(columns["label"].alias(label))
        if edges.node_time:
            edges = replace(edges, node_time=_unused("node_time", frame.columns))
            frame = frame.with_columns(node_columns(graph)["node_time"].alias(str(edges.node_time)))
        masks = list(mask_columns(source.table).values())
        is_listed = (split or masks) and columns["split"].equals(label_columns(read)["split"])
        is_default = np.array_equal(graph.train_mask, graph.labelled) and not (split or masks)
        if not (is_listed or (is_default and not (graph.val_mask | graph.test_mask).any())):
            split = split or _unused("split", frame.columns)
            frame = frame.drop(masks).with_columns(columns["split"].alias(split))
        return cls(
            _flat(frame) if is_text else frame,
            replace(edges, id=id, label=label, split=split),
            None,
        )

    @classmethod
    def _encoded(cls, graph: Graph, given: Roles, edges: Roles, id: str) -> NodeTable:
        """A column for each feature."""
        numbered = [f"x{place}" for place in range(graph.num_features)]
        features = graph.encoding.feature_names() if graph.encoding else numbered
        label, split = _own_name(given.label, "label"), _own_name(given.split, "split")
        soft, ids = [*soft_label_names(graph), *node_columns(graph, slice(0))], graph.own_ids
        if not _are_distinct([label, split, *soft, *features]):
            label, split, features = "label", "split", numbered
        id = id if _are_distinct([id, label, split, *soft, *features]) else "id"
        step = batch_rows(len(features) + len(soft) + 3)

        def batch(start: int) -> Columns:
            block = slice(start, start + step)
            x, labels = np.ascontiguousarray(dense(graph.x[block].T)), label_columns(graph, block)
            own = {
                id: ids[block],
                **node_columns(graph, block),
                label: labels.pop("label"),
                split: labels.pop("split"),
            }
            # Under the user's names, scaled values could pass for the user's own.
            marks = [SCALED_COLUMN] * (graph.is_scaled and features != numbered)
            scaled = dict.fromkeys(marks, np.ones(x.shape[1], np.int8))
            return own | dict(zip(features, x, strict=True)) | labels | scaled

        rows = map(batch, range(0, graph.num_nodes, step))
        return cls(rows, replace(edges, id=id, label=label, split=split), features)


def edge_rows(graph: Graph, nodes: NodeTable, is_text: bool) -> Rows:
    """The edge table. Where the user's had more columns, its rows that are still edges."""
    ids, roles = graph.own_ids, nodes.roles
    names = [roles.source, roles.target, roles.weight]

    def columns(edges: Edges) -> dict[str, Any]:
        values = ids[edges.sources], ids[edges.targets], edges.weights
        return dict(zip(map(str, names), values, strict=True)) | edge_columns(graph, edges, roles)

    is_one = len(graph.edge_sets) == 1 and not (roles.edge_type or roles.edge_time)
    table = _own_edges(graph) if nodes.features is None and is_one else None
    if table is None:
        none = np.empty(0, np.int32)
        header = Edges(none, none, none.astype(np.float32), times=none.astype(np.float64))
        return map(columns, edge_blocks(graph) if graph.edge_sets else [header])
    (one,) = (graph.merged() if is_plain(graph) else graph).edge_sets
    given = graph.encoding.roles
    ends = positions(pl.Series(ids), id_cells(table, given.source), id_cells(table, given.target))
    rows = np.flatnonzero((ends[0] >= 0) & (ends[1] >= 0))
    weights = dense(one.outgoing[ends[0][rows], ends[1][rows]])
    rows, weights = rows[weights > 0], weights[weights > 0]
    sources, targets = ends[0][rows], ends[1][rows]
    renamed = zip((given.source, given.target, given.weight), map(str, names), strict=True)
    kept = table.frame[rows].rename({old: new for old, new in renamed if old})
    kept = kept.with_columns(pl.DataFrame(columns(Edges(sources, targets, weights))))
    listed = one.with_edges(sources, targets, weights).outgoing
    rest = one.with_edges(*replace(one, outgoing=one.outgoing - listed).edge_list(both_ways=True))
    others = edge_blocks(graph.with_edge_sets([rest]))
    frame = pl.concat([kept, *(pl.DataFrame(columns(new)) for new in others)], how="diagonal")
    return _flat(frame) if is_text else frame


def _own_edges(graph: Graph) -> Table | None:
    """The edge table as it was read, unless its rows were summed into edges."""
    encoding = graph.encoding
    if encoding.edge_rows is None or encoding.roles.repeated_edges == "sum":
        return None
    try:
        table = Table.joined(list(encoding.edge_rows), "the edge table")
    except (InputError, OSError) as error:
        logger.warning(f"the edges are written without their other columns: {error}")
        return None
    # The user's own column must outlive the weights that are written.
    if encoding.roles.weight is None and (unused := table.find("weight")):
        return replace(table, frame=table.frame.rename({unused: f"{unused} as read"}))
    return table


def label_columns(graph: Graph, block: slice = slice(None)) -> dict[str, pl.Series]:
    """The label, the split and any soft labels of a block of nodes."""
    y, names = graph.y[block], graph.class_names
    if graph.task == "multilabel":
        sets, places = np.unique(y > 0, return_inverse=True, axis=0)
        lists = [json.dumps(graph.classes()[tags].tolist(), ensure_ascii=False) for tags in sets]
        labels = pl.Series(lists).gather(places.ravel())
    else:
        labels = pl.Series(y) if names is None or not len(names) else pl.Series(names).gather(y)
    parts = np.select([getattr(graph, mask)[block] for mask in MASKS], [0, 1, 2], 3)
    soft = () if graph.y_soft is None else map(pl.Series, graph.y_soft[block].T.copy())
    return {
        "label": labels.scatter(np.flatnonzero(~is_known(y)), None),
        "split": pl.Series(["train", "val", "test", None]).gather(parts),
    } | dict(zip(soft_label_names(graph), soft, strict=True))


def soft_label_names(graph: Graph) -> list[str]:
    if graph.y_soft is None:
        return []
    names = [f"y_soft_{label}" for label in graph.classes()]
    return names if _are_distinct(names) else [f"y_soft_{k}" for k in range(len(names))]


def _can_write(source: Source, is_text: bool) -> bool:
    """Whether all the features are in the table's columns, and the format has their types."""
    table = source.table
    beyond = (pl.Object, pl.Duration, pl.Binary) if is_text else (pl.Object,)
    has_others = table.matrix is not None or FEATURE_FILE in table.dtypes
    return not has_others and not any(dtype in beyond for dtype in table.dtypes.values())


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """With lists as JSON and durations as text, which a text file can hold."""
    frame = frame.with_columns(pl.col(pl.Duration).dt.to_string())
    return frame.with_columns(as_json(cells) for cells in frame if cells.dtype.is_nested())


def _own_name(name: Any, default: str) -> str:
    is_named = isinstance(name, str) and not name.isdigit() and not name.startswith(UNNAMED)
    return name if is_named and name else default


def _unused(name: str, taken: list[str]) -> str:
    return name if _are_distinct([name, *taken]) else f"graphdecant_{name}"


def _are_distinct(names: list[str]) -> bool:
    return len(set(map(plain_name, names))) == len(names)
