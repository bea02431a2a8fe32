"""A graph from PyG data."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from torch_geometric.data import Data, HeteroData

from graphdecant._ops.tensors import auto_format, to_csr
from graphdecant._utils.errors import InputError
from graphdecant.data import checks, labels, layout, named_arrays, provenance
from graphdecant.data.graph import MASKS, Graph
from graphdecant.data.kinds import Columns, placed_in, width_of
from graphdecant.data.layout import Layout
from graphdecant.data.relations import EDGE, MAX_EDGE_SETS, MAX_KINDS, Edges
from graphdecant.data.times import as_times


def from_pyg(
    data: Any, split: int = 0, task: str | None = None, directed: Any = None, like: Any = None
) -> Graph:
    """`like` is a fitted encoding, for the kinds of a `HeteroData` that have no features."""
    if isinstance(data, HeteroData):
        return _from_hetero_data(data, split, task, directed, like)
    if not isinstance(data, Data):
        raise InputError(f"data must be a PyG Data or HeteroData; got {type(data).__name__}")
    edges, weights = data.edge_index, data.edge_weight
    if edges is None and data.get("adj_t") is not None:
        edges = checks.to_array(data.adj_t, "adj_t").T
    fields = {name: checks.split_column(data.get(name), name, split) for name in MASKS}
    fields |= {"edge_weight": weights, "y_soft": data.get("y_soft")}
    arrays = {name: data.get(name) for name in named_arrays.NAMES}
    task = _task(data, data.y, task)
    graph = named_arrays.build(arrays, edges, data.x, data.y, directed, task=task, **fields)
    return _with_provenance(graph, data)


def edges_in(store: Any) -> tuple[np.ndarray, Any]:
    """The 2 × E ends and the weights, in the order of the store's other attributes."""
    if store.get("edge_index") is not None:
        return checks.to_array(store["edge_index"], "edge_index"), store.get("edge_weight")
    if store.get("adj_t") is None:
        return np.empty((2, 0), np.int64), None
    entries = sp.coo_array(checks.to_array(store["adj_t"], "adj_t"))
    return np.stack([entries.col, entries.row]), entries.data


def _task(data: Any, y: Any, task: str | None) -> str | None:
    stated = getattr(data, labels.TASK_KEY, None)
    return labels.inferred_task(y, stated) if task is None and stated and y is not None else task


def _with_provenance(graph: Graph, data: Any) -> Graph:
    packed = getattr(data, provenance.KEY, None)
    return graph if packed is None else provenance.unpack(checks.to_array(packed, "data"), graph)


def kind_rows(data: HeteroData) -> dict[str, slice]:
    """The graph's rows of each kind, which follow each other as in `to_homogeneous`."""
    if not 0 < len(data.node_types) <= MAX_KINDS:
        raise InputError(f"data has {len(data.node_types):,} node types; the limit is {MAX_KINDS}")
    rows, start = {}, 0
    for name, store in data.node_items():
        if store.num_nodes is None:
            raise InputError(f"data[{name!r}] has neither x nor num_nodes")
        rows[name] = slice(start, start + store.num_nodes)
        start += store.num_nodes
    return rows


def _from_hetero_data(
    data: HeteroData, split: int, task: str | None, directed: Any, like: Any
) -> Graph:
    rows, found = kind_rows(data), Layout.from_text(getattr(data, layout.KEY, None))
    names, sizes = tuple(sorted(rows)), list(map(width_of, rows.values()))
    kinds = np.repeat([names.index(name) for name in rows], sizes)
    blocks = {name: _block(data[name], name) for name in names}
    columns, width = _columns(blocks, found)
    fields = _label_fields(data, rows, split, task)
    times = {name: _times(data[name], "node", width_of(rows[name])) for name in rows}
    if any(own is not None for own in times.values()):
        fields["node_time"] = _joined(times, rows, np.nan)
    x = _side_by_side(blocks, dict(zip(names, columns, strict=True)), rows, max(width, 1))
    ids = np.concatenate([np.arange(size) for size in sizes])
    graph = Graph(None, x, node_type=np.array(names)[kinds], node_ids=ids, **fields)
    graph = graph.with_kinds(kinds, names, columns)
    graph = graph.with_edges(_edges(data, rows), directed is not False)
    if found and directed is not False:
        graph = found.restore(graph)
        graph = graph if graph.stated_columns else graph.with_kinds(kinds, names, columns)
    if all(block is not None for block in blocks.values()):
        return _with_provenance(graph, data)
    from graphdecant.io.encoding.encoding import with_structure

    return with_structure(graph, like, blocks=blocks)


def _block(store: Any, name: str) -> Any:
    x = store.get("x")
    if x is None or not x.shape[-1]:
        return None
    try:
        return checks.features(x) if x.shape[0] else np.empty(x.shape, np.float32)
    except InputError as error:
        raise InputError(f"data[{name!r}]: {error}") from error


def _columns(blocks: dict[str, Any], found: Layout | None) -> tuple[Columns, int]:
    """Where `to_pyg` took the blocks from, or else side by side."""
    widths = [0 if block is None else block.shape[1] for block in blocks.values()]
    if found and found.schema.columns and set(found.schema.kind_names) == set(blocks):
        own = dict(zip(found.schema.kind_names, found.schema.columns, strict=True))
        if widths == [max(width_of(own[name]), 1) for name in blocks]:
            return tuple(own[name] for name in blocks), found.width
    ends = np.cumsum([0, *widths]).tolist()
    return tuple(map(slice, ends, ends[1:])), ends[-1]


def _side_by_side(
    blocks: dict[str, Any], columns: dict[str, slice], rows: dict[str, slice], width: int
) -> Any:
    parts = [
        placed_in(to_csr(blocks[name]), columns[name].start, width)
        if width_of(columns[name])
        else sp.csr_array((width_of(own), width), dtype=np.float32)
        for name, own in rows.items()
    ]
    return auto_format(sp.vstack(parts, format="csr"))


def _label_fields(
    data: HeteroData, rows: dict[str, slice], split: int, task: Any
) -> dict[str, Any]:
    """Of the kinds that have labels; if some of those have masks, of these alone."""

    def given(field: str, names: Any) -> dict[str, Any]:
        found = {name: data[name].get(field) for name in names}
        return {k: checks.to_array(v, field) for k, v in found.items() if v is not None}

    fields: dict[str, Any] = {"task": task}
    for mask in MASKS:
        parts = {k: checks.split_column(v, mask, split) for k, v in given(mask, rows).items()}
        fields[mask] = _joined(parts, rows, False, mask) if parts else None
    y = given("y", [name for name in rows if "train_mask" in data[name]]) or given("y", rows)
    if not y:
        return fields
    has_label = _joined(
        {name: np.ones(len(own), bool) for name, own in y.items()}, rows, False, "y"
    )
    if len({own.shape[1:] for own in y.values()}) > 1:
        raise InputError(f"y has another shape in each of {', '.join(y)}: keep it for one kind")
    values = np.concatenate(list(y.values()))
    values, names = labels.labels(values, None, len(values), _task(data, values, task))
    spread = labels.only(values[(has_label.cumsum() - 1).clip(0)], has_label)
    soft = given("y_soft", y)
    fields["y_soft"] = _joined(soft, rows, 0, "y_soft") if soft else None
    return fields | {"y": spread, "class_names": names, "task": labels.task_of(values)}


def _joined(parts: dict[str, Any], rows: dict[str, slice], fill: Any, field: str = "time") -> Any:
    """The kinds' arrays as one, with `fill` for the kinds that have none."""
    parts = {name: own for name, own in parts.items() if own is not None}
    first = next(iter(parts.values()))
    whole = np.full((max(own.stop for own in rows.values()), *first.shape[1:]), fill, first.dtype)
    for name, own in parts.items():
        if own.shape != whole[rows[name]].shape:
            raise InputError(
                f"data[{name!r}].{field} has shape {own.shape}, "
                f"but there are {width_of(rows[name])} such nodes"
            )
        whole[rows[name]] = own
    return whole


def _times(store: Any, unit: str, count: int) -> np.ndarray | None:
    field = f"{unit}_time" if f"{unit}_time" in store else "time"
    return None if store.get(field) is None else as_times(store[field], field, count, unit)


def _edges(data: HeteroData, rows: dict[str, slice]) -> Edges:
    if len(data.edge_types) > 2 * MAX_EDGE_SETS:
        raise InputError(
            f"data has {len(data.edge_types):,} edge types; the limit is {MAX_EDGE_SETS} and "
            "their reverses"
        )
    names = sorted({name for _, name, _ in data.edge_types}) or [EDGE]
    none = np.empty(0, np.int64)
    parts, is_timed = [[none, none, none.astype("f4"), none.astype("i2"), none]], False
    for relation, store in data.edge_items():
        try:
            if unknown := set(relation[::2]) - rows.keys():
                raise InputError(f"there are no nodes of type {unknown.pop()!r}")
            sides = rows[relation[0]], rows[relation[2]]
            ends, weights = checks.edges(*edges_in(store), max(map(width_of, sides)))
            for name, side, own in zip(relation[::2], sides, ends, strict=True):
                if own.max(initial=-1) >= width_of(side):
                    raise InputError(f"edge_index has {name} {own.max()}, of {width_of(side)}")
            count = ends.shape[1]
            times = _times(store, "edge", count)
        except InputError as error:
            raise InputError(f"data[{relation!r}]: {error}") from error
        is_timed |= times is not None
        parts.append(
            [
                ends[0] + sides[0].start,
                ends[1] + sides[1].start,
                np.ones(count, np.float32) if weights is None else weights,
                np.full(count, names.index(relation[1]), np.int16),
                np.full(count, np.nan) if times is None else times,
            ]
        )
    sources, targets, weights, types, times = map(np.concatenate, zip(*parts, strict=True))
    return Edges(sources, targets, weights, types, names, times if is_timed else None)
