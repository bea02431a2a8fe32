"""The steps of the default condenser, in order."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from graphdecant._ops.tensors import dense
from graphdecant._utils.settings import require_flags
from graphdecant._utils.types import State
from graphdecant.condensers.base import Condenser
from graphdecant.condensers.partition.candidates import Candidates
from graphdecant.condensers.partition.centres import class_centres
from graphdecant.condensers.partition.fair_sample import fair_sample
from graphdecant.condensers.partition.hard_labels import in_class_order, with_margin
from graphdecant.condensers.partition.prototypes import Pool
from graphdecant.condensers.partition.relational import method as relational
from graphdecant.condensers.partition.soft_labels import with_calibration
from graphdecant.data.metrics import RANKING
from graphdecant.data.target import Multilabel
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.extension import extend_labels
from graphdecant.teachers.validation import has_many_classes

SIZE_FACTORS = (1, 3, 10, 30, 100)
LARGEST_CHOSEN = 3000
SIZE_TOLERANCE = 0.005
"""Half a point, or `SKILL_TOLERANCE` of the teacher's lead over guessing where that is less."""
SKILL_TOLERANCE = 0.05
LOW_RECALL = 0.2


@dataclass(frozen=True)
class Partition(Condenser):
    """Typical nodes of each class, joined as their real neighbourhoods suggest, with the teacher's
    soft labels.

    Attributes:
        refine: False gives plain k-means centres of Â²X, with hard labels and no edges.
        extend: let the teacher also learn from predicted labels, where validation gains by it:
            its own if few nodes are labelled, and those of the model "auto".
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
        if not self.refine or least == most or task.is_constant or has_many_classes(task):
            return least
        candidates = Candidates(self._extended(task), least)
        scorer, teacher = candidates.scorer, candidates.pool.teacher
        families = ("gcn",) if teacher.is_linear else ("gcn", "sage")
        validator, aim = scorer.validator, scorer.score_of(teacher.validation_logits)
        tolerance = min(SIZE_TOLERANCE, SKILL_TOLERANCE * max(aim - validator.baseline_score(), 0))
        most = min(most, max(LARGEST_CHOSEN, least))
        scores = {}
        for size in sorted({min(least * factor, most) for factor in SIZE_FACTORS}):
            small = candidates.best(np.bincount(labels_for(size)), refined=False)
            scores[size] = max(candidates.score(small, family) for family in families)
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
        candidates = Candidates(self._extended(task), int(counts.sum()))
        pool, small = candidates.pool, candidates.best(counts)
        if task.target.task == "classification":
            _note_lost_classes(task, pool)
            small = in_class_order(small, state["labels"])
            if pool.teacher.is_linear and not small.softening:
                small = with_margin(small, pool, state["labels"])
            small, calibration = with_calibration(small, pool)
            state = state | {"soft_labels": calibration | {"sample": fair_sample(task, pool)}}
        x, predicted = small.x @ pool.basis.T, task.target.link(small.logits)
        state = state | {"x": x, "adjacency": small.adjacency}
        if isinstance(task.target, Multilabel):
            state["soft_labels"] = {"sample": fair_sample(task, pool)}
            return state | {"y": task.target.hard_labels(small.logits), "y_soft": predicted}
        if task.target.task == "regression":
            return state | {"y": predicted[:, 0]}
        return state | {"y_soft": predicted}

    def _extended(self, task: Task) -> Task:
        extended = extend_labels(task) if self.extend else task
        if added := extended.graph.train_mask.sum() - task.graph.train_mask.sum():
            task.note(f"Few nodes are labelled, so {added} more were model-labelled.")
        return extended


def _note_lost_classes(task: Task, pool: Pool) -> None:
    truth = pool.validator.labels
    counts = torch.bincount(truth, minlength=task.num_classes)
    is_right = truth == pool.teacher.validation_logits.argmax(1)
    found = torch.bincount(truth[is_right], minlength=task.num_classes)
    lost = task.classes[(found < LOW_RECALL * counts).cpu().numpy()].tolist()
    if lost and not (task.metric in RANKING and task.num_classes == 2):
        shown = ", ".join(map(repr, lost[:5])) + (" and more" if len(lost) > 5 else "")
        advice = ' metric="balanced-accuracy" weighs all classes equally.'
        task.note(
            f"Under {LOW_RECALL:.0%} of the validation nodes of class {shown} are recognised."
            + (advice if task.metric != "balanced-accuracy" else "")
        )
