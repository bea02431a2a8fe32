"""The steps of the default denoiser, in order."""

from dataclasses import dataclass, replace

import scipy.sparse as sp
import torch

from graphdecant.denoisers.base import Denoiser
from graphdecant.denoisers.posterior.dial import Dial, set_dial
from graphdecant.denoisers.posterior.labels import mend_labels
from graphdecant.denoisers.posterior.signals import Nodes
from graphdecant.denoisers.posterior.trust import Edges, TrustModel, fit_trust
from graphdecant.graph import Graph
from graphdecant.io.decant import State
from graphdecant.kernels.logistic import Linear
from graphdecant.kernels.smoothing import NO_HOPS
from graphdecant.probes.judge import Judge
from graphdecant.probes.linear import cross_fitted_logits, features_of, fit_probe
from graphdecant.settings import require_flags
from graphdecant.task import Task


@dataclass(frozen=True)
class Findings:
    """All that one fit learns. `edges` are those of the task's own graph."""

    model: TrustModel
    dial: Dial
    edges: Edges
    reweighted: Task


def examine(task: Task) -> Findings:
    """Fit the trust model on the training graph, then set the dial on the validation graph."""
    judge, alone = Judge.of(task), fit_probe(task, NO_HOPS)
    sharpness = judge.sharpness(alone.validation_logits)
    classifier = Linear(alone.model.weight * sharpness, alone.model.bias * sharpness)
    unseen_logits = cross_fitted_logits(task, alone, NO_HOPS) * sharpness
    model, edges = fit_trust(task.graph, classifier, unseen_logits, task.seed)
    held_out = edges
    if task.validation is not task.graph:
        held_out = Edges.judged(task.validation, model, task.device)

    def reweighted(dial: Dial) -> Task:
        def reweigh(graph: Graph) -> Graph:
            return _joined(graph, dial.adjacency(edges if graph is task.graph else held_out))

        return task.map_graphs(reweigh)

    trusting = reweighted(Dial(given=0.0).calibrated(held_out))
    x = features_of(task, task.validation)
    dial = set_dial(held_out, [alone.logits(x), fit_probe(trusting).logits(x)], judge)
    return Findings(model, dial, edges, reweighted(dial))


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
            found = examine(task)
            clean, mended = found.reweighted, 0
            if self.mend_labels:
                clean, mended = mend_labels(clean)
            if mended:
                task.note(f"{mended} training labels looked wrong and were model-labelled instead.")
            summary = {
                "random_looking_share": round(found.model.final.share, 3),
                "edge_gain": found.dial.gain,
                "feature_neighbour_weight": found.dial.neighbours,
                "mended_labels": mended,
            }
            return {
                "trust": found.model.state(),
                "dial": vars(found.dial),
                "summary": summary,
            }, clean

        return task.cached(self, fit)

    def apply(self, state: State, graph: Graph, device: torch.device) -> Graph:
        edges = Edges.judged(graph, TrustModel.from_state(state["trust"]), device)
        return _joined(graph, Dial(**state["dial"]).adjacency(edges))

    def apply_unweighted(self, state: State, graph: Graph, device: torch.device) -> Graph:
        edges = Edges.judged(graph, TrustModel.from_state(state["trust"]), device)
        return _joined(graph, Dial(**state["dial"]).hard_adjacency(edges))

    def recalibrated(self, state: State, graph: Graph, device: torch.device) -> State:
        model, dial = TrustModel.from_state(state["trust"]), Dial(**state["dial"])
        refitted = Edges(graph, Nodes(graph, model.lens, device))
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
