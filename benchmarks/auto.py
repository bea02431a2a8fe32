"""`gd.train(graph)` against the panel and boosted trees, on whole graphs (docs/auto.md)."""

import argparse
from functools import partial

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score, r2_score, roc_auc_score

import graphdecant as gd
from benchmarks import panel
from benchmarks.protocol import protocol_graph, published
from benchmarks.records import Records, add_reuse_option, markdown
from benchmarks.shapes import SHAPES
from benchmarks.timing import timed
from graphdecant._ops.adjacency import normalised
from graphdecant._ops.tensors import dense

RIVALS = {
    "minesweeper": ("deep", 91.2),
    "tolokers": ("trees", 83.9),
    "house_class": ("deep", 65.2),
    "credit": ("MLP", 76.1),
    "amazon_fraud": ("MLP", 97.9),
    "cora": ("GCN", 87.9),
    "reddit_anomaly": ("MLP", 71.1),
    "house_reg": ("deep", 82.4),
    "county_election_reg": ("deep", 72.2),
    "humloc_multi": ("trees", 25.4),
    "pcg_multi": ("trees", 24.1),
}
"""The best test score of the stock networks and the trees, from an earlier run of one seed."""
NOISY = ("cora", "minesweeper", "house_class")


def load(name, noise):
    if name in SHAPES:
        return gd.Graph(**SHAPES[name].arrays())
    graph = protocol_graph(name) if name == "cora" else published(name)
    return gd.perturb(graph, "random", noise) if noise else graph


def held_out_score(graph, predicted):
    """R², mean average precision, ROC-AUC for two classes or else accuracy, times 100."""
    y, predicted = graph.y[graph.test_mask], predicted[graph.test_mask]
    if graph.task == "regression":
        return 100 * r2_score(y, predicted)
    if graph.task == "multilabel":
        return 100 * average_precision_score(y[:, y.any(0)], predicted[:, y.any(0)])
    if predicted.shape[1] == 2:
        return 100 * roc_auc_score(y, predicted[:, 1])
    return 100 * np.mean(predicted.argmax(1) == y)


def auto(name, noise, seed):
    graph = load(name, noise)
    model, seconds = timed(lambda: gd.train(graph, seed=seed))
    predict = model.predict if graph.task == "regression" else model.predict_proba
    predicted, predicting = timed(lambda: predict(graph))
    # Under other ids the model does not know the nodes, as on a graph that it has never seen.
    strangers = graph.replace(node_ids=graph.node_ids + graph.num_nodes)
    return {
        "score": held_out_score(graph, predicted),
        "without_labels": held_out_score(graph, predict(strangers)),
        "seconds": seconds,
        "predicting": predicting,
    }


def rival(name, noise, kind):
    graph = panel.standardised(load(name, noise))
    if kind != "trees":
        products = panel.Products(graph)
        return {"score": panel.trained_scores(kind, products, products)[1]}
    mean, x = normalised(graph.adjacency, 1, 0, self_loops=False), dense(graph.x)
    table = np.c_[x, mean @ x, mean @ (mean @ x), np.diff(mean.indptr)]
    trees = HistGradientBoostingClassifier(random_state=0)
    trees.fit(table[graph.train_mask], graph.y[graph.train_mask])
    return {"score": held_out_score(graph, trees.predict_proba(table))}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", metavar="GRAPH", help='also "arxiv", a generated one')
    parser.add_argument("--noisy", action="store_true", help="add as many random edges again")
    parser.add_argument("--seeds", type=int, default=1)
    add_reuse_option(parser)
    options, records, rows = parser.parse_args(), Records("auto"), []
    for name in options.graphs or (NOISY if options.noisy else RIVALS):
        noise = float(options.noisy)
        key = {"graph": name, "noise": noise}
        runs = [
            records.measure(key | {"model": "auto", "seed": s}, partial(auto, name, noise, s))
            for s in range(options.seeds)
        ]
        best = RIVALS.get(name, ("none", np.nan))
        if noise:
            kinds = panel.NETWORKS if name == "cora" else (*panel.NETWORKS, "trees")
            scores = {
                kind: records.measure(
                    key | {"model": kind},
                    partial(rival, name, noise, kind),
                    options.reuse_references,
                )
                for kind in kinds
            }
            best = max(((k, row["score"]) for k, row in scores.items()), key=lambda pair: pair[1])
        fields = "score", "without_labels", "seconds"
        means = [f"{np.mean([run[field] for run in runs]):.1f}" for field in fields]
        rows.append([name, f"{best[1]:.1f} ({best[0]})", *means])
    print(markdown(["graph", "best rival", "auto", "without labels", "seconds"], rows))


if __name__ == "__main__":
    main()
