"""A search as one page."""

import os
from functools import partial

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from graphdecant.io.atomic import check_outputs
from graphdecant.reports.page import GREY, INK, Section, legend, plot, write_page
from graphdecant.reports.predictions import metric_name, shown
from graphdecant.reports.search.findings import NAME_LENGTH, Search, round_title
from graphdecant.reports.search.policy import scores_of
from graphdecant.reports.search.rounds import unit
from graphdecant.reports.text import Table, shortened

COLOURS = [colormaps["tab10"](k) for k in (0, 1, 2, 3, 4, 5, 6, 9)]
MAX_CURVES = 60


def write_search_page(found: Search, path: str | os.PathLike[str]) -> None:
    check_outputs([path], found.model.preparation.sources)
    real, metric = found.rounds[found.real_round], metric_name(found.metric)
    text = (
        f"Validation {metric} in each round, the last first. A stopped run shows its best score so "
        "far; a dropped candidate never reached the real graph."
    )
    if {"sampled", "whole"} <= found.rounds.keys():
        text += " The leaders on samples had a few more epochs on the whole graph, which decided."
    sections = [Section("Candidates", [text], table=found.text_table())]
    if found.estimated.keys() & scores_of(real).keys():
        text = "Where the points rise from left to right, the condensed graphs ranked well."
        drawn = plot("Real scores against condensed ones", partial(_agreement, found))
        sections.append(Section("The ranking against the real runs", [text], drawn))
    text = "Each run's best validation score so far. The pick is drawn thick."
    drawn = plot("Validation score by epoch", partial(_curves, found))
    sections += [
        Section("Training on the real graph", [text], drawn),
        Section("Rounds", table=_rounds(found)),
        Section("Settings", table=_texts(found, "network", "settings")),
    ]
    if (failures := _texts(found, "status", "error")).rows:
        sections.insert(1, Section("Failures", table=failures))
    subtitle = f"{len(found.candidates):,} candidates, seed {found.model.info['seed']}"
    write_page(path, "Search", f"{subtitle}, {found.seconds:,.1f} s", found.verdict(), sections)


def _texts(found: Search, *columns: str) -> Table:
    rows = found.table.select("name", *columns).drop_nulls().iter_rows()
    cells = [[shortened(name, NAME_LENGTH), *rest] for name, *rest in rows]
    return Table(["candidate", *columns], cells, 1 + len(columns))


def _rounds(found: Search) -> Table:
    rows = []
    for name, runs in found.rounds.items():
        best = next(iter(scores_of(runs).values()), None)
        score = "" if best is None else shown(found.metric, best * unit(found.model.target))
        seconds = sum(run.seconds for run in runs.values())
        rows.append([round_title(name), f"{len(runs):,}", score, f"{seconds:,.1f}"])
    return Table(["trained on", "candidates", "best score", "seconds"], rows)


def _legend(found: Search, figure: Figure) -> dict[str, object]:
    """Draws it, and returns each candidate's colour: that of its network, if that did well."""
    scored = found.table.drop_nulls("score")
    colours = dict(zip(scored["network"].unique(maintain_order=True), COLOURS, strict=False))
    handles = [Line2D([], [], color=colour, marker="o", ls="") for colour in colours.values()]
    legend(figure, handles, [shortened(name, 26) for name in colours])
    return {name: colours.get(one.family, GREY) for name, one in found.candidates.items()}


def _agreement(found: Search, figure: Figure) -> None:
    axes, colours, factor = figure.subplots(), _legend(found, figure), unit(found.model.target)
    for name, score in scores_of(found.rounds[found.real_round]).items():
        if name in found.estimated:
            edge = INK if name == found.best else "none"
            point = factor * found.estimated[name], factor * score
            axes.scatter(*point, 50, color=colours[name], edgecolors=edge, linewidths=2)
    metric = metric_name(found.metric)
    axes.set(xlabel=f"{metric} from the condensed graph", ylabel="from the real graph")


def _curves(found: Search, figure: Figure) -> None:
    axes, colours, factor = figure.subplots(), _legend(found, figure), unit(found.model.target)
    runs, peaks = found.rounds[found.real_round], []
    for name in reversed(found.table.drop_nulls("score")["name"][:MAX_CURVES].to_list()):
        run, width = runs[name], 3 if name == found.best else 1
        epochs = [epoch for epoch, _ in run.curve]
        scores = [factor * run.peak(epoch) for epoch in epochs]
        axes.plot(epochs, scores, color=colours[name], lw=width, marker="o", ms=3, markevery=[-1])
        peaks.append(run.peak())
    # The first epochs are far below, and would flatten what tells the runs apart.
    top, span = max(peaks), max(max(peaks) - sorted(peaks)[len(peaks) // 10], 0.02)
    axes.set_ylim(*sorted(factor * limit for limit in (top - 1.5 * span, top + 0.1 * span)))
    axes.locator_params("x", integer=True)
    axes.set(xlabel="epoch", ylabel=f"validation {metric_name(found.metric)}")
