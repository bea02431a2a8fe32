"""One edge set under its fitted model, for reports."""

from functools import cached_property

import numpy as np
import torch

from graphdecant.denoisers.posterior.relational.profiles import Profiles
from graphdecant.denoisers.posterior.relational.signals import PairSignals
from graphdecant.denoisers.posterior.relational.trust import SetModel, random_pairs, stacked

GROUPS = {
    "common": "common",
    "degree": "degrees",
    "class": "classes",
    "coupling": "features",
    "shared features": "features",
}
"""By a word in a signal's name. The other signals are of the "neighbourhoods"."""


class JudgedSet:
    """It holds the tables of its two kinds, so let go of it before the next is made."""

    def __init__(self, profiles: Profiles, place: int, model: SetModel) -> None:
        self.profiles, self.edges, self.model = profiles, profiles.graph.edge_sets[place], model
        self.mixture, self._pairs = model.mixture, PairSignals(profiles, self.edges)

    @cached_property
    def log_odds(self) -> torch.Tensor:
        """In the order of `edge_list`."""
        return self.model.log_odds(self._pairs, self.edges.edge_list()[:2])

    @property
    def groups(self) -> list[str]:
        """What each signal reads."""
        names = self.model.signals(self._pairs, [np.zeros(0, np.int32)] * 2)
        return [next((GROUPS[w] for w in GROUPS if w in name), "neighbourhoods") for name in names]

    def signals(self, sources: np.ndarray, targets: np.ndarray, joined: bool) -> torch.Tensor:
        """signals × pairs: of edges if `joined`, else of pairs that no relation joins."""
        return stacked(self.model.signals(self._pairs, (sources, targets), joined=joined))

    def random_pairs(self, count: int, seed: int) -> np.ndarray:
        rng = np.random.default_rng(seed).spawn(1)[0]
        return random_pairs(self.profiles, self._pairs.kinds, count, rng)
