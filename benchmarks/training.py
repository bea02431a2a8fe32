"""`train` on condensed results beside the stock GCN, and its cost when the real graph is large.

python -m benchmarks.training [accuracy | cost]
"""

import sys

import numpy as np

import graphdecant as gd
from benchmarks.protocol import PAPER_SIZES, protocol_graph, result_accuracy, seen_graphs
from benchmarks.records import Records, markdown
from benchmarks.shapes import SHAPES
from benchmarks.timing import timed
from graphdecant._ops.adjacency import normalised
from graphdecant._ops.tensors import csr_tensor, tensor
from graphdecant.models.base import Architecture

SEEDS = 5
MODELS = [name for name in Architecture.built_in if name != "elu-gcn"]


def arxiv_sized():
    return gd.Graph(**SHAPES["arxiv"].arrays())


def accuracies(name, seed):
    graph = gd.perturb(protocol_graph(name), "random", 1.0, seed)
    result = gd.condense(graph, PAPER_SIZES[name], inductive=True, seed=seed)
    test = seen_graphs(graph)[2]

    def score(model, validation):
        predicted = gd.train(result, model, validation=validation, seed=seed).predict(test)
        return round(100 * np.mean((predicted == test.y)[test.test_mask & (test.y >= 0)]), 2)

    row = {"stock GCN": round(result_accuracy(result, graph, seed=seed), 2)}
    return row | {"gcn, no validation": score("gcn", None)} | {m: score(m, graph) for m in MODELS}


def accuracy():
    records = Records("training")
    for name in PAPER_SIZES:
        for seed in range(SEEDS):
            records.measure({"graph": name, "seed": seed}, lambda n=name, s=seed: accuracies(n, s))
    fields = ["stock GCN", "gcn, no validation", *MODELS]
    rows = [[f, *(records.spread(f, graph=name) for name in PAPER_SIZES)] for f in fields]
    print(markdown(["model", *PAPER_SIZES], rows))


def cost():
    graph = arxiv_sized()
    step, x = csr_tensor(normalised(graph.adjacency)), tensor(graph.x)
    unit = min(timed(lambda: step @ x)[1] for _ in range(3))
    result = gd.condense(graph, 454, denoiser=None)
    rows = []
    for name in ("gcn", "sgc", "sage", "appnp", "mlp"):
        model, training = timed(lambda name=name: gd.train(result, name, validation=graph))
        predicting = timed(lambda model=model: model.predict(graph))[1]
        rows.append([name, *(f"{s:.1f} s ({s / unit:.0f} P)" for s in (training, predicting))])
    print(markdown(["model", "train", "predict"], rows))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["accuracy", "cost"]:
        {"accuracy": accuracy, "cost": cost}[part]()
