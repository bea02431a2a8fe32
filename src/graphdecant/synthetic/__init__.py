"""Generated graphs, and noise to add to any graph."""

from graphdecant.synthetic.communities import community_arrays, community_graph

__all__ = ["community_arrays", "community_graph"]
