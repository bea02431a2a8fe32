"""Read a graph from the files and objects that users have."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.io import formats
from graphdecant.io.arrays import Arrays, graph_from_arrays, is_split
from graphdecant.io.locate import locate, table_pair
from graphdecant.io.named import data_set, data_set_name, pyg_arrays
from graphdecant.io.npz import read_arrays, read_matrix
from graphdecant.io.stored import open_stored

_ARRAY_READERS = {
    "npz": read_arrays,
    "mat": formats.matlab,
    "mtx": formats.matrix_market,
    "pt": formats.tensors,
    "ogb": formats.ogb,
    "graphsaint": formats.graphsaint,
    "planetoid": formats.planetoid,
}


def read(
    data: Any = None,
    *,
    nodes: Any = None,
    edges: Any = None,
    id: str | None = None,
    label: str | None = None,
    source: str | None = None,
    target: str | None = None,
    weight: str | None = None,
    split: str | int | os.PathLike[str] | None = None,
    features: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    kinds: Mapping[str, str] | None = None,
    feature_file: str | os.PathLike[str] | None = None,
    feature_order: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    drop_unknown_edges: bool = False,
    format: str | None = None,
    cache: str | os.PathLike[str] | None = None,
    like: Any = None,
) -> Graph:
    """A graph from `data`, or from a node table and an edge table (docs/own-data.md).

    Columns go by name, in any letter case, or by position from 0. What was made of each one is
    logged to "graphdecant" at INFO, and what was left out at WARNING.

    Args:
        data: a file, a folder such as `convert` writes, a standard data set's name, a NetworkX
            graph, a SciPy matrix or a PyG `Data`.
        nodes: a CSV, TSV, text or Parquet file, or a pandas or Polars frame; a row for each node.
        edges: the same, with a row for each edge.
        id: the node table's id column.
        label: the column or array of labels.
        source: the edge table's column of first ends.
        target: its column of second ends.
        weight: its column of weights; by default "weight", if it is there. "" reads none.
        split: a column of train, val and test, an npz file of masks, or a published split's number.
        features: the columns to encode; by default, all that have no other role.
        exclude: columns to leave out.
        kinds: what to take a column for, such as {"zip": "category"}.
        feature_file: more features, in an npy, npz or JSON file.
        feature_order: whether that file's rows follow the table's "rows" or the node "ids".
        separator: a text table's field separator.
        decimal: its decimal mark.
        header: whether it has a header.
        drop_unknown_edges: drop edges that name unknown nodes instead of refusing them.
        format: the format of `data`. The pickled ones, "planetoid" and "pt", need it.
        cache: where standard data sets are kept.
        like: a result or a model, whose column roles and fitted encoding are used.
    """
    check_inputs(data, nodes, edges)
    encoding = encoding_of(like)
    features, exclude = names(features), names(exclude) or []
    name = str(data) if isinstance(data, str | os.PathLike) else type(data).__name__
    content = (nodes, edges) if data is None else _open(data, format, cache)
    if isinstance(content, Graph):
        fixed = {
            "id": id,
            "label": label,
            "source": source,
            "target": target,
            "weight": weight,
            "split": split,
            "features": features,
            "exclude": exclude or None,
            "kind": kinds or None,
            "feature-file": feature_file,
        }
        for option, value in fixed.items():
            if value is not None:
                raise InputError(f"{name} is a stored graph: --{option} goes with convert")
        return encoding.conform(content) if encoding else content
    if isinstance(content, Mapping):
        for_tables = {"id": id, "source": source, "target": target, "weight": weight}
        for option, value in (for_tables | {"exclude": exclude, "kind": kinds}).items():
            if value:
                raise InputError(f"--{option} names a table's column, but {name} holds arrays")
        return _from_arrays(content, name, label, features, split, feature_file, encoding)

    from graphdecant.io.encoding.infer import Selection
    from graphdecant.io.tables.assemble import Request, read_tables
    from graphdecant.io.tables.load import Dialect
    from graphdecant.io.tables.roles import Roles

    directed = False
    if not isinstance(content, tuple):
        from graphdecant.io.networks import network_tables

        directed = content.is_directed()
        *content, id = network_tables(content, name, id)
    request = Request(
        Roles.named(id, label, split, source, target, weight),
        Selection(features, exclude, kinds or {}, feature_file, feature_order),
        Dialect(separator, decimal, header),
        encoding,
        drop_unknown_edges,
    )
    return read_tables(content[0], content[1], request, directed)


def check_inputs(data: Any, nodes: Any, edges: Any) -> None:
    if data is None and edges is None:
        raise InputError("the edges are missing: give a graph's file, or --nodes and --edges")
    if data is not None and (nodes is not None or edges is not None):
        raise InputError(
            "give either a graph's file or --nodes and --edges, not both; "
            'a pattern such as "nodes/*.csv" needs its quotes'
        )


def encoding_of(like: Any) -> Any:
    if like is not None and not hasattr(like, "preparation"):
        raise InputError(f"like must be a result or a model; got {type(like).__name__}")
    return like and like.preparation.encoding


def id_column(graph: Graph) -> str:
    """The name of the column that a graph's ids came from, for the header of an output."""
    name = graph.encoding and graph.encoding.roles.id
    return name if name and not name.isdigit() and not name.startswith("unnamed ") else "id"


def names(given: Sequence[str] | None) -> list[str] | None:
    if given is None:
        return None
    return [given] if isinstance(given, str) else [str(name) for name in given]


def _open(data: Any, format: str | None, cache: str | os.PathLike[str] | None) -> Any:
    """A stored graph, named arrays, a NetworkX graph, or a node table and an edge table."""
    if sp.issparse(data) or isinstance(data, np.ndarray):
        return {"adjacency": data}
    if isinstance(data, getattr(sys.modules.get("networkx"), "Graph", ())):
        return data
    if type(data).__module__.startswith("torch_geometric"):
        return pyg_arrays(data)
    if not isinstance(data, str | os.PathLike):
        raise InputError(
            f"cannot read a {type(data).__name__}: data is a path, a name, a NetworkX graph, a "
            "matrix or a PyG Data, and frames go in nodes= and edges="
        )
    path = Path(data).expanduser()
    if not path.exists() and isinstance(data, str) and (name := data_set_name(data)):
        return data_set(name, cache)
    format, path = locate(path, format)
    if format in _ARRAY_READERS:
        return _ARRAY_READERS[format](path)
    if format == "graph":
        return open_stored(path)
    if format == "tables":
        return table_pair(path)
    from graphdecant.io.networks import read_network

    return read_network(path, format)


def _from_arrays(
    arrays: Arrays,
    name: str,
    label: str | None,
    features: list[str] | None,
    split: Any,
    feature_file: str | os.PathLike[str] | None,
    like: Any,
) -> Graph:
    if feature_file is not None:
        arrays, features = {**arrays, "x": read_matrix(Path(feature_file))}, ["x"]
    if features is not None and len(features) != 1:
        raise InputError(f"{name} holds arrays, so --features names one; got {len(features)}")
    if str(split).lower().endswith(".npz"):
        own = {key: array for key, array in arrays.items() if not is_split(key)}
        arrays, split = own | read_arrays(Path(split)), None
    if split is not None and not str(split).isdigit():
        raise InputError(f"split is {split!r}, but {name} has no columns: give a split's number")
    chosen = features[0] if features else None
    return graph_from_arrays(
        arrays, name, label=label, features=chosen, split=int(split or 0), like=like
    )
