"""Read a graph from the files and objects that users have."""

import functools
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.io import formats
from graphdecant.io.arrays import Arrays, graph_from_arrays, is_split
from graphdecant.io.locate import locate, paths_read, table_pair
from graphdecant.io.named import data_set, data_set_name, pyg_arrays
from graphdecant.io.npz import read_arrays, read_matrix
from graphdecant.io.options import EDGE_COLUMNS, Options, Tables
from graphdecant.io.stored import open_stored

Columns = str | int | Sequence[str] | None

_FOR_TABLES: tuple[str, ...] = (
    "id",
    "exclude",
    "kinds",
    "unknown_labels",
    "node_type",
    "node_time",
)
_FOR_TABLES += ("repeated_edges", *EDGE_COLUMNS)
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
    id: Columns = None,
    label: str | Sequence[str] | None = None,
    task: str | None = None,
    unknown_labels: Sequence[str | int] | None = None,
    source: Columns = None,
    target: Columns = None,
    weight: Columns = None,
    directed: bool | None = None,
    node_type: Columns = None,
    edge_type: Columns = None,
    edge_bins: Columns = None,
    node_time: Columns = None,
    edge_time: Columns = None,
    val_from: Any = None,
    test_from: Any = None,
    split: str | int | os.PathLike[str] | None = None,
    features: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    kinds: Mapping[str, str] | None = None,
    feature_file: str | os.PathLike[str] | None = None,
    feature_order: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    drop_unknown_edges: bool = False,
    repeated_edges: str | None = None,
    format: str | None = None,
    cache: str | os.PathLike[str] | None = None,
    like: Any = None,
) -> Graph:
    """A graph from `data`, or from node tables and edge tables (docs/own-data.md).

    Columns go by name, in any letter case, or by position from 0. Among several tables, an option
    takes a list with a name for each, and "user.age" is a column of just one. What was made of each
    column is logged to "graphdecant" at INFO, and what was left out at WARNING.

    Args:
        data: a file, a folder such as `convert` writes, a standard data set's name, a NetworkX
            graph, a SciPy matrix or a PyG `Data` or `HeteroData`.
        nodes: a table with a row for each node: a CSV, TSV, text, Parquet or Excel file, a folder
            or a pattern of such files, a pandas, Polars or Arrow table, a list of those, or a dict
            of them by kind of node.
        edges: the same, with a row for each edge. A dict's keys are the relations' names, or
            (source's kind, name, target's kind).
        id: the node table's id column.
        label: the column or array of labels, or several columns of 0 and 1 for tags.
        task: "classification", "regression" or "multilabel", where the labels do not tell
            (docs/targets.md).
        unknown_labels: the labels that mean "not known", in place of the usual words and -1.
        source: the edge table's column of first ends.
        target: its column of second ends.
        weight: its column of weights; by default "weight", if it is there. "" reads none. Negative
            ones make a relation of their own.
        directed: whether edges have a direction. By default a table's is used if it validates
            clearly better.
        node_type: the column of each node's kind. "" reads none.
        edge_type: the column of each edge's type; by default "type" or the like. "" reads none.
        edge_bins: a column of amounts, whose quartiles each make a relation.
        node_time: the column of each node's date or time.
        edge_time: that of each edge's.
        val_from: split by time, with the labelled nodes from this date on for validation.
        test_from: and those from this date on for the test.
        split: a column of train, val and test, an npz file of masks, or a published split's number.
        features: the columns to encode; by default, all that have no other role.
        exclude: columns to leave out.
        kinds: what to take a column for, such as {"zip": "category"}.
        feature_file: more features, in an npy, npz or JSON file.
        feature_order: whether that file's rows follow the table's "rows" or the node "ids".
        separator: a text table's field separator.
        decimal: its decimal mark.
        header: whether it has a header.
        encoding: its character encoding, if that is not UTF-8.
        drop_unknown_edges: drop edges that name unknown nodes instead of refusing them.
        repeated_edges: whether the rows for one pair of nodes give the "max" of their weights, as
            by default, or the "sum".
        format: the format of `data`. The pickled ones, "planetoid" and "pt", need it.
        cache: where standard data sets are kept.
        like: a result or a model, whose column roles and fitted encoding are used.
    """
    given = locals()
    options = Options(**{field.name: given[field.name] for field in fields(Options)})
    content = open_data(data, nodes, edges, options)
    if isinstance(content, Tables):
        from graphdecant.io.tables.assemble import assemble
        from graphdecant.io.tables.storage import Storage

        content = assemble(content, options, Storage())
    sources = [*paths_read(data, format), *options.paths(nodes, edges)]
    sources = [path.resolve() for path in sources]
    return content.derive(provenance=replace(content.provenance, sources=tuple(sources)))


def open_data(data: Any, nodes: Any, edges: Any, options: Options) -> Graph | Tables:
    """The graph, or the tables that it is still to be made from."""
    if data is None and edges is None:
        raise InputError("the edges are missing: give a graph's file, or `nodes` and `edges`")
    if data is not None and (nodes is not None or edges is not None):
        raise InputError(
            "give either a graph's file or `nodes` and `edges`, not both; "
            'a pattern such as "nodes/*.csv" needs its quotes'
        )
    name = str(data) if isinstance(data, str | os.PathLike) else type(data).__name__
    is_hetero = isinstance(data, getattr(sys.modules.get("torch_geometric.data"), "HeteroData", ()))
    content: Any = Tables(nodes, edges)
    if data is not None and not is_hetero:
        content = _open(data, options.format, options.cache)
    if is_hetero:
        from graphdecant.data.pyg.read import from_pyg

        options.refuse((*_FOR_TABLES, "label", "features", "feature_file"), f"is not for a {name}")
        task = options.task or (options.like and options.like.task)
        split = _split_number(options.split, name)
        content = from_pyg(data, split, task, options.directed, options.fitted)
    elif isinstance(content, Graph):
        others = ("label", "task", "split", "features", "feature_file", "directed")
        options.refuse((*_FOR_TABLES, *others), f"goes with convert, as {name} is a stored graph")
    elif isinstance(content, Mapping):
        options.refuse(_FOR_TABLES, f"is for tables, but {name} holds arrays")
        content = _from_arrays(content, name, options)
    if isinstance(content, Graph):
        if options.splits_by_time:
            content = content.split_by_time(options.val_from, options.test_from)
        return options.fitted.conform(content) if options.fitted else content
    _refuse_fork()
    if isinstance(content, Tables):
        return content
    from graphdecant.io.networks import network_tables

    nodes, edges, options.id = network_tables(content, name, options.id)
    return Tables(nodes, edges, content)


_first_reader = functools.cache(os.getpid)


def _refuse_fork() -> None:
    if _first_reader() != os.getpid():
        raise InputError(
            "tables cannot be read in a process that was forked after its parent had read some, as "
            "Polars would wait for the parent's threads: use multiprocessing.get_context('spawn')"
        )


def id_column(graph: Graph, roles: Any = None) -> str:
    """The name of the column that a graph's ids came from, or those of the table with `roles`."""
    name = roles.id if roles else graph.encoding and graph.encoding.roles.id
    return name if name and not name.isdigit() and not name.startswith("unnamed ") else "id"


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
        found = data_set(name, cache)
        return formats.ogb(found) if isinstance(found, Path) else found
    format, path = locate(path, format)
    if format in _ARRAY_READERS:
        return _ARRAY_READERS[format](path)
    if format == "graph":
        return open_stored(path)
    if format == "tables":
        return Tables(*table_pair(path))
    from graphdecant.io.networks import read_network

    return read_network(path, format)


def _split_number(split: str | None, name: str) -> int:
    if split is not None and not split.isdigit():
        raise InputError(f"split is {split!r}, but {name} has no columns: give a split's number")
    return int(split or 0)


def _from_arrays(arrays: Arrays, name: str, options: Options) -> Graph:
    features, split, feature_file = options.features, options.split, options.feature_file
    if feature_file is not None:
        arrays, features = {**arrays, "x": read_matrix(Path(feature_file))}, ["x"]
    if features is not None and len(features) != 1:
        raise InputError(f"{name} holds arrays, so `features` names one; got {len(features)}")
    if str(split).lower().endswith(".npz"):
        own = {key: array for key, array in arrays.items() if not is_split(key)}
        arrays, split = own | read_arrays(Path(str(split))), None
    if isinstance(options.label, list):
        raise InputError(f"{name} holds arrays, so `label` names one; got {len(options.label)}")
    chosen = features[0] if features else None
    return graph_from_arrays(
        arrays,
        name,
        label=options.label,
        task=options.task or (options.like and options.like.task),
        features=chosen,
        split=_split_number(split, name),
        like=options.fitted,
        directed=options.directed,
    )
