"""A diagnosis as frames under the user's own names, and as the figures of the verdict."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from graphdecant._blockwise.workspace import temporary_outputs
from graphdecant._ops.sorting import count_where, take
from graphdecant.data.graph import Graph
from graphdecant.data.holdout import Holdout
from graphdecant.data.labels import is_known
from graphdecant.data.relations import EdgeSet
from graphdecant.data.review import confirmed_labels
from graphdecant.elu.influence import GROUPS, label_influence
from graphdecant.preprocessing.leakage import leaking_columns
from graphdecant.reports.audit.diagnosis import Diagnosis
from graphdecant.reports.audit.edge_reasons import CONFIRMED, REASONS, reason_column
from graphdecant.reports.audit.edges import EdgeFindings
from graphdecant.reports.audit.listing import edge_reader
from graphdecant.reports.audit.mixing import class_mixing
from graphdecant.reports.audit.neighbour_labels import neighbour_labels
from graphdecant.reports.audit.node_columns import NodeColumns
from graphdecant.reports.audit.outliers import OUTLYING
from graphdecant.reports.columns import Names

LIKELY = 0.5
Tables = dict[str, pl.DataFrame]
_LABEL_COLUMNS = {
    "label": pl.String,
    "suggested": pl.String,
    "suspicion": pl.Float32,
    "suspect": pl.Boolean,
}
_RELATION_COLUMNS = {
    **dict.fromkeys(["source_kind", "relation", "target_kind"], pl.String),
    "directed": pl.Boolean,
    **dict.fromkeys(["edges", "doubted_edges"], pl.Int64),
    **dict.fromkeys(["noise_share", "homophily", "chance"], pl.Float64),
    **dict.fromkeys(["score_alone", "score_without"], pl.Float64),
}


def tabulate(found: Diagnosis, names: NodeColumns, seed: int) -> tuple[Tables, dict[str, Any]]:
    graph = found.graph
    tables, on_edges = _edge_tables(graph, found, names)
    labels, outliers = _labels(graph, found, names), found.outliers
    nodes: dict[str, Any] = names.at(np.arange(graph.num_nodes)) | {"outlyingness": outliers.scores}
    usefulness = influence = None
    if found.scores:
        truth = graph.y if found.suspects else graph.codes(found.classes)
        if not (graph.val_mask & is_known(truth)).any():
            graph = Holdout.fit(graph).apply(graph)
        usefulness = _usefulness(found, truth[graph.val_mask & is_known(truth)])
    if found.predicted is not None:
        nodes["prediction"] = Names(found.classes).at(found.predicted)
        if len(graph.kind_names) > 1:
            has_classes = pl.Series(np.isin(graph.kinds, graph.kinds[graph.labelled]))
            nodes["prediction"] = nodes["prediction"].set(~has_classes, None)
        else:
            predicted = take(found.classes, found.predicted)
            with temporary_outputs():  # quick to repeat, and large to keep
                reach = label_influence(graph.merged(), predicted, scored=graph.val_mask)
            nodes["influence"] = Names(np.array(GROUPS)).at(reach.group_number)
            influence = reach.summary
            del reach, predicted
    summary = {
        "nodes": graph.num_nodes,
        "features": graph.num_features,
        "task": graph.task,
        "classes": graph.num_classes,
        "seed": int(seed),
        **on_edges,
        "checked_labels": len(labels),
        "suspect_labels": int(labels["suspect"].sum()),
        "confirmed_labels": int((confirmed_labels(graph) & graph.labelled).sum()),
        "outlying_nodes": int((outliers.scores > OUTLYING).sum()),
        "shows_misfits": outliers.shows_misfits,
        "leaking_columns": leaking_columns(graph),
        "validation": usefulness,
        "influence": influence,
    }
    nodes["reason"] = outliers.reasons
    return tables | {"labels": labels, "nodes": pl.DataFrame(nodes)}, summary


def _edge_tables(
    graph: Graph, found: Diagnosis, names: NodeColumns
) -> tuple[Tables, dict[str, Any]]:
    parts, rows = [], []
    for place, (one, own) in enumerate(zip(graph.edge_sets, found.edges, strict=True)):
        trust = own.trust if own.share is not None else np.nan_to_num(own.trust, nan=1)
        mixing, homophily = class_mixing(graph, one, trust)
        row: dict[str, Any] = dict(
            zip(_RELATION_COLUMNS, (*one.relation, _is_directed(one)), strict=False)
        )
        frames = _pair_tables(one, own, names) | {"mixing": mixing}
        parts.append({name: _keyed(graph, frame, row) for name, frame in frames.items()})
        row |= {
            "edges": one.num_edges,
            "doubted_edges": count_where(lambda trust: trust < LIKELY, own.trust),
            "confirmed_edges": count_where(lambda codes: codes == CONFIRMED, own.reasons),
            "noise_share": None if own.share is None else float(own.share),
            "noise_note": own.note,
            "homophily": homophily and homophily["before"],
            "chance": homophily and homophily["chance"],
            "mixing": homophily,
        }
        rows.append(row | found.scores_by_set.get(place, {}))
    tables = {name: pl.concat([part[name] for part in parts], rechunk=False) for name in parts[0]}
    tables["relations"] = pl.DataFrame(rows, _RELATION_COLUMNS)
    told = [(row["noise_share"], row["edges"]) for row in rows if row["noise_share"] is not None]
    largest = max(rows, key=lambda row: row["edges"])
    counts = ("edges", "doubted_edges", "confirmed_edges")
    return tables, {name: sum(row[name] for row in rows) for name in counts} | {
        "noise_share": float(np.average(np.array(told)[:, 0], 0, np.array(told)[:, 1]))
        if told
        else None,
        "noise_note": "" if told else largest["noise_note"],
        "missing_edges": len(tables["missing_edges"]),
        "homophily": None if len(rows) > 1 else largest["mixing"],
        "relations": rows if graph.is_relational else [],
    }


def _is_directed(one: EdgeSet) -> bool:
    return one.directed is not False and not one.is_symmetric


def _pair_tables(one: EdgeSet, found: EdgeFindings, names: NodeColumns) -> Tables:
    read, missing = edge_reader(one), found.missing
    edges = names.of_pairs(lambda block: read(block)[:2], len(found.trust))
    absent = names.of_pairs(lambda block: missing[block].T, len(missing))
    return {
        "edges": pl.DataFrame(
            edges | {"trust": found.trust, "reason": reason_column(found.reasons)}
        ),
        "missing_edges": pl.DataFrame(absent | {"score": found.missing_scores}),
    }


def _keyed(graph: Graph, frame: pl.DataFrame, relation: dict[str, Any]) -> pl.DataFrame:
    """With the columns that say which relation the rows are of, if there is a choice."""
    if not graph.is_relational:
        return frame
    keys = ["relation", "directed"]
    if len(graph.kind_names) > 1:
        keys = [
            key
            for key in ("source_kind", "relation", "target_kind", "directed")
            if key not in frame
        ]
    return frame.with_columns(pl.lit(relation[key]).alias(key) for key in keys)


def _labels(graph: Graph, found: Diagnosis, names: NodeColumns) -> pl.DataFrame:
    checked, frame = found.suspects or (np.empty(0, np.int64), pl.DataFrame(schema=_LABEL_COLUMNS))
    if found.predicted is not None:
        checked, classes = np.flatnonzero(~np.isnan(found.label_suspicion)), Names(found.classes)
        given, suggested = graph.codes(found.classes)[checked], found.predicted[checked]
        suspicion = found.label_suspicion[checked]
        suspect = (suspicion > LIKELY) & (suggested != given)
        columns = (classes.at(given), classes.at(suggested), suspicion, suspect)
        frame = pl.DataFrame(dict(zip(_LABEL_COLUMNS, columns, strict=True)))
    reasons = pl.repeat(None, len(checked), dtype=pl.String, eager=True).alias("reason")
    if (is_settled := pl.Series(confirmed_labels(graph)[checked])).any():
        frame = frame.with_columns(
            suggested=pl.when(is_settled).then("label").otherwise("suggested"),
            suspicion=pl.col("suspicion") * ~is_settled,
            suspect=pl.col("suspect") & ~is_settled,
        )
        reasons = reasons.set(is_settled, REASONS.categories[CONFIRMED])
    if len(rows := frame["suspect"].arg_true().to_numpy()):
        reasons.scatter(rows, neighbour_labels(graph, checked[rows]))
    return pl.DataFrame(names.at(checked) | frame.to_dict() | {"reason": reasons})


def _usefulness(found: Diagnosis, truth: np.ndarray) -> dict[str, Any] | None:
    """The probe's validation scores; None if too few labels left any to validate on."""
    if not len(truth):
        return None
    scores = dict(found.scores)
    if not found.suspects:
        scores["largest_class"] = float(np.bincount(truth).max() / len(truth))
    return {"nodes": len(truth)} | scores
