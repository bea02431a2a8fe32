"""Train a model on a condensed result or on a whole graph."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from graphdecant._blockwise.workspace import Memory, Scratch, open_workspace, temporary_outputs
from graphdecant._ops.tensors import resolve_device
from graphdecant._utils.errors import InputError
from graphdecant._utils.torch_state import default_torch_state
from graphdecant.data.graph import Graph
from graphdecant.data.labels import only
from graphdecant.data.target import fit_target
from graphdecant.models.base import Architecture
from graphdecant.models.custom import Factory, as_architecture
from graphdecant.models.trainer import Fitted, fit
from graphdecant.models.training_data import TrainingData
from graphdecant.pipeline.calibration import calibrate
from graphdecant.pipeline.direction import build_task
from graphdecant.pipeline.model import Model
from graphdecant.pipeline.preparation import Preparation
from graphdecant.pipeline.result import Result
from graphdecant.pipeline.review import apply_review
from graphdecant.preprocessing.leakage import leakage_notes
from graphdecant.preprocessing.task import Task, check_seed, require_graph, visible

MIN_ONE_SIDED = 20
"""Fewer validation nodes may all have one class by chance."""
RARE = 0.3
"""Below this share for one of two classes, accuracy is best served by hardly predicting it."""


@default_torch_state()
def train(
    source: Result | Graph,
    model: str | Architecture | Factory = "auto",
    *,
    validation: Graph | None = None,
    epochs: int | None = None,
    hidden: int | None = None,
    inductive: bool | None = None,
    metric: str | None = None,
    scaling: str | None = None,
    allow_shift: bool = False,
    review: Any = None,
    seed: int = 0,
    device: str | torch.device = "cpu",
    memory: Memory = None,
    scratch: Scratch = None,
    client: Any = None,
) -> Model:
    """Fit a network, choose its epoch and calibrate its probabilities on validation nodes.

    Args:
        source: what `condense` returned, or a labelled graph.
        model: a name from docs/models.md, a configured `Architecture`, or whatever makes your
            own `nn.Module` from `in_channels=` and `out_channels=`, as PyG's model classes do.
        validation: a graph whose validation nodes choose the epoch. A whole graph has its own; a
            condensed result has none, and without this keeps its last epoch, uncalibrated.
        inductive: learn on the training nodes' subgraph and choose on the training and validation
            nodes' subgraph. By default, as the result was condensed; else False.
        metric: what chooses the epoch and the decision rule (docs/targets.md). By default the one
            that `condense` was given, or else the task's: "roc-auc" if one of two classes is rare.
        scaling: for a whole graph, "auto" (the default), "row-sum" or "none".
        allow_shift: validate even if the features are grossly unlike the fitted ones.
        review: the tables of an audit with a reviewer's marks (docs/audit.md). They apply to a
            whole graph, or to a result's `validation`.
        memory, scratch, client: as for `condense`. They govern preparing a graph and validating on
            it. The gradient steps hold the graph that trains in this process's memory.
    """
    sizes = {"epochs": epochs, "hidden": hidden}
    changes = {name: value for name, value in sizes.items() if value is not None}
    architecture = replace(as_architecture(model), **changes)
    if validation is not None:
        require_graph(validation, "validation")
    if isinstance(source, Graph):
        is_own = validation is source
        source = apply_review(source, review)
        source = source.as_stated() if architecture.merges_relations else source
        validation = source if is_own else validation
    elif validation is not None:
        validation = apply_review(validation, review)
    elif review is not None:
        raise InputError("review needs a graph: give it to condense, or give validation too")
    largest = source if isinstance(source, Graph) else validation
    # The faint edges of a result from a version-1 file would mislead layers that ignore weights.
    is_version_1 = isinstance(source, Result) and not source.preparation.relative_weights
    weighted = architecture.reads_edge_weights or not is_version_1
    with open_workspace(largest, memory, scratch, client, device):
        options = inductive, metric, scaling, allow_shift, seed, device, weighted
        trained = TrainingRun.of(source, validation, *options).fit(architecture)
        if isinstance(source, Graph):
            trained.info["notes"] += leakage_notes(source)
    return trained


@dataclass(frozen=True, eq=False)
class TrainingRun:
    """A source and its validation graph, prepared once for any number of networks."""

    data: TrainingData
    classes: np.ndarray
    preparation: Preparation
    inductive: bool
    weighted: bool = True
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        source: Result | Graph,
        validation: Graph | None = None,
        inductive: bool | None = None,
        metric: str | None = None,
        scaling: str | None = None,
        allow_shift: bool = False,
        seed: int = 0,
        device: str | torch.device = "cpu",
        weighted: bool = True,
    ) -> TrainingRun:
        """The arguments are those of `train`, and `weighted` that of `transform`."""
        if isinstance(source, Result):
            if scaling is not None:
                raise InputError(
                    f"scaling is {scaling!r}, but a condensed result is already scaled"
                )
            inductive = source.info["inductive"] if inductive is None else inductive
            # Version 0.1.0 did not record whether its default, accuracy, was asked for.
            if metric is None and source.info.get(
                "metric_given", source.info["metric"] != "accuracy"
            ):
                metric = source.info["metric"]
            data = _condensed_data(source.graph, metric, seed, device)
            run = cls(data, source.graph.classes(), source.preparation, bool(inductive), weighted)
            validation = validation and _split_alike(source, validation)
            if validation is not None and source.holdout is not None:
                validation = _held_out(source, validation)
        elif isinstance(source, Graph):
            if metric is None and source.provenance.is_condensed:
                metric = (Preparation.of(source).label_prior or {}).get("metric")
            task = build_task(
                source,
                inductive=bool(inductive),
                scaling="auto" if scaling is None else scaling,
                metric=metric,
                seed=seed,
                device=device,
            )
            data = _whole_data(source, task, validation is not None)
            preparation = Preparation.fit(source, task)
            run = cls(data, task.classes, preparation, bool(inductive), notes=tuple(task.notes))
        else:
            raise InputError(
                f"source must be a Graph or what condense returned, not {type(source).__name__}"
            )
        if run.data.condensed and run.preparation.paths:
            run = run.with_data(paths=tuple(map(tuple, run.preparation.paths)))
        if validation is not None:
            held_out = run._prepared(validation, "val_mask", allow_shift)
            y = held_out.y[held_out.val_mask]
            data.target.check_validation(y)
            is_binary = held_out.task == "classification" and len(run.classes) == 2
            if is_binary and len(y) >= MIN_ONE_SIDED and not data.target.can_rank(y):
                raise InputError(
                    f"validation has no node of class {run.classes[1 - y[0]].item()!r} among its "
                    f"{len(y):,}, and would choose a model that never predicts it: give it some, "
                    "or leave validation out"
                )
            run = run.with_data(validation=held_out)
        if metric is None and run._ranks_a_rare_class():
            return run.with_data(target=replace(data.target, metric="roc-auc"))
        return run

    @property
    def _label_prior(self) -> dict[str, Any]:
        """Unless the graph that learns is no condensed one, or has lost a class since."""
        prior = self.preparation.label_prior
        fits = (
            prior and self.data.condensed and len(prior.get("rates", ())) == len(self.classes) > 0
        )
        return prior if prior and fits else {}

    def _ranks_a_rare_class(self) -> bool:
        target, validation = self.data.target, self.data.validation
        if target.task != "classification" or target.num_outputs != 2:
            return False
        if validation is None:
            return min(self._label_prior.get("rates", [1])) < RARE
        y = validation.y[validation.val_mask]
        return 0 < min(y.mean(), 1 - y.mean()) < RARE

    def with_data(self, **changes: Any) -> TrainingRun:
        return replace(self, data=replace(self.data, **changes))

    def on_whole(self, graph: Graph) -> TrainingRun:
        """The same preparation and validation, with `graph` to learn on."""
        return self.with_data(graph=self._prepared(graph, "train_mask", True), condensed=False)

    def _prepared(self, graph: Graph, mask: str, allow_shift: bool) -> Graph:
        """What the nodes in a mask may see of `graph`, in id order, with only their labels."""
        target = self.data.target
        usable = getattr(graph, mask) & target.known(target.encode(graph, self.classes))
        if not usable.any():
            raise InputError(
                "validation has no validation node with a label that was trained on: "
                "give it a val_mask, or leave validation out"
            )
        seen = graph.derive(y=only(graph.y, usable), y_soft=None, **{mask: usable})
        seen = visible(seen, mask, self.inductive)
        clean = self.preparation.apply(
            seen, weighted=self.weighted, allow_shift=allow_shift, device=self.data.device
        )
        return clean.derive(y=target.encode(seen, self.classes), class_names=None)

    def fit(self, architecture: Architecture) -> Model:
        if architecture.needs_classes:
            self.data.graph.require_classes(f"model {architecture.name!r}")
        with temporary_outputs():
            fitted = fit(architecture, self.data)
        return self.model(fitted)

    def model(self, fitted: Fitted) -> Model:
        """The fitted network, calibrated and ready to predict."""
        described = fitted.network.config.describe()
        info = {
            "model": described["name"],
            "settings": described["settings"],
            "trained_on": "condensed graph" if self.data.condensed else "whole graph",
            "task": self.data.target.task,
            "inductive": self.inductive,
            "seed": self.data.seed,
            "epoch": fitted.epoch,
            **(fitted.info or {}),
        } | calibrate(fitted, self.data, self.classes, self._label_prior)
        info["notes"] += self.notes
        if len(names := self.data.graph.kind_names) > 1:
            info["labelled_kinds"] = [names[kind] for kind in self.data.labelled_kinds]
        is_merged = self.data.graph.is_relational and fitted.network.config.merges_relations
        if is_merged and "members" not in info:  # else "auto" chose it over those that do not merge
            info["notes"].append(
                f"{described['name']} is defined for one undirected relation, so it merged the "
                "graph's relations. 'rgcn' and 'auto' keep them apart."
            )
        network, target = fitted.network.cpu(), self.data.target
        return Model(network, self.classes, self.preparation, info, target, self.weighted)


def _condensed_data(
    graph: Graph, metric: str | None, seed: int, device: str | torch.device
) -> TrainingData:
    check_seed(seed)
    target = fit_target(graph := graph.derive(train_mask=graph.labelled), metric)
    graph = graph.derive(y=target.encode(graph, graph.classes()), class_names=None)
    return TrainingData(graph, None, target, True, int(seed), resolve_device(device))


def _whole_data(source: Graph, task: Task, has_validation: bool) -> TrainingData:
    data, soft = TrainingData.from_task(task), source.y_soft
    # No label is spared if another graph validates, nor from a condensed graph.
    condensed = soft is not None or source.provenance.is_condensed
    if task.holdout is not None and (has_validation or condensed):
        whole = task.validation.derive(train_mask=data.target.known(task.validation.y))
        data = replace(data, graph=whole, validation=None, condensed=condensed)
    if soft is None:
        return data
    order = np.argsort(source.node_ids)
    rows = order[np.searchsorted(source.node_ids, data.graph.node_ids, sorter=order)]
    soft = soft[rows][:, np.isin(source.classes(), task.classes)]
    return replace(data, graph=data.graph.derive(y_soft=soft))


def _split_alike(result: Result, graph: Graph) -> Graph:
    """A graph without a split gets the result's split by time, or its test labels would choose."""
    cuts = result.info.get("split_by_time")
    if not cuts or graph.cuts or (graph.val_mask | graph.test_mask).any():
        return graph
    if graph.node_time is None and graph.timeline is None:
        raise InputError(
            "the result's graph was split by time, but validation has no times: read it with the "
            "same `val_from` and `test_from`, or give it a split"
        )
    return graph.split_by_time(**cuts)


def _held_out(result: Result, graph: Graph) -> Graph | None:
    """`graph` with the result's own validation nodes, whatever it marks: no other is unseen."""
    assert result.holdout is not None
    nothing = np.zeros(graph.num_nodes, bool)
    known = graph.train_mask | graph.val_mask
    held = result.holdout.apply(graph.derive(train_mask=known, val_mask=nothing))
    if not held.val_mask.any():
        return None
    cuts = graph.cuts and (graph.cuts[0],) * 2  # they are training nodes, and see no further
    return graph.derive(train_mask=known & ~held.val_mask, val_mask=held.val_mask, cuts=cuts)
