"""What a scorer costs, and how far it is from the batch (docs/serving.md).

python -m benchmarks.serving [ten] [add] [--models condensed auto] [--scale 1]
"""

import argparse

import numpy as np
import torch

import graphdecant as gd
from benchmarks.records import markdown
from benchmarks.shapes import SHAPES
from benchmarks.timing import timed
from graphdecant._ops.adjacency import normalised
from graphdecant._ops.tensors import csr_tensor, tensor

ARXIV = SHAPES["arxiv"]
ADDED, ROUNDS = 100, 7


def fitted(name, graph):
    """ "condensed" and "auto" are the two defaults; another name is that network, condensed."""
    if name == "auto":
        return gd.train(graph)
    result = gd.condense(graph, ARXIV.condensed)
    return gd.train(result, "auto" if name == "condensed" else name, validation=graph)


def described(name, model):
    return name if name == model.info["model"] else f"{name} ({model.info['model']})"


def arrivals(graph):
    """The graph without its last nodes, and those with their edges, a hundred at a time."""
    first, ends = graph.num_nodes - ROUNDS * ADDED, graph.edge_index
    turns = (ends.max(0) - first) // ADDED
    parts = [
        (np.arange(ADDED) + first + turn * ADDED, ends[:, turns == turn]) for turn in range(ROUNDS)
    ]
    return graph.subgraph(np.arange(first)), parts


def median_seconds(job, inputs):
    return float(np.median([timed(lambda own=own: job(own))[1] for own in inputs]))


def ten_nodes(models, scale):
    graphs = [gd.Graph(**ARXIV.arrays(scale * n / ARXIV.nodes)) for n in (30_000, 300_000)]
    rows = []
    for name in models:
        for graph in graphs:
            model, rng = fitted(name, graph), np.random.default_rng(0)
            batch = timed(lambda m=model, g=graph: m.predict_proba(g))[1]
            before, parts = arrivals(graph)
            scorer, preparing = timed(lambda m=model, g=before: m.prepare(g))
            asked = rng.integers(before.num_nodes, size=(2, 101, 10))
            fresh = median_seconds(scorer.predict_proba, asked[0])
            scorer.add(graph.x[parts[0][0]], parts[0][1])
            stale = median_seconds(scorer.predict_proba, asked[1])
            figures = [f"{batch:.2f}", f"{preparing:.2f}"]
            figures += [f"{1000 * own:.2f} ({batch / own:,.0f}×)" for own in (fresh, stale)]
            rows.append([described(name, model), f"{graph.num_nodes:,}", *figures])
    header = ["model", "nodes", "batch, s", "prepare, s", "ten nodes, ms", "after an add, ms"]
    print(markdown(header, rows), flush=True)


def adding(models, scale):
    graph = gd.Graph(**ARXIV.arrays(scale))
    step, x = csr_tensor(normalised(graph.adjacency)), tensor(graph.x)
    unit = median_seconds(lambda _: step @ x, range(5))
    (before, parts), rows = arrivals(graph), []
    for name in models:
        model = fitted(name, graph)
        scorer = model.prepare(before)

        def arrive(part, scorer=scorer):
            scorer.add(graph.x[part[0]], part[1])
            scorer.predict_proba(part[0])

        costs = [timed(lambda own=part: arrive(own))[1] / unit for part in parts]
        expected, batch = timed(lambda m=model: m.predict_proba(graph))
        explaining = median_seconds(scorer.explain, parts[-1][0][:3])
        error = np.abs(scorer.predict_proba(graph.node_ids) - expected).max()
        figures = f"{batch / unit:.1f}", f"{np.median(costs):.2f}", f"{max(costs):.2f}"
        rows.append([described(name, model), *figures, f"{error:.1e}", f"{explaining:.2f}"])
    edges = np.median([part[1].shape[1] for part in parts])
    print(f"{graph.num_nodes:,} nodes, P = {unit:.3f} s; {edges:,.0f} edges an addition\n")
    header = ["model", "batch, P", "add and score, P", "worst, P", "largest error", "explain, s"]
    print(markdown(header, rows), flush=True)


def main():
    jobs = {"ten": ten_nodes, "add": adding}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(jobs), metavar="JOB")
    parser.add_argument("--models", nargs="+", default=["condensed", "auto"])
    parser.add_argument("--scale", type=float, default=1, help="times the nodes and the edges")
    options = parser.parse_args()
    torch.set_num_threads(1)
    for job in options.jobs:
        jobs[job](options.models, options.scale)


if __name__ == "__main__":
    main()
