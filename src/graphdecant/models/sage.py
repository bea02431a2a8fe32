"""GraphSAGE (Hamilton, Ying and Leskovec 2017) with the mean of all neighbours."""

from dataclasses import dataclass

import numpy as np
import torch

from graphdecant._ops.sparse import rows_times
from graphdecant.data.graph import Graph
from graphdecant.models.base import Architecture, Forward
from graphdecant.models.layers import (
    Hops,
    Inputs,
    Noise,
    Weights,
    dropout,
    fan_in,
    is_learning,
    multiply,
    perceptron,
)
from graphdecant.models.lesson import Lesson
from graphdecant.models.matrices import averaging, looped


@dataclass(frozen=True, kw_only=True)
class GraphSAGE(Architecture):
    """Two layers of M H W + b + H W_own, where M averages over a node's neighbours.

    Edge weights are not read. A node is its own neighbour only if the graph lists self-loops.
    """

    name = "sage"
    weighted = False

    def initial(self, lesson: Lesson, rng: np.random.Generator) -> dict[str, np.ndarray]:
        features, hidden, classes = lesson.graph.num_features, self.hidden, lesson.num_classes
        return perceptron(rng, features, hidden, classes) | {
            "first_own": fan_in(rng, features, features, hidden),
            "second_own": fan_in(rng, hidden, hidden, classes),
        }

    def bind(
        self, weights: Weights, graph: Graph, nodes: np.ndarray, device: torch.device
    ) -> Forward:
        links = looped(graph.adjacency) if graph.self_loops else graph.adjacency
        hops = Hops(averaging(links), nodes, 2, device)
        inner, outer = hops.steps
        around = Inputs(graph.x, hops.sources, device, self.input_dropout, (inner,))
        own = Inputs(graph.x, hops.levels[1], device, self.input_dropout)
        kept = hops.places(2, among=1)
        first_own, second_own, rate = weights["first_own"], weights["second_own"], self.dropout

        def run(noise: Noise) -> torch.Tensor:
            def first_layer(block: slice, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
                """What each node sends to its neighbours, and what the kept ones add themselves."""
                x = own.dropped(noise)
                rows += x @ first_own if is_learning(rows) else rows_times(x, block, first_own)
                hidden = dropout(rows.add_(weights["first_bias"]).relu_(), rate, noise)
                sent = hidden @ weights["second"]
                if len(kept) == x.shape[0]:
                    return sent, hidden @ second_own
                low, high = torch.searchsorted(kept, kept.new_tensor([block.start, block.stop]))
                mine = kept[low:high] - block.start
                added = hidden.index_select(0, mine) @ second_own
                return sent, torch.zeros_like(sent).index_copy_(0, mine, added)

            sent, added = around.times(weights["first"], noise, first_layer)

            def second_layer(block: slice, rows: torch.Tensor) -> torch.Tensor:
                return rows.add_(weights["second_bias"]).add_(added.index_select(0, kept[block]))

            return multiply(outer, sent, second_layer)

        return Forward(run, around.work + own.work)
