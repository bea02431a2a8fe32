"""The page of an audit. Plots are binned and tables cut, so it stays small for any graph."""

import os
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from graphdecant._utils.errors import InputError
from graphdecant.pipeline.condense import condense
from graphdecant.pipeline.result import Result
from graphdecant.reports.audit.drawings import CONDENSED_NODES, condensed_plot
from graphdecant.reports.audit.findings import Audit
from graphdecant.reports.audit.outliers import OUTLYING
from graphdecant.reports.audit.tables import LIKELY
from graphdecant.reports.audit.top import Top
from graphdecant.reports.audit.verdict import METRIC_NAMES, relation_name
from graphdecant.reports.page import BLUE, GREY, NARROW, ORANGE, Section, plot, write_page
from graphdecant.reports.text import Table, shortened

MIXING_CLASSES = 12
MIXING_RELATIONS = 4
CONDENSED_SIZE = 100


def write_audit_page(found: Audit, path: str | os.PathLike[str], condensed: Result | bool) -> None:
    top = Top(found)
    sections = [
        _relations(found),
        _trust(found, top),
        _labels(found, top),
        _missing(found, top),
        _outliers(found, top),
        _usefulness(found),
        *_mixing(found),
        _influence(found),
        _condensed(found, condensed),
        _method(found),
    ]
    subtitle = "{nodes:,} nodes, {edges:,} edges, {features:,} features".format(**found.summary)
    write_page(path, "Graph audit", subtitle, found.verdict(), list(filter(None, sections)))


def _relations(found: Audit) -> Section | None:
    relations, scores = found.summary["relations"], found.summary["validation"]
    if len(relations) < 2:
        return None
    columns = {"noise_share": "random-looking", "homophily": "homophily", "chance": "by chance"}
    text = (
        "Each relation is compared with random pairs of the same kinds. Where only one end has "
        "labels, homophily is that of labelled nodes which share a neighbour."
    )
    if scores:
        columns |= {"score_alone": "alone", "score_without": "without"}
        text += (
            f" The last columns are a linear model's validation {METRIC_NAMES[found.graph.task]} "
            f"with that relation alone and without it, against {scores['raw']:.1%} with all and "
            f"{scores['features']:.1%} with none."
        )
    rows = [
        [relation_name(row), f"{row['edges']:,}", f"{row['doubted_edges']:,}"]
        + ["" if row.get(key) is None else f"{row[key]:.1%}" for key in columns]
        for row in relations
    ]
    header = ["relation", "edges", "doubted", *columns.values()]
    return Section("By relation", [text], table=Table(header, rows))


def _trust(found: Audit, top: Top) -> Section | None:
    if found.edges.is_empty():
        return None
    text = "Trust is the estimated chance that an edge is real and not a random pair of nodes."
    draw = partial(_histogram, found.edges["trust"], "edges", (ORANGE, BLUE))
    is_blank = found.noise_share is None and found.graph.is_relational
    picture = None if is_blank else plot("Histogram of edge trust", draw, 2.2, narrow_height=2)
    if found.noise_share is None:
        text += " Here the data cannot tell the two apart, so no edge is listed as doubtful."
        return Section("Edge trust", [text], picture)
    table, gallery = top.of("edges", pl.col("trust") < LIKELY)
    text += _listing(table, found.summary["doubted_edges"], "with a trust below one half")
    return Section("Edge trust", [text], picture, table, gallery)


def _listing(table: Table, total: int, which: str) -> str:
    if not table.rows:
        return f" There is none {which}."
    some = f"the top {len(table.rows):,} of " * (len(table.rows) < total)
    return f" The table lists {some}the {total:,} {which}, and the first are drawn below it."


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
    return Section(
        "Do the edges help?",
        [text],
        plot("Scores with and without edges", draw, 1.7, narrow_height=1.7),
    )


def _mixing(found: Audit) -> list[Section]:
    title, relations = "Which classes the edges join", found.summary["relations"]
    if not relations:
        homophily = found.summary["homophily"]
        return [_matrix_section(title, found.mixing, homophily, False)] if homophily else []
    sections = []
    mixed = sorted((row for row in relations if row["mixing"]), key=lambda row: -row["edges"])
    for row in mixed[:MIXING_RELATIONS]:
        keys = ("source_kind", "relation", "target_kind")
        mixing = found.mixing.filter(**{key: row[key] for key in keys if key in found.mixing})
        is_one_way = row["directed"] and row["mixing"]["steps"] == 1
        named = f"{title}: {relation_name(row)}"
        sections.append(_matrix_section(named, mixing, row["mixing"], is_one_way))
    return sections


def _matrix_section(
    title: str, mixing: pl.DataFrame, homophily: dict[str, Any], is_one_way: bool
) -> Section:
    after = "none" if homophily["after"] is None else f"{homophily['after']:.0%}"
    which = "with a known label at both ends"
    if homophily["steps"] == 2:
        which = "that lead from a labelled node on to another"
    text = (
        f"Of the {homophily['edges']:,} edges {which}, {homophily['before']:.0%} stay inside a "
        f"class (the homophily), and {after} once each is weighted by its trust. Random pairs "
        f"would give {homophily['chance']:.0%}. Each row shows where a class's edges lead, in "
        "percent."
    )
    classes = pl.concat([mixing["first"], mixing["second"]]).n_unique()
    if classes > MIXING_CLASSES:
        text += f" Only the {MIXING_CLASSES} classes with the most edges are drawn."
    draw, height = partial(_matrices, mixing, is_one_way), min(2 + 0.25 * classes, 4.4)
    picture = plot("Class mixing before and after", draw, height, narrow_height=1.6 * height)
    return Section(title, [text], picture)


def _missing(found: Audit, top: Top) -> Section | None:
    if found.missing_edges.is_empty():
        return None
    table, gallery = top.of("missing_edges", True)
    text = (
        "These are weak hints: most such pairs are rightly unlinked, and duplicate nodes land here "
        "too. The score is the share of the given edges that a pair outranks."
    ) + _listing(table, len(found.missing_edges), "unlinked pairs that look like real edges")
    return Section("Edges that may be missing", [text], None, table, gallery)


def _labels(found: Audit, top: Top) -> Section | None:
    if found.labels.is_empty():
        return None
    table, gallery = top.of("labels", pl.col("suspect"))
    text = "Each label is compared with a prediction that was made without it."
    text += _listing(table, found.summary["suspect_labels"], "that it speaks against")
    draw = partial(_histogram, found.labels["suspicion"], "labels", (BLUE, ORANGE))
    return Section(
        "Suspect labels",
        [text],
        plot("Histogram of suspicion", draw, 2.2, narrow_height=2),
        table,
        gallery,
    )


def _outliers(found: Audit, top: Top) -> Section | None:
    if not found.summary["outlying_nodes"]:
        return None
    table, gallery = top.of("nodes", pl.col("outlyingness") > OUTLYING)
    text = (
        f"Above an outlyingness of {OUTLYING}, a node's row fits its neighbours no better than "
        f"another node's would. Above {2 * OUTLYING:g}, it has a value far beyond its column's."
    ) + _listing(table, found.summary["outlying_nodes"], "that stand out")
    return Section("Outlying features", [text], None, table, gallery)


def _condensed(found: Audit, result: Result | bool) -> Section | None:
    graph, title = found.graph, "The condensed graph"
    count, made = int((graph.train_mask & graph.labelled).sum()), ""
    if result is False or (result is True and not count):
        return None
    if result is True:
        size = min(max(CONDENSED_SIZE, 2 * graph.num_classes), count)
        limits: dict[str, Any] = {"memory": found.memory, "scratch": found.scratch}
        try:
            result, made = (
                condense(graph, size, seed=found.summary["seed"], **limits),
                " for this page",
            )
        except InputError as error:
            return Section(title, [f"It could not be made: {error}."])
    small = result.graph
    text = (
        f"The graph was condensed{made} to {small.num_nodes:,} nodes and {small.num_edges:,} "
        "edges. Each is drawn near those that it is joined to or resembles."
    )
    if small.num_nodes > CONDENSED_NODES:
        text += f" Only {CONDENSED_NODES} of the nodes are drawn."
    return Section(title, [text], condensed_plot(small))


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
        "an attacker who knows the method. White nodes in a drawing have no label that was read. "
        "The full tables export as CSV, with a column for a reviewer's marks, or as Parquet."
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


def _matrices(mixing: pl.DataFrame, is_one_way: bool, figure: Figure) -> None:
    back = mixing.with_columns(
        pl.col("before", "after") * (not is_one_way), first="second", second="first"
    )
    ends = pl.concat([mixing, back])
    totals = ends.group_by("first").agg(pl.col("before", "after").sum())
    totals = totals.sort(-pl.col("before"), "first").head(MIXING_CLASSES).sort("first")
    position = {label: place for place, label in enumerate(totals["first"])}
    shown = ends.filter(pl.all_horizontal(pl.col("first", "second").is_in(list(position))))
    cells = tuple([position[label] for label in shown[side]] for side in ("first", "second"))
    names = [shortened(label, 16) for label in position]
    titles = {"before": "as given", "after": "weighted by trust"}
    shape = (1, 2) if figure.get_figwidth() > NARROW else (2, 1)
    panels = figure.subplots(*shape, sharex=True, sharey=True)
    for axes, column in zip(panels, titles, strict=True):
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
