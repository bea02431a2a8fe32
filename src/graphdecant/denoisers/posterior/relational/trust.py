"""Learning which edges of each edge set are real."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.logistic import Linear
from graphdecant._utils.openmp import single_threaded
from graphdecant._utils.types import State
from graphdecant.data.graph import Graph
from graphdecant.denoisers.posterior.edges import FITTED_EDGES
from graphdecant.denoisers.posterior.mixture import Mixture
from graphdecant.denoisers.posterior.relational.coupling import Coupling
from graphdecant.denoisers.posterior.relational.profiles import ProfileEncoder, Profiles
from graphdecant.denoisers.posterior.relational.signals import Ends, PairSignals, Signals
from graphdecant.denoisers.posterior.signals import degree_unit

MIN_EDGES = 50
MIN_SAMPLE = 3000
"""The edge sets share `FITTED_EDGES`, but none gets fewer than this."""
COUPLED = 3
"""The coupling has far more coefficients than a mixture, and reads this many times the edges."""
SWAP_LEAD = 0.1
"""Degrees expose uniform noise, so that mixture is kept unless the other finds this much more."""


@dataclass(frozen=True)
class SetModel:
    """One edge set as a mixture of real edges and random pairs of the same kinds.

    Those pairs are drawn uniformly, or by swapping the ends of edges, whichever explains more.
    """

    coupling: Coupling
    mixture: Mixture
    mean_degrees: list[float]

    def signals(self, pairs: PairSignals, ends: Ends, *, joined: bool = True) -> Signals:
        """By name, in the order of the mixture's weights. Pairs not `joined` are in no relation."""
        units = list(map(degree_unit, self.mean_degrees, pairs.mean_degrees))
        return pairs(ends, ends[::-1] if joined else None, self.coupling, units)

    def log_odds(self, pairs: PairSignals, ends: Ends) -> torch.Tensor:
        """That these edges are real."""

        def judged(block: slice) -> torch.Tensor:
            signals = self.signals(pairs, [nodes[block] for nodes in ends])
            return self.mixture.log_odds(stacked(signals))

        return map_blocks(judged, row_blocks(len(ends[0]), 2 * pairs.row_width, pairs.device))

    def state(self) -> State:
        return vars(self) | {"coupling": vars(self.coupling), "mixture": vars(self.mixture)}

    @classmethod
    def from_state(cls, state: State) -> SetModel:
        parts = Coupling(**state["coupling"]), Mixture(**state["mixture"])
        return cls(*parts, state["mean_degrees"])


@dataclass(frozen=True)
class RelationalTrust:
    """`sets` has a model for each place in `graph.edge_sets` whose edges can be told from random
    pairs with the same degrees."""

    encoder: ProfileEncoder
    sets: dict[int, SetModel]

    @single_threaded()
    def log_odds(
        self, profiles: Profiles, places: list[int] | None = None
    ) -> dict[int, torch.Tensor]:
        """For these edge sets, or all that have a model, in the order of their `edge_list`."""
        sets = profiles.graph.edge_sets
        return {
            k: self.sets[k].log_odds(PairSignals(profiles, sets[k]), sets[k].edge_list()[:2])
            for k in _by_kinds(profiles.graph)
            if k in (self.sets if places is None else places)
        }

    def recalibrated(self, profiles: Profiles) -> RelationalTrust:
        """With the shares of another graph, where they can be told."""
        sets = dict(self.sets)
        for place, found in _fit_sets(profiles, 0).items():
            if own := sets.get(place):
                sets[place] = replace(own, mixture=replace(own.mixture, share=found.mixture.share))
        return replace(self, sets=sets)

    def state(self) -> State:
        sets = {str(place): model.state() for place, model in self.sets.items()}
        return {"encoder": vars(self.encoder), "sets": sets}

    @classmethod
    def from_state(cls, state: State) -> RelationalTrust:
        sets = {int(place): SetModel.from_state(model) for place, model in state["sets"].items()}
        return cls(ProfileEncoder(**state["encoder"]), sets)


@single_threaded()
def fit_relational_trust(
    graph: Graph, classifier: Linear, logits: torch.Tensor, seed: int
) -> tuple[RelationalTrust, Profiles]:
    """Fit to a graph, given a classifier of its features and that classifier's unseen logits."""
    encoder = ProfileEncoder.fit(graph, classifier, logits, seed)
    profiles = Profiles(graph, encoder, logits.device, logits)
    return RelationalTrust(encoder, _fit_sets(profiles, seed)), profiles


def _fit_sets(profiles: Profiles, seed: int) -> dict[int, SetModel]:
    sets = profiles.graph.edge_sets
    size = max(FITTED_EDGES // max(len(sets), 2), MIN_SAMPLE)
    # Streams of their own: noise that was drawn with the same seed must not be drawn again here.
    rngs = np.random.default_rng(seed).spawn(len(sets))
    found = {k: _fit_set(profiles, k, size, rngs[k]) for k in _by_kinds(profiles.graph)}
    return {place: model for place in range(len(sets)) if (model := found[place])}


def _fit_set(
    profiles: Profiles, place: int, size: int, rng: np.random.Generator
) -> SetModel | None:
    edges = profiles.graph.edge_sets[place]
    if edges.num_edges < MIN_EDGES:
        return None
    pairs, matrix = PairSignals(profiles, edges), edges.outgoing
    entries = rng.choice(matrix.nnz, min(COUPLED * size, edges.num_edges), replace=False)
    drawn = np.stack([matrix.indptr.searchsorted(entries, "right") - 1, matrix.indices[entries]])
    coupling, sample = Coupling.fit(*pairs.sent(list(drawn))), list(drawn[:, :size])
    units = [mean + 1 for mean in pairs.mean_degrees]
    real = stacked(pairs(sample, sample[::-1], coupling, units))

    def against(ends: np.ndarray, partners: Ends | None) -> Mixture:
        return Mixture.fit(real, stacked(pairs(list(ends), partners, coupling, units)))

    first, second = (drawn[:, rng.integers(len(entries), size=size)] for _ in range(2))
    free = _are_free(profiles.graph, first[0], second[1])
    first, second = first[:, free], second[:, free]
    swapped = against(np.stack([first[0], second[1]]), [first[1], second[0]])
    overfitted = 0.5 + 0.5 * (len(real) / real.shape[1]) ** 0.5
    if swapped.is_blind or swapped.separation < overfitted:
        return None
    uniform = against(random_pairs(profiles, pairs.kinds, size, rng), None)
    mixture = swapped if swapped.share > uniform.share + SWAP_LEAD else uniform
    return SetModel(coupling, mixture, pairs.mean_degrees)


def random_pairs(
    profiles: Profiles, kinds: list[int], count: int, rng: np.random.Generator
) -> np.ndarray:
    """2 × up to `count` uniformly drawn pairs of these kinds that no relation joins."""
    ends = np.stack([rng.choice(profiles.members[kind], count) for kind in kinds])
    return ends[:, _are_free(profiles.graph, *ends)]


def _are_free(graph: Graph, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return (sources != targets) & (graph.adjacency[sources, targets] == 0)


def _by_kinds(graph: Graph) -> list[int]:
    """The edge sets, with those between the same kinds together, since they share tables."""
    kinds = [sorted(one.relation[::2]) for one in graph.edge_sets]
    return sorted(range(len(kinds)), key=kinds.__getitem__)


def stacked(signals: Signals) -> torch.Tensor:
    return torch.stack(list(signals.values()))
