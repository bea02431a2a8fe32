"""Regenerate the RobGC paper's tables. Cells that this code has measured are not run again.

python -m benchmarks.robgc --tables 2 3 --datasets cora --levels 0 100 --seeds 3
python -m benchmarks.robgc --report
"""

import argparse
import csv
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.protocol import PAPER_SIZES
from benchmarks.records import RESULTS, Records, markdown
from benchmarks.robgc.cells import HOPS, NEIGHBOURS, Cell, graph_statistics, measure
from benchmarks.robgc.tables import layouts
from benchmarks.robgc.timing import stage_seconds
from graphdecant.denoisers.robgc import RobGC

TABLES = ("2", "3", "4", "5", "6", "7", "8", "sensitivity", "sides", "scaling", "start")
LEVELS = (0, 20, 40, 60, 80, 100)
RATES = (5, 10, 15, 20, 25)


def paper_figures():
    """The means in Tables II to V and VII of Gao et al. (2024)."""
    with (Path(__file__).parent / "paper.csv").open() as file:
        _, *rows = csv.reader(file)
    return {Cell(*row[:2], int(row[2]), *row[3:6]): float(row[6]) for row in rows}


def accuracy_table(layout, records, options):
    def wanted(cell):
        return cell.method in (options.methods or [cell.method]) and cell.denoiser in (
            options.denoisers or [cell.denoiser]
        )

    rows = {name: row for name, row in layout.items() if all(map(wanted, row.values()))}
    columns = list(next(iter(layout.values())))
    for seed in range(0 if options.report else options.seeds):
        for column in columns:
            for row in rows.values():
                key = row[column]._asdict() | {"seed": seed}
                records.measure(key, partial(measure, row[column], seed))
    paper = paper_figures()

    def shown(cell):
        ours = records.spread("accuracy", **cell._asdict())
        if 0 < (runs := len(records.latest(**cell._asdict()))) < options.seeds:
            ours += f", {runs} of {options.seeds} seeds"
        return f"{ours} ({paper[cell]:.1f})" if cell in paper else ours

    lines = [[name, *map(shown, row.values())] for name, row in rows.items()]
    return markdown(["ours (paper)", *columns], lines)


def measured(name, compute, options):
    """For each data set, its rows in the records `name`."""
    records = Records(name)
    for dataset in options.datasets:
        for seed in range(0 if options.report else options.seeds):
            records.measure({"dataset": dataset, "seed": seed}, partial(compute, dataset, seed))
        if rows := records.latest(dataset=dataset):
            yield dataset, rows


def timing_table(options):
    stages = ["scoring", "search", "denoising", "condensation"]
    lines = [
        [dataset, *(f"{np.mean([row[stage] for row in rows]):.2f}" for stage in stages)]
        for dataset, rows in measured("robgc-stages", stage_seconds, options)
    ]
    return markdown(["seconds", *stages], lines)


def statistics_table(options):
    lines = []
    for dataset, rows in measured("robgc-graphs", graph_statistics, options):
        for graph in rows[0]["graphs"]:
            nodes, edges, homophily = np.mean([row["graphs"][graph] for row in rows], 0)
            figures = [f"{nodes:,.0f}", f"{edges:,.0f}", f"{200 * edges / nodes**2:.2f}"]
            lines.append([f"{dataset} {graph}", *figures, f"{homophily:.2f}"])
    return markdown(["graph", "nodes", "edges", "density (%)", "homophily"], lines)


def draw_sensitivity(records, datasets):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3), layout="constrained")
    panels = {"neighbours": NEIGHBOURS, "hops": HOPS}
    for axes, (setting, variants) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        points = {settings[setting]: variant for variant, settings in variants.items()}
        points[getattr(RobGC, setting)] = ""
        values = sorted(points, key=lambda value: value or np.inf)
        for name in datasets:
            cells = [Cell(name, "random", 100, "gcond", "robgc", points[v]) for v in values]
            runs = [[row["accuracy"] for row in records.latest(**c._asdict())] for c in cells]
            if all(runs):
                means, spreads = ([of(run) for run in runs] for of in (np.mean, np.std))
                axes.errorbar(list(map(str, values)), means, spreads, marker="o", label=name)
        axes.set(xlabel=setting, ylabel="test accuracy (%)")
    figure.axes[0].legend()
    figure.savefig(RESULTS / "robgc-sensitivity.png", dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--datasets", nargs="+", default=list(PAPER_SIZES))
    parser.add_argument("--levels", nargs="+", type=int, default=LEVELS, help="random, in %%")
    parser.add_argument("--rates", nargs="+", type=int, default=RATES, help="PR-BCD, in %%")
    parser.add_argument("--methods", nargs="+", help="only the rows of these condensers")
    parser.add_argument("--denoisers", nargs="+", help="only the rows of these denoisers")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--report", action="store_true", help="print the stored cells, run none")
    options = parser.parse_args()
    records = Records("robgc")
    accuracies = layouts(options.datasets, options.levels, options.rates)
    for table in options.tables:
        if table in accuracies:
            text = accuracy_table(accuracies[table], records, options)
        else:
            text = {"6": timing_table, "8": statistics_table}[table](options)
        print(f"\n## Table {table}\n\n{text}", flush=True)
        if table == "sensitivity":
            draw_sensitivity(records, options.datasets)


if __name__ == "__main__":
    main()
