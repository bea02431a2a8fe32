"""The steps of the default denoiser on a relational graph, and what it keeps of them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from graphdecant._utils.types import State
from graphdecant.data.graph import Graph
from graphdecant.denoisers.posterior.relational.profiles import Profiles
from graphdecant.denoisers.posterior.relational.selection import (
    CUTOFFS,
    Cutoffs,
    select_cutoffs,
    weighed,
    with_sets,
)
from graphdecant.denoisers.posterior.relational.trust import RelationalTrust, fit_relational_trust
from graphdecant.denoisers.posterior.trust import feature_classifier
from graphdecant.preprocessing.task import Task

NOISIER = 0.1


@dataclass(frozen=True)
class RelationalCleaner:
    trust: RelationalTrust
    cutoffs: Cutoffs

    @classmethod
    def fit(cls, task: Task) -> tuple[RelationalCleaner, Task]:
        """Also gives the task on the cleaned graphs."""
        strata = task.by_strata()
        trust, profiles = fit_relational_trust(strata.graph, *feature_classifier(strata), task.seed)
        cutoffs, clean = select_cutoffs(task, trust, profiles)
        return cls(trust, cutoffs), clean

    def apply(self, graph: Graph, device: torch.device) -> Graph:
        if not self.cutoffs:
            return graph
        odds = self.trust.log_odds(Profiles(graph, self.trust.encoder, device), list(self.cutoffs))
        sets = graph.edge_sets
        return with_sets(graph, {k: weighed(sets[k], odds[k], self.cutoffs[k]) for k in odds})

    def recalibrated(self, graph: Graph, device: torch.device) -> RelationalCleaner:
        """An edge set that is clearly noisier than the fitted one is weighed, and not leniently."""
        trust = self.trust.recalibrated(Profiles(graph, self.trust.encoder, device))
        cutoffs = dict(self.cutoffs)
        for place, model in trust.sets.items():
            if model.mixture.share > self.trust.sets[place].mixture.share + NOISIER:
                cutoffs[place] = max(cutoffs.get(place, CUTOFFS[0]), CUTOFFS[0])
        return RelationalCleaner(trust, cutoffs)

    def summary(self, graph: Graph) -> State:
        """The overall share counts none of the edges whose own share cannot be told."""
        sets = graph.edge_sets
        shares = {place: model.mixture.share for place, model in self.trust.sets.items()}
        random = sum(share * sets[place].num_edges for place, share in shares.items())
        by_set = [
            {
                "relation": list(one.relation),
                "random_looking_share": round(shares[place], 3) if place in shares else None,
                "weighed": place in self.cutoffs,
            }
            for place, one in enumerate(sets)
        ]
        total = np.sum([one.num_edges for one in sets]).clip(1)
        return {"random_looking_share": round(float(random / total), 3), "relations": by_set}

    def state(self) -> State:
        cutoffs = {str(place): cutoff for place, cutoff in self.cutoffs.items()}
        return {"trust": self.trust.state(), "cutoffs": cutoffs}

    @classmethod
    def from_state(cls, state: State) -> RelationalCleaner:
        cutoffs = {int(place): cutoff for place, cutoff in state["cutoffs"].items()}
        return cls(RelationalTrust.from_state(state["trust"]), cutoffs)
