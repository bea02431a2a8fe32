"""Time and memory of the main job, in units of one sparse product P (docs/benchmarks.md).

python -m benchmarks.speed [--scale 1] [--threads 1] [--shape arxiv]
"""

import argparse
import resource
import time

import torch

import graphdecant as gd
from benchmarks.records import markdown
from graphdecant.kernels.adjacency import normalised
from graphdecant.kernels.tensors import csr_tensor, tensor
from graphdecant.synthetic import community_arrays

# nodes, edges, features, classes, condensed nodes
SHAPES = {
    "arxiv": (169_343, 1_170_000, 128, 40, 454),
    "products": (2_400_000, 62_000_000, 100, 47, 470),
}


def timed(job, repeats):
    """The least wall time of several runs, and the last run's value."""
    seconds = []
    for _ in range(repeats):
        value, start = None, time.perf_counter()
        value = job()
        seconds.append(time.perf_counter() - start)
    return min(seconds), value


def product_seconds(graph, repeats):
    step, x = csr_tensor(normalised(graph.adjacency)), tensor(graph.x)
    return timed(lambda: step @ x, repeats)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="arxiv")
    parser.add_argument("--scale", type=float, default=1, help="times the nodes and the edges")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    nodes, edges, features, classes, size = SHAPES[options.shape]
    nodes, edges = round(nodes * options.scale), round(edges * options.scale)
    arrays = community_arrays(nodes, edges, features, classes)
    unit = product_seconds(gd.Graph(**arrays), options.repeats + 1)
    rows = []

    def report(name, job):
        seconds, value = timed(job, options.repeats)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        rows.append([name, f"{seconds:.2f}", f"{seconds / unit:.1f}", f"{peak:.2f}"])
        return value

    for denoiser in (None, "posterior"):
        for inductive in (True, False):
            result = report(
                f"condense, denoiser={denoiser}, inductive={inductive}",
                lambda d=denoiser, i=inductive: gd.condense(
                    gd.Graph(**arrays), size, denoiser=d, inductive=i
                ),
            )
    report("transform", lambda: result.transform(gd.Graph(**arrays)))
    print(f"{nodes:,} nodes, {edges:,} edges, {options.threads} thread(s), P = {unit:.3f} s\n")
    print(markdown(["job, from the raw arrays", "seconds", "P", "peak GiB so far"], rows))


if __name__ == "__main__":
    main()
