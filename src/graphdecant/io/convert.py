"""Turn tables of any size, or any other graph, into a stored graph."""

import os
from pathlib import Path
from typing import Any

from graphdecant._blockwise.workspace import Memory, parse_bytes
from graphdecant.data.graph import Graph
from graphdecant.io.atomic import check_outputs
from graphdecant.io.folder import building, check_replaceable
from graphdecant.io.locate import paths_read
from graphdecant.io.options import Options
from graphdecant.io.read import open_data
from graphdecant.io.shards.build import DiskStorage
from graphdecant.io.stored import open_stored, store
from graphdecant.io.tables.assemble import assemble


def convert(
    data: Any = None,
    *,
    output: str | os.PathLike[str],
    memory: Memory = None,
    nodes: Any = None,
    edges: Any = None,
    **options: Any,
) -> Graph:
    """Write the graph that `read` would give as a folder, and open that (docs/own-data.md).

    Tables and a .npy feature file are streamed. Other `data` is read into memory first.

    Args:
        output: the folder, NAME.graph. A stored graph of that name is replaced at the very end.
        memory: a budget such as "4GiB", which sets the size of batches.

    The other arguments are `read`'s.
    """
    check_replaceable(output)
    given = Options(**options)
    check_outputs([output], [*paths_read(data, given.format), *given.paths(nodes, edges)])
    if memory is not None:
        parse_bytes(memory)
    content = open_data(data, nodes, edges, given)
    if isinstance(content, Graph):
        store(content, output)
    else:
        with building(output) as draft:
            storage = DiskStorage(draft, memory)
            storage.finish(assemble(content, given, storage))
    return open_stored(Path(output).expanduser())
