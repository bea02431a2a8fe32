"""Train a classifier on a condensed result or on a whole graph."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import torch

from graphdecant._blockwise.workspace import Memory, Scratch, open_workspace, unkept
from graphdecant._ops.calibration import fit_temperature
from graphdecant._ops.tensors import resolve_device
from graphdecant._utils.errors import InputError
from graphdecant._utils.torch_state import default_torch_state
from graphdecant.data.graph import Graph
from graphdecant.models.base import Architecture
from graphdecant.models.fit import Fitted, fit
from graphdecant.models.lesson import Lesson
from graphdecant.pipeline.model import Model
from graphdecant.pipeline.preparation import Preparation
from graphdecant.pipeline.result import Result
from graphdecant.preprocessing.task import Task, check_run, require_graph


@default_torch_state()
def train(
    source: Result | Graph,
    model: str | Architecture = "gcn",
    *,
    validation: Graph | None = None,
    epochs: int | None = None,
    hidden: int | None = None,
    inductive: bool | None = None,
    metric: str | None = None,
    scaling: str | None = None,
    seed: int = 0,
    device: str | torch.device = "cpu",
    memory: Memory = None,
    scratch: Scratch = None,
    client: Any = None,
) -> Model:
    """Fit a network, choose its epoch and calibrate its probabilities on validation nodes.

    Args:
        source: what `condense` returned, or a labelled graph.
        model: a name from docs/models.md, or a configured `Architecture`.
        validation: a graph whose validation nodes choose the epoch. A whole graph has its own; a
            condensed result has none, and without this keeps its last epoch, uncalibrated.
        inductive: learn on the training nodes' subgraph and choose on the training and validation
            nodes' subgraph. By default, as the result was condensed; else False.
        metric: "accuracy", "balanced-accuracy" or "macro-f1". By default, the result's.
        scaling: for a whole graph, "auto" (the default), "row-sum" or "none".
        memory, scratch, client: as for `condense`. They govern preparing a graph and validating on
            it. The gradient steps hold the graph that trains in this process's memory.
    """
    sizes = {"epochs": epochs, "hidden": hidden}
    changes = {name: value for name, value in sizes.items() if value is not None}
    architecture = dataclasses.replace(Architecture.resolve(model), **changes)
    if validation is not None:
        require_graph(validation, "validation")
    largest = source if isinstance(source, Graph) else validation
    with open_workspace(largest, memory, scratch, client, device):
        return _train(source, architecture, validation, inductive, metric, scaling, seed, device)


def _train(
    source: Result | Graph,
    architecture: Architecture,
    validation: Graph | None,
    inductive: bool | None,
    metric: str | None,
    scaling: str | None,
    seed: int,
    device: str | torch.device,
) -> Model:
    if isinstance(source, Result):
        if scaling is not None:
            raise InputError(f"scaling is {scaling!r}, but a condensed result is already scaled")
        inductive = source.info["inductive"] if inductive is None else inductive
        metric = source.info["metric"] if metric is None else metric
        lesson, classes = _condensed_lesson(source, metric, seed, device)
        preparation = source.preparation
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
        lesson, classes = whole_lesson(task), task.classes
        preparation = Preparation(source.encoding, task.scaling)
        if validation is not None and task.holdout is not None:  # no label need be spared
            whole = task.validation
            lesson = dataclasses.replace(lesson, graph=whole.derive(train_mask=whole.y >= 0))
    else:
        raise InputError(
            f"source must be a Graph or what condense returned, not {type(source).__name__}"
        )
    architecture = architecture.settled(lesson)
    if validation is not None:
        seen = _judged_graph(validation, classes, bool(inductive))
        prepared = preparation.apply(seen, weighted=architecture.weighted, device=device)
        judged = prepared.derive(y=seen.codes(classes), class_names=None)
        lesson = dataclasses.replace(lesson, validation=judged)
    with unkept():
        fitted = fit(architecture, lesson)
    described = architecture.describe()
    info = {
        "model": described["name"],
        "settings": described["settings"],
        "trained_on": "condensed graph" if lesson.condensed else "whole graph",
        "inductive": bool(inductive),
        "seed": lesson.seed,
        "epoch": fitted.epoch,
    } | _assessment(fitted, lesson, classes)
    weights = {name: weight.cpu().numpy() for name, weight in fitted.weights.items()}
    return Model(architecture, weights, classes, preparation, info)


def whole_lesson(task: Task) -> Lesson:
    """The lesson of a whole graph. A task too small to spare a label has no validation."""
    spared = (task.validation.val_mask & ~task.validation.train_mask).any()
    validation = task.validation if spared else None
    return Lesson(
        task.graph, validation, task.num_classes, False, task.metric, task.seed, task.device
    )


def _condensed_lesson(
    result: Result, metric: str, seed: int, device: str | torch.device
) -> tuple[Lesson, np.ndarray]:
    check_run(metric, seed)
    classes = result.graph.classes()
    codes = result.graph.codes(classes)
    graph = result.graph.derive(y=codes, class_names=None, train_mask=codes >= 0)
    lesson = Lesson(graph, None, len(classes), True, metric, int(seed), resolve_device(device))
    return lesson, classes


def _held_out(result: Result, graph: Graph) -> Graph | None:
    """`graph` with the result's own validation nodes, whatever it marks: no other is unseen."""
    assert result.holdout is not None
    nothing = np.zeros(graph.num_nodes, bool)
    known = graph.train_mask | graph.val_mask
    held = result.holdout.apply(graph.derive(train_mask=known, val_mask=nothing))
    if not held.val_mask.any():
        return None
    return graph.derive(train_mask=known & ~held.val_mask, val_mask=held.val_mask)


def _judged_graph(graph: Graph, classes: np.ndarray, inductive: bool) -> Graph:
    """The part of `graph` that validation may see, in id order, with only its usable labels."""
    usable = graph.val_mask & (graph.codes(classes) >= 0)
    if not usable.any():
        raise InputError(
            "validation has no validation node with a label that was trained on: "
            "give it a val_mask, or leave validation out"
        )
    order = np.argsort(graph.node_ids, kind="stable")
    if inductive:
        order = order[(graph.train_mask | graph.val_mask)[order]]
    return graph.derive(y=np.where(usable, graph.y, -1), val_mask=usable).subgraph(order)


def _assessment(fitted: Fitted, lesson: Lesson, classes: np.ndarray) -> dict[str, object]:
    if lesson.validation is None or fitted.logits is None:
        note = "There were no validation nodes: the last epoch was kept and is not calibrated."
        return {"temperature": 1.0, "validation": None, "notes": [note]}
    truth = lesson.validation.y[lesson.judged]
    missed = classes[np.setdiff1d(truth, fitted.logits.argmax(1).cpu().numpy())].tolist()
    notes = []
    if missed:
        named = ", ".join(map(repr, missed[:10])) + (", ..." if len(missed) > 10 else "")
        advice = "; metric 'balanced-accuracy' favours small classes"
        notes.append(
            f"{len(missed)} of {len(classes)} classes are never predicted on validation: {named}"
            f"{advice if lesson.metric == 'accuracy' else ''}."
        )
    return {
        "temperature": fit_temperature(fitted.logits.cpu(), torch.tensor(truth)),
        "validation": {"metric": lesson.metric, "score": fitted.score, "nodes": len(truth)},
        "notes": notes,
    }
