"""Generated graphs on which no model of smoothed features alone does well, and hard noise."""

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

import graphdecant as gd
from graphdecant.synthetic import community_arrays


def weak_features(seed=0):
    """Features that say little until they are averaged over the neighbours."""
    return gd.Graph(**community_arrays(10_000, 70_000, 64, 8, separation=0.7, tail=1.6, seed=seed))


def contrast(seed=0):
    """The class is the direction in which a node differs most from its neighbours' mean."""
    rng = np.random.default_rng(seed)
    arrays = community_arrays(10_000, 40_000, 32, 40, homophily=0.9, separation=8, seed=seed)
    graph = gd.Graph(**arrays)
    mean = normalize(graph.adjacency, "l1") @ graph.x
    return graph.replace(y=((graph.x - mean) @ rng.standard_normal((32, 4))).argmax(1))


def with_look_alike_edges(graph, seed=0):
    """Half as many edges again, each to one of the five most alike nodes of other classes."""
    rng = np.random.default_rng(seed)
    sources = rng.integers(graph.num_nodes, size=graph.num_edges // 2)
    x, targets = sp.csr_array(normalize(graph.x)), []
    for part in np.array_split(sources, 1 + len(sources) // 500):
        cosines = (x @ x[part].toarray().T).T
        cosines[graph.y[part, None] == graph.y] = -np.inf
        nearest = np.argpartition(-cosines, 5)[:, :5]
        targets.append(nearest[np.arange(len(part)), rng.integers(5, size=len(part))])
    return graph.replace(edge_index=np.c_[graph.edge_index, [sources, np.concatenate(targets)]])
