"""The default denoiser on a graph with kinds of node, types of edge or direction."""
