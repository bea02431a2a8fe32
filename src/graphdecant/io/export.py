"""Write a graph in formats that other tools read without graphdecant."""

import json
import os
import zipfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from graphdecant._blockwise.files import raw, write_header
from graphdecant._ops.tensors import dense
from graphdecant._utils.errors import InputError
from graphdecant.data import layout, provenance
from graphdecant.data.graph import MASKS, Graph
from graphdecant.data.graph_state import edge_state
from graphdecant.data.kinds import as_given
from graphdecant.data.labels import stated_task
from graphdecant.data.layout import Layout, edge_blocks
from graphdecant.io.arrays import EDGES_KEY
from graphdecant.io.atomic import check_outputs, replacing
from graphdecant.io.decant import dumps
from graphdecant.io.encoding.record import with_encoding
from graphdecant.io.export_state import SUFFIX, ExportState
from graphdecant.io.export_tables import (
    NodeTable,
    edge_columns,
    edge_rows,
    label_columns,
    node_columns,
    relation_roles,
    soft_label_names,
)
from graphdecant.io.limits import require_memory
from graphdecant.io.npy import pieces
from graphdecant.io.stored import store
from graphdecant.io.write_table import sibling, write_tables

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
      STEM.SUFFIX.graphdecant holds what tables cannot say.
    - graphml: a node's features are one attribute, a JSON list.
    - pt: tensors for `torch_geometric.data.Data(**torch.load(path))`.

    `read` gives the same graph back from each. A file that the graph was read from is not replaced.
    """
    graph = graph.graph if hasattr(graph, "preparation") and hasattr(graph, "graph") else graph
    if not isinstance(graph, Graph):
        raise InputError(f"export takes a Graph or a condensed result; got {type(graph).__name__}")
    paths, format = export_paths(path, format), _format(Path(path), format)
    check_outputs(paths, graph.provenance.sources)
    if format == "graph":
        store(graph, path)
    elif format in TABLE_FORMATS:
        _tables(with_encoding(graph), paths, id, is_text=format != "parquet")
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
    return [sibling(path, "nodes"), sibling(path, "edges"), path.with_name(path.name + SUFFIX)]


def _format(path: Path, given: str | None) -> str:
    format = given or next((name for name in FORMATS if path.name.lower().endswith(f".{name}")), "")
    if format not in FORMATS:
        raise InputError(f"cannot export to {path}: the format is one of {', '.join(FORMATS)}")
    return format


def _dense_features(graph: Graph, bytes_a_value: int, bytes_an_edge: int) -> np.ndarray:
    """For a format that is built whole in memory."""
    require_memory(
        bytes_a_value * graph.num_nodes * graph.num_features + bytes_an_edge * graph.num_edges,
        f"{graph.num_nodes:,} × {graph.num_features:,} features and {graph.num_edges:,} edges, "
        "unless written as graph, npz or tables,",
    )
    return dense(graph.x)


def _tables(graph: Graph, paths: list[Path], id: str | None, is_text: bool) -> None:
    nodes = NodeTable.of(graph, id, is_text)
    edges = edge_rows(graph, nodes, is_text)
    state = ExportState.of(graph, nodes.roles, nodes.features, soft_label_names(graph))
    with replacing(paths[2], "export") as scratch:
        scratch.write_bytes(state.to_bytes())  # a full disk must show before a table is replaced
        write_tables({paths[0]: nodes.rows, paths[1]: edges})
        scratch.write_bytes(replace(state, size=paths[0].expanduser().stat().st_size).to_bytes())


def _npz(graph: Graph, file: Any) -> None:
    names = ("y", "y_soft", "class_names", "node_ids", "node_type", "node_time", *MASKS)
    fields = {name: getattr(graph, name) for name in names}
    found = _listed_layout(graph)
    fields[layout.KEY] = found and np.array([found.to_text()])
    fields[provenance.KEY] = provenance.pack(graph)
    fields |= {key: np.array([task]) for key, task in stated_task(graph.y).items()}
    arrays = {name: array for name, array in fields.items() if array is not None}
    if isinstance(graph.x, np.ndarray):
        arrays["x"] = graph.x
    else:
        parts = ("data", "indices", "indptr", "shape")
        arrays |= {f"x_{part}": np.asarray(getattr(graph.x, part)) for part in parts}
    # Rows with times are made whole, and once.
    timed = None if graph.timeline is None else list(edge_blocks(graph))
    count = sum(len(edges.sources) for edges in timed or edge_blocks(graph))
    packing = zipfile.ZIP_DEFLATED if graph.nbytes <= COMPRESSED_BYTES else zipfile.ZIP_STORED
    with zipfile.ZipFile(file, "w", packing, compresslevel=1) as archive:

        def add(name: str, shape: tuple[int, ...], dtype: Any, rows: Iterable[np.ndarray]) -> None:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_header(member, shape, dtype)
                for piece in rows:
                    member.write(raw(piece, dtype))

        for name, array in arrays.items():
            add(name, array.shape, array.dtype, pieces(array))

        def column(*fields: str) -> Iterable[np.ndarray]:
            return (getattr(e, field) for field in fields for e in timed or edge_blocks(graph))

        add("edge_index", (2, count), np.int64, column("sources", "targets"))
        add("edge_weight", (count,), np.float32, column("weights"))
        if timed is not None:
            add("edge_time", (count,), np.float64, column("times"))
        if types := graph.edge_type_names:
            dtype = as_given(types).dtype
            rows = (np.full(len(e.sources), e.names[0], dtype) for e in timed or edge_blocks(graph))
            add("edge_type", (count,), dtype, rows)


def _listed_layout(graph: Graph) -> Layout | None:
    found = Layout.of(graph)
    return found and replace(found, lists_repeats=True)


def _graphml(graph: Graph, file: Any) -> None:
    import networkx as nx

    x = _dense_features(graph, 64, 1500)
    cells = label_columns(graph) | node_columns(graph)
    columns = {name: values.to_list() for name, values in cells.items()}
    columns["x"] = [json.dumps(row.tolist()) for row in x]
    roles = replace(relation_roles(graph), id="id", label="label", split="split", keeps_ids=True)
    roles = replace(roles, source="source", target="target", source_type=None, target_type=None)
    if graph.num_edges:  # only an edge has the attributes
        roles = replace(roles, weight="weight")
    else:
        roles = replace(roles, edge_type=None, edge_time=None)
    state = ExportState.of(graph, roles, graph.num_features, soft_label_names(graph))
    forms = (nx.Graph, nx.DiGraph), (nx.MultiGraph, nx.MultiDiGraph)
    form = forms[bool(roles.edge_type or roles.edge_time)][bool(roles.directed)]
    network = form(**{provenance.KEY: state.to_text()})
    for row, node in enumerate(graph.node_ids.tolist()):
        known = {name: cells[row] for name, cells in columns.items() if cells[row] is not None}
        network.add_node(node, **known)
    for edges in edge_blocks(graph):
        ends = (graph.node_ids[side].tolist() for side in (edges.sources, edges.targets))
        rows = pl.DataFrame({"weight": edges.weights} | edge_columns(graph, edges, roles))
        values = ({k: v for k, v in row.items() if v is not None} for row in rows.to_dicts())
        network.add_edges_from(zip(*ends, values, strict=True))
    nx.write_graphml(network, file)


def _tensors(graph: Graph, file: Any) -> None:
    import torch

    from graphdecant.data.pyg.write import FORWARD_KEY

    content = graph.derive(x=_dense_features(graph, 8, 80)).to_pyg().to_dict()
    content.pop(FORWARD_KEY, None)
    if graph.timeline is not None or (graph.assumed_direction and graph.is_relational):
        # PyG's edges show neither an assumed direction nor each time of a repeated edge.
        edges = np.frombuffer(dumps("edges", edge_state(graph)), np.uint8)
        content[EDGES_KEY] = torch.tensor(edges[None])
    if graph.y_soft is not None:  # `to_pyg` has none for class numbers that are large codes
        content.setdefault("y_soft", torch.tensor(graph.y_soft))
    content["node_ids"] = graph.node_ids.tolist()
    if graph.class_names is not None:
        content["class_names"] = graph.class_names.tolist()
    torch.save(content, file)
