"""Wu et al. (2019), "Adversarial Examples on Graph Data: Deep Insights into Attack and Defense"."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._ops.adjacency import edge_list, from_upper_triangle
from graphdecant._ops.blocks import map_rows
from graphdecant._ops.decomposition import l2_normalise
from graphdecant._ops.pairs import NodePairs, sparse_pair_dots
from graphdecant._ops.tensors import CPU, auto_format, tensor, to_csr
from graphdecant._utils.errors import InputError
from graphdecant._utils.settings import require_numbers
from graphdecant._utils.types import Features, State
from graphdecant.data.graph import Graph
from graphdecant.denoisers.tuned import Tuned
from graphdecant.preprocessing.task import Task

THRESHOLDS = {"jaccard": (0.01, 0.02, 0.03, 0.04, 0.05, 0.1), "cosine": (0.01, 0.1, 0.2, 0.4, 0.6)}


@dataclass(frozen=True)
class Jaccard(Tuned):
    """Delete the edges whose ends have a similarity below `threshold`.

    Attributes:
        threshold: chosen on validation by default.
        measure: "jaccard", the share of non-zero features that two nodes have in common, or
            "cosine". By default it is "cosine" where most features are non-zero, since Jaccard's
            measure would then be near 1 for every pair.
    """

    name = "jaccard"
    setting = "threshold"

    threshold: float | None = None
    measure: str | None = None

    def __post_init__(self) -> None:
        require_numbers(self, "threshold", most=1)
        if self.measure not in (None, *THRESHOLDS):
            raise InputError(f"measure is {self.measure!r}; choose from {', '.join(THRESHOLDS)}")

    def warm_up(self, task: Task) -> State:
        x = task.graph.x
        measure = self.measure or ("jaccard" if 2 * (x != 0).sum() < np.prod(x.shape) else "cosine")
        state = Tuned.warm_up(Jaccard(self.threshold, measure), task)
        return {"summary": state["summary"] | {"measure": measure}}

    def apply(self, state: State, graph: Graph, device: torch.device) -> Graph:
        return Tuned.apply(Jaccard(**state["summary"]), state, graph, device)

    def choices(self, task: Task) -> tuple[float, ...]:
        return THRESHOLDS[str(self.measure)]

    def cleaner(
        self, graph: Graph, largest: float, device: torch.device
    ) -> Callable[[float], sp.csr_array]:
        rows, columns, weights = edge_list(graph.adjacency)
        measure = jaccard if self.measure == "jaccard" else partial(cosine, device=device)
        similarity = measure(graph.x, rows, columns)
        return lambda least: from_upper_triangle(
            rows, columns, weights * (similarity >= np.float32(least)), graph.num_nodes
        )


def jaccard(x: Features, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Two empty rows score 0."""
    present = (to_csr(x) != 0).astype(np.float32)
    shared, sizes = sparse_pair_dots(present, rows, columns), present.sum(1)
    return shared / np.maximum(sizes[rows] + sizes[columns] - shared, 1)


def cosine(
    x: Features, rows: np.ndarray, columns: np.ndarray, device: torch.device = CPU
) -> np.ndarray:
    x = auto_format(x)
    if isinstance(x, np.ndarray):
        unit = l2_normalise(tensor(x, device))

        def dots(block: slice) -> torch.Tensor:
            pairs = NodePairs(rows[block], columns[block], device)
            return pairs.dots(*pairs.sides(unit))

        return map_rows(dots, len(rows), x.shape[1], device).cpu().numpy()
    lengths = np.sqrt((x * x).sum(1)).clip(1e-12)
    return sparse_pair_dots(x, rows, columns) / lengths[rows] / lengths[columns]
