"""Whether the edges help: a linear model's validation score, by the task's default metric."""

from collections.abc import Callable

import scipy.sparse as sp

from graphdecant._ops.propagation import NO_HOPS
from graphdecant.data.graph import Graph
from graphdecant.denoisers.posterior.labels import label_hops
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.linear import Smoothing, fit_probe
from graphdecant.teachers.validation import Validator

TRIED_SETS = 12
"""Each takes two fits, so only the largest are tried."""


def usefulness(task: Task, denoised: Task) -> dict[str, float]:
    """On the features alone, the given edges and the denoised ones; and that of a constant."""
    hops = label_hops(task)
    found = {
        "features": _score(task, NO_HOPS),
        "raw": _score(task, hops),
        "denoised": _score(denoised, hops),
    }
    if task.target.task != "classification":
        nothing = 0 * fit_probe(task, hops).validation_logits
        found["guessing"] = Validator.of(task).plain_score(nothing)
    return found


def scores_by_set(task: Task) -> dict[int, dict[str, float]]:
    """By an edge set's position: with only its edges, and with only the others'."""
    sets = task.graph.edge_sets
    if len(sets) < 2:
        return {}
    hops, nothing = label_hops(task), sp.csr_array(task.graph.adjacency.shape, dtype="float32")

    def score(is_kept: Callable[[int], bool]) -> float:
        def emptied(graph: Graph) -> Graph:
            return graph.with_edge_sets(
                one if is_kept(place) else one.map(lambda _: nothing.copy())
                for place, one in enumerate(graph.edge_sets)
            )

        return _score(task.map_graphs(emptied), hops)

    largest = sorted(range(len(sets)), key=lambda place: -sets[place].num_edges)[:TRIED_SETS]
    return {k: {"score_alone": score(k.__eq__), "score_without": score(k.__ne__)} for k in largest}


def _score(task: Task, hops: Smoothing) -> float:
    """A float32 mean of all-correct nodes can land just above 1."""
    return min(Validator.of(task).plain_score(fit_probe(task, hops).validation_logits), 1.0)
