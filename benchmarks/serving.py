"""What a scorer costs, and how far it is from the batch (docs/serving.md).

python -m benchmarks.serving [ten] [add] [--models condensed auto] [--scale 1]
"""

import argparse
from functools import partial

import numpy as np
import polars as pl
import torch

import graphdecant as gd
from benchmarks.records import markdown
from benchmarks.shapes import SHAPES
from benchmarks.timing import timed
from graphdecant._ops.adjacency import normalised
from graphdecant._ops.tensors import csr_tensor, tensor

ARXIV = SHAPES["arxiv"]
ADDED, ROUNDS = 100, 7
REQUESTS = 101


def fitted(name, graph):
    """ "condensed" and "auto" are the two defaults; another name is that network, condensed."""
    if name == "auto":
        return gd.train(graph)
    result = gd.condense(graph, ARXIV.condensed)
    return gd.train(result, "auto" if name == "condensed" else name, validation=graph)


def described(name, model):
    members = [member.name for member in getattr(model.network, "members", ())]
    return f"{name} ({', '.join(dict.fromkeys(members)) or model.info['model']})"


def arrivals(graph):
    """The tables without the last nodes, and those with their edges, a hundred at a time."""
    first, ends = graph.num_nodes - ROUNDS * ADDED, graph.edge_index
    nodes = pl.DataFrame(graph.x).with_columns(id=graph.node_ids)
    edges = pl.DataFrame({"source": ends[0], "target": ends[1]})
    turns = (ends.max(0) - first) // ADDED
    parts = [
        {"nodes": nodes.slice(first + turn * ADDED, ADDED), "edges": edges.filter(turns == turn)}
        for turn in range(ROUNDS)
    ]
    return gd.read(nodes=nodes[:first], edges=edges.filter(turns < 0), directed=False), parts


def median_seconds(job, inputs):
    return float(np.median([timed(lambda own=own: job(own))[1] for own in inputs]))


def in_turns(scorers, rng):
    """Each one's median seconds for ten nodes. Taking turns, a busy machine slows all alike."""
    seconds = [
        [
            timed(partial(one.predict_proba, rng.integers(one.num_nodes, size=10)))[1]
            for one in scorers
        ]
        for _ in range(REQUESTS)
    ]
    return np.median(seconds, 0)


def ten_nodes(models, scale):
    graphs = [gd.Graph(**ARXIV.arrays(scale * size / ARXIV.nodes)) for size in (30_000, 300_000)]
    tables, rows, rng = list(map(arrivals, graphs)), [], np.random.default_rng(0)
    for name in models:
        fits = [fitted(name, graph) for graph in graphs]
        scorers = [model.prepare(own[0]) for model, own in zip(fits, tables, strict=True)]
        fresh = in_turns(scorers, rng)
        for scorer, (_, parts) in zip(scorers, tables, strict=True):
            scorer.add(**parts[0])
        for model, graph, *costs in zip(fits, graphs, fresh, in_turns(scorers, rng), strict=True):
            batch = timed(partial(model.predict_proba, graph))[1]
            figures = [f"{1000 * own:.2f} ({batch / own:,.0f}×)" for own in costs]
            rows.append([described(name, model), f"{graph.num_nodes:,}", f"{batch:.2f}", *figures])
    header = ["model", "nodes", "batch, s", "ten nodes, ms", "after an add, ms"]
    print(markdown(header, rows), end="\n\n", flush=True)


def adding(models, scale):
    graph = gd.Graph(**ARXIV.arrays(scale))
    step, x = csr_tensor(normalised(graph.adjacency)), tensor(graph.x)
    (before, parts), rows, units = arrivals(graph), [], []
    for name in models:
        model = fitted(name, graph)
        scorer, seconds = model.prepare(before), []

        def arrive(part, scorer=scorer):
            scorer.add(**part)
            scorer.predict_proba(part["nodes"]["id"].to_numpy())

        for part in parts:  # in turns, so that a busy machine slows both alike
            seconds.append([timed(partial(arrive, part))[1], timed(lambda: step @ x)[1]])
        units.append(unit := np.median(seconds, 0)[1])
        costs = np.array(seconds)[:, 0] / unit
        expected, batch = timed(partial(model.predict_proba, graph))
        explaining = median_seconds(scorer.explain, graph.node_ids[-3:])
        checked = np.r_[graph.node_ids[::200], graph.node_ids[-ROUNDS * ADDED :]]
        error = np.abs(scorer.predict_proba(checked) - expected[checked]).max()
        figures = f"{batch / unit:.1f}", f"{np.median(costs):.2f}", f"{max(costs):.2f}"
        rows.append([described(name, model), *figures, f"{error:.1e}", f"{explaining:.2f}"])
    edges = np.median([len(part["edges"]) for part in parts])
    print(
        f"{graph.num_nodes:,} nodes, P = {np.mean(units):.3f} s; {edges:,.0f} edges an addition\n"
    )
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
