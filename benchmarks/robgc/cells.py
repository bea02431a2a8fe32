"""One accuracy of the RobGC paper's experiments: what it is, and how it is measured."""

import time
from functools import lru_cache
from typing import NamedTuple

import numpy as np

import graphdecant as gd
from benchmarks.attacks import attacked
from benchmarks.protocol import PAPER_SIZES, protocol_graph, result_accuracy, seen_graphs
from graphdecant.condensers import Condenser
from graphdecant.denoisers import Denoiser

SIZES = {"half size": 0.5, "double size": 2}
NETWORKS = ("sgc", "sage", "appnp")
ABLATIONS = {
    "no correlation": {"correlation": False},
    "no propagation": {"orders": 0},
    "no addition": {"addition": False},
    "no deletion": {"deletion": False},
}
NEIGHBOURS = {f"neighbours={count}": {"neighbours": count} for count in (1, 2, 5, 10)}
HOPS = {f"hops={count}": {"hops": count} for count in (2, 4, None)}
ROBGC_SETTINGS = ABLATIONS | NEIGHBOURS | HOPS
CONDENSER_SETTINGS = {
    "real rows at the start": {"averaged_start": False},
    "the start alone": {"feature_rate": 0, "structure": False},
}
ONE_SIDED = ("noisy training graph", "noisy test graph")


class Cell(NamedTuple):
    """`level` is in percent. `variant` names the one thing that is not at its default."""

    dataset: str
    noise: str
    level: int
    method: str
    denoiser: str
    variant: str = ""


def measure(cell, seed):
    graph = noisy_graph(cell.dataset, cell.noise, cell.level, seed)
    if cell.method == "whole":
        model = gd.train(graph, "gcn", inductive=True, seed=seed)
        test = seen_graphs(graph)[2]
        return {"accuracy": round(100 * (model.predict(test) == test.y)[test.test_mask].mean(), 2)}
    learn, test = graph, graph
    if cell.variant in ONE_SIDED:
        clean = protocol_graph(cell.dataset, seed)
        learn, test = (graph, clean) if cell.variant == ONE_SIDED[0] else (clean, graph)
    network = cell.variant if cell.variant in NETWORKS else "gcn"
    result, seconds = condensed(
        learn, cell if network == "gcn" else cell._replace(variant=""), seed
    )
    accuracy = result_accuracy(result, learn, network, seed, test_graph=test)
    return {"accuracy": round(accuracy, 2), "seconds": round(seconds, 2)}


@lru_cache(maxsize=1)
def noisy_graph(dataset, noise, level, seed):
    if noise == "prbcd":
        return attacked(dataset, level / 100, seed)
    return gd.perturb(protocol_graph(dataset, seed), "random", level / 100, seed)


@lru_cache(maxsize=1)
def condensed(graph, cell, seed):
    size = PAPER_SIZES.get(cell.dataset, 10 * graph.num_classes) * SIZES.get(cell.variant, 1)
    method = Condenser.resolve(cell.method, CONDENSER_SETTINGS.get(cell.variant))
    denoiser = None
    if cell.denoiser != "none":
        denoiser = Denoiser.resolve(cell.denoiser, ROBGC_SETTINGS.get(cell.variant))
    scaling = "row-sum" if cell.variant == "row-sum" else "auto"
    start = time.process_time()
    result = gd.condense(
        graph,
        int(size),
        method=method,
        denoiser=denoiser,
        inductive=True,
        scaling=scaling,
        seed=seed,
    )
    return result, time.process_time() - start


def graph_statistics(dataset, seed):
    """Table VIII: edges and edge homophily at 100% noise, before and after GCond with RobGC."""
    graph = noisy_graph(dataset, "random", 100, seed)
    result, _ = condensed(graph, Cell(dataset, "random", 100, "gcond", "robgc"), seed)
    train, _, test = seen_graphs(graph)
    found = {}
    for name, noisy in (("training", train), ("test", test)):
        for stage, part in (("noisy", noisy), ("denoised", result.transform(noisy))):
            first, second = part.y[part.edge_index]
            found[f"{name}, {stage}"] = [part.num_nodes, part.num_edges, np.mean(first == second)]
    return {"graphs": found}
