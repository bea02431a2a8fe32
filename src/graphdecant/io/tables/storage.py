"""Where each step from tables to a graph keeps what it makes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from graphdecant.data.graph import Graph
from graphdecant.io.options import Options
from graphdecant.io.tables.header import Expected
from graphdecant.io.tables.ids import id_array
from graphdecant.io.tables.side_files import with_feature_file
from graphdecant.io.tables.source import Source
from graphdecant.io.tables.table import Table

if TYPE_CHECKING:
    from graphdecant.io.encoding.encoding import Encoding
    from graphdecant.io.encoding.source import KindTables

Arrays = dict[str, np.ndarray]
"""Vectors with a value for each edge."""
Linked = tuple[Graph, dict[str, Any]]
"""A graph with its edges, and JSON facts about the rows that they were made from."""


class Storage:
    """This one keeps everything in memory."""

    batch_bytes = 1 << 25
    keeps_rows = True

    def source(
        self, given: Any, what: str, names: Sequence[Any], options: Options, ids: Any = None
    ) -> Source:
        expected = Expected(what, list(filter(None, names)), options.header, ids)
        return Source(given, expected, options, self.batch_bytes)

    def node_table(self, source: Source) -> Table:
        return Table.joined(list(source), source.name)

    def held(self, table: Table) -> Table:
        """A node table that is in memory already."""
        return table

    def edge_arrays(self, batches: Iterable[Arrays]) -> Arrays:
        parts = list(batches)
        return {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}

    def linked(
        self, graph: Graph, link: Callable[[], Linked], sources: list[Source], key: object
    ) -> Linked:
        """`link()`, which adds edges to `graph` that the `sources` and the `key` determine."""
        return link()

    def node_ids(self, ids: pl.Series, from_text: bool) -> np.ndarray:
        return id_array(ids, from_text)

    def with_feature_file(self, nodes: Table, ids: pl.Series, path: Path, order: Any) -> Table:
        return with_feature_file(nodes, ids, path, order)

    def encode(self, encoding: Encoding, graph: Graph, tables: KindTables) -> Graph:
        return encoding.encode(graph, tables)
