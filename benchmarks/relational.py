"""Typed and directed graphs: `train` on the whole graph and on 300 condensed nodes.

Test scores, beside the same call on the graph with its relations merged. Run from the root:
python -m benchmarks.relational [GRAPH ...]
"""

import sys
import time

import numpy as np
from sklearn.metrics import f1_score, roc_auc_score

import graphdecant as gd
from benchmarks.records import Records, markdown
from benchmarks.relational_graphs import GRAPHS, split_relations

SEEDS, SIZE = 3, 300
COLUMNS = ("merged", "whole", "condensed", "without validation", "rgcn")


def score(model, graph):
    """Macro-F1 for tags, ROC-AUC for two classes and accuracy for more, times 100."""
    test, y = graph.test_mask, graph.y[graph.test_mask]
    if graph.task == "multilabel":
        return 100 * f1_score(y, model.predict(graph)[test], average="macro")
    probabilities = model.predict_proba(graph)[test]
    if graph.num_classes == 2:
        return 100 * roc_auc_score(y, probabilities[:, 1])
    return 100 * float(np.mean(probabilities.argmax(1) == y))


def scores(graph, seed):
    result = gd.condense(graph, SIZE, seed=seed)
    models = (
        gd.train(graph.merged(), seed=seed),
        gd.train(graph, seed=seed),
        gd.train(result, validation=graph, seed=seed),
        gd.train(result, seed=seed),
        gd.train(result, "rgcn", validation=graph, seed=seed),
    )
    return {column: score(model, graph) for column, model in zip(COLUMNS, models, strict=True)}


def seconds(count):
    graph, found = split_relations(count), []
    for call in (lambda: gd.condense(graph, SIZE), lambda: gd.train(graph)):
        start = time.process_time()
        call()
        found.append(time.process_time() - start)
    return np.array(found)


def main(names):
    records, rows = Records("relational"), []
    for name in names or GRAPHS:
        graph = GRAPHS[name]()
        for seed in range(SEEDS):
            records.measure({"graph": name, "seed": seed}, lambda g=graph, s=seed: scores(g, s))
        rows.append([name, *(records.spread(column, graph=name) for column in COLUMNS)])
    print(markdown(["graph", *COLUMNS], rows))
    if not names:
        condensing, training = seconds(8) / seconds(1)
        print(f"\nEight relations against one: condense {condensing:.1f}×, train {training:.1f}×")


if __name__ == "__main__":
    main(sys.argv[1:])
