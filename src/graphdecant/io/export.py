"""Write a graph in formats that other tools read without graphdecant."""

import json
import os
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from graphdecant._blockwise.files import raw, write_header
from graphdecant._ops.adjacency import entry_rows, matrix_blocks, rows_of
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.tensors import dense
from graphdecant._utils.errors import InputError
from graphdecant.data.graph import MASKS, Graph
from graphdecant.io.atomic import replacing
from graphdecant.io.limits import require_memory
from graphdecant.io.npy import pieces
from graphdecant.io.read import id_column
from graphdecant.io.stored import store
from graphdecant.io.write_table import Columns, batch_rows, sibling, write_tables

TABLE_FORMATS = ("csv", "tsv", "parquet", "csv.gz", "tsv.gz")
FORMATS = ("graph", "npz", "graphml", "pt", *TABLE_FORMATS)
COMPRESSED_BYTES = 1 << 28
"""A larger graph's npz file is not compressed, which would take minutes."""


def export(
    graph: Any, path: str | os.PathLike[str], *, format: str | None = None, id: str | None = None
) -> list[Path]:
    """Write a graph, or a result's condensed graph, atomically. Returns the files written.

    The format is the suffix of `path` unless it is given:

    - graph: a folder that `read` opens without loading it.
    - npz: the layout that `read` takes, with sparse features kept sparse.
    - csv, tsv, parquet: STEM.nodes.SUFFIX and STEM.edges.SUFFIX. `id` names the id column.
    - graphml: a node's features are one attribute, a JSON list.
    - pt: tensors for `torch_geometric.data.Data(**torch.load(path))`.
    """
    graph = graph.graph if hasattr(graph, "preparation") and hasattr(graph, "graph") else graph
    if not isinstance(graph, Graph):
        raise InputError(f"export takes a Graph or a condensed result; got {type(graph).__name__}")
    paths, format = export_paths(path, format), _format(Path(path), format)
    if format == "graph":
        store(graph, path)
    elif format in TABLE_FORMATS:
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


def _edge_blocks(graph: Graph) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Ends and weights of each edge once, then of the unit self-loops of a condensed graph."""
    for block in matrix_blocks(graph.adjacency):
        part = rows_of(graph.adjacency, block)
        rows = entry_rows(part) + block.start
        upper = np.flatnonzero(rows < part.indices)
        yield rows[upper], part.indices[upper], part.data[upper]
    for block in row_blocks(graph.num_nodes if graph.self_loops else 0, 1):
        loops = np.arange(block.start, block.stop)
        yield loops, loops, np.ones(len(loops), np.float32)


def _dense_features(graph: Graph, bytes_a_value: int, bytes_an_edge: int) -> np.ndarray:
    """For a format that is built whole in memory."""
    require_memory(
        bytes_a_value * graph.num_nodes * graph.num_features + bytes_an_edge * graph.num_edges,
        f"{graph.num_nodes:,} × {graph.num_features:,} features and {graph.num_edges:,} edges, "
        "unless written as graph, npz or tables,",
    )
    return dense(graph.x)


def _node_columns(graph: Graph, block: slice = slice(None)) -> dict[str, Any]:
    y, names = graph.y[block], graph.class_names
    labels = pl.Series(y) if names is None or not len(names) else pl.Series(names).gather(y)
    parts = np.select([getattr(graph, mask)[block] for mask in MASKS], [0, 1, 2], 3)
    return {
        "label": labels.scatter(np.flatnonzero(y < 0), None),
        "split": pl.Series(["train", "val", "test", None]).gather(parts),
    }


def _tables(graph: Graph, paths: list[Path], id: str) -> None:
    features = [f"x{place}" for place in range(graph.num_features)]
    name = id if id not in ("label", "split", *features) else "id"
    step = batch_rows(graph.num_features + 3)

    def nodes(start: int) -> Columns:
        block = slice(start, start + step)
        x = np.ascontiguousarray(dense(graph.x[block].T))
        own = {name: graph.node_ids[block]} | _node_columns(graph, block)
        return own | dict(zip(features, x, strict=True))

    edges = (
        {"source": graph.node_ids[sources], "target": graph.node_ids[targets], "weight": weights}
        for sources, targets, weights in _edge_blocks(graph)
    )
    write_tables({paths[0]: map(nodes, range(0, graph.num_nodes, step)), paths[1]: edges})


def _npz(graph: Graph, file: Any) -> None:
    arrays = {name: getattr(graph, name) for name in ("y", "node_ids", *MASKS)}
    if graph.class_names is not None:
        arrays["class_names"] = graph.class_names
    if isinstance(graph.x, np.ndarray):
        arrays["x"] = graph.x
    else:
        parts = ("data", "indices", "indptr", "shape")
        arrays |= {f"x_{part}": np.asarray(getattr(graph.x, part)) for part in parts}
    count = graph.num_edges + graph.num_nodes * graph.self_loops
    packing = zipfile.ZIP_DEFLATED if graph.nbytes <= COMPRESSED_BYTES else zipfile.ZIP_STORED
    with zipfile.ZipFile(file, "w", packing, compresslevel=1) as archive:

        def add(name: str, shape: tuple[int, ...], dtype: Any, rows: Iterable[np.ndarray]) -> None:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_header(member, shape, dtype)
                for piece in rows:
                    member.write(raw(piece, dtype))

        for name, array in arrays.items():
            add(name, array.shape, array.dtype, pieces(array))
        ends = (edges[side] for side in (0, 1) for edges in _edge_blocks(graph))
        add("edge_index", (2, count), np.int64, ends)
        add("edge_weight", (count,), np.float32, (edges[2] for edges in _edge_blocks(graph)))


def _graphml(graph: Graph, file: Any) -> None:
    import networkx as nx

    x = _dense_features(graph, 64, 1500)
    columns = {name: cells.to_list() for name, cells in _node_columns(graph).items()}
    columns["x"] = [json.dumps(row.tolist()) for row in x]
    network = nx.Graph()
    for row, node in enumerate(graph.node_ids.tolist()):
        known = {name: cells[row] for name, cells in columns.items() if cells[row] is not None}
        network.add_node(node, **known)
    for *ends, weights in _edge_blocks(graph):
        named = (graph.node_ids[side].tolist() for side in ends)
        network.add_weighted_edges_from(zip(*named, weights.tolist(), strict=True))
    nx.write_graphml(network, file)


def _tensors(graph: Graph, file: Any) -> None:
    import torch

    content = graph.derive(x=_dense_features(graph, 8, 80)).to_pyg().to_dict()
    content["node_ids"] = graph.node_ids.tolist()
    if graph.class_names is not None:
        content["class_names"] = graph.class_names.tolist()
    torch.save(content, file)
