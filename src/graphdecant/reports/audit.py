"""What looks wrong in a graph: edges, labels and features, under the user's own ids."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch

from graphdecant.diagnosis import Diagnosis, diagnose
from graphdecant.elu.influence import label_influence
from graphdecant.errors import InputError
from graphdecant.graph import Graph
from graphdecant.holdout import Holdout
from graphdecant.io.write_table import sibling, write_tables
from graphdecant.reports.mixing import class_mixing
from graphdecant.reports.verdict import verdict
from graphdecant.task import require_graph

LIKELY = 0.5
OUTLYING = 3.5
# Each table's name, and the order that puts what a person should look at first.
_WORST_FIRST = {
    "edges": pl.col("trust"),
    "missing_edges": -pl.col("score"),
    "labels": -pl.col("suspicion"),
    "nodes": -pl.col("outlyingness"),
    "mixing": -pl.col("before"),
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

    Attributes:
        edges: source, target and trust from 0 to 1, in the order of `graph.edge_index`.
        missing_edges: source, target and score of unlinked pairs that look like real edges.
        labels: id, label, suggested, suspicion from 0 to 1 and suspect, for each label read.
        nodes: id and outlyingness (a robust z-score); given labels, prediction and influence too.
        mixing: the edge weight between classes first and second, before and after trust weighs it.
        summary: the figures behind the verdict, as JSON.
        graph: the graph that was audited.
    """

    edges: pl.DataFrame
    missing_edges: pl.DataFrame
    labels: pl.DataFrame
    nodes: pl.DataFrame
    mixing: pl.DataFrame
    summary: dict[str, Any]
    graph: Graph

    @property
    def noise_share(self) -> float | None:
        """The estimated share of edges that are random pairs; None if the data cannot tell."""
        return self.summary["noise_share"]

    def verdict(self) -> list[str]:
        """The findings in plain words."""
        return verdict(self.summary)

    def denoised(self, *, weighted: bool = True) -> Graph:
        """The graph with each edge's weight times its trust, or with only the trusted edges."""
        if self.noise_share is None:
            raise InputError("the data cannot tell real edges from random pairs: none was changed")
        trust = self.edges["trust"].to_numpy()
        weights = self.graph.edge_weight * trust if weighted else trust >= LIKELY
        return self.graph.replace(edge_weight=weights)

    def worst_first(self, table: str) -> pl.DataFrame:
        """The table of this name, sorted with its most suspect row first."""
        return getattr(self, table).sort(_WORST_FIRST[table], maintain_order=True)

    def to_tables(self, path: str | os.PathLike[str]) -> list[Path]:
        """Write each table, worst first, as CSV, TSV or Parquet: a.csv gives a.edges.csv, ..."""
        paths = table_paths(path)
        write_tables({paths[name]: self.worst_first(name).to_dict() for name in paths})
        return list(paths.values())

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page: the verdict, plots and the top suspects."""
        from graphdecant.reports.audit_page import write_audit_page

        write_audit_page(self, path)

    def __repr__(self) -> str:
        return "\n".join(self.verdict())


def table_paths(path: str | os.PathLike[str]) -> dict[str, Path]:
    """Where `Audit.to_tables` puts each table."""
    return {name: sibling(path, name) for name in _WORST_FIRST}


def audit(graph: Graph, seed: int = 0, *, device: str | torch.device = "cpu") -> Audit:
    """Judge every edge, label and node. Labels are optional; test labels are not read."""
    require_graph(graph)
    given = graph
    graph = graph.derive(y=np.where(graph.train_mask | graph.val_mask, graph.y, -1))
    found = diagnose(graph, seed=seed, device=device)
    nodes = pl.DataFrame({"id": graph.node_ids, "outlyingness": found.feature_outlyingness})
    labels = pl.DataFrame(schema=_LABEL_COLUMNS)
    usefulness = influence = None
    if found.probabilities is not None:
        predicted = found.classes[found.probabilities.argmax(1)]
        labels = _labels(graph, found, predicted)
        if not (graph.val_mask & (graph.codes(found.classes) >= 0)).any():
            graph = Holdout.fit(graph).apply(graph)
        reach = label_influence(graph, predicted, scored=graph.val_mask)
        nodes = nodes.with_columns(prediction=predicted, influence=reach.group)
        influence, usefulness = reach.summary, _usefulness(graph, found)
    mixing, homophily = class_mixing(graph, found.trust)
    summary = {
        "nodes": graph.num_nodes,
        "edges": graph.num_edges,
        "features": graph.num_features,
        "classes": graph.num_classes,
        "seed": int(seed),
        "noise_share": None if found.noise_share is None else float(found.noise_share),
        "noise_note": found.noise_note,
        "doubted_edges": int((found.trust < LIKELY).sum()),
        "missing_edges": len(found.missing_scores),
        "checked_labels": len(labels),
        "suspect_labels": int(labels["suspect"].sum()),
        "outlying_nodes": int((found.feature_outlyingness > OUTLYING).sum()),
        "validation": usefulness,
        "homophily": homophily,
        "influence": influence,
    }
    return Audit(
        _pairs(graph, graph.edge_index).with_columns(trust=found.trust),
        _pairs(graph, found.missing_edges).with_columns(score=found.missing_scores),
        labels,
        nodes,
        mixing,
        summary,
        given,
    )


def _pairs(graph: Graph, ends: np.ndarray) -> pl.DataFrame:
    ids = pl.Series(graph.node_ids)
    return pl.DataFrame({"source": ids.gather(ends[0]), "target": ids.gather(ends[1])})


def _labels(graph: Graph, found: Diagnosis, predicted: np.ndarray) -> pl.DataFrame:
    checked = ~np.isnan(found.label_suspicion)
    given, suggested = found.classes[graph.codes(found.classes)[checked]], predicted[checked]
    suspicion = found.label_suspicion[checked]
    suspect = (suspicion > LIKELY) & (suggested != given)
    columns = (graph.node_ids[checked], given, suggested, suspicion, suspect)
    return pl.DataFrame(dict(zip(_LABEL_COLUMNS, columns, strict=True)))


def _usefulness(graph: Graph, found: Diagnosis) -> dict[str, Any] | None:
    """The probe's validation scores; None if too few labels left any to validate on."""
    truth = graph.codes(found.classes)[graph.val_mask]
    truth = truth[truth >= 0]
    if not len(truth) or found.features_score is None:
        return None
    scores: dict[str, Any] = {
        "features": found.features_score,
        "raw": found.raw_score,
        "denoised": found.denoised_score,
        "largest_class": float(np.bincount(truth).max() / len(truth)),
    }
    # A float32 mean of all-correct nodes can land just above 1.
    return {"nodes": len(truth)} | {name: min(score, 1.0) for name, score in scores.items()}
