"""Letting the condenser's teacher learn from "auto", where that is the better model."""

from dataclasses import replace

import numpy as np
import torch

from graphdecant._blockwise.workspace import temporary_outputs
from graphdecant._ops.tensors import tensor
from graphdecant.models.auto import Auto
from graphdecant.models.trainer import fit
from graphdecant.models.training_data import TrainingData
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.extension import extend_labels
from graphdecant.teachers.path_teacher import (
    fit_path_teacher,
    labelled_kinds_nodes,
    with_path_predictions,
)
from graphdecant.teachers.teacher import fit_teacher, with_predictions
from graphdecant.teachers.validation import Validator, has_many_classes

MAX_NODES = 60_000
MAX_ENTRIES = 4_000_000
"""On larger graphs "auto" would take most of the time, and the teacher has rows enough."""
FEW_LABELS = 4000
"""With more, the teacher is about as good at classes and tags as a small graph can pass on."""
MENTOR = Auto(members=("trees", "perceptron"), epochs=150, denoise=False)
"""Its networks add little to these two, and would take three times as long."""
NOTHING_LEFT = 0.97
VOTE_HOPS = 3
FAINT = 0.1
"""The vote of the labels' mean, beside 1 for neighbours that all have a label."""


def distilled(task: Task) -> Task:
    """The task with the predictions of "auto" for every node, if its teacher gains by them.

    "Auto" is fitted only on a cheap sign that the teacher misses something: a vote of the training
    labels around a node beats it, or it is not linear and has numbers or few labels to learn.
    """
    graph = task.graph
    if graph.num_nodes > MAX_NODES or graph.adjacency.nnz > MAX_ENTRIES:
        return task
    if task.is_constant or has_many_classes(task):
        return task
    attempt = _distilled_paths if graph.is_relational else _distilled
    return task.cached(distilled, lambda: attempt(task)) or task


def _distilled(task: Task) -> Task | None:
    data, extended = TrainingData.from_task(task), extend_labels(task)
    teacher, validator = fit_teacher(extended), Validator.of(task)
    if data.validation is None:
        return None
    vote, are_few = _vote(task), len(data.train_idx) <= FEW_LABELS
    if are_few:
        vote_wins = validator.score(vote) > teacher.score
    else:
        vote_wins = validator.is_clearly_better(vote, teacher.validation_logits)
    if not vote_wins and (teacher.is_linear or not (are_few or task.target.task == "regression")):
        return None
    with temporary_outputs():
        network = fit(replace(MENTOR, labels=vote_wins), data).network
        outputs = network.predict(task.graph, task.device)
        if task.validation is task.graph:
            held_out = outputs[validator.nodes]
        else:
            held_out = network.predict(task.validation, task.device, validator.nodes)
    if not validator.is_clearly_better(held_out, teacher.validation_logits):
        return None
    predictions = task.target.link(outputs * validator.inverse_temperature(held_out))
    taught = with_predictions(extended, predictions.cpu().numpy())
    if fit_teacher(taught).score <= teacher.score + validator.resolution:
        return None
    task.note('The model "auto" validated better than the teacher, which then learned from it.')
    return taught


def _distilled_paths(task: Task) -> Task | None:
    """With few labels, even predictions that are no better give the many paths' weights more rows
    to be fitted on, so they are kept unless validation loses."""
    data, validator, graph = TrainingData.from_task(task), Validator.of(task), task.graph
    if data.validation is None or len(data.train_idx) > FEW_LABELS:
        return None
    if (score := fit_path_teacher(task).shares.score) > NOTHING_LEFT:
        return None
    nodes = labelled_kinds_nodes(graph)
    with temporary_outputs():
        network = fit(replace(MENTOR, members=None), data).network
        outputs = network.predict(graph, task.device, nodes)
        held_out = network.predict(task.validation, task.device, validator.nodes)
    predictions = np.zeros((graph.num_nodes, task.target.num_outputs), np.float32)
    predictions[nodes] = task.target.link(outputs * validator.inverse_temperature(held_out)).cpu()
    predictions[data.train_idx] = task.target.columns(data.y_train).cpu()
    taught = with_path_predictions(task, predictions)
    if fit_path_teacher(taught).shares.score < score - validator.resolution:
        return None
    task.note('Few nodes are labelled, so the teacher also learned the predictions of "auto".')
    return taught


def _vote(task: Task) -> torch.Tensor:
    """Outputs on the validator's nodes from the training labels around them."""
    graph, target = task.validation, task.target
    labels = target.columns(tensor(graph.y[graph.train_mask])).numpy()
    votes = np.zeros((graph.num_nodes, labels.shape[1] + 1), np.float32)
    votes[graph.train_mask] = np.c_[labels, np.ones(len(labels))]
    degrees, nodes = graph.adjacency.sum(1).clip(1e-12)[:, None], Validator.of(task).nodes
    total = FAINT * votes[graph.train_mask].mean(0)
    for hop in range(VOTE_HOPS):
        votes = graph.adjacency @ votes / degrees
        total = total + votes[nodes] / 2**hop
    return target.inverse_link(tensor(total[:, :-1] / total[:, -1:], task.device))
