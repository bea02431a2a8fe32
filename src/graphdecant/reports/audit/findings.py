"""What looks wrong in a graph: edges, labels and features, under the user's own ids."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch

from graphdecant._blockwise.workspace import Memory, Scratch, open_workspace, temporary_outputs
from graphdecant._ops.adjacency import entry_slice, map_values_dropping_zeros
from graphdecant._ops.numbering import EdgeIndexer, edge_values_by_entry
from graphdecant._ops.sorting import count_where, take
from graphdecant._utils.errors import InputError
from graphdecant._utils.torch_state import default_torch_state
from graphdecant.data.graph import Graph
from graphdecant.data.holdout import Holdout
from graphdecant.data.labels import is_known, only
from graphdecant.elu.influence import GROUPS, label_influence
from graphdecant.io.atomic import check_outputs
from graphdecant.io.write_table import sibling, write_tables
from graphdecant.preprocessing.leakage import describe_leakage, leaking_columns
from graphdecant.preprocessing.task import require_graph
from graphdecant.reports.audit.diagnosis import Diagnosis, diagnose
from graphdecant.reports.audit.mixing import class_mixing
from graphdecant.reports.audit.verdict import verdict
from graphdecant.reports.columns import Names, first_rows, sorted_batches

LIKELY = 0.5
OUTLYING = 3.5
# Each table's name, the column that puts its worst rows first, and whether that descends.
_WORST_FIRST = {
    "edges": ("trust", False),
    "missing_edges": ("score", True),
    "labels": ("suspicion", True),
    "nodes": ("outlyingness", True),
    "mixing": ("before", True),
}
_LABEL_COLUMNS = {
    "id": pl.String,
    "label": pl.String,
    "suggested": pl.String,
    "suspicion": pl.Float32,
    "suspect": pl.Boolean,
}


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """Polars frames of what `audit` found. Printing it shows the verdict.

    Columns beyond the budget are mapped from files, which go when the frames do.

    Attributes:
        edges: source, target and trust from 0 to 1, in the order of `graph.edge_index`.
        missing_edges: source, target and score of unlinked pairs that look like real edges.
        labels: id, label, suggested, suspicion from 0 to 1 and suspect, for each label read.
        nodes: id and outlyingness (a robust z-score); given labels, prediction and influence too.
        mixing: the edge weight between classes first and second, before and after trust weighs it.
        summary: the figures behind the verdict, as JSON.
        graph: the graph that was audited.
        memory, scratch: as given to `audit`. They also govern `denoised` and `to_tables`.
    """

    edges: pl.DataFrame
    missing_edges: pl.DataFrame
    labels: pl.DataFrame
    nodes: pl.DataFrame
    mixing: pl.DataFrame
    summary: dict[str, Any]
    graph: Graph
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
        adjacency = self.graph.adjacency
        with open_workspace(self.graph, self.memory, self.scratch):
            numbers = EdgeIndexer(adjacency).of_entries()
            trust = edge_values_by_entry(adjacency, numbers, self.edges["trust"].to_numpy())

            def weights(block: slice) -> np.ndarray:
                given = adjacency.data[entry_slice(adjacency, block)]
                found = given * trust(block) if weighted else trust(block) >= LIKELY
                return found.astype(np.float32)

            return self.graph.derive(adjacency=map_values_dropping_zeros(adjacency, weights))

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
        """Write each table, worst first, as CSV, TSV or Parquet: a.csv gives a.edges.csv, ..."""
        paths = table_paths(path)
        check_outputs(paths.values(), self.graph.provenance.sources)
        tables = {paths[n]: sorted_batches(getattr(self, n), *_WORST_FIRST[n]) for n in paths}
        with open_workspace(self.graph, self.memory, self.scratch):
            write_tables(tables, "audit")
        return list(paths.values())

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page: the verdict, plots and the top suspects."""
        from graphdecant.reports.audit.page import write_audit_page

        check_outputs([path], self.graph.provenance.sources)
        write_audit_page(self, path)

    def __repr__(self) -> str:
        return "\n".join(self.verdict())


def table_paths(path: str | os.PathLike[str]) -> dict[str, Path]:
    """Where `Audit.to_tables` puts each table."""
    return {name: sibling(path, name) for name in _WORST_FIRST}


@default_torch_state()
def audit(
    graph: Graph,
    seed: int = 0,
    *,
    device: str | torch.device = "cpu",
    memory: Memory = None,
    scratch: Scratch = None,
    client: Any = None,
) -> Audit:
    """Judge every edge, label and node. Labels are optional; test labels are not read.

    `memory`, `scratch` and `client` are as for `condense`.
    """
    require_graph(graph)
    with open_workspace(graph, memory, scratch, client, device):
        seen = graph.derive(y=only(graph.y, graph.train_mask | graph.val_mask))
        tables, summary = _findings(seen, diagnose(seen, seed=seed, device=device), seed)
    return Audit(**tables, summary=summary, graph=graph, memory=memory, scratch=scratch)


def _findings(
    graph: Graph, found: Diagnosis, seed: int
) -> tuple[dict[str, pl.DataFrame], dict[str, Any]]:
    ids = Names(graph.node_ids)
    nodes = {"id": ids.at(np.arange(graph.num_nodes)), "outlyingness": found.feature_outlyingness}
    labels = pl.DataFrame(schema=_LABEL_COLUMNS)
    usefulness = influence = None
    if found.predicted is not None:
        labels = _labels(graph, found, ids)
        if not (graph.val_mask & (graph.codes(found.classes) >= 0)).any():
            graph = Holdout.fit(graph).apply(graph)
        predicted = take(found.classes, found.predicted)
        with temporary_outputs():  # quick to repeat, and large to keep
            reach = label_influence(graph, predicted, scored=graph.val_mask)
        nodes["prediction"] = Names(found.classes).at(found.predicted)
        nodes["influence"] = Names(np.array(GROUPS)).at(reach.group_number)
        influence, usefulness = reach.summary, _usefulness(graph, found)
        del reach, predicted
    elif found.suspects is not None:
        labels = found.suspects[1].insert_column(0, ids.at(found.suspects[0]).alias("id"))
        if not (graph.val_mask & graph.labelled).any():
            graph = Holdout.fit(graph).apply(graph)
        usefulness = _usefulness(graph, found)
    mixing, homophily = class_mixing(graph, found.trust)
    summary = {
        "nodes": graph.num_nodes,
        "edges": graph.num_edges,
        "features": graph.num_features,
        "task": graph.task,
        "classes": graph.num_classes,
        "seed": int(seed),
        "noise_share": None if found.noise_share is None else float(found.noise_share),
        "noise_note": found.noise_note,
        "doubted_edges": count_where(lambda trust: trust < LIKELY, found.trust),
        "missing_edges": len(found.missing_scores),
        "checked_labels": len(labels),
        "suspect_labels": int(labels["suspect"].sum()),
        "outlying_nodes": int((found.feature_outlyingness > OUTLYING).sum()),
        "leaking_columns": leaking_columns(graph),
        "validation": usefulness,
        "homophily": homophily,
        "influence": influence,
    }
    numbering, missing = EdgeIndexer(graph.adjacency), found.missing_edges
    return {
        "edges": _pairs(ids, lambda block: numbering.ends(block)[:2], "trust", found.trust),
        "missing_edges": _pairs(ids, lambda block: missing[block].T, "score", found.missing_scores),
        "labels": labels,
        "nodes": pl.DataFrame(nodes),
        "mixing": mixing,
    }, summary


def _pairs(
    ids: Names, ends: Callable[[slice], Iterable[np.ndarray]], name: str, values: np.ndarray
) -> pl.DataFrame:
    source, target = ids.columns(ends, len(values))
    return pl.DataFrame({"source": source, "target": target, name: values})


def _labels(graph: Graph, found: Diagnosis, ids: Names) -> pl.DataFrame:
    assert found.predicted is not None
    checked, classes = np.flatnonzero(~np.isnan(found.label_suspicion)), Names(found.classes)
    given, suggested = graph.codes(found.classes)[checked], found.predicted[checked]
    suspicion = found.label_suspicion[checked]
    suspect = (suspicion > LIKELY) & (suggested != given)
    columns = (ids.at(checked), classes.at(given), classes.at(suggested), suspicion, suspect)
    return pl.DataFrame(dict(zip(_LABEL_COLUMNS, columns, strict=True)))


def _usefulness(graph: Graph, found: Diagnosis) -> dict[str, Any] | None:
    """The probe's validation scores; None if too few labels left any to validate on."""
    truth = graph.y if found.suspects else graph.codes(found.classes)
    truth = truth[graph.val_mask & is_known(truth)]
    if not len(truth) or found.features_score is None:
        return None
    scores: dict[str, Any] = {
        "features": found.features_score,
        "raw": found.raw_score,
        "denoised": found.denoised_score,
    }
    if found.suspects:
        scores["guessing"] = found.guessing_score
    else:
        scores["largest_class"] = float(np.bincount(truth).max() / len(truth))
    # A float32 mean of all-correct nodes can land just above 1.
    return {"nodes": len(truth)} | {name: min(score, 1.0) for name, score in scores.items()}
