"""The tables that a graph was read from, which it keeps so that it can be encoded anew."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from graphdecant.data.graph import NODE_FIELDS, Graph, same_values
from graphdecant.io.tables.ids import positions
from graphdecant.io.tables.table import Table

KindTables = Mapping[str | None, Table]
"""The rows of each of several kinds. Under None is the table of all nodes, if there is one."""


@dataclass(frozen=True, eq=False)
class Source:
    """The tables that a graph was read from, and the nodes that they gave, without their edges."""

    tables: KindTables
    nodes: Graph

    @property
    def table(self) -> Table:
        """That of a graph with one kind of node."""
        return self.tables[None]

    def column(self, name: str) -> pl.Series | None:
        """The cells of "age" or "user.age" for all nodes, with null where a kind lacks it."""
        parts, rows = [], []
        for kind, table in self.tables.items():
            own = name.removeprefix(f"{kind}.") if kind else name
            if (column := table.find(own)) and kind is None:
                return table.columns[column]
            if column:
                parts.append(table.columns[column].to_frame(name))
                rows.append(rows_of(self.nodes, kind))
        if not parts:
            return None
        places = pl.Series(dtype=pl.Int64).extend_constant(None, self.nodes.num_nodes)
        cells = pl.concat(parts, how="vertical_relaxed").to_series()
        return cells.gather(places.scatter(np.concatenate(rows), np.arange(len(cells))))

    def of(self, graph: Graph) -> Source | None:
        """The rows of `graph`'s nodes; None if their ids or features were changed."""
        if self.nodes.node_ids is graph.node_ids:
            return self if same_values(self.nodes.x, graph.x) else None
        (rows,) = positions(pl.Series(self.nodes.node_ids), pl.Series(graph.node_ids))
        if rows.min() < 0:
            return None
        source = self.take(rows)
        return source if same_values(source.nodes.x, graph.x) else None

    def take(self, rows: np.ndarray) -> Source:
        nodes, tables = self.nodes, {}
        for kind, table in self.tables.items():
            own = rows if kind is None else rows[nodes.kinds[rows] == nodes.kind_names.index(kind)]
            tables[kind] = table.take(rows_of(nodes, kind).searchsorted(own))
        fields = {name: getattr(nodes, name)[rows] for name in NODE_FIELDS}
        return Source(
            tables, nodes.derive(**fields).with_kinds(nodes.kinds[rows], nodes.kind_names)
        )


def rows_of(graph: Graph, kind: str | None) -> np.ndarray:
    if kind is None:
        return np.arange(graph.num_nodes)
    code = graph.kind_names.index(kind) if kind in graph.kind_names else -1
    return np.flatnonzero(graph.kinds == code)
