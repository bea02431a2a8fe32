"""The README's tables and picture, from the rows that `fidelity` and `accuracy` have stored.

python -m benchmarks.headline

It measures only the boosted trees, where they are not stored.
"""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from benchmarks.auto import rival
from benchmarks.fidelity import TABLES, TABULAR
from benchmarks.panel import NETWORKS
from benchmarks.protocol import PAPER_SIZES
from benchmarks.records import BENCHMARKS, Records, markdown

PICTURE = BENCHMARKS.parent / "docs/headline.png"
NAMES = {"GCN": "GCN", "SAGE": "GraphSAGE", "GAT": "GAT", "GIN": "GIN", "deep": "residual GCN"}
SETTINGS = {"clean": "as published", "random 100%": "edges doubled\nat random"}
BASELINES = {"features alone": ("#555555", ":"), "boosted trees": ("#c2570c", "--")}


def panel_cells(name):
    """Each network's scores from the condensed and the whole graph, and the baselines' scores."""
    records = Records("fidelity")
    condensed, whole = (
        dict(zip(NETWORKS, np.mean([row["test"] for row in rows], 0), strict=True))
        for rows in (records.latest(table=table, graph=name) for table in ("panel", "whole"))
    )
    baselines = {"features alone": whole["MLP"]}
    if name in TABULAR:  # on Cora's words the trees would read 4,300 columns
        trees = partial(rival, name, 0, "trees")
        baselines["boosted trees"] = Records("trees").measure({"graph": name}, trees, True)["score"]
    return {shown: (condensed[kind], whole[kind]) for kind, shown in NAMES.items()}, baselines


def noise_cells(name):
    records = Records("accuracy")

    def mean(setting, column):
        rows = records.latest(graph=name, setting=setting, column=column)
        return np.mean([row["accuracy"] for row in rows])

    pairs = {shown: (mean(s, "default"), mean(s, "whole graph")) for s, shown in SETTINGS.items()}
    return pairs, {"features alone": mean("clean", "features alone")}


def table(cells):
    pairs, baselines = next(iter(cells.values()))
    rows = []
    for name, (scores, own) in cells.items():
        rivals = [f"{own[key]:.1f}" if key in own else "not run" for key in baselines]
        rows.append([name, *rivals, *(f"{a:.1f} / {b:.1f}" for a, b in scores.values())])
    return markdown(["graph", *baselines, *(name.replace("\n", " ") for name in pairs)], rows)


def draw(axes, title, pairs, baselines):
    condensed, whole = np.array(list(pairs.values())).T
    rows = list(pairs)
    axes.hlines(rows, condensed, whole, color="#c8c8c8", linewidth=2, zorder=1)
    axes.plot(condensed, rows, "o", color="#1565c0", label="condensed graph", zorder=3)
    axes.plot(whole, rows, "o", color="#555555", markerfacecolor="white", label="whole graph")
    for name, score in baselines.items():
        colour, dashes = BASELINES[name]
        axes.axvline(score, color=colour, linestyle=dashes, linewidth=1.2, label=name, zorder=0)
    axes.set_title(title, loc="left", fontsize=10)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.locator_params("x", nbins=5, integer=True)
    axes.tick_params("y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)


def picture(panel, noise):
    figure = Figure(figsize=(9, 6.1), layout="constrained")
    upper, lower = figure.subfigures(2, height_ratios=(2.7, 1), hspace=0.05)
    upper.suptitle("Test scores of five networks, trained on 300 nodes (Cora: 70)", weight="bold")
    sizes = ", ".join(map(str, PAPER_SIZES.values()))
    lower.suptitle(f"A GCN's accuracy on new nodes, trained on {sizes} nodes", weight="bold")
    for part, cells in ((upper, panel), (lower, noise)):
        spacing = {"wspace": 0.06, "hspace": 0.08}
        grid = part.subplots(len(cells) // 3, 3, sharey=True, gridspec_kw=spacing)
        for axes, (name, own) in zip(grid.flat, cells.items(), strict=True):
            draw(axes, name, *own)
    entries = upper.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(PICTURE, dpi=110)


def main():
    panel = {name: panel_cells(name) for name in TABLES["panel"][0]}
    noise = {name: noise_cells(name) for name in PAPER_SIZES}
    print(table(panel), table(noise), sep="\n\n")
    picture(panel, noise)


if __name__ == "__main__":
    main()
