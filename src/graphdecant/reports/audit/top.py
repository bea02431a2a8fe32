"""The worst rows of an audit's table as a page shows them, with drawings of the first few."""

from itertools import islice
from typing import Any

import polars as pl

from graphdecant.data.ids import NodeIndex
from graphdecant.reports.audit.drawings import Painter
from graphdecant.reports.audit.findings import Audit, without_test_labels
from graphdecant.reports.audit.node_columns import column_name
from graphdecant.reports.page import Plot
from graphdecant.reports.text import Table, shortened

TOP_ROWS = 200
MIN_ROWS_A_RELATION = 5
DRAWN = 4
_COLUMNS = {
    "edges": ("trust", "reason"),
    "missing_edges": ("score",),
    "labels": ("label", "suggested", "suspicion", "reason"),
    "nodes": ("outlyingness", "reason"),
}


class Top:
    def __init__(self, found: Audit) -> None:
        self.found, self.index = found, NodeIndex(found.graph)
        self.painter = Painter(
            without_test_labels(found.graph), next(iter(found.shown.values()), None)
        )

    def of(self, name: str, only: pl.Expr | bool) -> tuple[Table, list[Plot]]:
        frame, own = self._worst(name, only), _COLUMNS[name]
        roles = ["source", "target"] if "source" in frame else ["id"]
        naming = [column_name(role, key) for role in roles for key in ("id", *self.found.shown)]
        columns = [*naming, *["relation"] * ("relation" in frame), *own]
        rows = frame.rows(named=True)
        cells = [[_cell(row, column, roles) for column in columns] for row in rows]
        notes = int("reason" in own)
        table = Table(columns, cells, len(columns) - 1 - notes, notes)
        drawn = filter(None, (self._drawn(name, row, roles) for row in rows))
        return table, list(islice(drawn, DRAWN))

    def _worst(self, name: str, only: pl.Expr | bool) -> pl.DataFrame:
        """Each relation gets its part of the rows, and they take turns from the worst on."""
        found, frame = self.found, getattr(self.found, name)
        if "relation" not in frame or len(found.relations) < 2:
            return found.worst_first(name, TOP_ROWS, only=only)
        keys = [key for key in ("source_kind", "relation", "target_kind") if key in frame]
        count, parts = max(TOP_ROWS // len(found.relations), MIN_ROWS_A_RELATION), []
        for row in found.relations.sort("doubted_edges", descending=True).rows(named=True):
            is_own = pl.all_horizontal(only, *(pl.col(key) == row[key] for key in keys))
            parts.append(found.worst_first(name, count, only=is_own).with_row_index("turn"))
        return pl.concat(parts).sort("turn", maintain_order=True).drop("turn")

    def _drawn(self, name: str, row: dict[str, Any], roles: list[str]) -> Plot | None:
        """None for a node without neighbours."""
        kinds = [row.get(column_name(role, "kind")) for role in roles]
        ids = [
            row[r] if kind is None else (kind, row[r]) for r, kind in zip(roles, kinds, strict=True)
        ]
        nodes = self.index.rows(ids).tolist()
        if not self.found.graph.adjacency[nodes].nnz:
            return None
        names = (self.painter.name(node, 40) for node in nodes)
        parts = [f"{letter}: {own}" for letter, own in zip("AB", names, strict=False)]
        if name == "labels":
            label, suggested = (_cell(row, column, roles) for column in ("label", "suggested"))
            parts.append(f"labelled {label}, but looks like {suggested}")
        parts += [f"relation {_cell(row, 'relation', roles)}"] if "relation" in row else []
        parts += [row["reason"]] if row.get("reason") else []
        if len(nodes) == 1:
            return self.painter.node(nodes[0]).plot(" · ".join(parts))
        return self.painter.pair(nodes[0], nodes[1], name == "missing_edges").plot(
            " · ".join(parts)
        )


def _cell(row: dict[str, Any], column: str, roles: list[str]) -> str:
    value = row[column]
    if column in roles and (kind := row.get(column_name(column, "kind"))):
        return f"{shortened(kind, 20)}:{shortened(value, 40)}"
    if isinstance(value, float):
        return f"{value:,.6g}" if column in ("label", "suggested") else f"{value:,.3f}"
    return "" if value is None else shortened(value, 200 if column == "reason" else 40)
