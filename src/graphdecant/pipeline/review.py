"""A reviewer's marks on the tables of an audit, taken back."""

from typing import Any

from graphdecant.data.graph import Graph
from graphdecant.data.review import restore
from graphdecant.preprocessing.task import Task, require_graph


def apply_review(graph: Graph, review: Any) -> Graph:
    """The graph with a reviewer's corrections. No step changes what they have settled.

    Args:
        review: the marked tables of an audit (docs/audit.md): a file, a frame, the name that
            `to_tables` was given, a list of those, or None.
    """
    require_graph(graph)
    if review is None:
        return graph
    from graphdecant.io.review.apply import reviewed  # Polars is slow to import

    return reviewed(graph, review)


def restore_task(clean: Task, given: Task) -> Task:
    """A denoised task with its settled labels and edges as given; itself if they all are."""
    graph = restore(clean.graph, given.graph)
    is_one = clean.validation is clean.graph
    validation = graph if is_one else restore(clean.validation, given.validation)
    is_same = graph is clean.graph and validation is clean.validation
    return clean if is_same else clean.on(graph, validation)
