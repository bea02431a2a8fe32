"""The loop in which a condenser and a denoiser take turns."""

import os
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch

from graphdecant._ops.tensors import dense, tensor
from graphdecant._utils.types import State
from graphdecant.condensers.base import Condenser
from graphdecant.condensers.partition import Partition
from graphdecant.data.graph import Graph
from graphdecant.denoisers.base import Denoiser
from graphdecant.pipeline.allocation import Allocation
from graphdecant.pipeline.checkpoint import CheckpointFile
from graphdecant.pipeline.distillation import distilled
from graphdecant.pipeline.review import restore_task
from graphdecant.preprocessing.task import Task
from graphdecant.progress import track
from graphdecant.teachers.students import ReceptiveField, StudentScorer

CHECK_EVERY = 50
"""Steps between two checkpoints, where the denoiser sets no period."""
ROUNDS = 3
"""Runs of a condenser that is over before the denoiser's first update."""


@dataclass(frozen=True)
class Checkpoint:
    """A condensed graph with the denoiser state that goes with it, and the task's `mended` rows."""

    graph: Graph
    denoiser_state: State
    mended: np.ndarray
    soft_labels: State | None = None
    paths: list[list[int]] | None = None


def alternate(
    task: Task,
    allocation: Allocation,
    condenser: Condenser,
    denoiser: Denoiser | None,
    *,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Checkpoint:
    """Warm up the denoiser, then condense, denoising the original graph again at intervals.

    Each interval ends in a checkpoint, and the one that scores best on validation is returned.
    Progress is kept in the file `checkpoint`, from which the same call later resumes.
    """

    def cleaned(state: State) -> Task:
        return restore_task(denoiser.clean_task(state, task), task) if denoiser else task

    def taught(clean: Task) -> Task:
        has_teacher = isinstance(condenser, Partition) and condenser.refine and condenser.extend
        return distilled(clean) if has_teacher else clean

    progress_file = (
        None
        if checkpoint is None
        else CheckpointFile(checkpoint, task, allocation, condenser, denoiser)
    )
    run = progress_file.read() if progress_file else None
    if run is None:
        run = {"step": 0, "denoiser": denoiser.warm_up(task) if denoiser else {}, "best": None}
        if progress_file:
            progress_file.write(run)
    clean = cleaned(run["denoiser"])
    if "size" not in run:
        most = int(allocation.class_counts.sum())
        run["size"] = allocation.size or condenser.choose_size(
            taught(clean), most, allocation.labels
        )
    labels = allocation.labels(run["size"])
    # Settled once, because a condenser may derive its length from a graph that then changes.
    length = run.setdefault("length", max(condenser.steps(clean), 1))
    period = denoiser.update_every() if denoiser else None
    total = length * (ROUNDS if period and length <= period else 1)
    interval = min(period or CHECK_EVERY, length)
    for step in track(range(run["step"] + 1, total + 1), "Condensing"):
        if (step - 1) % length == 0:
            run["condenser"] = condenser.start(clean, labels)
        run["condenser"] = condenser.step(run["condenser"], taught(clean))
        if step % interval and step < total:
            continue
        snapshot = condenser.snapshot(run["condenser"], clean)
        if denoiser and period:
            run["denoiser"] = denoiser.update(deepcopy(run["denoiser"]), task, snapshot)
            clean = cleaned(run["denoiser"])
        score = validation_score(snapshot, clean) if total > interval else 0.0
        if run["best"] is None or score >= run["best"]["score"]:
            run["best"] = {"score": score, "graph": snapshot.state(), "denoiser": run["denoiser"]}
            run["best"]["soft_labels"] = run["condenser"].get("soft_labels")
            run["best"]["paths"] = run["condenser"].get("paths")
        run["step"] = step
        if progress_file:
            progress_file.write(run)
    mended = np.flatnonzero(task.graph.train_mask & (clean.groups != task.groups))
    best = run["best"]
    graph = Graph.from_state(best["graph"])
    return Checkpoint(graph, best["denoiser"], mended, best.get("soft_labels"), best.get("paths"))


def validation_score(condensed: Graph, task: Task) -> float:
    """How well a small network that learns from `condensed` does on the validation nodes."""
    x = tensor(dense(condensed.x), task.device)
    basis = torch.linalg.qr(x.T).Q  # weight decay leaves nothing outside the rows' span
    y = tensor(condensed.y if condensed.y_soft is None else condensed.y_soft, task.device)
    return StudentScorer(task, basis).score(
        ReceptiveField.whole(condensed.adjacency, x @ basis), y, ("gcn",)
    )
