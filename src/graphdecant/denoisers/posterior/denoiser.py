"""The steps of the default denoiser, in order."""

from dataclasses import dataclass, replace

import scipy.sparse as sp
import torch

from graphdecant._ops.tensors import CPU
from graphdecant._utils.settings import require_flags
from graphdecant._utils.types import State
from graphdecant.data.graph import Graph
from graphdecant.denoisers.base import Denoiser
from graphdecant.denoisers.growing import GrowingEdges
from graphdecant.denoisers.posterior.edges import PairModel, score_edges
from graphdecant.denoisers.posterior.growing import GrowingPosterior
from graphdecant.denoisers.posterior.growing_relations import GrowingRelations
from graphdecant.denoisers.posterior.labels import mend_labels
from graphdecant.denoisers.posterior.migration import migrated
from graphdecant.denoisers.posterior.relational.cleaning import RelationalCleaner
from graphdecant.denoisers.posterior.selection import select_weighting
from graphdecant.denoisers.posterior.signals import NodeSignals
from graphdecant.denoisers.posterior.trust import TrustModel, fit_task_trust
from graphdecant.denoisers.posterior.weighting import EdgeWeighting
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.linear import SEARCH_ROWS
from graphdecant.teachers.many_classes import with_classes_of, with_grouped_classes

PLENTY_OF_LABELS = 16 * SEARCH_ROWS
"""The features' classifier then sees too small a part of them for cross-fitting to matter."""


@dataclass(frozen=True)
class Posterior(Denoiser):
    """Treats the edges as a mixture of real ones and random pairs, and weighs each by its odds.

    Attributes:
        mend_labels: also replace training classes that are probably wrong, if validation gains.
    """

    name = "posterior"
    reads_relations = True
    mend_labels: bool = True

    def __post_init__(self) -> None:
        require_flags(self, "mend_labels")

    def warm_up(self, task: Task) -> State:
        return self._fit(task)[0]

    def clean_task(self, state: State, task: Task) -> Task:
        return self._fit(task)[1]

    def as_applied(self, task: Task) -> sp.csr_array | None:
        """The edges that `apply` would give the task's graph, if fitting has found just those."""
        _, clean, is_as_applied = self._fit(task)
        return clean.graph.adjacency if is_as_applied else None

    def _fit(self, task: Task) -> tuple[State, Task, bool]:
        def fit() -> tuple[State, Task, bool]:
            grouped = with_grouped_classes(task)
            if task.graph.is_relational:
                (state, found), is_as_applied = _fit_relations(grouped), False
            else:
                state, found, is_as_applied = _fit_edges(grouped, is_linear=grouped is not task)
            clean, mended = with_classes_of(task, found), 0
            mends = self.mend_labels and task.target.task == "classification"
            # Flips show among groups of classes too, where they are cheaper to look for.
            if mends and (clean is found or mend_labels(found)[1]):
                clean, mended = mend_labels(clean)
            if mended:
                task.note(f"{mended} training labels looked wrong and were model-labelled instead.")
            state["summary"]["mended_labels"] = mended
            return state, clean, is_as_applied

        return task.cached(self, fit)

    def apply(self, state: State, graph: Graph, device: torch.device) -> Graph:
        if "relations" in state:
            return RelationalCleaner.from_state(state["relations"]).apply(graph, device)
        model, weighting = _restored(state)
        edges = model.score(graph, device)
        return _adapted(weighting, model.pairs, edges.model).apply(graph, edges)

    def growing(self, state: State, graph: Graph) -> tuple[Graph, GrowingEdges | None]:
        if "relations" in state:
            return GrowingRelations.start(RelationalCleaner.from_state(state["relations"]), graph)
        if _restored(state)[0].encoder.mean_degree is None:
            return super().growing(state, graph)
        model, weighting = _restored(state)
        edges, around = model.score_fully(graph, CPU, keep_signals=True)
        weighting = _adapted(weighting, model.pairs, edges.model)
        growing = GrowingPosterior(model, weighting, edges, around)
        return weighting.apply(graph, edges), growing if growing.could_settle else None

    def has_faint_edges(self, state: State) -> bool:
        return "unweighted" in migrated(state)

    def apply_unweighted(self, state: State, graph: Graph, device: torch.device) -> Graph:
        if self.has_faint_edges(state):
            state = migrated(state)
            state = state | {"weighting": state["weighting"] | state["unweighted"]}
        return super().apply_unweighted(state, graph, device)

    def recalibrated(self, state: State, graph: Graph, device: torch.device) -> State:
        if "relations" in state:
            cleaner = RelationalCleaner.from_state(state["relations"])
            return state | {"relations": cleaner.recalibrated(graph, device).state()}
        model, weighting = _restored(state)
        found = score_edges(graph.adjacency, NodeSignals(graph, model.encoder, device))[0].model
        pairs = PairModel(
            replace(model.pairs.first, share=found.first.share),
            replace(model.pairs.final, share=found.final.share),
            model.pairs.same_class,
        )
        return migrated(state) | {
            "trust": replace(model, pairs=pairs).state(),
            "weighting": vars(_adapted(weighting, model.pairs, pairs)),
        }


def _fit_edges(task: Task, is_linear: bool) -> tuple[State, Task, bool]:
    cross_fit = task.graph.train_mask.sum() < PLENTY_OF_LABELS
    model, edges = fit_task_trust(task, cross_fit=cross_fit)[:2]
    is_as_applied = not cross_fit and model.stands(edges)
    weighting, clean = select_weighting(task, model, edges, is_linear)
    summary = {
        "random_looking_share": round(model.pairs.final.share, 3),
        "edge_gain": round(weighting.gain, 3),
        "feature_neighbour_weight": weighting.neighbours,
    }
    state = {"trust": model.state(), "weighting": vars(weighting), "summary": summary}
    return state, clean, is_as_applied


def _fit_relations(task: Task) -> tuple[State, Task]:
    cleaner, clean = RelationalCleaner.fit(task)
    return {"relations": cleaner.state(), "summary": cleaner.summary(task.graph)}, clean


def _restored(state: State) -> tuple[TrustModel, EdgeWeighting]:
    state = migrated(state)
    return TrustModel.from_state(state["trust"]), EdgeWeighting(**state["weighting"])


def _adapted(weighting: EdgeWeighting, fitted: PairModel, found: PairModel) -> EdgeWeighting:
    """A lenient cutoff suited the fitted graph, and does not suit a clearly noisier one."""
    is_noisier = found.final.share > fitted.final.share + 0.1
    return replace(weighting, cutoff=max(weighting.cutoff, 0.0)) if is_noisier else weighting
