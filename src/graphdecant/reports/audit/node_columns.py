"""The columns that name a node in a table: its kind, its own id, and those that the user chose."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.data.ids import qualified
from graphdecant.io.notices import examples
from graphdecant.io.options import Options
from graphdecant.io.read import id_column
from graphdecant.io.review.names import Names as Lookup
from graphdecant.io.tables.cells import as_json, text
from graphdecant.io.tables.header import Expected
from graphdecant.io.tables.source import Source
from graphdecant.io.tables.table import plain_name
from graphdecant.reports.columns import Names

Show = str | Sequence[str] | Mapping[str, Any] | None
BATCH_BYTES = 1 << 26
_TAKEN = {
    *("id", "kind", "label", "suggested", "suspicion", "suspect", "reason", "outlyingness"),
    *("prediction", "influence", "review", "correct_label", "source", "target"),
}


class NodeColumns:
    """`shown` holds the user's columns as text, under the names that they have in the tables."""

    def __init__(self, graph: Graph, shown: Mapping[str, pl.Series]) -> None:
        self._kinds = graph.kinds if len(graph.kind_names) > 1 else None
        self._kind_names, self._ids = Names(np.array(graph.kind_names)), Names(graph.own_ids)
        self._shown = {name: Names(cells) for name, cells in shown.items()}

    def at(self, nodes: np.ndarray) -> dict[str, pl.Series]:
        return self._columns(["id"], lambda block: [nodes[block]], len(nodes))

    def of_pairs(
        self, ends: Callable[[slice], Iterable[np.ndarray]], count: int
    ) -> dict[str, pl.Series]:
        """`ends(block)` gives the sources and the targets of a block of rows."""
        return self._columns(["source", "target"], ends, count)

    def _columns(
        self, roles: list[str], nodes: Callable[[slice], Iterable[np.ndarray]], count: int
    ) -> dict[str, pl.Series]:
        found, kinds = {}, self._kinds
        if kinds is not None:
            found["kind"] = self._kind_names.columns(lambda b: map(kinds.take, nodes(b)), count)
        found["id"] = self._ids.columns(nodes, count)
        found |= {name: cells.columns(nodes, count) for name, cells in self._shown.items()}
        return {
            column_name(role, name): columns[place]
            for place, role in enumerate(roles)
            for name, columns in found.items()
        }


def column_name(role: str, name: str) -> str:
    """The column for a node's "id", "kind" or shown column, in the role id, source or target."""
    return role if name == "id" else name if role == "id" else f"{role}_{name}"


def shown_columns(graph: Graph, show: Show, show_from: Any) -> dict[str, pl.Series]:
    """The user's columns as text, with a row for each node."""
    if isinstance(show, Mapping):
        found = {str(name): _given(graph, name, values) for name, values in show.items()}
    else:
        names = [show] if isinstance(show, str) else [] if show is None else list(show)
        if not all(isinstance(name, str) for name in names) or len(names) == graph.num_nodes > 9:
            raise InputError(
                "show takes column names, or a dict such as {'name': one value a node}"
            )
        if show_from is not None and not names:
            raise InputError("`show_from` needs `show`, which names the column to take from it")
        found = {} if not names else _read(graph, names, show_from)
    return {
        f"node_{name}" if plain_name(name) in _TAKEN else name: _as_text(cells)
        for name, cells in found.items()
    }


def _given(graph: Graph, name: str, values: Any) -> pl.Series:
    if not hasattr(values, "__len__") or isinstance(values, str) or len(values) != graph.num_nodes:
        raise InputError(f"show[{name!r}] needs one value for each of {graph.num_nodes:,} nodes")
    return values if isinstance(values, pl.Series) else pl.Series(list(values), strict=False)


def _read(graph: Graph, names: list[str], show_from: Any) -> dict[str, pl.Series]:
    if show_from is not None:
        return _joined(graph, names, show_from)
    source = graph.encoding and graph.encoding.source_of(graph)
    if not source:
        raise InputError(
            f"the graph keeps no node table to take {names[0]!r} from: give that table as "
            "`show_from`"
        )
    found = {}
    for name in names:
        if (cells := source.column(name)) is None:
            columns = [column for table in source.tables.values() for column in table.frame.columns]
            raise InputError(
                f"the nodes have no column {name!r} (`show`); they have {examples(columns, 12)}"
            )
        found[cells.name] = cells
    return found


def _joined(graph: Graph, names: list[str], given: Any) -> dict[str, pl.Series]:
    """From another table, whose ids are in the graph's id column or else in its first."""
    own_id, parts = id_column(graph), []
    for table in Source(given, Expected("nodes", [own_id, *names], None), Options(), BATCH_BYTES):
        columns = list(dict.fromkeys(table.require(name, "show") for name in names))
        ids = text(table.columns[table.find(own_id) or table.frame.columns[0]])
        if len(graph.kind_names) > 1:
            ids = (text(table.columns[table.require("kind", "show_from")]) + ":" + ids).alias(
                ids.name
            )
        parts.append((ids, pl.DataFrame([table.columns[column] for column in columns])))
    ids, frame = pl.concat(own for own, _ in parts), pl.concat(own for _, own in parts)
    wanted = qualified(graph.node_ids, graph.kinds, graph.kind_names)
    rows = pl.Series(Lookup(ids).find(pl.Series(wanted))).replace(-1, None)
    if not rows.count():
        raise InputError(f"`show_from` has none of the graph's ids in column {ids.name!r}")
    return {name: cells.gather(rows) for name, cells in frame.to_dict().items()}


def _as_text(cells: pl.Series) -> pl.Series:
    return (as_json(cells) if cells.dtype.is_nested() else text(cells)).fill_null("")
