"""PR-BCD draws, cached so that every method meets the same ones.

python -m benchmarks.attacks --datasets cora --rates 0.25 --seeds 5
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.protocol import PAPER_SIZES, protocol_graph
from graphdecant.io.atomic import replacing
from graphdecant.synthetic.noise import perturb

CACHE = Path(__file__).parent / "cache"


def attacked(name, rate, seed):
    """The protocol's graph after a global attack on a GCN that was trained on its clean form."""
    graph = protocol_graph(name, seed)
    path = CACHE / f"prbcd-{name}-{rate:g}-{seed}.npy"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        with replacing(path) as scratch:
            np.save(scratch, perturb(graph, "prbcd", rate, seed).edge_index)
    return graph.replace(edge_index=np.load(path))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", default=list(PAPER_SIZES))
    parser.add_argument("--rates", nargs="+", type=float, default=[0.25])
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    for seed in range(options.seeds):
        for name in options.datasets:
            for rate in options.rates:
                print(name, rate, seed, attacked(name, rate, seed), flush=True)
