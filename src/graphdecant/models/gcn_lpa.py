"""GCN-LPA (Wang and Leskovec 2020): edge weights learned so that labels propagate rightly."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp
import torch
from torch_geometric.utils import softmax

from graphdecant._ops.adjacency import entry_rows, with_values
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.tensors import tensor
from graphdecant._utils.settings import require_counts, require_numbers
from graphdecant._utils.types import Features
from graphdecant.data.graph import Graph
from graphdecant.models.base import Forward
from graphdecant.models.gcn import GCN
from graphdecant.models.layers import Inputs, Noise, Weights, dropout
from graphdecant.models.learned_product import LearnedProduct
from graphdecant.models.lesson import Lesson

Step = Callable[[torch.Tensor], torch.Tensor]


@dataclass(frozen=True, kw_only=True)
class GCNLPA(GCN):
    """A GCN on the row softmax of one logit an edge, trained on CE + λ CE(propagated labels).

    Each epoch, a random half of the training labels propagates and the other half is scored. On
    another graph an edge is known again by its ends' features; a new edge has the logit 0.

    Attributes:
        rounds: of label propagation.
        label_weight: λ.
    """

    name = "gcn-lpa"
    rounds: int = 5
    label_weight: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(self, "rounds")
        require_numbers(self, "label_weight")

    def initial(self, lesson: Lesson, rng: np.random.Generator) -> dict[str, np.ndarray]:
        keys = np.sort(edge_keys(self.links(lesson.graph), lesson.graph.x))
        keys = keys[np.r_[True, keys[1:] != keys[:-1]]]  # np.unique hashes, 20 times slower
        return super().initial(lesson, rng) | {
            "edge_keys": keys,
            "edge_logits": np.zeros(len(keys)),
        }

    def bind(
        self, weights: Weights, graph: Graph, nodes: np.ndarray, device: torch.device
    ) -> Forward:
        learned = self._learned_step(weights, graph, device)
        return self._convolve(weights, graph, nodes, device, learned)

    def objective(self, weights: Weights, lesson: Lesson) -> Forward:
        graph, device = lesson.graph, lesson.device
        learned = self._learned_step(weights, graph, device)
        forward = self._convolve(weights, graph, lesson.taught, device, learned)
        taught = tensor(lesson.taught, device)
        labels = tensor(graph.y[lesson.taught].astype(np.int64), device)
        known = torch.eye(lesson.num_classes, device=device)[labels]

        def run(noise: Noise) -> torch.Tensor:
            assert noise is not None
            shown = tensor(noise.random(len(taught)) < 0.5, device)
            step, mass = learned(), known.new_zeros(graph.num_nodes, lesson.num_classes)
            for _ in range(self.rounds):
                mass = step(mass.index_copy(0, taught[shown], known[shown]))
            arrived = (mass[taught[~shown]] + 1e-3).log()
            misfit = torch.nn.functional.cross_entropy(arrived, labels[~shown], reduction="sum")
            return lesson.loss(forward.run(noise)) + self.label_weight * misfit / max(
                len(arrived), 1
            )

        return Forward(run, forward.work)

    def decays(self, name: str) -> bool:
        return name != "edge_logits"

    def _convolve(
        self,
        weights: Weights,
        graph: Graph,
        nodes: np.ndarray,
        device: torch.device,
        learned: Callable[[], Step],
    ) -> Forward:
        inputs = Inputs(graph.x, np.arange(graph.num_nodes), device, self.input_dropout)
        rows = tensor(nodes, device)

        def run(noise: Noise) -> torch.Tensor:
            step = learned()
            hidden = (step(inputs.times(weights["first"], noise)) + weights["first_bias"]).relu_()
            logits = step(dropout(hidden, self.dropout, noise) @ weights["second"])
            return logits.index_select(0, rows) + weights["second_bias"]

        return Forward(run, inputs.work + graph.adjacency.nnz)

    def _learned_step(
        self, weights: Weights, graph: Graph, device: torch.device
    ) -> Callable[[], Step]:
        """A function for the product with the matrix that the current logits give."""
        links = self.links(graph)
        stored, keys = weights["edge_keys"].cpu().numpy(), edge_keys(links, graph.x)
        order = np.argsort(keys)  # a search for sorted keys stays in cache
        found = np.empty_like(order)
        found[order] = np.searchsorted(stored, keys[order]).clip(max=len(stored) - 1)
        places, seen = tensor(found, device), tensor(stored[found] == keys, device)
        product = LearnedProduct(links, device)
        given, rows = product.pattern.values.log(), tensor(entry_rows(links), device).long()

        def learned() -> Step:
            logits = weights["edge_logits"].index_select(0, places) * seen + given
            values = softmax(logits, rows, num_nodes=graph.num_nodes)
            return partial(product, values)

        return learned


def edge_keys(links: sp.csr_array, x: Features) -> np.ndarray:
    """For each stored entry, a 64-bit hash of its two ends' features, rounded to bfloat16."""
    factors = np.random.PCG64(0).random_raw(x.shape[1] + 1) | np.uint64(1)
    hashes = np.empty(x.shape[0], np.uint64)
    for block in row_blocks(x.shape[0], x.shape[1] // 8):
        rows = sp.csr_array(x[block])
        rounded = (rows.data.view(np.uint32).astype(np.uint64) + 0x8000 >> 16) * (rows.data != 0)
        hashes[block] = with_values(rows, rounded) @ factors[1:]
    return (hashes[entry_rows(links)] * factors[0] + hashes[links.indices]).view(np.int64)
