"""ELU-GCN beside an equally tuned GCN, its ablation and its rivals, on its authors' splits.

python -m benchmarks.elu [GRAPH ...] [--widths] [--report]
"""

import argparse
import time
from dataclasses import replace
from itertools import product

import numpy as np

import graphdecant as gd
from benchmarks.protocol import DATA, published
from benchmarks.records import add_report_option, markdown
from graphdecant.models.base import Architecture

RUNS = 10
RIVAL_RUNS = 3
WIDTH_RUNS = 3
WIDTHS = {"default": {}, "256": {"hidden": 256}}
CITATIONS = ("cora", "citeseer", "pubmed")
# Runs that score one tuning trial: fewer where a run is slow.
TRIAL_RUNS = {
    "cora": 3,
    "citeseer": 3,
    "pubmed": 2,
    "amazon_computers": 1,
    "amazon_photo": 1,
    "chameleon": 2,
    "squirrel": 1,
    "chameleon_filtered": 3,
}
# After the defaults, each model tries its eight changes in turn and keeps those that gain.
LONG = {"learning_rate": 0.04, "epochs": 1000, "patience": 200}
SHARED = [{"self_loops": False}, {"weight_decay": 0.0}, {"weight_decay": 1e-3}]
CHANGES = {
    "gcn": [*SHARED, {"weight_decay": 5e-3}, {"dropout": 0.8}, {"input_dropout": 0.8}],
    "elu-gcn": [*SHARED, {"contrast": 0.1}, {"contrast": 0.02}, {"fusion": 0.1}],
}
LAST = [{"input_dropout": 0.2}, LONG]
RIVALS = ("gat", "appnp", "gprgnn", "pcnet", "gcn-lpa")


def few_label_graph(name, run):
    """The public split, else the run's published one, else 20 + 30 nodes a class at random."""
    if name in CITATIONS:
        return published(name)
    graph = published(name)
    if graph.test_mask.any():
        return gd.read(DATA / f"{name}.npz", split=run)
    rng, role = np.random.default_rng(run), np.full(graph.num_nodes, 2)
    for label in graph.classes():
        members = rng.permutation(np.flatnonzero(graph.y == label))
        role[members[:20]], role[members[20:50]] = 0, 1
    return graph.replace(train_mask=role == 0, val_mask=role == 1, test_mask=role == 2)


def measure(records, name, model, settings, run):
    def compute():
        graph, start = few_label_graph(name, run), time.process_time()
        trained = gd.train(graph, Architecture.resolve(model, settings), seed=run)
        seconds = time.process_time() - start
        # As in the papers, the network's own likeliest class, without the calibration's offsets.
        plain = replace(trained, info=trained.info | {"offsets": None})
        is_right = plain.predict(graph) == graph.y
        return {
            "validation": round(100 * np.mean(is_right[graph.val_mask & graph.labelled]), 2),
            "test": round(100 * np.mean(is_right[graph.test_mask & graph.labelled]), 2),
            "epoch": trained.info["epoch"],
            "seconds": round(seconds, 2),
        }

    key = {"graph": name, "model": model, "settings": settings, "run": run}
    return records.measure(key, compute)


def tuned(records, name, model):
    """The settings that a greedy search ends on. It reads validation accuracy only."""

    def score(settings):
        rows = [measure(records, name, model, settings, run) for run in range(TRIAL_RUNS[name])]
        return np.mean([row["validation"] for row in rows])

    best = {}
    for change in CHANGES[model] + LAST:
        best = max(best, best | change, key=score)
    return best


def cell(records, name, model, settings):
    for run in range(RIVAL_RUNS if model in RIVALS else RUNS):
        measure(records, name, model, settings, run)
    return records.spread("test", graph=name, model=model, settings=settings)


def compare_widths(names, records):
    """Both tuned models, at their own width and at the authors', on the same splits."""
    fields, lines = ("validation", "test"), []
    for name, model, width in product(names, CHANGES, WIDTHS):
        settings = tuned(records, name, model) | WIDTHS[width]
        rows = [measure(records, name, model, settings, run) for run in range(WIDTH_RUNS)]
        means = (f"{np.mean([row[field] for row in rows]):.1f}" for field in fields)
        lines.append([name, model, width, *means])
    print(markdown(["graph", "model", "width", *fields], lines))


def main(names, records):
    rows, chosen = [], []
    for name in names:
        plain, full = (tuned(records, name, model) for model in CHANGES)
        columns = [("gcn", plain), ("elu-gcn", full | {"contrast": 0.0}), ("elu-gcn", full)]
        rows.append([name, *(cell(records, name, *column) for column in columns)])
        chosen.append([name, plain, full])
    print(markdown(["graph", "GCN", "+ ELU graph", "+ contrastive loss"], rows), end="\n\n")
    print(markdown(["graph", "GCN", "ELU-GCN"], chosen), end="\n\n")
    names = [name for name in names if name in CITATIONS]
    rows = [[m, *(cell(records, name, m, {}) for name in names)] for m in (*CHANGES, *RIVALS)]
    print(markdown(["defaults", *names], rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=list(TRIAL_RUNS))
    parser.add_argument("--widths", action="store_true", help="compare two widths instead")
    add_report_option(parser)
    options = parser.parse_args()
    (compare_widths if options.widths else main)(options.graphs, options.records("elu"))
