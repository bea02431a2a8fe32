"""Search hyper-parameters on the condensed graph, and compare with the same search on the whole.

python examples/search.py [GRAPH] uses a generated graph unless a file with a split is given.
"""

import sys
import time
from itertools import product

import numpy as np
from scipy.stats import spearmanr

import graphdecant as gd
from graphdecant.models.base import Architecture
from graphdecant.synthetic import community_graph

GRID = {"hidden": (4, 64), "learning_rate": (0.001, 0.01), "weight_decay": (5e-4, 0.02, 0.2)}


def search(source, graph, candidates):
    """Each candidate's validation accuracy after training on `source`, and the seconds taken."""
    start = time.perf_counter()
    models = [
        gd.train(source, Architecture.resolve("gcn", settings), validation=graph, epochs=100)
        for settings in candidates
    ]
    scores = np.array([model.info["validation"]["score"] for model in models])
    return scores, time.perf_counter() - start


def main(graph):
    candidates = [dict(zip(GRID, values, strict=True)) for values in product(*GRID.values())]
    result = gd.condense(graph)
    small, small_seconds = search(result, graph, candidates)
    whole, whole_seconds = search(graph, graph, candidates)
    print("condensed  whole")
    for settings, on_small, on_whole in zip(candidates, small, whole, strict=True):
        print(f"{on_small:9.1%} {on_whole:6.1%}  {settings}")
    correlation = spearmanr(small, whole).statistic
    print(f"Spearman rank correlation: {correlation:.2f}")
    print(
        f"The condensed graph's choice scores {whole[small.argmax()]:.1%} on the whole graph, "
        f"whose best is {whole.max():.1%}."
    )
    print(f"Search time: {small_seconds:.1f} s condensed, {whole_seconds:.1f} s whole.")
    return correlation


if __name__ == "__main__":
    main(gd.read(sys.argv[1]) if len(sys.argv) > 1 else community_graph(3000, 12000))
