"""What looks wrong in a graph: edges, labels and features, under the user's own ids."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch

from graphdecant._blockwise.workspace import Memory, Scratch, open_workspace
from graphdecant._ops.adjacency import entry_slice, map_values_dropping_zeros
from graphdecant._ops.numbering import EdgeIndexer, edge_values_by_entry
from graphdecant._utils.errors import InputError
from graphdecant._utils.torch_state import default_torch_state
from graphdecant.data.graph import Graph
from graphdecant.data.labels import only
from graphdecant.data.relations import EdgeSet
from graphdecant.io.atomic import check_outputs
from graphdecant.io.review.marks import CORRECT_LABEL, MEANINGS, mark_column
from graphdecant.io.write_table import check_table_path, sibling, write_tables
from graphdecant.pipeline.result import Result
from graphdecant.pipeline.review import apply_review
from graphdecant.preprocessing.leakage import describe_leakage
from graphdecant.reports.audit.diagnosis import diagnose
from graphdecant.reports.audit.node_columns import NodeColumns, Show, shown_columns
from graphdecant.reports.audit.tables import LIKELY, tabulate
from graphdecant.reports.audit.verdict import verdict
from graphdecant.reports.columns import first_rows, sorted_batches

# Each table's name, the column that puts its worst rows first, and whether that descends.
_WORST_FIRST = {
    "edges": ("trust", False),
    "missing_edges": ("score", True),
    "labels": ("suspicion", True),
    "nodes": ("outlyingness", True),
    "mixing": ("before", True),
    "relations": ("doubted_edges", True),
}


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """Polars frames of what `audit` found. Printing it shows the verdict.

    Columns beyond the budget are mapped from files, which go when the frames do.

    Attributes:
        edges: source, target, trust from 0 to 1 and the reason for any doubt.
        missing_edges: source, target and score of unlinked pairs that look like real edges.
        labels: id, label, suggested, suspicion from 0 to 1, suspect and reason, for each label.
        nodes: id, outlyingness and reason; given classes, prediction and influence too.
        mixing: the edge weight between classes first and second, before and after trust weighs it.
        relations: the counts, noise, homophily and usefulness of each type of edge.
        summary: the figures behind the verdict, as JSON.
        graph: the graph that was audited, with the corrections of its review.
        shown: the user's columns that stand beside each id, with a row for each node.
        memory, scratch: as given to `audit`. They also govern `denoised` and `to_tables`.
    """

    edges: pl.DataFrame
    missing_edges: pl.DataFrame
    labels: pl.DataFrame
    nodes: pl.DataFrame
    mixing: pl.DataFrame
    relations: pl.DataFrame
    summary: dict[str, Any]
    graph: Graph
    shown: dict[str, pl.Series] = field(default_factory=dict)
    memory: Memory = None
    scratch: Scratch = None

    @property
    def noise_share(self) -> float | None:
        """The estimated share of edges that are random pairs; None if the data cannot tell."""
        return self.summary["noise_share"]

    def verdict(self) -> list[str]:
        """The findings in plain words."""
        return verdict(self.summary) + describe_leakage(self.summary["leaking_columns"])

    def denoised(self, *, weighted: bool = True) -> Graph:
        """The graph with each edge's weight times its trust, or with only the trusted edges."""
        if self.noise_share is None:
            raise InputError("the data cannot tell real edges from random pairs: none was changed")
        sets, start = [], 0
        with open_workspace(self.graph, self.memory, self.scratch):
            for one, share in zip(self.graph.edge_sets, self.relations["noise_share"], strict=True):
                trust = self.edges["trust"].slice(start, one.num_edges).to_numpy()
                sets.append(
                    _by_trust(one, trust if share is not None else np.ones_like(trust), weighted)
                )
                start += one.num_edges
            return self.graph.with_edge_sets(sets)

    def worst_first(
        self, table: str, rows: int | None = None, *, only: pl.Expr | bool = True
    ) -> pl.DataFrame:
        """The table of this name in memory, with its most suspect row first.

        Args:
            rows: stop after so many, which spares sorting a large table.
            only: a filter on the rows.
        """
        if table not in _WORST_FIRST:
            raise InputError(f"table is {table!r}; choose from {', '.join(_WORST_FIRST)}")
        frame, (column, descending) = getattr(self, table), _WORST_FIRST[table]
        if rows is None:
            return frame.filter(only).sort(column, descending=descending, maintain_order=True)
        return first_rows(frame, column, descending, rows, only)

    def to_tables(self, path: str | os.PathLike[str]) -> list[Path]:
        """Write each table, worst first, as CSV, TSV or Parquet: a.csv gives a.edges.csv, ...

        CSV and TSV get empty columns for a reviewer's marks.
        """
        paths, is_text = table_paths(path), check_table_path(path) != ".parquet"
        if not self.graph.is_relational:
            del paths["relations"]
        check_outputs(paths.values(), self.graph.provenance.sources)

        def batches(name: str) -> Iterator[pl.DataFrame]:
            blank = [mark_column(name)] if is_text and name in MEANINGS else []
            blank += [CORRECT_LABEL] * (is_text and name == "labels")
            for batch in sorted_batches(getattr(self, name), *_WORST_FIRST[name]):
                yield batch.with_columns(pl.lit(None, pl.String).alias(own) for own in blank)

        with open_workspace(self.graph, self.memory, self.scratch):
            write_tables({own: batches(name) for name, own in paths.items()}, "audit")
        return list(paths.values())

    def to_html(self, path: str | os.PathLike[str], *, condensed: Result | bool = True) -> None:
        """Write one self-contained page: the verdict, plots, the top findings and their drawings.

        Args:
            condensed: the result whose graph is drawn. True condenses one; False draws none.
        """
        from graphdecant.reports.audit.page import write_audit_page

        if not isinstance(condensed, Result | bool):
            raise InputError("condensed must be True, False or what condense returned")
        check_outputs([path], self.graph.provenance.sources)
        write_audit_page(self, path, condensed)

    def __repr__(self) -> str:
        return "\n".join(self.verdict())


def table_paths(path: str | os.PathLike[str]) -> dict[str, Path]:
    """Where `Audit.to_tables` puts each table."""
    return {name: sibling(path, name) for name in _WORST_FIRST}


def _by_trust(one: EdgeSet, trust: np.ndarray, weighted: bool) -> EdgeSet:
    def weights(given: np.ndarray, own: np.ndarray) -> np.ndarray:
        return (given * own if weighted else own >= LIKELY).astype(np.float32)

    if not one.is_symmetric:
        sources, targets, given = one.edge_list()
        return one.with_edges(sources, targets, weights(given, trust))
    matrix = one.outgoing
    by_entry = edge_values_by_entry(matrix, EdgeIndexer(matrix).of_entries(), trust)
    found = map_values_dropping_zeros(
        matrix, lambda block: weights(matrix.data[entry_slice(matrix, block)], by_entry(block))
    )
    return one.map(lambda _: found)


@default_torch_state()
def audit(
    graph: Graph,
    seed: int = 0,
    *,
    show: Show = None,
    show_from: Any = None,
    review: Any = None,
    device: str | torch.device = "cpu",
    memory: Memory = None,
    scratch: Scratch = None,
    client: Any = None,
) -> Audit:
    """Judge every edge, label and node. Labels are optional; test labels are not read.

    Args:
        show: what to put beside each id: columns of the node table, features or not, or a dict
            from a name to one value for each node.
        show_from: a table of ids and those columns, for a graph that keeps none.
        review: the tables of an earlier audit with a reviewer's marks (docs/audit.md).
        memory, scratch, client: as for `condense`.
    """
    graph = apply_review(graph, review)
    shown = shown_columns(graph, show, show_from)
    with open_workspace(graph, memory, scratch, client, device):
        found = diagnose(without_test_labels(graph), seed, device)
        tables, summary = tabulate(found, NodeColumns(found.graph, shown), seed)
    graph = found.graph.derive(y=graph.y)
    return Audit(
        **tables, summary=summary, graph=graph, shown=shown, memory=memory, scratch=scratch
    )


def without_test_labels(graph: Graph) -> Graph:
    return graph.derive(y=only(graph.y, graph.train_mask | graph.val_mask))
