"""The page of an evaluation: scores against size, curves, and a map of the condensed nodes."""

import os
from functools import partial
from itertools import cycle

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from graphdecant._ops.decomposition import l2_normalise, principal_directions
from graphdecant._ops.sparse import as_matrix, gcn_adjacency
from graphdecant._utils.torch_state import default_torch_state
from graphdecant.data.graph import Graph
from graphdecant.data.target import fit_target
from graphdecant.io.notices import described_target
from graphdecant.pipeline.result import Result
from graphdecant.reports.evaluation.curves import curve_sections
from graphdecant.reports.evaluation.scores import (
    BASELINES,
    CONDENSED,
    DENOISED,
    FEATURES,
    PANEL_COLUMNS,
    SAMPLE,
    WHOLE,
    Evaluation,
)
from graphdecant.reports.page import BLUE, GREY, INK, ORANGE, Section, legend, plot, write_page
from graphdecant.reports.predictions import metric_key, metric_name
from graphdecant.reports.text import shortened

GREEN = "#2e8b57"
OTHER_COLOURS = ("#8e44ad", "#c0392b", "#17a2b8", "#8c564b", "#b8a400")
MAP_REAL_NODES = 1200
MAP_CONDENSED_NODES = 500
MAP_WIDTH = 32
MAP_COLOURS = (0, 1, 2, 3, 4, 5, 6, 8, 9)  # Tableau's ten, less the grey kept for "other"


@default_torch_state()
def write_evaluation_page(evaluation: Evaluation, path: str | os.PathLike[str]) -> None:
    graph, size = evaluation.graph, evaluation.suggested_size
    metric, sources = metric_name(evaluation.headline), evaluation.table["trained_on"]
    colours = {CONDENSED: BLUE, SAMPLE: ORANGE, WHOLE: INK, DENOISED: GREEN, FEATURES: GREY}
    colours |= dict(
        zip((n for n in dict.fromkeys(sources) if n not in colours), cycle(OTHER_COLOURS))
    )
    scored = {
        name: pair
        for (name, nodes), pair in evaluation.predictions.items()
        if nodes == size or name in BASELINES
    }
    curve = f"Test {metric}, with one standard deviation over the seeds."
    if len(evaluation.results) == 1:
        curve += " Only one size was tried: give several to see the curve."
    node_map = (
        f"Dots are real training and validation nodes and diamonds are condensed nodes (size "
        f"{size:,}), placed by t-SNE on their features after two rounds of neighbour averaging. "
        "A cluster of dots with no diamond near it may need a larger size."
    )
    sections = [
        Section("Scores and costs", table=evaluation.formatted()),
        *_panel_section(evaluation),
        Section(
            f"{metric[0].upper()}{metric[1:]} against size",
            [curve],
            plot(f"Test {metric} against condensed size", partial(_curve, evaluation, colours)),
        ),
        *curve_sections(graph.task, scored, colours),
        Section(
            "The condensed nodes among the real ones",
            [node_map],
            plot(
                "A map of real and condensed nodes",
                partial(_map, evaluation.results[size], graph),
                5.6,
                5.6,
            ),
        ),
        Section("How this was measured", evaluation.protocol()),
    ]
    target = described_target(graph.task, graph.num_classes)
    subtitle = f"{graph.num_nodes:,} nodes, {graph.num_edges:,} edges, {target}"
    write_page(path, "Condensation report", subtitle, evaluation.verdict(), sections)


def _panel_section(evaluation: Evaluation) -> list[Section]:
    if (panel := evaluation.panel) is None:
        return []

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        styles = ("whole", INK, "s"), ("denoised", GREEN, "^"), ("condensed", BLUE, "o")
        for shift, (column, colour, marker) in enumerate(styles, -1):
            if column in panel.columns:
                places, label = np.arange(len(panel)) + 0.15 * shift, PANEL_COLUMNS[column]
                axes.plot(places, 100 * panel[column], marker, color=colour, label=label)
        axes.set_xticks(range(len(panel)), panel["network"])
        axes.set(ylabel=f"test {evaluation.panel_metric} (%)")
        legend(figure)

    picture = plot("Each network's test score by what it trained on", draw, 3, 3.4)
    caption, table = evaluation.panel_caption(), evaluation.formatted_panel()
    return [Section("Other networks", [caption], picture, table)]


def _curve(evaluation: Evaluation, colours: dict[str, str], figure: Figure) -> None:
    axes, key, dashes = figure.subplots(), metric_key(evaluation.headline), cycle([":", "--", "-."])
    for (name,), own in evaluation.table.group_by("trained_on", maintain_order=True):
        style = {"color": colours[name], "label": name}
        if name in BASELINES:
            axes.axhline(100 * own[key][0], linestyle=next(dashes), **style)
        else:
            rows, spread = own, 100 * own[f"{key}_std"]
            axes.errorbar(own["nodes"], 100 * own[key], spread, fmt="o-", capsize=3, **style)
    axes.set(xscale="log", xlabel="nodes trained on")
    axes.set(ylabel=f"test {metric_name(evaluation.headline)} (%)")
    axes.set_xticks(rows["nodes"], [f"{size:,}" for size in rows["nodes"]])
    axes.minorticks_off()
    legend(figure)


def _map(result: Result, graph: Graph, figure: Figure) -> None:
    rng = np.random.default_rng(0)
    graphs, classes = (result.transform(graph), result.graph), result.graph.classes()
    target = fit_target(graph, None)
    labels = [target.encode(part, classes) for part in graphs]
    nodes = [
        rng.permutation(np.flatnonzero((part.train_mask | part.val_mask) & target.known(y)))[:limit]
        for part, y, limit in zip(
            graphs, labels, (MAP_REAL_NODES, MAP_CONDENSED_NODES), strict=True
        )
    ]
    directions = principal_directions(graphs[0].x, MAP_WIDTH)
    rows = [_averaged(part, directions)[some] for part, some in zip(graphs, nodes, strict=True)]
    points = _layout(l2_normalise(torch.cat(rows)).numpy())
    codes = target.strata(np.concatenate([y[some] for y, some in zip(labels, nodes, strict=True)]))
    classes = target.strata_names(classes)
    is_real = np.arange(len(codes)) < len(nodes[0])

    largest = np.argsort(-np.bincount(codes), kind="stable")[: len(MAP_COLOURS)]
    groups = [
        (shortened(classes[code], 24), codes == code, colormaps["tab10"](colour))
        for code, colour in zip(np.sort(largest), MAP_COLOURS, strict=False)
    ]
    if len(classes) > len(largest):
        groups.append(("other classes", ~np.isin(codes, largest), colormaps["tab10"](7)))
    axes, handles = figure.subplots(), []
    for _, members, colour in groups:
        real, condensed = points[members & is_real].T, points[members & ~is_real].T
        axes.scatter(real[0], real[1], s=16, color=colour, alpha=0.55, linewidths=0)
        handles.append(
            axes.scatter(
                condensed[0], condensed[1], s=42, color=colour, marker="D", edgecolors=INK, zorder=2
            )
        )
    axes.set_axis_off()
    # Matplotlib drops a legend entry that starts with an underscore.
    names = [f" {name}" for name, _, _ in groups]
    legend(
        figure,
        handles,
        names,
        title={"regression": "value", "multilabel": "rarest tag"}.get(graph.task, "class"),
    )


def _averaged(graph: Graph, directions: torch.Tensor) -> torch.Tensor:
    """Â²X along `directions`."""
    step = gcn_adjacency(graph.adjacency)
    return step @ (step @ (as_matrix(graph.x) @ directions))


def _layout(rows: np.ndarray) -> np.ndarray:
    perplexity = min(30.0, (len(rows) - 1) / 3)
    layout = TSNE(perplexity=perplexity, max_iter=400, init="random", random_state=0)
    return layout.fit_transform(rows)
