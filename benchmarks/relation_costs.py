"""The time to build a graph from the same edges, by the number of their types.

python -m benchmarks.relation_costs
"""

from functools import partial

import numpy as np

import graphdecant as gd
from benchmarks.timing import timed

NODES, EDGES = 100_000, 1_000_000


def main():
    rng = np.random.default_rng(0)
    ends, x = rng.integers(0, NODES, (2, EDGES)), np.ones((NODES, 1), np.float32)
    print(f"{NODES:,} nodes and {EDGES:,} edges; CPU seconds, best of 3")
    for count in (1, 8, 200):
        types, found = rng.integers(0, count, EDGES) if count > 1 else None, []
        for directed in (False, True):
            build = partial(gd.Graph, ends, x, edge_type=types, directed=directed)
            found.append(min(timed(build)[1] for _ in range(3)))
        print("{:>3} types: {:.2f} undirected, {:.2f} directed".format(count, *found))


if __name__ == "__main__":
    main()
