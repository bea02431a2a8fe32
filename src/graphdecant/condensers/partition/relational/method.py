"""Sharing the nodes among the kinds, and the condenser's state."""

import numpy as np
import torch

from graphdecant._utils.errors import InputError
from graphdecant._utils.types import State
from graphdecant.condensers.partition.hard_labels import class_order
from graphdecant.condensers.partition.relational.prototypes import Pool
from graphdecant.data.target import Multilabel
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.validation import Validator

CONTEXT_SHARE = 0.4
"""Of the nodes, for the kinds without labels."""
UNREAD_SHARE = 0.1
"""Of what a kind would get if some useful path passed through it."""
NODES_AN_INPUT = 3, 12
"""Labelled nodes for each number that the teacher reads, if it is linear and if it is not."""
SMALLEST_CHOSEN, LARGEST_CHOSEN = 300, 3000


def choose_size(task: Task, least: int, most: int) -> int:
    """Enough labelled nodes to show a network what each path's means do."""
    pool = Pool(task)
    means = [pool.means[path][: pool.num_subjects] for path in pool.teacher.layout.paths]
    inputs = sum(int(part.any(0).sum()) for part in means)
    labelled = max(NODES_AN_INPUT[bool(pool.teacher.shares.mlp_share)] * inputs, least)
    size = labelled / (1 - CONTEXT_SHARE * bool(len(pool.other_kinds)))
    size = min(int(np.clip(round(size, -2), SMALLEST_CHOSEN, max(LARGEST_CHOSEN, least))), most)
    size = max(size, max(task.num_classes, 2) + len(pool.other_kinds))
    task.note(
        f"Chose size {size}, for the {inputs} numbers that the teacher reads along its paths."
    )
    return size


def step(state: State, task: Task) -> State:
    pool, target = Pool(task), task.target
    class_counts, kind_counts = _shared_out(np.bincount(state["labels"]), pool)
    small, size = pool.small_graph(class_counts, kind_counts), len(state["labels"])
    labelled, predicted = len(small.logits), target.link(small.logits)
    state = state | {
        "x": small.x @ pool.basis.T,
        "kinds": small.kinds,
        "edge_sets": {str(place): one.state() for place, one in enumerate(small.edge_sets)},
        "paths": [list(path) for path in pool.teacher.layout.paths],
    }

    def padded(rows: torch.Tensor, unknown: float) -> torch.Tensor:
        return torch.cat([rows, rows.new_full((size - labelled, *rows.shape[1:]), unknown)])

    if target.task == "regression":
        return state | {"y": padded(predicted[:, 0], np.nan)}
    state["y_soft"] = padded(predicted, 0)
    if isinstance(target, Multilabel):
        return state | {"y": padded(target.hard_labels(small.logits), np.nan)}
    labels, y = np.repeat(np.arange(len(class_counts)), class_counts), np.full(size, -1)
    y[class_order(small.logits.cpu().numpy(), labels)] = labels
    rates = Validator.of(task).implied_rates(pool.teacher.shares.validation_logits)
    return state | {"y": y, "soft_labels": {"rates": rates, "temperature": 1.0}}


def _shared_out(class_counts: np.ndarray, pool: Pool) -> tuple[np.ndarray, np.ndarray]:
    """The labelled nodes of each class, and the nodes of each other kind. Each has at least one."""
    size, kinds = int(class_counts.sum()), pool.other_kinds
    if not len(kinds):
        return class_counts, np.zeros(0, int)
    if size < len(class_counts) + len(kinds):
        raise InputError(
            f"size is {size}, but the classes and the {len(kinds)} kinds without labels need "
            f"{len(class_counts) + len(kinds)} nodes"
        )
    real = np.bincount(pool.task.graph.kinds)[kinds]
    claims = np.sqrt(real) * [1 if pool.is_read(kind) else UNREAD_SHARE for kind in kinds]
    spare = min(int(CONTEXT_SHARE * size), size - len(class_counts)) - len(kinds)
    kind_counts = np.minimum(1 + _apportioned(claims, max(spare, 0)), real)
    rest = size - kind_counts.sum() - len(class_counts)
    return 1 + _apportioned(class_counts - 1 + 1e-9, rest), kind_counts


def _apportioned(claims: np.ndarray, total: int) -> np.ndarray:
    return np.diff(np.rint(np.cumsum(claims) / claims.sum() * total), prepend=0).astype(int)
