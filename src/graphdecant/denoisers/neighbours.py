"""What the denoisers that add edges share."""

import numpy as np
import torch

from graphdecant._ops.decomposition import l2_normalise, principal_directions
from graphdecant._ops.neighbours import EXACT_ROWS, nearest_neighbours
from graphdecant._ops.sparse import as_matrix
from graphdecant._ops.tensors import dense, tensor
from graphdecant._utils.types import Features
from graphdecant.data.graph import Graph

SEARCH_WIDTH = 128
EXACT_VALUES = 1 << 25


def typical_weight(graph: Graph) -> float:
    """The weight of an added edge: the median of the given ones, so 1 in an unweighted graph."""
    return float(np.median(graph.adjacency.data)) if graph.num_edges else 1.0


def search_rows(x: Features, device: torch.device) -> torch.Tensor:
    """Dense rows with the dot products of `x`: exactly on a small graph, else nearly."""
    count, width = x.shape
    if width <= SEARCH_WIDTH or (count <= EXACT_ROWS and count * width <= EXACT_VALUES):
        return tensor(dense(x), device)
    return as_matrix(x, device) @ principal_directions(x, SEARCH_WIDTH).to(device)


def nearest_by_cosine(rows: torch.Tensor, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `count` nearest other rows, best first, and their cosines."""
    indices, cosines = nearest_neighbours(l2_normalise(rows), count)
    return indices.cpu().numpy(), cosines.cpu().numpy()
