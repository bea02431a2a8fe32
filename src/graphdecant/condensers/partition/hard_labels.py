"""Making a small graph's hard labels say what its soft ones say."""

from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from graphdecant._ops.adam import Adam
from graphdecant._ops.adjacency import induced_subgraph
from graphdecant._ops.sparse import gcn_adjacency
from graphdecant._ops.tensors import tensor
from graphdecant.condensers.partition.prototypes import Pool, SmallGraph
from graphdecant.condensers.partition.wiring import MATCHED_AT_ONCE

MARGIN = 1.0
"""In calibrated logits. Much more would empty the borders, where soft labels say most."""
STEPS, RATE = 40, 0.03
"""The rate is a share of the features' spread, so no node moves much further than that spread."""


def in_class_order(small: SmallGraph, labels: np.ndarray) -> SmallGraph:
    """The nodes reordered so that the hard `labels` agree with the soft ones as far as they can."""
    order = class_order(small.logits.cpu().numpy(), labels)
    adjacency = induced_subgraph(small.adjacency, order)
    return replace(small, adjacency=adjacency, x=small.x[order], logits=small.logits[order])


def class_order(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each of the `labels`, the row of `logits` that takes it."""
    order, parts = np.arange(len(labels)), 1 + len(labels) // MATCHED_AT_ONCE
    for nodes in (np.arange(part, len(labels), parts) for part in range(parts)):
        order[nodes] = nodes[linear_sum_assignment(-logits[nodes][:, labels[nodes]].T)[1]]
    return order


@torch.enable_grad()
def with_margin(small: SmallGraph, pool: Pool, labels: np.ndarray) -> SmallGraph:
    """The nodes nearest the probe's borders, moved to one margin inside their class.

    A network that trains on hard labels draws its border midway between the nearest nodes.
    """
    probe, device = pool.teacher.probe, small.x.device
    inverse_temperature = pool.validator.inverse_temperature(probe.validation_logits)
    weight, step = pool.basis.T @ probe.model.weight[:, 0], gcn_adjacency(small.adjacency, device)
    x, y = small.x.clone().requires_grad_(), tensor(labels, device)[:, None]
    optimiser = Adam([x], RATE * float(small.x.std(correction=0)))
    for _ in range(STEPS):
        logits = inverse_temperature * (step @ (step @ x) @ weight + probe.model.bias)
        optimiser.zero_grad()
        (MARGIN + logits - logits.gather(1, y)).scatter(1, y, 0).relu().square().sum().backward()
        optimiser.step()
    x = x.detach()
    logits = pool.teacher.small_graph_logits(small.adjacency, x @ pool.basis.T)
    return replace(small, x=x, logits=logits)
