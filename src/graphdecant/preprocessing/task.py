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
from graphdecant.data.labels import is_known, only
from graphdecant.data.relations import Relation, settled
from graphdecant.data.schema import Schema
from graphdecant.data.target import Classification, Target, fit_target
from graphdecant.data.times import with_edges_before
from graphdecant.preprocessing.by_kind import KindScaling
from graphdecant.preprocessing.inputs import scale_inputs
from graphdecant.preprocessing.scaling import Scaling

Value = TypeVar("Value")

WILD = 100


@dataclass(frozen=True, eq=False)
class Task:
    """A learning problem. Labels are as `target` encodes them; each class has a training node.

    Attributes:
        graph: the graph to learn on. `train_mask` marks the labels that teach.
        validation: the graph to choose on, by the labels in its `val_mask`, which is never empty.
            It is `graph` itself unless the task is inductive or split by time.
        holdout: the rule that cut the validation nodes, if the user gave none.
        notes: what the user should be told, shared by all tasks derived from this one.
        ignored: the relations whose edges all come after the first cut in time.
    """

    graph: Graph
    validation: Graph
    classes: np.ndarray
    scaling: Scaling | KindScaling
    holdout: Holdout | None
    inductive: bool
    target: Target
    seed: int
    device: torch.device
    notes: list[str] = field(default_factory=list)
    ignored: tuple[Relation, ...] = ()
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def build(
        cls,
        graph: Graph,
        *,
        inductive: bool = False,
        scaling: str = "auto",
        metric: str | None = None,
        seed: int = 0,
        device: str | torch.device = "cpu",
        allow_wild_labels: bool = False,
        merge: bool = False,
    ) -> Task:
        """Hide the test labels, settle the validation nodes, sort the nodes by id and scale.

        Args:
            merge: give one undirected relation, once the kinds have told what each step may see.
        """
        require_graph(graph)
        check_seed(seed)
        device = resolve_device(device)
        if not (graph.train_mask & graph.labelled).any():
            has_labels = graph.labelled.any()
            field = "train_mask selects no labelled node" if has_labels else "y has no labels"
            raise InputError(f"nothing labelled to learn from: {field}")
        classes, holdout, notes = graph.classes(graph.train_mask), None, []
        if graph.task == "regression" and not allow_wild_labels:
            _refuse_wild_value(graph)
        target = fit_target(graph.derive(y_soft=None), metric)
        y = target.encode(graph, classes)
        if not (graph.val_mask & target.known(y)).any():
            holdout = Holdout.fit(graph)
            graph = holdout.apply(graph)
        elif graph.task == "classification" and len(absent := _absent_from_validation(graph, y)):
            target.check_validation(y[graph.val_mask & target.known(y)])
            holdout = Holdout.fit(graph)
            graph = holdout.apply(graph.derive(val_mask=np.zeros_like(graph.val_mask)))
            notes.append(
                f"No validation node is of class {classes[absent[0]].item()!r}, so a fifth of the "
                "training labels validated instead."
            )
        if holdout and graph.cuts:
            graph = graph.derive(cuts=(graph.cuts[0],) * 2)
        learn, choose = _learning_graphs(graph, y, inductive)
        target.check_validation(choose.y[choose.val_mask])
        fitted, learn, choose = scale_inputs(learn, choose, scaling, merge)
        task = cls(
            learn, choose, classes, fitted, holdout, inductive, target, int(seed), device, notes
        )
        return task._with_early_relations() if graph.cuts and learn.is_relational else task

    def _with_early_relations(self) -> Task:
        """Not even which relations there are may come from after the cut."""
        sets = self.graph.edge_sets
        ignored = tuple(one.relation for one in sets if not one.num_edges)
        schema = Schema.of(self.graph.derive(_edge_sets=settled(sets)), ignored)
        if ignored:
            names = ", ".join(dict.fromkeys(repr(relation.name) for relation in ignored))
            self.note(f"No edge of type {names} comes before the cut, so such edges are not used.")
        return replace(self.map_graphs(schema.conform), ignored=ignored)

    @property
    def num_classes(self) -> int:
        return len(self.classes)

    @property
    def metric(self) -> str:
        return self.target.metric

    @property
    def is_constant(self) -> bool:
        """Whether all training labels are the same."""
        return not self.target.can_rank(self.graph.y[self.graph.train_mask])

    @property
    def groups(self) -> np.ndarray:
        """For a training node, which share of the condensed nodes stands for it; else -1.

        Each class has its share. Numbers and tags have one.
        """
        has_classes = isinstance(self.target, Classification)
        return self.graph.training_labels if has_classes else self.graph.train_mask - np.int8(1)

    def by_strata(self) -> Task:
        """The task of telling the target's strata apart, for methods that need classes."""
        if isinstance(self.target, Classification):
            return self
        found = np.unique(self.target.strata(self.graph.y[self.graph.train_mask]))

        def stratified(graph: Graph) -> Graph:
            y, known = np.full(graph.num_nodes, -1), graph.labelled
            y[known] = found.searchsorted(self.target.strata(graph.y[known])).clip(
                max=len(found) - 1
            )
            return graph.derive(y=y)

        return replace(
            self.map_graphs(stratified), classes=found, target=Classification(len(found))
        )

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


def check_seed(seed: int) -> None:
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise InputError(f"seed is {seed!r}; expected a whole number from 0")


def require_graph(value: object, field: str = "graph") -> None:
    if not isinstance(value, Graph):
        raise InputError(
            f"{field} must be a Graph, not {type(value).__name__}: "
            "make one with read, Graph or Graph.from_pyg"
        )


def _refuse_wild_value(graph: Graph) -> None:
    """A few numbers that dwarf all the others would be the only ones that a squared loss sees."""
    nodes = np.flatnonzero((graph.train_mask | graph.val_mask) & graph.labelled)
    distances = np.abs(graph.y[nodes] - np.median(graph.y[nodes]))
    few = 3 + len(nodes) // 1000
    if len(nodes) < 10 * few:
        return
    wildest, others = nodes[distances.argmax()], np.partition(distances, -few - 1)[-few - 1]
    if 0 < WILD * others < distances.max():
        raise InputError(
            f"y is {graph.y[wildest]:g} at node {graph.node_ids[wildest].item()!r}, "
            f"over {WILD} times as far from the median as nearly all other labels: "
            "correct it, make it unknown, or predict the logarithm"
        )


def _absent_from_validation(graph: Graph, codes: np.ndarray) -> np.ndarray:
    """Classes so common in training that a fair draw would miss them under one time in 1,000.

    Every choice made on such validation nodes would favour the other classes.
    """
    training = np.bincount(codes[graph.train_mask] + 1)[1:]
    validation = np.bincount(codes[graph.val_mask] + 1, minlength=len(training) + 1)[1:]
    missed_by_chance = (1 - training / training.sum()) ** validation.sum() * len(training)
    return np.flatnonzero((validation == 0) & (training >= 5) & (missed_by_chance < 1e-3))


def _learning_graphs(graph: Graph, y: np.ndarray, inductive: bool) -> tuple[Graph, Graph]:
    """The graphs to learn on and to choose on, in id order so that row order changes nothing."""
    y = only(y, graph.train_mask | graph.val_mask)
    train, val = graph.train_mask & is_known(y), graph.val_mask & is_known(y)
    known = graph.derive(
        y=y,
        y_soft=None,
        train_mask=train,
        val_mask=val if val.any() else train,  # too few labels to spare any
        test_mask=np.zeros_like(val),
        class_names=None,
    )
    choose = visible(known, "val_mask", inductive, graph)
    is_same = not inductive and (graph.cuts is None or graph.cuts[0] == graph.cuts[1])
    return choose if is_same else visible(known, "train_mask", inductive, graph), choose


def visible(graph: Graph, mask: str, inductive: bool, masks: Graph | None = None) -> Graph:
    """What the nodes of a mask may see, in id order so that row order changes nothing.

    Args:
        masks: the same nodes with the masks to go by, if not those of `graph`.
    """
    masks = masks or graph
    own, keep = masks.train_mask | getattr(masks, mask), np.ones(graph.num_nodes, bool)
    if inductive:  # kinds without labels are the context of all others
        has_labels = np.bincount(graph.kinds, masks.train_mask | masks.val_mask) > 0
        keep = own | ~has_labels[graph.kinds]
    past = graph
    if graph.cuts and mask != "test_mask":
        cut = graph.cuts[mask == "val_mask"]
        past = with_edges_before(graph, cut)
        keep &= _present(past, cut, own, mask)
    order = np.argsort(graph.node_ids, kind="stable")
    seen = past.subgraph(order[keep[order]])
    return seen.following_edges() if past is not graph and keep.all() else seen


def _present(past: Graph, cut: float, own: np.ndarray, mask: str) -> np.ndarray:
    """The nodes before the cut. One without a time may be known only from a later edge."""
    time = np.full(past.num_nodes, np.nan) if past.node_time is None else past.node_time
    if (is_late := own & (time >= cut)).any():
        raise InputError(
            f"{mask} has node {past.node_ids[is_late][0].item()!r}, which is later than the "
            "graph's split by time allows: split it by time again"
        )
    is_linked = (np.diff(past.adjacency.indptr) > 0) | (past.timeline is None)
    return (time < cut) | (np.isnan(time) & (own | is_linked))
