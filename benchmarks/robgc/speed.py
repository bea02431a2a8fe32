"""Processor time of the published methods, and the memory of one RobGC round.

python -m benchmarks.robgc.speed cora     # seconds, to set beside the authors' program
python -m benchmarks.robgc.speed arxiv    # one round on a generated graph of that size
"""

import argparse
import resource
from functools import partial

import numpy as np
import torch

import graphdecant as gd
from benchmarks.timing import timed
from graphdecant.condensers.random import RandomSample
from graphdecant.denoisers.robgc import RobGC
from graphdecant.pipeline.allocation import Allocation
from graphdecant.preprocessing.task import Task
from graphdecant.synthetic import community_arrays, community_graph


def cora():
    from benchmarks.robgc.cells import noisy_graph
    from benchmarks.robgc.timing import stage_seconds
    from graphdecant.condensers.gcond import GCond

    print(f"20 × 20 search: {stage_seconds('cora', 0)['search']:.3f} s")
    graph = noisy_graph("cora", "random", 100, 0)
    methods = {name: name for name in ("gcond", "gcdm", "gcem")}
    for name, method in (methods | {"gcond, GCN relay": GCond(relay="gcn")}).items():
        _, spent = timed(
            partial(gd.condense, graph, 70, method=method, denoiser="robgc", inductive=True)
        )
        print(f"{name} with robgc: {spent:.1f} s")


def arxiv():
    """The whole graph is denoised, not only its training nodes."""
    gd.condense(community_graph(), method="random", denoiser="robgc")  # loads Numba's code
    task = Task.build(gd.Graph(**community_arrays(169_343, 1_166_243, 128, 40)))
    labels = Allocation(
        np.bincount(task.graph.y[task.graph.train_mask]), 454, "proportional"
    ).labels(454)
    sampler, denoiser = RandomSample(), RobGC()
    snapshot = sampler.snapshot(sampler.step(sampler.start(task, labels), task), task)
    _, spent = timed(lambda: denoiser.clean_task(denoiser.update({}, task, snapshot), task))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"one round: {spent:.1f} s; the process peaks at {peak:.2f} GiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", choices=["cora", "arxiv"])
    torch.set_num_threads(1)
    {"cora": cora, "arxiv": arxiv}[parser.parse_args().graph]()
