"""A graph from named arrays, under the names that common npz and MATLAB layouts give them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from graphdecant._utils.errors import InputError
from graphdecant.data import checks, labels, layout, named_arrays, provenance
from graphdecant.data.editing import same_edges
from graphdecant.data.graph import Graph
from graphdecant.data.graph_state import with_edge_state
from graphdecant.io.decant import loads
from graphdecant.io.encoding.record import with_encoding
from graphdecant.io.limits import require_memory
from graphdecant.io.notices import examples, note_direction

Arrays = Mapping[str, Any]

EDGE_LISTS = ("edge_index", "edges")
MATRICES = ("adjacency", "adj", "adj_matrix", "network", "a", "w")
FEATURES = (
    "x",
    "features",
    "node_features",
    "node_feat",
    "feat",
    "fea",
    "attr",
    "attr_matrix",
    "attributes",
)
LABELS = ("y", "labels", "label", "node_labels", "node_label", "gnd", "group")
ESSENTIAL = (*EDGE_LISTS, *MATRICES, *FEATURES, *LABELS, "node_ids", "node_type", "edge_type")
EDGES_KEY = "graphdecant_edges"
PARTS = {"train_mask": ("train",), "val_mask": ("val", "valid"), "test_mask": ("test",)}


def graph_from_arrays(
    arrays: Arrays,
    name: str,
    *,
    label: str | None,
    task: str | None,
    features: str | None,
    split: int,
    like: Any,
    directed: bool | None = None,
) -> Graph:
    """The graph in `arrays`. Without features, it gets structural ones, as `like` has them."""
    x = _pick(arrays, name, FEATURES, features)
    y = _pick(arrays, name, LABELS, label)
    ids = _pick(arrays, name, ("node_ids", "node_names"))
    edges, weights = _edges(arrays, name)
    count = _node_count(edges, x, ids, y, arrays.get("num_nodes"))
    try:
        ends, weights = checks.edges(edges, weights, count)
        y, task = _labels(y, count, task, _stated_task(arrays, y))
        graph = named_arrays.build(
            arrays,
            ends,
            np.zeros((count, 1), np.float32) if x is None else x,
            y,
            directed,
            task=task,
            edge_weight=weights,
            node_ids=ids,
            class_names=None if task == "regression" else arrays.get("class_names"),
            y_soft=arrays.get("y_soft") if y is arrays.get("y") else None,
            **_masks(arrays, count, split),
        )
        if EDGES_KEY in arrays and directed is None:
            exact = loads(arrays[EDGES_KEY].tobytes(), repr(EDGES_KEY))[1]
            if exact["adjacency"].shape == graph.adjacency.shape:
                restored = with_edge_state(graph, exact)
                graph = restored if same_edges(restored, graph) else graph  # else they were edited
        if provenance.KEY in arrays:
            graph = with_encoding(provenance.unpack(arrays[provenance.KEY], graph))
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    if directed is None and layout.KEY not in arrays and not graph.directed:
        note_direction(ends[0], ends[1])
    if x is not None:
        return graph
    from graphdecant.io.encoding.encoding import with_structure

    return with_structure(graph, like)


def _pick(arrays: Arrays, name: str, usual: tuple[str, ...], given: str | None = None) -> Any:
    if given is not None and given in arrays:
        return arrays[given]
    by_lower = {key.lower(): value for key, value in arrays.items()}
    if given is not None and given.lower() not in by_lower:
        raise InputError(f"{name} has no array {given!r}; it has {examples(arrays, 12)}")
    wanted = usual if given is None else [given.lower()]
    return next((by_lower[key] for key in wanted if key in by_lower), None)


def _edges(arrays: Arrays, name: str) -> tuple[Any, Any]:
    pairs = _pick(arrays, name, EDGE_LISTS)
    if "edge_type" in arrays and np.shape(pairs) != (shape := (2, np.size(arrays["edge_type"]))):
        typed = [own for key, own in arrays.items() if "edge_index" in key and own.shape == shape]
        if len(typed) == 1:  # beside a merged list, the one that the types belong to
            return typed[0], None
    if pairs is not None:
        in_rows = "edge_index" not in arrays or pairs.shape[:1] != (2,)
        pairs = pairs.T if in_rows and pairs.shape[1:] == (2,) else pairs
        return pairs, _pick(arrays, name, ("edge_weight", "edge_weights"))
    matrix = _pick(arrays, name, MATRICES)
    if matrix is None:
        raise InputError(
            f"{name} has no edges: expected edge_index, edges or an adjacency matrix named adj, "
            f"but it has {examples(arrays, 12) or 'no arrays'}"
        )
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"{name}: an adjacency matrix is square and real; got {matrix.shape} of {matrix.dtype}"
        )
    return sp.coo_array(matrix), None


def _node_count(edges: Any, x: Any, ids: Any, y: Any, stated: Any) -> int:
    for given in (x, edges if sp.issparse(edges) else None, ids, y):
        if given is not None and np.ndim(given):
            count = np.shape(given)[0]
            break
    else:
        highest = edges.max(initial=0) if edges.dtype.kind in "iuf" else 0
        count = int(np.nan_to_num(highest)) + 1 if stated is None else int(stated)
    require_memory(32 * count, f"a graph of {count:,} nodes")
    return count


def _stated_task(arrays: Arrays, y: Any) -> str | None:
    if "y" not in arrays or y is not arrays["y"]:
        return None
    if labels.TASK_KEY in arrays:
        return str(np.ravel(arrays[labels.TASK_KEY])[0])
    # Version 0.1.0 exported classes only, and did not say so.
    is_export = {"node_ids", "edge_weight", *PARTS} <= arrays.keys() and y.dtype == np.int64
    return "classification" if is_export else None


def _labels(y: Any, count: int, task: str | None, stated: str | None) -> tuple[Any, str | None]:
    """From a row, a column or a matrix, in which NaN is unknown whatever the task."""
    if y is None:
        return None, None
    y = y.toarray() if sp.issparse(y) else y
    if y.shape == (1, count):
        y = y[0]
    found = task or labels.inferred_task(y, stated or "classification")
    if found == "classification" and y.dtype.kind == "f":
        y = np.where(np.isnan(y), -1, y)
    return y, found if task or stated else None


def _masks(arrays: Arrays, count: int, split: int) -> dict[str, Any]:
    masks = {}
    for field, words in PARTS.items():
        for word in words:
            if (mask := arrays.get(f"{word}_mask", arrays.get(f"{word}_masks"))) is not None:
                by_row = mask.ndim == 2 and mask.shape[0] != count
                masks[field] = checks.split_column(mask.T if by_row else mask, field, split)
            elif (nodes := arrays.get(f"idx_{word}", arrays.get(f"{word}_idx"))) is not None:
                chosen = np.isin(np.arange(count), nodes)
                if chosen.sum() < len(np.unique(nodes)):
                    stray = np.setdiff1d(nodes, np.arange(count))[0]
                    raise InputError(f"the {word} nodes include {stray}, but there are {count}")
                masks[field] = checks.split_column(chosen, field, split)
    if split and not masks:
        raise InputError(f"split is {split}, but there are no published splits")
    return masks


def is_split(name: str) -> bool:
    return name.endswith(("_mask", "_masks", "_idx")) or name.startswith("idx_")
