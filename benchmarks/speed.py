"""Time and memory of the main job, in units of one sparse product P (docs/scale.md).

python -m benchmarks.speed [--shape arxiv] [--scale 1] [--threads 1] [--device cpu] [--default]
"""

import argparse
import resource
import time

import torch

import graphdecant as gd
from benchmarks.records import markdown
from benchmarks.shapes import SHAPES
from graphdecant._ops.adjacency import normalised
from graphdecant._ops.tensors import csr_tensor, tensor


def best_time(job, repeats):
    """The least wall time of several runs, and the last run's value."""
    seconds = []
    for _ in range(repeats):
        value, start = None, time.perf_counter()
        value = job()
        seconds.append(time.perf_counter() - start)
    return min(seconds), value


def product_seconds(graph, repeats):
    step, x = csr_tensor(normalised(graph.adjacency)), tensor(graph.x)
    return best_time(lambda: step @ x, repeats)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="arxiv")
    parser.add_argument("--scale", type=float, default=1, help="times the nodes and the edges")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--default", action="store_true", help="only condense with the defaults")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    shape, device = SHAPES[options.shape], options.device
    arrays = shape.arrays(options.scale)
    unit = product_seconds(gd.Graph(**arrays), options.repeats + 1)
    rows = []

    def report(name, job):
        seconds, value = best_time(job, options.repeats)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        rows.append([name, f"{seconds:.2f}", f"{seconds / unit:.1f}", f"{peak:.2f}"])
        return value

    variants = [(None, True), (None, False), ("posterior", True), ("posterior", False)]
    for denoiser, inductive in variants[3 * options.default :]:
        result = report(
            f"condense, denoiser={denoiser}, inductive={inductive}",
            lambda d=denoiser, i=inductive: gd.condense(
                gd.Graph(**arrays), shape.condensed, denoiser=d, inductive=i, device=device
            ),
        )
    if not options.default:
        report("transform", lambda: result.transform(gd.Graph(**arrays), device=device))
    nodes, edges = len(arrays["x"]), arrays["edge_index"].shape[1]
    print(f"{nodes:,} nodes, {edges:,} edges, {options.threads} thread(s), P = {unit:.3f} s\n")
    print(markdown(["job, from the raw arrays", "seconds", "P", "peak GiB so far"], rows))


if __name__ == "__main__":
    main()
