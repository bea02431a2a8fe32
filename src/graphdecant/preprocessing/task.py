"""All that a method may learn from: scaled graphs, with no test labels in them."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import torch

from graphdecant._ops.tensors import resolve_device
from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.data.holdout import Holdout
from graphdecant.data.metrics import METRICS
from graphdecant.data.target import Classification
from graphdecant.preprocessing.inputs import scale_inputs
from graphdecant.preprocessing.scaling import Scaling

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Task:
    """A learning problem. Labels are positions in `classes`, and each class has a training node.

    Attributes:
        graph: the graph to learn on. `train_mask` marks the labels that teach.
        validation: the graph to choose on, by the labels in its `val_mask`, which is never empty.
            It is `graph` itself unless the task is inductive.
        holdout: the rule that cut the validation nodes, if the user gave none.
        notes: what the user should be told, shared by all tasks derived from this one.
    """

    graph: Graph
    validation: Graph
    classes: np.ndarray
    scaling: Scaling
    holdout: Holdout | None
    inductive: bool
    metric: str
    seed: int
    device: torch.device
    notes: list[str] = field(default_factory=list)
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def build(
        cls,
        graph: Graph,
        *,
        inductive: bool = False,
        scaling: str = "auto",
        metric: str = "accuracy",
        seed: int = 0,
        device: str | torch.device = "cpu",
    ) -> Task:
        """Hide the test labels, settle the validation nodes, sort the nodes by id and scale."""
        require_graph(graph)
        check_run(metric, seed)
        target = resolve_device(device)
        classes = graph.classes(graph.train_mask)
        if not len(classes):
            field = (
                "train_mask selects no labelled node" if graph.num_classes else "y has no labels"
            )
            raise InputError(f"nothing labelled to learn from: {field}")
        holdout, notes, codes = None, [], graph.codes(classes)
        if not (graph.val_mask & (codes >= 0)).any():
            holdout = Holdout.fit(graph)
            graph = holdout.apply(graph)
        elif len(absent := _absent_from_validation(graph, codes)):
            holdout = Holdout.fit(graph)
            graph = holdout.apply(graph.derive(val_mask=np.zeros_like(graph.val_mask)))
            notes.append(
                f"No validation node is of class {classes[absent[0]].item()!r}, so a fifth of the "
                "training labels validated instead."
            )
        learn, choose = _visible(graph, classes, inductive)
        fitted, scaled, choose = scale_inputs(learn, choose, scaling)
        return cls(
            scaled, choose, classes, fitted, holdout, inductive, metric, int(seed), target, notes
        )

    @property
    def num_classes(self) -> int:
        return len(self.classes)

    @property
    def target(self) -> Classification:
        return Classification(self.num_classes, self.metric)

    def map_graphs(self, change: Callable[[Graph], Graph]) -> Task:
        """The same task on changed graphs, with an empty cache."""
        graph = change(self.graph)
        return self.on(graph, graph if self.validation is self.graph else change(self.validation))

    def on(self, graph: Graph, validation: Graph) -> Task:
        """The same task on other graphs, with an empty cache."""
        return replace(self, graph=graph, validation=validation)

    def note(self, text: str) -> None:
        """Tell the user something, once, through `Result.info["notes"]`."""
        if text not in self.notes:
            self.notes.append(text)

    def cached(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """`compute()`, once for this task. A newly denoised task computes it again."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]


def check_run(metric: str, seed: int) -> None:
    if metric not in METRICS:
        raise InputError(f"metric is {metric!r}; choose from {', '.join(METRICS)}")
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise InputError(f"seed is {seed!r}; expected a whole number from 0")


def require_graph(value: object, field: str = "graph") -> None:
    if not isinstance(value, Graph):
        raise InputError(
            f"{field} must be a Graph, not {type(value).__name__}: "
            "make one with read, Graph or Graph.from_pyg"
        )


def _absent_from_validation(graph: Graph, codes: np.ndarray) -> np.ndarray:
    """Classes so common in training that a fair draw would miss them under one time in 1,000.

    Every choice made on such validation nodes would favour the other classes.
    """
    training = np.bincount(codes[graph.train_mask] + 1)[1:]
    validation = np.bincount(codes[graph.val_mask] + 1, minlength=len(training) + 1)[1:]
    missed_by_chance = (1 - training / training.sum()) ** validation.sum() * len(training)
    return np.flatnonzero((validation == 0) & (training >= 5) & (missed_by_chance < 1e-3))


def _visible(graph: Graph, classes: np.ndarray, inductive: bool) -> tuple[Graph, Graph]:
    """The graphs to learn on and to choose on, in id order so that row order changes nothing."""
    y = np.where(graph.train_mask | graph.val_mask, graph.codes(classes), -1)
    train, val = graph.train_mask & (y >= 0), graph.val_mask & (y >= 0)
    known = graph.derive(
        y=y,
        y_soft=None,
        train_mask=train,
        val_mask=val if val.any() else train,  # too few labels to spare any
        test_mask=np.zeros_like(val),
        class_names=None,
    )
    order = np.argsort(graph.node_ids, kind="stable")
    if not inductive:
        whole = known.subgraph(order)
        return whole, whole
    return (
        known.subgraph(order[graph.train_mask[order]]),
        known.subgraph(order[(graph.train_mask | graph.val_mask)[order]]),
    )
