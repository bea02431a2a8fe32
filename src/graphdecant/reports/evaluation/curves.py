"""How well the test nodes are ranked, and whether predictions mean what they say."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from graphdecant.data.metrics import ranking_curve, rankings
from graphdecant.reports.page import GREY, Section, legend, plot

POINTS = 200
BINS = 10

Scored = dict[str, tuple[np.ndarray, np.ndarray]]
"""For each source, the test labels and one model's scores."""


def curve_sections(task: str, scored: Scored, colours: dict[str, str]) -> list[Section]:
    if task == "regression":
        text = (
            "Test nodes in ten equal groups by their prediction. On the diagonal, it is unbiased."
        )
        draw = partial(_calibration, scored, colours, "mean prediction", "mean value")
        return [Section("Calibration", [text], plot("Values against predictions", draw))]
    pooled = {name: pair for name, own in scored.items() if (pair := _pooled(*own))}
    if not pooled:
        return []
    truth, scores = next(iter(scored.values()))
    is_single = truth.ndim == 1 and scores.shape[1] == 2
    whose = "For the positive class" if is_single else "Each class or tag against the rest, pooled"
    ranking = f"{whose}, on the test nodes at the first seed. Each point is one threshold."
    reliability = (
        "Test nodes in groups by their probability. On the diagonal, a probability is the rate at "
        "which it comes true."
    )
    curve = partial(_precision_recall, pooled, colours)
    calibration = partial(_calibration, pooled, colours, "mean probability", "share of positives")
    return [
        Section("Precision and recall", [ranking], plot("Precision-recall curves", curve)),
        Section("Calibration", [reliability], plot("Calibration curves", calibration)),
    ]


def _pooled(y: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    pairs = rankings(y, probabilities)
    if not pairs:
        return None
    truth, scores = map(np.concatenate, zip(*pairs, strict=True))
    is_margin = y.ndim == 1 and probabilities.shape[1] == 2
    return truth, (scores + 1) / 2 if is_margin else scores


def _precision_recall(pooled: Scored, colours: dict[str, str], figure: Figure) -> None:
    axes = figure.subplots()
    for name, (truth, scores) in pooled.items():
        _, hits, flagged = ranking_curve(truth, scores)
        at = np.unique(hits.searchsorted(np.linspace(1, hits[-1], POINTS)))
        axes.plot(hits[at] / hits[-1], hits[at] / flagged[at], color=colours[name], label=name)
    axes.axhline(truth.mean(), color=GREY, linewidth=0.7, linestyle=":", label="guessing")
    axes.set(xlim=(0, 1), ylim=(0, 1.02), xlabel="recall", ylabel="precision")
    legend(figure)


def _calibration(
    scored: Scored, colours: dict[str, str], xlabel: str, ylabel: str, figure: Figure
) -> None:
    axes = figure.subplots()
    for name, (truth, scores) in scored.items():
        order = np.argsort(scores, kind="stable")
        # Groups hold equal shares of the probability, or most would crowd at zero.
        mass = np.cumsum(scores[order] if truth.dtype == bool else np.ones(len(order)))
        cuts = mass.searchsorted(mass[-1] * np.arange(1, BINS) / BINS)
        groups = [group for group in np.split(order, cuts) if len(group)]
        means = np.array([(scores[group].mean(), truth[group].mean()) for group in groups])
        axes.plot(*means.T, "o-", markersize=4, color=colours[name], label=name)
    axes.axline((means[0, 0],) * 2, slope=1, color=GREY, linewidth=0.7, linestyle=":")
    axes.set(xlabel=xlabel, ylabel=ylabel)
    legend(figure)
