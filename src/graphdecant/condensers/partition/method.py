"""The steps of the default condenser, in order."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from graphdecant._ops.tensors import dense
from graphdecant._utils.settings import require_flags
from graphdecant._utils.types import State
from graphdecant.condensers.base import Condenser
from graphdecant.condensers.partition.centres import class_centres
from graphdecant.condensers.partition.hard_labels import in_class_order, with_margin
from graphdecant.condensers.partition.prototypes import Pool, SmallGraph
from graphdecant.condensers.partition.refinement import refine
from graphdecant.condensers.partition.relational import method as relational
from graphdecant.data.target import Multilabel
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.extension import extend_labels
from graphdecant.teachers.students import DEPTH, FAMILIES, ReceptiveField, StudentScorer
from graphdecant.teachers.validation import Validator

SIZE_FACTORS = (1, 3, 10, 30, 100)
LARGEST_CHOSEN = 3000
SIZE_TOLERANCE = 0.005
"""Half a point, or `SKILL_TOLERANCE` of the teacher's lead over guessing where that is less."""
SKILL_TOLERANCE = 0.05
ENTRIES_A_ROUND = 350
"""A round of refinement for this many nodes and edge ends keeps it well below the cost of
training one network on the whole graph."""
MIN_ROUNDS, MAX_ROUNDS = 60, 320
REFINED_SIZE = 1000
"""Larger graphs get fewer rounds: each costs more, and has less to mend."""
MAX_REFINED_WEIGHTS = 1000
"""Directions × outputs. Beyond it a round is dear, and the nodes are too few for it to help."""
FAR_SHORT = 0.1
"""A GCN this far below the probe has learned mostly noise, and a short trial would tell nothing."""
PAIRED_MARGIN = 0.01
"""What a GCN must gain from pairs, which teach the other families less."""
LOW_RECALL = 0.2


@dataclass(frozen=True)
class Partition(Condenser):
    """Typical nodes of each class, joined as their real neighbourhoods suggest, with the teacher's
    soft labels.

    Attributes:
        refine: False gives plain k-means centres of Â²X, with hard labels and no edges.
        extend: with few labels, let the teacher also learn from nodes that it can be sure of.
    """

    name = "partition"
    needs_classes = False
    budget = "equal"  # a rare class needs as many examples; the soft labels keep its rate
    refine: bool = True
    extend: bool = True

    def __post_init__(self) -> None:
        require_flags(self, "refine", "extend")

    @property
    def reads_relations(self) -> bool:
        return self.refine

    def choose_size(self, task: Task, most: int, labels_for: Callable[[int], np.ndarray]) -> int:
        """The smallest size from which a student validates about as well as the teacher, or else
        about as well as from any size."""
        least = super().choose_size(task, most, labels_for)
        if task.graph.is_relational:
            return relational.choose_size(task, least, most)
        if not self.refine or least == most or task.is_constant:
            return least
        pool = self._pool(task, least)
        scorer, is_hard = _scorer(pool), pool.teacher.is_far_from_linear
        families = ("gcn",) if pool.teacher.is_linear else ("gcn", "sage")
        validator, aim = scorer.validator, scorer.score_of(pool.teacher.validation_logits)
        tolerance = min(SIZE_TOLERANCE, SKILL_TOLERANCE * max(aim - validator.baseline_score(), 0))
        most = min(most, max(LARGEST_CHOSEN, least))
        scores = {}
        for size in sorted({min(least * factor, most) for factor in SIZE_FACTORS}):
            counts = np.bincount(labels_for(size))
            small = pool.small_graph(counts) if is_hard else _best_graph(pool, counts)
            scores[size] = max(_score(scorer, small, (family,)) for family in families)
            if scores[size] >= aim - tolerance:
                break
        best = min(aim, max(scores.values()))
        size = next(size for size, score in scores.items() if score >= best - tolerance)
        gap = 100 * (aim - scores[size])
        task.note(
            f"Chose size {size} from {', '.join(map(str, scores))}: a network trained on it "
            + (f"validates {gap:.1f} points below" if gap >= 0.05 else "validates as well as")
            + " the teacher, which saw the whole graph."
        )
        return size

    def step(self, state: State, task: Task) -> State:
        if task.graph.is_relational:
            return relational.step(state, task)
        counts = np.bincount(state["labels"])
        if task.is_constant and task.target.task != "classification":
            nodes = np.flatnonzero(task.graph.train_mask)[: counts[0]]
            return state | {"x": dense(task.graph.x[nodes]), "y": task.graph.y[nodes]}
        if not self.refine or task.is_constant:
            task.graph.require_classes("`refine=False`")
            return state | {"x": class_centres(self._extended(task), counts)}
        pool = self._pool(task, int(counts.sum()))
        small = _best_graph(pool, counts)
        if task.target.task == "classification":
            _note_lost_classes(pool)
            state = state | {"soft_labels": _calibration(pool, small)}
            small = in_class_order(small, state["labels"])
            if pool.teacher.is_linear and not small.softening:
                small = with_margin(small, pool, state["labels"])
        for used in (task, pool.task):  # the pool and its task hold each other, and large tables
            used.clear_cache()
        x, predicted = small.x @ pool.basis.T, task.target.link(small.logits)
        state = state | {"x": x, "adjacency": small.adjacency}
        if isinstance(task.target, Multilabel):
            return state | {"y": task.target.hard_labels(small.logits), "y_soft": predicted}
        if task.target.task == "regression":
            return state | {"y": predicted[:, 0]}
        return state | {"y_soft": predicted}

    def _extended(self, task: Task) -> Task:
        extended = task.cached(extend_labels, lambda: extend_labels(task)) if self.extend else task
        if added := extended.graph.train_mask.sum() - task.graph.train_mask.sum():
            task.note(f"Few nodes are labelled, so {added} more were model-labelled.")
        return extended

    def _pool(self, task: Task, size: int) -> Pool:
        task, rows = self._extended(task), Pool.rows_for(size)
        return task.cached((Pool, rows), lambda: Pool(task, rows))


def _best_graph(pool: Pool, counts: np.ndarray) -> SmallGraph:
    """The pool's small graph, or a rival to it from which students validate better."""
    small, scorer, graph = pool.small_graph(counts), _scorer(pool), pool.task.graph
    weights = pool.basis.shape[1] * pool.task.target.num_outputs
    if pool.teacher.is_far_from_linear and weights <= MAX_REFINED_WEIGHTS:
        rounds = min((graph.num_nodes + graph.adjacency.nnz) // ENTRIES_A_ROUND, MAX_ROUNDS)
        rounds = rounds * REFINED_SIZE // max(int(counts.sum()), REFINED_SIZE)
        if rounds < MIN_ROUNDS:
            return small
        return max(small, refine(small, pool, rounds), key=lambda g: _score(scorer, g, FAMILIES))
    if graph.task != "classification":  # pairs stretch the outputs, which only an argmax forgives
        return small
    score = _score(scorer, small, ("gcn",))
    shortfall = scorer.score_of(pool.teacher.probe.validation_logits) - score
    if shortfall < SIZE_TOLERANCE:
        return small
    paired = pool.paired_graph(counts)
    if shortfall > FAR_SHORT or _score(scorer, paired, ("gcn",)) > score + PAIRED_MARGIN:
        return paired
    return small


def _calibration(pool: Pool, small: SmallGraph) -> State:
    validator, logits = Validator.of(pool.task), pool.teacher.validation_logits
    if small.softening:
        logits = pool.teacher.probe.validation_logits
        logits = logits * validator.inverse_temperature(logits)
    return {"rates": validator.implied_rates(logits), "temperature": 1 / (small.softening or 1)}


def _scorer(pool: Pool) -> StudentScorer:
    layers = DEPTH if pool.teacher.is_far_from_linear else 2
    return pool.task.cached(StudentScorer, lambda: StudentScorer(pool.task, pool.basis, layers))


def _score(scorer: StudentScorer, small: SmallGraph, families: tuple[str, ...]) -> float:
    return scorer.score(
        ReceptiveField.whole(small.adjacency, small.x),
        scorer.task.target.link(small.logits),
        families,
    )


def _note_lost_classes(pool: Pool) -> None:
    task, truth = pool.task, Validator.of(pool.task).labels
    counts = torch.bincount(truth, minlength=task.num_classes)
    is_right = truth == pool.teacher.validation_logits.argmax(1)
    found = torch.bincount(truth[is_right], minlength=task.num_classes)
    lost = task.classes[(found < LOW_RECALL * counts).cpu().numpy()].tolist()
    if lost:
        shown = ", ".join(map(repr, lost[:5])) + (" and more" if len(lost) > 5 else "")
        advice = ' metric="balanced-accuracy" weighs all classes equally.'
        task.note(
            f"Under {LOW_RECALL:.0%} of the validation nodes of class {shown} are recognised."
            + (advice if task.metric != "balanced-accuracy" else "")
        )
