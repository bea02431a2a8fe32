"""The default condenser's steps for a graph with several relations or kinds of node."""
