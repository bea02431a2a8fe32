"""An audit's figures in plain words."""

from math import inf, sqrt
from typing import Any

LITTLE_NOISE = 0.05
FEW_NODES = 30
METRIC_NAMES = {"classification": "accuracy", "regression": "R²", "multilabel": "average precision"}


def verdict(summary: dict[str, Any]) -> list[str]:
    """A short paragraph each on the edges' noise, their usefulness, the labels and the features."""
    on_nodes = [_labels(summary), _features(summary)]
    if not summary["edges"]:
        return ["The graph has no edges to judge.", *on_nodes]
    return [_noise(summary), _usefulness(summary["validation"], summary["task"]), *on_nodes]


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
    if not summary["outlying_nodes"]:
        return "No node has outlying features."
    return f"Nodes with outlying features: {summary['outlying_nodes']:,} of {summary['nodes']:,}."
