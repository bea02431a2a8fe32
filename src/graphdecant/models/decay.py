"""The default weight decay for a whole graph."""

import numpy as np
import scipy.sparse as sp

from graphdecant._ops.sparse import as_matrix, gcn_adjacency
from graphdecant._ops.tensors import tensor
from graphdecant.models.training_data import TrainingData

WIDE = 500
"""With fewer feature columns there is less to overfit, and the decay shrinks in proportion."""
LABELS_A_CLASS = 20


def default_decay(data: TrainingData) -> float:
    """As under a fixed prior, the decay follows the features' scale and fades as labels add up."""
    x = data.graph.x
    length = np.sqrt(np.square(x.data if sp.issparse(x) else x).sum(dtype=float) / x.shape[0])
    labels = max(len(data.train_idx), LABELS_A_CLASS * data.target.num_outputs)
    evenness = 1.0
    if data.target.task == "classification":  # under strong decay the largest class wins
        sizes = np.bincount(data.graph.y[data.train_idx])
        evenness = max(sizes.min() / sizes.max(), 0.1)
    decay = 0.7 * evenness * min(length, 4) * min(x.shape[1] / WIDE, 1) / labels
    return float(f"{min(decay, _pull(data) / 3):.2g}")


def _pull(data: TrainingData) -> float:
    """The median singular value of the loss's gradient in W for Â² X W, at W = 0.

    Decay on two layers penalises the nuclear norm of their product. It erases each direction that
    the labels pull on more weakly than it does, until one class is predicted everywhere.
    """
    graph, train_idx = data.graph, data.train_idx
    targets = data.target.columns(tensor(graph.y[train_idx])).numpy()
    residuals = np.zeros((graph.num_nodes, data.target.num_outputs), np.float32)
    residuals[train_idx] = (targets - targets.mean(0)) / len(train_idx)
    step = gcn_adjacency(graph.adjacency)
    values = np.linalg.svdvals((as_matrix(graph.x).T @ (step @ (step @ tensor(residuals)))).numpy())
    return float(values[(len(values) - 1) // 2])
