"""An audit's figures in plain words."""

from math import inf, sqrt
from typing import Any

from graphdecant.data.relations import EDGE, NODE
from graphdecant.io.notices import counted
from graphdecant.reports.text import shortened

NAMED = 4
LITTLE_NOISE = 0.05
FEW_NODES = 30
METRIC_NAMES = {"classification": "accuracy", "regression": "R²", "multilabel": "average precision"}


def verdict(summary: dict[str, Any]) -> list[str]:
    """A short paragraph each on the edges' noise, their usefulness, the labels and the features."""
    on_nodes = [_labels(summary), _features(summary), *_review(summary)]
    if not summary["edges"]:
        return ["The graph has no edges to judge.", *on_nodes]
    usefulness = _usefulness(summary["validation"], summary["task"])
    return [_noise(summary), usefulness, *_relations(summary), *on_nodes]


def relation_name(row: dict[str, Any]) -> str:
    """Such as "user → item (buys)", or "follows (directed)" among one kind."""
    name = shortened(row["relation"], 30)
    mark = "→" if row["directed"] else "–"
    if row["source_kind"] == row["target_kind"] == NODE:
        return f"{'edges' if name == EDGE else name}{' (directed)' * row['directed']}"
    source, target = (shortened(row[end], 30) for end in ("source_kind", "target_kind"))
    return f"{source} {mark} {target}{f' ({name})' * (name != EDGE)}"


def _relations(summary: dict[str, Any]) -> list[str]:
    rows, scores = summary.get("relations", []), summary["validation"]
    if len(rows) < 2:
        return ["The edges' direction was used."] if rows and rows[0]["directed"] else []

    def listed(chosen: list[str]) -> str:
        return "; ".join(
            chosen[:NAMED] + [f"and {len(chosen) - NAMED} more"] * (len(chosen) > NAMED)
        )

    noisy = sorted(rows, key=lambda row: -(row["noise_share"] or 0))
    lists = {
        "Random-looking edges": [
            f"{row['noise_share']:.0%} of {relation_name(row)}"
            for row in noisy
            if (row["noise_share"] or 0) >= LITTLE_NOISE
        ],
        "The share cannot be told for": [
            relation_name(r) for r in rows if r["noise_share"] is None
        ],
    }
    if scores and scores["nodes"] >= FEW_NODES:
        tried = sorted((r for r in rows if "score_without" in r), key=lambda r: r["score_without"])
        lists["The model clearly needs"] = [
            f"{relation_name(row)}, at {row['score_without']:.1%} without"
            for row in tried
            if row["score_without"] < scores["raw"] - _margin(scores)
        ]
    found = [f"{title}: {listed(chosen)}." for title, chosen in lists.items() if chosen]
    return [" ".join([f"There are {len(rows)} relations.", *found])]


def _review(summary: dict[str, Any]) -> list[str]:
    labels, edges = (summary.get(f"confirmed_{name}", 0) for name in ("labels", "edges"))
    settled = f"{counted(labels, 'label')} and {counted(edges, 'edge')}"
    return [f"A review has settled {settled}, which are not doubted again."] * bool(labels + edges)


def _noise(summary: dict[str, Any]) -> str:
    share, edges, scores = summary["noise_share"], summary["edges"], summary["validation"]
    if share is None:
        return (
            "The data cannot tell what share of the graph's edges is random, because "
            f"{summary['noise_note']}. That does not make them wrong."
        )
    doubted = f"Trust is below one half for {summary['doubted_edges']:,} of {edges:,}."
    if share < LITTLE_NOISE:
        return (
            f"The edges show little sign of random noise (about {share:.0%}). {doubted} "
            "Edges placed by an attacker need not look random."
        )
    finding = f"About {share:.0%} of the edges look no different from random pairs. {doubted}"
    if scores and scores["denoised"] > scores["features"] + _margin(scores):
        return finding
    return f"{finding} They need not be wrong: the features may not show why those nodes link."


def _margin(scores: dict[str, Any]) -> float:
    """A gap within one point, or one standard error of the accuracy, is not called a difference."""
    return max(0.01, sqrt(max(scores["features"] * (1 - scores["features"]), 0) / scores["nodes"]))


def _usefulness(scores: dict[str, Any] | None, task: str) -> str:
    if scores is None:
        return "Whether the edges help a classifier cannot be measured without more labels."
    features, raw, denoised = scores["features"], scores["raw"], scores["denoised"]
    margin = _margin(scores)
    if scores["nodes"] < FEW_NODES:
        finding = "There are too few labels to say whether the edges help"
    elif max(features, raw, denoised) <= scores.get("guessing", -inf) + margin:
        finding = "Nothing clearly beats guessing, with the edges or without"
    elif max(features, raw, denoised) <= scores.get("largest_class", -inf) + margin:
        finding = (
            "Accuracy cannot say whether the edges help, because nothing clearly beats always "
            f"naming the largest class ({scores['largest_class']:.1%})"
        )
    elif raw > features + margin:
        more = denoised > raw + margin
        finding = "The edges help, and more so once denoised" if more else "The edges help"
    elif denoised > features + margin:
        finding = "The edges help only once denoised"
    elif raw < features - margin:
        finding = "The edges do harm as given, and no clear good once denoised"
    else:
        finding = "The edges add nothing clear to the features"
    found = f"classifier gets {features:.1%} right"
    if task != "classification":
        found = f"model has an {METRIC_NAMES[task]} of {features:.1%}"
    return (
        f"{finding}: on {scores['nodes']:,} validation nodes a linear {found} "
        f"from the features alone, {raw:.1%} with the edges as given and "
        f"{denoised:.1%} after denoising."
    )


def _labels(summary: dict[str, Any]) -> str:
    checked, suspect = summary["checked_labels"], summary["suspect_labels"]
    if not checked:
        return "There are no training labels to check."
    if not suspect:
        return f"None of the {checked:,} labels checked looks wrong."
    other = {"regression": "a very different value", "multilabel": "other tags"}.get(
        summary["task"]
    )
    return (
        f"Suspect labels: {suspect:,} of {checked:,} checked ({suspect / checked:.1%}). Features "
        f"and neighbours point to {other or 'another class'} there. A hard case looks the same as "
        "a mistake, so check before you relabel."
    )


def _features(summary: dict[str, Any]) -> str:
    count = summary["outlying_nodes"]
    found = f"Nodes with outlying features: {count:,} of {summary['nodes']:,}."
    if summary.get("shows_misfits", True):
        return found if count else "No node has outlying features."
    return (
        f"{found if count else 'No node has a wild value.'} A row that belongs to another node "
        "would not show, as neighbours say too little about a node's features here."
    )
