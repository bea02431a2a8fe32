"""Train a classifier on a condensed result or on a whole graph."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from graphdecant._blockwise.workspace import Memory, Scratch, open_workspace, unkept
from graphdecant._ops.calibration import fit_temperature
from graphdecant._ops.tensors import resolve_device
from graphdecant._utils.errors import InputError
from graphdecant._utils.torch_state import default_torch_state
from graphdecant.data.graph import Graph
from graphdecant.data.target import Classification
from graphdecant.models.base import Architecture
from graphdecant.models.custom import Factory, as_architecture
from graphdecant.models.trainer import Fitted, fit
from graphdecant.models.training_data import TrainingData
from graphdecant.pipeline.model import Model
from graphdecant.pipeline.preparation import Preparation
from graphdecant.pipeline.result import Result
from graphdecant.preprocessing.leakage import leakage_notes
from graphdecant.preprocessing.task import Task, check_run, require_graph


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
        metric: "accuracy", "balanced-accuracy" or "macro-f1". By default, the result's.
        scaling: for a whole graph, "auto" (the default), "row-sum" or "none".
        allow_shift: validate even if the features are grossly unlike the fitted ones.
        memory, scratch, client: as for `condense`. They govern preparing a graph and validating on
            it. The gradient steps hold the graph that trains in this process's memory.
    """
    sizes = {"epochs": epochs, "hidden": hidden}
    changes = {name: value for name, value in sizes.items() if value is not None}
    architecture = replace(as_architecture(model), **changes)
    if validation is not None:
        require_graph(validation, "validation")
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
            metric = source.info["metric"] if metric is None else metric
            data = _condensed_data(source.graph, metric, seed, device)
            run = cls(data, source.graph.classes(), source.preparation, bool(inductive), weighted)
            if validation is not None and source.holdout is not None:
                validation = _held_out(source, validation)
        elif isinstance(source, Graph):
            task = Task.build(
                source,
                inductive=bool(inductive),
                scaling="auto" if scaling is None else scaling,
                metric="accuracy" if metric is None else metric,
                seed=seed,
                device=device,
            )
            data = _whole_data(source, task, validation is not None)
            run = cls(data, task.classes, Preparation.fit(source, task), bool(inductive))
        else:
            raise InputError(
                f"source must be a Graph or what condense returned, not {type(source).__name__}"
            )
        if validation is None:
            return run
        return run.with_data(validation=run._prepared(validation, "val_mask", allow_shift))

    def with_data(self, **changes: Any) -> TrainingRun:
        return replace(self, data=replace(self.data, **changes))

    def on_whole(self, graph: Graph) -> TrainingRun:
        """The same preparation and validation, with `graph` to learn on."""
        return self.with_data(graph=self._prepared(graph, "train_mask", True), condensed=False)

    def _prepared(self, graph: Graph, mask: str, allow_shift: bool) -> Graph:
        """What the nodes in a mask may see of `graph`, in id order, with only their labels."""
        usable = getattr(graph, mask) & (graph.codes(self.classes) >= 0)
        if not usable.any():
            raise InputError(
                "validation has no validation node with a label that was trained on: "
                "give it a val_mask, or leave validation out"
            )
        order = np.argsort(graph.node_ids, kind="stable")
        if self.inductive:
            order = order[(graph.train_mask | getattr(graph, mask))[order]]
        seen = graph.derive(y=np.where(usable, graph.y, -1), y_soft=None, **{mask: usable})
        seen = seen.subgraph(order)
        clean = self.preparation.apply(
            seen, weighted=self.weighted, allow_shift=allow_shift, device=self.data.device
        )
        return clean.derive(y=seen.codes(self.classes), class_names=None)

    def fit(self, architecture: Architecture) -> Model:
        with unkept():
            fitted = fit(architecture, self.data)
        described = fitted.network.config.describe()
        info = {
            "model": described["name"],
            "settings": described["settings"],
            "trained_on": "condensed graph" if self.data.condensed else "whole graph",
            "inductive": self.inductive,
            "seed": self.data.seed,
            "epoch": fitted.epoch,
            **(fitted.info or {}),
        } | _assessment(fitted, self.data, self.classes)
        return Model(fitted.network.cpu(), self.classes, self.preparation, info, self.weighted)


def _condensed_data(
    graph: Graph, metric: str, seed: int, device: str | torch.device
) -> TrainingData:
    check_run(metric, seed)
    codes, target = graph.codes(graph.classes()), Classification(graph.num_classes, metric)
    graph = graph.derive(y=codes, class_names=None, train_mask=target.known(codes))
    return TrainingData(graph, None, target, True, int(seed), resolve_device(device))


def _whole_data(source: Graph, task: Task, has_validation: bool) -> TrainingData:
    data, soft = TrainingData.from_task(task), source.y_soft
    # No label is spared if another graph validates, nor from a condensed (softly labelled) graph.
    if task.holdout is not None and (has_validation or soft is not None):
        whole = task.validation.derive(train_mask=data.target.known(task.validation.y))
        data = replace(data, graph=whole, validation=None, condensed=soft is not None)
    if soft is None:
        return data
    order = np.argsort(source.node_ids)
    rows = order[np.searchsorted(source.node_ids, data.graph.node_ids, sorter=order)]
    soft = soft[rows][:, np.isin(source.classes(), task.classes)]
    return replace(data, graph=data.graph.derive(y_soft=soft))


def _held_out(result: Result, graph: Graph) -> Graph | None:
    """`graph` with the result's own validation nodes, whatever it marks: no other is unseen."""
    assert result.holdout is not None
    nothing = np.zeros(graph.num_nodes, bool)
    known = graph.train_mask | graph.val_mask
    held = result.holdout.apply(graph.derive(train_mask=known, val_mask=nothing))
    if not held.val_mask.any():
        return None
    return graph.derive(train_mask=known & ~held.val_mask, val_mask=held.val_mask)


def _assessment(fitted: Fitted, data: TrainingData, classes: np.ndarray) -> dict[str, object]:
    if data.validation is None or fitted.logits is None:
        note = "There were no validation nodes: the last epoch was kept and is not calibrated."
        return {"temperature": 1.0, "validation": None, "notes": [note]}
    truth = data.y_val.cpu().numpy()
    missed = classes[np.setdiff1d(truth, fitted.logits.argmax(1).cpu().numpy())].tolist()
    notes = []
    if missed:
        named = ", ".join(map(repr, missed[:10])) + (", ..." if len(missed) > 10 else "")
        advice = "; metric 'balanced-accuracy' favours small classes"
        notes.append(
            f"{len(missed)} of {len(classes)} classes are never predicted on validation: {named}"
            f"{advice if data.target.metric == 'accuracy' else ''}."
        )
    return {
        "temperature": fit_temperature(fitted.logits, data.y_val),
        "validation": {"metric": data.target.metric, "score": fitted.score, "nodes": len(truth)},
        "notes": notes,
    }
