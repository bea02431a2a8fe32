"""Each hand-written kernel beside the library call that could replace it, on one thread.

python -m benchmarks.libraries [svd] [neighbours] [eigenvectors] [pairs]

"neighbours" also needs `pip install faiss-cpu usearch`.
"""

import sys
import warnings

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.linalg import lobpcg
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from benchmarks.protocol import published
from benchmarks.records import markdown
from benchmarks.shapes import SHAPES
from benchmarks.timing import timed
from graphdecant._ops.adjacency import normalised
from graphdecant._ops.decomposition import (
    SAMPLE_ROWS,
    eigenpairs,
    l2_normalise,
    principal_directions,
)
from graphdecant._ops.neighbours import nearest_neighbours
from graphdecant._ops.pairs import sparse_pair_dots
from graphdecant._ops.tensors import CPU, auto_format, csr_tensor, tensor
from graphdecant._ops.walks import within_hops
from graphdecant.condensers.gcem.subspace import largest_eigenpairs

OUR_STEPS = {
    "n_oversamples": 8,
    "n_iter": 2,
    "transpose": False,
    "power_iteration_normalizer": "QR",
}


def compare(case, jobs, quality, repeats=3):
    """A row for each job: its least processor time, and the `quality` of what it returns."""
    for name, job in jobs.items():
        runs = [timed(job) for _ in range(repeats)]
        yield [case, name, f"{min(seconds for _, seconds in runs):.3f}", quality(runs[0][0])]


def svd(rank=64):
    def rows(case, x):
        x = x[:: -(-x.shape[0] // SAMPLE_ROWS)]
        matrix = csr_tensor(x) if sp.issparse(x) else tensor(x)
        jobs = {
            "ours": lambda: principal_directions(x, rank).numpy(),
            "torch.svd_lowrank": lambda: torch.svd_lowrank(matrix, rank + 8)[2][:, :rank].numpy(),
            "scikit-learn": lambda: randomized_svd(x, rank, n_iter=2, random_state=0)[2].T,
            "scikit-learn, with our steps": lambda: randomized_svd(x.T, rank, **OUR_STEPS)[0],
        }
        return compare(case, jobs, lambda v: f"{((x @ v) ** 2).sum() / (x * x).sum():.1%} kept")

    for name in ("cora", "pubmed"):
        yield from rows(name, auto_format(published(name).x))
    yield from rows("arxiv-sized", SHAPES["arxiv"].arrays(1)["x"])


def neighbours(k=8):
    import faiss
    from usearch.index import Index

    faiss.omp_set_num_threads(1)

    def inverted_lists(x):
        index = faiss.index_factory(x.shape[1], f"IVF{len(x) // 256},Flat", 0)
        index.cp.niter, index.cp.max_points_per_centroid, index.nprobe = 4, 40, 4
        index.train(x)
        index.add(x)
        return index.search(x, k + 1)[1]

    def hnsw(x):
        index = Index(ndim=x.shape[1], metric="ip", connectivity=8, expansion_add=16)
        index.expansion_search = 16
        index.add(np.arange(len(x)), x, threads=1)
        return index.search(x, k + 1, threads=1).keys

    def rows(case, x):
        unit = l2_normalise(tensor(x @ principal_directions(x, 64).numpy()))
        exact = (unit[:1000] @ unit.T).topk(k + 1).indices[:, 1:, None].numpy()
        jobs = {
            "ours": lambda: nearest_neighbours(unit, k)[0].numpy(),
            "faiss, IVF": lambda: inverted_lists(unit.numpy()),
            "usearch, HNSW": lambda: hnsw(unit.numpy()),
        }

        def recall(found):
            return f"recall {(exact == found[:1000, None]).any(2).mean():.2f}"

        return compare(case, jobs, recall, repeats=1)

    yield from rows("pubmed", published("pubmed").x)
    yield from rows("arxiv-sized", SHAPES["arxiv"].arrays(1)["x"])


def eigenvectors(count=200):
    step = normalised(published("pubmed").adjacency)
    start = np.random.default_rng(0).standard_normal((step.shape[0], count), np.float32)
    jobs = {
        "ours": lambda: largest_eigenpairs(step, count, CPU),
        "SciPy's eigsh": lambda: eigenpairs(step, count, "LA"),
        "SciPy's lobpcg": lambda: lobpcg(step, start.copy(), tol=1e-3, maxiter=30),
    }

    def residual(found):
        values, vectors = found
        return f"residual {np.linalg.norm(step @ vectors - vectors * values, axis=0).max():.0e}"

    return compare(f"pubmed, {count} pairs", jobs, residual, repeats=1)


def pairs():
    graph = published("cora")
    x = auto_format(graph.x)
    found = within_hops(graph.adjacency, x, 3, 512)
    rows = np.repeat(np.arange(graph.num_nodes), np.diff(found.starts))
    jobs = {
        "ours, Numba": lambda: found.dots(x),
        "SciPy": lambda: sparse_pair_dots(x, rows, found.columns),
    }
    return compare(f"cora, {len(rows):,} sparse pairs", jobs, lambda dots: f"sum {dots.sum():.4g}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    threadpool_limits(1)
    warnings.filterwarnings("ignore", "Exited")  # lobpcg; the table shows its residual
    kernels = {kernel.__name__: kernel for kernel in (svd, neighbours, eigenvectors, pairs)}
    for name in sys.argv[1:] or kernels:
        table = markdown(["case", name, "seconds", "result"], list(kernels[name]()))
        print(f"{table}\n", flush=True)
