"""The graph, its target, its splits and the scores of predictions. It knows nothing of files."""
