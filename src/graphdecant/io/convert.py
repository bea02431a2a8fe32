"""Turn tables of any size, or any other graph, into a stored graph."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from graphdecant._blockwise.workspace import Memory, parse_bytes
from graphdecant.data.graph import Graph
from graphdecant.io.encoding.infer import Selection
from graphdecant.io.folder import building, check_replaceable
from graphdecant.io.locate import locate, table_pair
from graphdecant.io.read import check_inputs, encoding_of, names, read
from graphdecant.io.shards.build import build
from graphdecant.io.stored import open_stored, store
from graphdecant.io.tables.assemble import Request
from graphdecant.io.tables.load import Dialect
from graphdecant.io.tables.roles import Roles


def convert(
    data: Any = None,
    *,
    output: str | os.PathLike[str],
    memory: Memory = None,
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
    """Write the graph that `read` would give as a folder, and open that (docs/own-data.md).

    Tables and a .npy feature file are streamed. Other `data` is read into memory first.

    Args:
        output: the folder, NAME.graph. A stored graph of that name is replaced at the very end.
        memory: a budget such as "4GiB", which sets the size of batches.
        nodes, edges: also shards: a folder, a pattern such as "part-*.parquet", or a list of these.

    The other arguments are `read`'s.
    """
    check_inputs(data, nodes, edges)
    check_replaceable(output)
    encoding = encoding_of(like)
    if memory is not None:
        parse_bytes(memory)
    if isinstance(data, str | os.PathLike) and Path(data).expanduser().exists():
        found, path = locate(Path(data).expanduser(), format)
        if found == "tables":
            data, (nodes, edges) = None, table_pair(path)
    if data is None:
        request = Request(
            Roles.named(id, label, split, source, target, weight),
            Selection(
                names(features), names(exclude) or [], kinds or {}, feature_file, feature_order
            ),
            Dialect(separator, decimal, header),
            encoding,
            drop_unknown_edges,
        )
        with building(output) as draft:
            build(nodes, edges, request, draft, memory)
    else:
        graph = read(
            data,
            id=id,
            label=label,
            source=source,
            target=target,
            weight=weight,
            split=split,
            features=features,
            exclude=exclude,
            kinds=kinds,
            feature_file=feature_file,
            feature_order=feature_order,
            decimal=decimal,
            drop_unknown_edges=drop_unknown_edges,
            format=format,
            cache=cache,
            like=like,
        )
        store(graph, output)
    return open_stored(Path(output).expanduser())
