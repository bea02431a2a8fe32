"""The page of an audit. Plots are binned and tables cut, so it stays small for any graph."""

import os
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from graphdecant.reports.audit.findings import LIKELY, OUTLYING, Audit
from graphdecant.reports.audit.verdict import METRIC_NAMES
from graphdecant.reports.page import BLUE, GREY, ORANGE, Section, plot, write_page
from graphdecant.reports.text import Table, shortened

TOP_ROWS = 15
MIXING_CLASSES = 12


def write_audit_page(found: Audit, path: str | os.PathLike[str]) -> None:
    parts = (_trust, _usefulness, _mixing, _missing, _labels, _outliers, _influence, _method)
    sections = [section for part in parts if (section := part(found))]
    subtitle = "{nodes:,} nodes, {edges:,} edges, {features:,} features".format(**found.summary)
    write_page(path, "Graph audit", subtitle, found.verdict(), sections)


def _top(found: Audit, name: str, *columns: str, only: pl.Expr | bool = True) -> Table:
    """The worst rows of a table. The last column is their score."""
    rows = found.worst_first(name, TOP_ROWS, only=only).select(columns).iter_rows()
    cells = [
        [
            *(
                shortened(f"{cell:,.6g}" if isinstance(cell, float) else cell, 40)
                for cell in row[:-1]
            ),
            f"{row[-1]:.3f}",
        ]
        for row in rows
    ]
    return Table(columns, cells, len(columns) - 1)


def _trust(found: Audit) -> Section | None:
    if found.edges.is_empty():
        return None
    text = (
        "Trust is the estimated chance that an edge is real and not a random pair of nodes. "
        "The table lists the least trusted."
    )
    if found.noise_share is None:
        text += (
            " Here the data cannot tell the two kinds apart, so delete no edge on this evidence."
        )
    draw = partial(_histogram, found.edges["trust"], "edges", (ORANGE, BLUE))
    table = _top(found, "edges", "source", "target", "trust")
    return Section("Edge trust", [text], plot("Histogram of edge trust", draw, 2.5), table)


def _usefulness(found: Audit) -> Section | None:
    scores = found.summary["validation"]
    if scores is None or found.edges.is_empty():
        return None

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        names = ["features alone", "with the edges as given", "after denoising"]
        values = [100 * scores[key] for key in ("features", "raw", "denoised")]
        axes.bar_label(axes.barh(names, values, color=[GREY, ORANGE, BLUE]), fmt="%.1f", padding=4)
        metric = METRIC_NAMES[found.summary["task"]]
        axes.set(xlim=(min(0, *values), 108), xlabel=f"validation {metric} (%)")
        axes.invert_yaxis()

    text = (
        f"A linear model, scored on {scores['nodes']:,} validation nodes. The denoiser's "
        "strength was chosen on the same nodes, so its bar is slightly optimistic."
    )
    return Section("Do the edges help?", [text], plot("Scores with and without edges", draw, 1.7))


def _mixing(found: Audit) -> Section | None:
    homophily = found.summary["homophily"]
    if homophily is None:
        return None
    after = "none" if homophily["after"] is None else f"{homophily['after']:.0%}"
    text = (
        f"Of the {homophily['edges']:,} edges with a known label at both ends, "
        f"{homophily['before']:.0%} stay inside a class (the homophily), and {after} once each is "
        f"weighted by its trust. Random pairs would give {homophily['chance']:.0%}. Each row shows "
        "where a class's edges lead, in percent."
    )
    if found.summary["classes"] > MIXING_CLASSES:
        text += f" Only the {MIXING_CLASSES} classes with the most edges are drawn."
    picture = plot("Class mixing before and after", partial(_matrices, found.mixing), 4.4)
    return Section("Which classes the edges join", [text], picture)


def _missing(found: Audit) -> Section | None:
    if found.missing_edges.is_empty():
        return None
    text = (
        f"The best of {len(found.missing_edges):,} unlinked pairs that look like real edges. "
        "The score is the share of the given edges that a pair outranks. Duplicate nodes land "
        "here too."
    )
    table = _top(found, "missing_edges", "source", "target", "score")
    return Section("Edges that may be missing", [text], table=table)


def _labels(found: Audit) -> Section | None:
    if found.labels.is_empty():
        return None
    text = (
        "Each label is compared with a prediction that was made without it. "
        "The table lists the most suspect, if there are any."
    )
    draw = partial(_histogram, found.labels["suspicion"], "labels", (BLUE, ORANGE))
    table = _top(found, "labels", "id", "label", "suggested", "suspicion", only=pl.col("suspect"))
    return Section("Suspect labels", [text], plot("Histogram of suspicion", draw, 2.5), table)


def _outliers(found: Audit) -> Section:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.hist(found.nodes["outlyingness"].to_numpy().astype(float), 40, color=BLUE)
        _count_by_tens(axes, "nodes")
        axes.axvline(OUTLYING, color=ORANGE, linestyle="--")
        axes.set(xlabel="outlyingness")

    text = (
        "A node stands out if its features are unusually large or small, or unlike both its "
        f"neighbours' and the graph's main patterns. Ordinary nodes stay below {OUTLYING}."
    )
    picture = plot("Histogram of outlyingness", draw, 2.3)
    return Section("Outlying features", [text], picture, _top(found, "nodes", "id", "outlyingness"))


def _influence(found: Audit) -> Section | None:
    groups = found.summary["influence"]
    if groups is None or found.edges.is_empty():
        return None
    meanings = {
        "agrees": "agree with the prediction",
        "disagrees": "point to another class",
        "unreached": "none arrive",
    }
    rows = [
        [
            meanings[row["group"]],
            f"{row['nodes']:,}",
            f"{row['scored']:,}",
            "" if row["accuracy"] is None else f"{row['accuracy']:.1%}",
        ]
        for row in groups
    ]
    text = (
        "Training labels spread along the edges as given, and each other node is grouped by "
        "whether those that reach it agree with its prediction. Predictions in the groups with "
        "a low accuracy deserve less faith."
    )
    header = ["the labels that reach a node", "nodes", "validation nodes", "accuracy"]
    return Section("Label influence", [text], table=Table(header, rows))


def _method(found: Audit) -> Section:
    text = (
        f"Seed {found.summary['seed']}. Training and validation labels were read, and test labels "
        "were not. The audit looks for random edges and wrong labels; it is no guarantee against "
        "an attacker who knows the method. The full tables export as CSV or Parquet."
    )
    return Section("How this was measured", [text])


def _histogram(values: pl.Series, unit: str, colours: tuple[str, str], figure: Figure) -> None:
    counts, bounds = np.histogram(values.to_numpy(), 20, (0, 1))
    axes = figure.subplots()
    fill: Any = np.where(bounds[:-1] < LIKELY, *colours)
    axes.bar(bounds[:-1], counts, 0.047, align="edge", color=fill)
    axes.set(xlim=(0, 1), xlabel=values.name)
    _count_by_tens(axes, unit)


def _count_by_tens(axes: Axes, unit: str) -> None:
    """A logarithmic count axis, on which the few suspects show beside the many others."""
    axes.set(yscale="log", ylim=(0.5, None), ylabel=f"{unit} (log scale)")
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.minorticks_off()


def _matrices(mixing: pl.DataFrame, figure: Figure) -> None:
    ends = pl.concat([mixing, mixing.with_columns(first="second", second="first")])
    totals = ends.group_by("first").agg(pl.col("before", "after").sum())
    totals = totals.sort(-pl.col("before"), "first").head(MIXING_CLASSES).sort("first")
    position = {label: place for place, label in enumerate(totals["first"])}
    shown = ends.filter(pl.all_horizontal(pl.col("first", "second").is_in(list(position))))
    cells = tuple([position[label] for label in shown[side]] for side in ("first", "second"))
    names = [shortened(label, 16) for label in position]
    titles = {"before": "as given", "after": "weighted by trust"}
    for axes, column in zip(figure.subplots(1, 2, sharey=True), titles, strict=True):
        matrix = np.zeros((len(names), len(names)))
        np.add.at(matrix, cells, shown[column].to_numpy())
        matrix *= 100 / totals[column].to_numpy()[:, None].clip(min=1e-30)
        axes.pcolormesh(matrix, cmap="Blues", vmin=0, vmax=100)
        for (row, place), share in np.ndenumerate(matrix):
            colour = "white" if share > 55 else "black"
            axes.text(
                place + 0.5, row + 0.5, f"{share:.0f}", ha="center", va="center", c=colour, size=8
            )
        slanted: Any = {"rotation": 45, "ha": "right"} if max(map(len, names)) > 3 else {}
        axes.set_xticks(np.arange(len(names)) + 0.5, names, **slanted)
        axes.set_yticks(np.arange(len(names)) + 0.5, names)
        axes.set(title=titles[column], ylim=(len(names), 0))
