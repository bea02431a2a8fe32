"""The default condenser: class-wise cluster centres, moved to carry a classifier of all nodes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from graphdecant._blockwise.threads import thread_map
from graphdecant._ops.decomposition import principal_directions
from graphdecant._ops.kmeans import kmeans
from graphdecant._ops.logistic import Design
from graphdecant._ops.means import group_means
from graphdecant._ops.tensors import tensor
from graphdecant._utils.settings import require_flags
from graphdecant._utils.types import State
from graphdecant.condensers.base import Condenser
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.borders import border_anchors
from graphdecant.teachers.carrying import Carrier
from graphdecant.teachers.extension import extend_labels
from graphdecant.teachers.linear import final_probe, fit_probe, smoothed
from graphdecant.teachers.student import student_logits
from graphdecant.teachers.validation import Validator, sample

CLUSTER_WIDTH = 32
ROWS_A_CENTRE = 100
VARIETY_ROWS = 4000
LOW_RECALL = 0.2
SHORTFALL = 0.05
BORDER_VARIETY = 0.4


class Candidate(NamedTuple):
    """Condensed features, with the validation logits of a model that learns from them if those
    are known, and else the `effort` that a student needs."""

    x: torch.Tensor
    logits: torch.Tensor | None = None
    effort: int = 2


@dataclass(frozen=True)
class Partition(Condenser):
    """k-means on Â²X within each class; the centres become nodes with no edges.

    Attributes:
        refine: move the centres so that the simplest classifier that separates them is the
            logistic regression of all training nodes. Plain centres stay if they validate better.
        extend: with few labels, also condense the unlabelled nodes that can be trusted.
    """

    name = "partition"
    budget = "equal"  # uneven counts would tilt the boundaries that the moved centres carry
    refine: bool = True
    extend: bool = True

    def __post_init__(self) -> None:
        require_flags(self, "refine", "extend")

    def step(self, state: State, task: Task) -> State:
        given = task.graph.train_mask.sum()
        task = extend_labels(task) if self.extend else task
        if added := task.graph.train_mask.sum() - given:
            task.note(f"Few nodes are labelled, so {added} more were model-labelled.")
        counts = np.bincount(state["labels"])
        judge, labels = Validator.of(task), tensor(state["labels"], task.device)
        held_out = smoothed(task, task.validation).rows(judge.nodes)

        def tried(candidate: Candidate) -> tuple[torch.Tensor, torch.Tensor]:
            x, logits, effort = candidate
            if logits is None:
                logits = student_logits(x, labels, task.num_classes, held_out, task.seed, effort)
            return x, logits

        candidates = [Candidate(cluster_centres(task, counts), effort=1)]
        if self.refine and task.num_classes > 1:
            candidates += _moved(task, counts, held_out)
        (x, logits), *others = thread_map(tried, candidates, task.device)
        if others:
            moved = max(others, key=lambda other: judge.score(other[1]))
            if judge.score(moved[1]) + judge.resolution > judge.score(logits):
                x, logits = moved
            _note_shortfall(task, logits)
        _note_lost_classes(task, judge.labels, logits.argmax(1))
        return state | {"x": x}


def _moved(task: Task, counts: np.ndarray, held_out: Design) -> Iterator[Candidate]:
    """Points that carry the classifier of all training nodes."""
    teacher = final_probe(task)
    nodes = sample(np.flatnonzero(task.graph.train_mask), VARIETY_ROWS, task.seed)
    data = smoothed(task, task.graph).rows(nodes)
    carrier = Carrier(teacher.model, data, task.seed)
    if not carrier.is_skewed:
        points = carrier.points(
            counts, carrier.best_placement(counts, held_out, Validator.of(task))
        )
        yield Candidate(points, teacher.validation_logits if carrier.is_round else None)
    if carrier.is_round:
        return
    yield Candidate(carrier.templates(counts, data))
    if anchors := border_anchors(teacher.model, data, counts):
        yield Candidate(carrier.around(anchors, BORDER_VARIETY))


def cluster_centres(task: Task, budget: np.ndarray) -> torch.Tensor:
    """budget[k] centres of Â²X for the training nodes of each class k, class after class."""
    members = task.graph.training_labels
    members = members.astype(np.min_scalar_type(-task.num_classes))  # which a radix sort takes
    by_class = np.argsort(members, kind="stable")[(members < 0).sum() :]
    groups = np.split(by_class, np.cumsum(np.bincount(members[by_class]))[:-1])
    groups = [
        sample(group, ROWS_A_CENTRE * max(count, 10), task.seed)
        for group, count in zip(groups, budget, strict=True)
    ]
    design = smoothed(task, task.graph).rows(np.concatenate(groups))
    points = design
    if not isinstance(points, torch.Tensor) or points.shape[1] > 4 * CLUSTER_WIDTH:
        directions = principal_directions(task.graph.x, CLUSTER_WIDTH, task.seed)
        points = design @ directions.to(task.device)
    sizes = [len(group) for group in groups]
    distinct = np.minimum(budget, sizes)
    firsts = np.cumsum(distinct) - distinct
    clusters = torch.cat(kmeans(list(points.split(sizes)), distinct.tolist(), task.seed))
    clusters += tensor(np.repeat(firsts, sizes), task.device)
    chosen = [
        first + np.arange(n) % k for first, n, k in zip(firsts, budget, distinct, strict=True)
    ]
    return group_means(design, clusters, int(distinct.sum()))[np.concatenate(chosen)]


def _note_shortfall(task: Task, logits: torch.Tensor) -> None:
    judge = Validator.of(task)
    kept, possible = judge.accuracy(logits), judge.accuracy(fit_probe(task).validation_logits)
    if kept < possible - SHORTFALL - judge.resolution:
        task.note(
            f"The condensed nodes validate at about {kept:.0%}, below the {possible:.0%} of a "
            "linear model on all training nodes. A larger size may close the gap."
        )


def _note_lost_classes(task: Task, truth: torch.Tensor, predicted: torch.Tensor) -> None:
    counts = torch.bincount(truth, minlength=task.num_classes)
    found = torch.bincount(truth[truth == predicted], minlength=task.num_classes)
    lost = task.classes[(found < LOW_RECALL * counts).cpu().numpy()].tolist()
    if lost:
        shown = ", ".join(map(repr, lost[:5])) + (" and more" if len(lost) > 5 else "")
        advice = ' metric="balanced-accuracy" weighs all classes equally.'
        task.note(
            f"Under {LOW_RECALL:.0%} of the validation nodes of class {shown} are recognised."
            + (advice if task.metric != "balanced-accuracy" else "")
        )
