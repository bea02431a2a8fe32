"""Accuracy of the defaults beside fair baselines, under the protocol of docs/benchmarks.md.

python -m benchmarks.accuracy [TABLE ...] [--graphs cora,pubmed] [--seeds 5] [--report]
"""

import argparse
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

import graphdecant as gd
from benchmarks.attacks import attacked
from benchmarks.hard_graphs import with_look_alike_edges
from benchmarks.protocol import (
    DATA,
    PAPER_SIZES,
    protocol_graph,
    published,
    result_accuracy,
    seen_graphs,
    stock_accuracy,
)
from benchmarks.records import RESULTS, Records, markdown
from graphdecant.preprocessing.scaling import Scaling

CITATION = ("cora", "citeseer", "pubmed")
OTHERS = (
    "amazon_photo",
    "github",
    "actor",
    "amazon_computers",
    "coauthor_physics",
    "chameleon_filtered",
)
REST = ("chameleon", "squirrel", "texas", "tolokers", "fb100_amherst41")
TRANSDUCTIVE = ("public split", "Metattack 25%")
PERTURBATIONS = {
    "clean": [],
    "random 100%": [("random", 1.0)],
    "labels flipped 30%": [("labels", 0.3)],
    "similar labels 30%": [("similar-labels", 0.3)],
    "features corrupted 10%": [("features", 0.1)],
    "edges missing 30%": [("delete", 0.3)],
    "mixed": [("delete", 0.2), ("random", 0.5), ("labels", 0.2), ("features", 0.05)],
    "random 20%, test graph 100%": [("random", 0.2)],
}


@dataclass(frozen=True)
class Table:
    graphs: tuple
    settings: tuple
    columns: tuple


BASELINES = ("default", "no denoiser", "features alone")
TABLES = {
    "main": Table(CITATION, ("clean", "random 100%"), (*BASELINES, "random sample", "whole graph")),
    "models": Table(CITATION, ("clean", "random 100%"), ("sage", "sgc", "appnp", "hard labels")),
    "noise": Table(CITATION, ("PR-BCD 25%", "look-alike", *list(PERTURBATIONS)[2:-1]), BASELINES),
    "shift": Table(CITATION, ("random 20%, test graph 100%",), (*BASELINES, "recalibrated")),
    "metattack": Table(CITATION[:2], ("Metattack 25%",), BASELINES),
    "few": Table(CITATION, ("public split",), (*BASELINES, "random sample", "whole graph")),
    "others": Table(OTHERS, ("clean", "random 100%"), ("default", "features alone", "whole graph")),
    "rest": Table(REST, ("clean",), ("default", "features alone", "random sample")),
    "sample": Table(OTHERS, ("clean",), ("random sample",)),
}
OPTIONS = {"no denoiser": {"denoiser": None}, "random sample": {"method": "random"}}


def noisy_graph(name, setting, seed):
    if setting == "public split":
        return published(name)
    if setting == "PR-BCD 25%":
        return attacked(name, 0.25, seed)
    if setting == "Metattack 25%":
        with np.load(DATA / f"attacked/{name}_meta_0.25.npz") as file:
            return published(f"attacked/{name}_lcc").replace(edge_index=file["edge_index"])
    graph = protocol_graph(name, seed)
    if setting == "look-alike":
        return with_look_alike_edges(graph, seed)
    for kind, level in PERTURBATIONS[setting]:
        graph = gd.perturb(graph, kind, level, seed)
    return graph


def scaled(graph, inductive):
    """The baselines get our feature scaling, so that no gain over them is scaling alone."""
    seen = graph.x[graph.train_mask] if inductive else graph.x
    return graph.derive(x=Scaling.fit(seen).apply(graph.x))


def features_alone(graph):
    """scikit-learn's logistic regression on the features, its penalty set on validation."""
    x = graph.x

    def score(model, mask):
        return 100 * model.score(x[mask & (graph.y >= 0)], graph.y[mask & (graph.y >= 0)])

    models = [
        LogisticRegression(C=strength, max_iter=300).fit(
            x[graph.train_mask], graph.y[graph.train_mask]
        )
        for strength in (0.03, 0.1, 0.3, 1, 3, 10)
    ]
    return score(max(models, key=lambda model: score(model, graph.val_mask)), graph.test_mask)


def measure(name, setting, column, seed):
    graph, inductive = noisy_graph(name, setting, seed), setting not in TRANSDUCTIVE
    if column == "features alone":
        return features_alone(scaled(graph, inductive))
    if column == "whole graph":
        return stock_accuracy(*seen_graphs(scaled(graph, inductive), inductive), seed=seed)
    options = OPTIONS.get(column, {})
    result = gd.condense(graph, PAPER_SIZES.get(name), inductive=inductive, seed=seed, **options)
    if column == "hard labels":
        small = result.graph.derive(y_soft=None)
        return stock_accuracy(small, *map(result.transform, seen_graphs(graph)[1:]), seed=seed)
    return result_accuracy(
        result,
        graph,
        column if column in ("sage", "sgc", "appnp") else "gcn",
        seed,
        test_graph=noisy_graph(name, "random 100%", seed) if "test graph" in setting else None,
        recalibrate=column == "recalibrated",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES), help=", ".join(TABLES))
    parser.add_argument("--graphs", type=lambda text: text.split(","))
    parser.add_argument("--columns", type=lambda text: text.split(","), help="measure only these")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--results", default=RESULTS, help="the folder of measured cells")
    parser.add_argument("--report", action="store_true", help="print, and measure nothing")
    options = parser.parse_args()
    records = Records("accuracy", options.results)
    for table in map(TABLES.get, options.tables):
        rows = []
        for setting in table.settings:
            for name in options.graphs or table.graphs:
                keys = [{"graph": name, "setting": setting, "column": c} for c in table.columns]
                for key in [] if options.report else keys:
                    for seed in range(options.seeds):
                        if key["column"] in (options.columns or table.columns):
                            cell = (*key.values(), seed)
                            records.measure(
                                key | {"seed": seed}, lambda c=cell: {"accuracy": measure(*c)}
                            )
                rows.append([setting, name, *(records.spread("accuracy", **key) for key in keys)])
        print(markdown(["setting", "graph", *table.columns], rows), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
