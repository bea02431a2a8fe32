"""A graph's nodes as a table, in the user's own columns as far as it still has them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from graphdecant._ops.tensors import dense
from graphdecant.data.graph import MASKS, Graph
from graphdecant.io.encoding.encoding import SCALED_COLUMN, Source
from graphdecant.io.read import id_column
from graphdecant.io.tables.roles import Roles, mask_columns
from graphdecant.io.tables.side_files import FEATURE_FILE
from graphdecant.io.tables.table import UNNAMED, plain_name
from graphdecant.io.write_table import Columns, Rows, batch_rows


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
        ends = ends if _are_distinct(ends) else ["source", "target", "weight"]
        edges = Roles(source=ends[0], target=ends[1], weight=ends[2], unknown_labels=[])
        source = graph.encoding.source_of(graph) if given.id and not graph.is_scaled else None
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
            label = label or _unused("label", frame.columns)
            frame = frame.with_columns(columns["label"].alias(label))
        masks = list(mask_columns(source.table).values())
        is_listed = (split or masks) and columns["split"].equals(label_columns(read)["split"])
        is_default = np.array_equal(graph.train_mask, graph.y >= 0) and not (split or masks)
        if not (is_listed or (is_default and not (graph.val_mask | graph.test_mask).any())):
            split = split or _unused("split", frame.columns)
            frame = frame.drop(masks).with_columns(columns["split"].alias(split))
        if is_text:
            frame = frame.with_columns(_as_json(c) for c in frame if c.dtype.is_nested())
        return cls(frame, replace(edges, id=id, label=label, split=split), None)

    @classmethod
    def _encoded(cls, graph: Graph, given: Roles, edges: Roles, id: str) -> NodeTable:
        """A column for each feature."""
        numbered = [f"x{place}" for place in range(graph.num_features)]
        features = graph.encoding.feature_names() if graph.encoding else numbered
        label, split = _own_name(given.label, "label"), _own_name(given.split, "split")
        soft = soft_label_names(graph)
        if not _are_distinct([label, split, *soft, *features]):
            label, split, features = "label", "split", numbered
        id = id if _are_distinct([id, label, split, *soft, *features]) else "id"
        step = batch_rows(len(features) + len(soft) + 3)

        def batch(start: int) -> Columns:
            block = slice(start, start + step)
            x, labels = np.ascontiguousarray(dense(graph.x[block].T)), label_columns(graph, block)
            own = {
                id: graph.node_ids[block],
                label: labels.pop("label"),
                split: labels.pop("split"),
            }
            # Under the user's names, scaled values could pass for the user's own.
            marks = [SCALED_COLUMN] * (graph.is_scaled and features != numbered)
            scaled = dict.fromkeys(marks, np.ones(x.shape[1], np.int8))
            return own | dict(zip(features, x, strict=True)) | labels | scaled

        rows = map(batch, range(0, graph.num_nodes, step))
        return cls(rows, replace(edges, id=id, label=label, split=split), features)


def label_columns(graph: Graph, block: slice = slice(None)) -> dict[str, pl.Series]:
    """The label, the split and any soft labels of a block of nodes."""
    y, names = graph.y[block], graph.class_names
    labels = pl.Series(y) if names is None or not len(names) else pl.Series(names).gather(y)
    parts = np.select([getattr(graph, mask)[block] for mask in MASKS], [0, 1, 2], 3)
    soft = () if graph.y_soft is None else map(pl.Series, graph.y_soft[block].T.copy())
    return {
        "label": labels.scatter(np.flatnonzero(y < 0), None),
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


def _as_json(cells: pl.Series) -> pl.Series:
    wrapped = cells.to_frame("v").to_struct(cells.name).struct.json_encode()
    return wrapped.str.strip_prefix('{"v":').str.strip_suffix("}").replace("null", None)


def _own_name(name: str | None, default: str) -> str:
    return name if name and not name.isdigit() and not name.startswith(UNNAMED) else default


def _unused(name: str, taken: list[str]) -> str:
    return name if _are_distinct([name, *taken]) else f"graphdecant_{name}"


def _are_distinct(names: list[str]) -> bool:
    return len(set(map(plain_name, names))) == len(names)
