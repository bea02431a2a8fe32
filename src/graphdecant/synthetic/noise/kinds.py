"""The kinds of noise, by name."""

from collections.abc import Callable
from math import isfinite
from numbers import Integral, Real

import numpy as np

from graphdecant._utils.errors import InputError
from graphdecant._utils.torch_state import default_torch_state
from graphdecant.data.graph import Graph
from graphdecant.data.provenance import has_structural_features
from graphdecant.preprocessing.task import require_graph
from graphdecant.synthetic.noise.edges import delete_edges, insert_edges
from graphdecant.synthetic.noise.nodes import flip_labels, flip_to_similar_labels, replace_features
from graphdecant.synthetic.noise.prbcd import attack

KINDS: dict[str, Callable[[Graph, float, np.random.Generator], Graph]] = {
    "random": insert_edges,
    "delete": delete_edges,
    "prbcd": attack,
    "labels": flip_labels,
    "similar-labels": flip_to_similar_labels,
    "features": replace_features,
}


@default_torch_state()
def perturb(graph: Graph, kind: str = "random", level: float = 0.2, seed: int = 0) -> Graph:
    """A noisy copy of `graph`, with the same nodes in the same order.

    Features that were derived from the edges are derived again from the noisy ones. Each
    relation gets its share of the noise, between nodes of its own kinds.

    Args:
        kind: what `level` is a share of, for a graph of E edges.
            "random" adds round(level × E) uniformly random new edges; `level` may exceed 1.
            "delete" removes round(level × E) edges.
            "prbcd" adds or removes up to ⌊level × E⌋ edges so as to mislead a GCN.
            "labels" moves that share of the training labels to any other class.
            "similar-labels" moves them to the class whose mean features are closest.
            "features" gives that share of the nodes the features of another node.

    >>> from graphdecant.synthetic import community_graph
    >>> graph = community_graph()
    >>> perturb(graph, "random", 1.0).num_edges == 2 * graph.num_edges
    True
    """
    require_graph(graph)
    if kind not in KINDS:
        raise InputError(f"kind is {kind!r}; choose from {', '.join(KINDS)}")
    if not isinstance(level, Real) or not isfinite(level) or level < 0:
        raise InputError(f"level is {level!r}; expected a share from 0, such as 0.2 for 20%")
    if level > 1 and kind != "random":
        raise InputError(f"level is {level!r}; {kind} takes a share from 0 to 1, 0.2 for 20%")
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed is {seed!r}; expected a whole number from 0")
    # Methods draw from default_rng(seed); under the same seed their samples would be the noise.
    rng = np.random.default_rng([int(seed), *b"perturb"])
    noisy = KINDS[kind](graph, float(level), rng) if level else graph
    if noisy.adjacency is graph.adjacency:
        return noisy
    if has_structural_features(graph) and (graph.is_scaled or graph.encoding is None):
        raise InputError(
            "this graph's features were derived from its edges, and would still show them without "
            "noise: perturb the graph before transform or to_pyg"
        )
    return noisy.rewired()
