"""The steps of the default denoiser, in order."""

from dataclasses import dataclass, replace

import scipy.sparse as sp
import torch

from graphdecant._ops.propagation import NO_HOPS
from graphdecant._utils.settings import require_flags
from graphdecant._utils.types import State
from graphdecant.data.graph import Graph
from graphdecant.denoisers.base import Denoiser
from graphdecant.denoisers.posterior.edges import Edges, score_edges
from graphdecant.denoisers.posterior.labels import mend_labels
from graphdecant.denoisers.posterior.signals import Nodes
from graphdecant.denoisers.posterior.trust import TrustModel, fit_task_trust
from graphdecant.denoisers.posterior.tuning import tune_weighting
from graphdecant.denoisers.posterior.weighting import EdgeWeighting
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.linear import fit_probe


def reweigh(task: Task, model: TrustModel, edges: Edges) -> tuple[EdgeWeighting, Task]:
    """The dial that validates best, and the task under it. `edges` are its own graph's."""
    held_out = edges if task.validation is task.graph else model.judge(task.validation, task.device)

    def under(dial: EdgeWeighting) -> Task:
        return task.map_graphs(
            lambda graph: _joined(graph, dial.adjacency(edges if graph is task.graph else held_out))
        )

    trusting = fit_probe(under(EdgeWeighting(given=0.0).calibrated(held_out)))
    dial = tune_weighting(task, held_out, [fit_probe(task, NO_HOPS).model, trusting.model])
    return dial, under(dial)


@dataclass(frozen=True)
class Posterior(Denoiser):
    """Treats the edges as a mixture of real ones and random pairs, and weighs each by its odds.

    Attributes:
        mend_labels: also replace training labels that are probably wrong, if validation gains.
    """

    name = "posterior"
    mend_labels: bool = True

    def __post_init__(self) -> None:
        require_flags(self, "mend_labels")

    def warm_up(self, task: Task) -> State:
        return self._fit(task)[0]

    def clean_task(self, state: State, task: Task) -> Task:
        return self._fit(task)[1]

    def _fit(self, task: Task) -> tuple[State, Task]:
        def fit() -> tuple[State, Task]:
            model, edges = fit_task_trust(task)[:2]
            dial, clean = reweigh(task, model, edges)
            del edges  # the labels need the room
            mended = 0
            if self.mend_labels:
                clean, mended = mend_labels(clean)
            if mended:
                task.note(f"{mended} training labels looked wrong and were model-labelled instead.")
            summary = {
                "random_looking_share": round(model.final.share, 3),
                "edge_gain": dial.gain,
                "feature_neighbour_weight": dial.neighbours,
                "mended_labels": mended,
            }
            return {
                "trust": model.state(),
                "dial": vars(dial),
                "summary": summary,
            }, clean

        return task.cached(self, fit)

    def apply(self, state: State, graph: Graph, device: torch.device) -> Graph:
        edges = TrustModel.from_state(state["trust"]).judge(graph, device)
        return _joined(graph, EdgeWeighting(**state["dial"]).adjacency(edges))

    def apply_unweighted(self, state: State, graph: Graph, device: torch.device) -> Graph:
        edges = TrustModel.from_state(state["trust"]).judge(graph, device)
        return _joined(graph, EdgeWeighting(**state["dial"]).hard_adjacency(edges))

    def recalibrated(self, state: State, graph: Graph, device: torch.device) -> State:
        model, dial = TrustModel.from_state(state["trust"]), EdgeWeighting(**state["dial"])
        refitted = score_edges(graph.adjacency, Nodes(graph, model.lens, device))[0]
        first, final = refitted.first, refitted.final
        if final.share > model.final.share + 0.1:  # trusting every edge suited a cleaner graph
            dial = replace(dial, cutoff=max(dial.cutoff, 0.0))
        model = TrustModel(
            model.lens,
            replace(model.first, share=first.share),
            replace(model.final, share=final.share),
        )
        return state | {"trust": model.state(), "dial": vars(dial)}


def _joined(graph: Graph, adjacency: sp.csr_array) -> Graph:
    """With self-loops listed as in a condensed graph, so that a mean over neighbours is defined."""
    return graph.derive(adjacency=adjacency, self_loops=True)
