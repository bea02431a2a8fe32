"""An audit's figures in plain words."""

from math import sqrt
from typing import Any

LITTLE_NOISE = 0.05
FEW_NODES = 30


def verdict(summary: dict[str, Any]) -> list[str]:
    """A short paragraph each on the edges' noise, their usefulness and the labels."""
    if not summary["edges"]:
        return ["The graph has no edges to judge.", _labels(summary)]
    return [_noise(summary), _usefulness(summary["validation"]), _labels(summary)]


def _noise(summary: dict[str, Any]) -> str:
    share, edges = summary["noise_share"], summary["edges"]
    if share is None:
        return (
            "The data cannot tell what share of the edges is random: they are too few, or they "
            "look no different from random pairs of nodes. That does not make them wrong."
        )
    doubted = f"{summary['doubted_edges']:,} of {edges:,} have a trust below one half."
    if share < LITTLE_NOISE:
        return (
            f"The edges show little sign of random noise (about {share:.0%}). {doubted} "
            "Edges placed by an attacker need not look random."
        )
    return f"About {share:.0%} of the edges look like random pairs of nodes. {doubted}"


def _usefulness(scores: dict[str, Any] | None) -> str:
    if scores is None:
        return "Whether the edges help a classifier cannot be measured without more labels."
    features, raw, denoised = scores["features"], scores["raw"], scores["denoised"]
    # A gap within one standard error of the accuracy is not called a difference.
    margin = max(0.01, sqrt(features * (1 - features) / scores["nodes"]))
    if scores["nodes"] < FEW_NODES:
        finding = "There are too few labels to say whether the edges help"
    elif raw > features + margin:
        more = denoised > raw + margin
        finding = "The edges help, and more so once denoised" if more else "The edges help"
    elif denoised > features + margin:
        finding = "The edges help only once denoised"
    elif raw < features - margin:
        finding = "The edges do harm as given, and no clear good once denoised"
    else:
        finding = "The edges add nothing clear to the features"
    return (
        f"{finding}: on {scores['nodes']:,} validation nodes a linear classifier gets "
        f"{features:.1%} right from the features alone, {raw:.1%} with the edges as given and "
        f"{denoised:.1%} after denoising."
    )


def _labels(summary: dict[str, Any]) -> str:
    checked, suspect = summary["checked_labels"], summary["suspect_labels"]
    if not checked:
        return "There are no training labels to check."
    if not suspect:
        return f"None of the {checked:,} training labels looks wrong."
    return (
        f"{suspect:,} of {checked:,} training labels ({suspect / checked:.0%}) are suspect: "
        "the node's features and neighbours point to another class. A hard case looks the same "
        "as a mistake, so check before you relabel."
    )
