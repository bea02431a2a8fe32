"""Write a graph in formats that other tools read without graphdecant."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from graphdecant.errors import InputError
from graphdecant.graph import MASKS, Graph
from graphdecant.io.atomic import replacing
from graphdecant.io.limits import require_memory
from graphdecant.io.read import id_column
from graphdecant.io.write_table import sibling, write_tables
from graphdecant.kernels.tensors import dense

TABLE_FORMATS = ("csv", "tsv", "parquet", "csv.gz", "tsv.gz")
FORMATS = ("npz", "graphml", "pt", *TABLE_FORMATS)


def export(
    graph: Any, path: str | os.PathLike[str], *, format: str | None = None, id: str | None = None
) -> list[Path]:
    """Write a graph, or a result's condensed graph, atomically. Returns the files written.

    The format is the suffix of `path` unless it is given:

    - npz: the layout that `read` takes, with sparse features kept sparse.
    - csv, tsv, parquet: STEM.nodes.SUFFIX and STEM.edges.SUFFIX. `id` names the id column.
    - graphml: a node's features are one attribute, a JSON list.
    - pt: tensors for `torch_geometric.data.Data(**torch.load(path))`.
    """
    graph = graph.graph if hasattr(graph, "preparation") and hasattr(graph, "graph") else graph
    if not isinstance(graph, Graph):
        raise InputError(f"export takes a Graph or a condensed result; got {type(graph).__name__}")
    paths, format = export_paths(path, format), _format(Path(path), format)
    if format in TABLE_FORMATS:
        _tables(graph, paths, id or id_column(graph))
    else:
        with replacing(path) as scratch, scratch.open("wb") as file:
            {"npz": _npz, "graphml": _graphml, "pt": _tensors}[format](graph, file)
    return paths


def export_paths(path: str | os.PathLike[str], format: str | None = None) -> list[Path]:
    """The files that `export` would write."""
    path = Path(path)
    format = _format(path, format)
    if format not in TABLE_FORMATS:
        return [path]
    if not path.name.lower().endswith(f".{format}"):
        path = path.with_name(f"{path.name}.{format}")
    return [sibling(path, "nodes"), sibling(path, "edges")]


def _format(path: Path, given: str | None) -> str:
    format = given or next((name for name in FORMATS if path.name.lower().endswith(f".{name}")), "")
    if format not in FORMATS:
        raise InputError(f"cannot export to {path}: the format is one of {', '.join(FORMATS)}")
    return format


def _edges(graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """Each edge once, and the unit self-loops of a condensed graph."""
    loops = np.arange(graph.num_nodes if graph.self_loops else 0)
    ends = np.hstack([graph.edge_index, [loops, loops]])
    return ends, np.append(graph.edge_weight, np.ones(len(loops), np.float32))


def _dense_features(graph: Graph, bytes_each: int) -> np.ndarray:
    size = f"{graph.num_nodes:,} × {graph.num_features:,}"
    require_memory(
        bytes_each * graph.num_nodes * graph.num_features, f"{size} features, unless npz,"
    )
    return dense(graph.x)


def _node_columns(graph: Graph) -> dict[str, Any]:
    labels = pl.Series(graph.y if graph.class_names is None else graph.class_names[graph.y])
    splits = np.select([getattr(graph, mask) for mask in MASKS], ["train", "val", "test"], "")
    return {
        "label": labels.scatter(np.flatnonzero(graph.y < 0), None),
        "split": pl.Series(splits).replace("", None),
    }


def _tables(graph: Graph, paths: list[Path], id: str) -> None:
    columns = _node_columns(graph)
    columns |= {f"x{place}": values for place, values in enumerate(_dense_features(graph, 8).T)}
    name = id if id not in columns else "id"
    ends, weights = _edges(graph)
    sources, targets = graph.node_ids[ends]
    edges = {"source": sources, "target": targets, "weight": weights}
    write_tables({paths[0]: {name: graph.node_ids} | columns, paths[1]: edges})


def _npz(graph: Graph, file: Any) -> None:
    arrays = {name: getattr(graph, name) for name in ("y", "node_ids", *MASKS)}
    arrays["edge_index"], arrays["edge_weight"] = _edges(graph)
    if graph.class_names is not None:
        arrays["class_names"] = graph.class_names
    if isinstance(graph.x, np.ndarray):
        arrays["x"] = graph.x
    else:
        parts = ("data", "indices", "indptr", "shape")
        arrays |= {f"x_{part}": np.asarray(getattr(graph.x, part)) for part in parts}
    np.savez_compressed(file, allow_pickle=False, **arrays)


def _graphml(graph: Graph, file: Any) -> None:
    import networkx as nx

    columns = {name: cells.to_list() for name, cells in _node_columns(graph).items()}
    columns["x"] = [json.dumps(row.tolist()) for row in _dense_features(graph, 64)]
    network = nx.Graph()
    for row, node in enumerate(graph.node_ids.tolist()):
        known = {name: cells[row] for name, cells in columns.items() if cells[row] is not None}
        network.add_node(node, **known)
    ends, weights = _edges(graph)
    network.add_weighted_edges_from(
        zip(*graph.node_ids[ends].tolist(), weights.tolist(), strict=True)
    )
    nx.write_graphml(network, file)


def _tensors(graph: Graph, file: Any) -> None:
    import torch

    content = graph.derive(x=_dense_features(graph, 8)).to_pyg().to_dict()
    content["node_ids"] = graph.node_ids.tolist()
    if graph.class_names is not None:
        content["class_names"] = graph.class_names.tolist()
    torch.save(content, file)
