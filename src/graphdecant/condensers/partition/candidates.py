"""The small graphs that one pool gives, and which of them teaches best."""

from collections.abc import Callable

import numpy as np

from graphdecant.condensers.partition.prototypes import Pool, SmallGraph
from graphdecant.condensers.partition.refinement import refine
from graphdecant.condensers.partition.relabelling import relabel
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.students import DEPTH, FAMILIES, ReceptiveField, StudentScorer
from graphdecant.teachers.validation import has_many_classes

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
FEWEST_MIXED = 20
"""Fewer nodes cannot be shared between a joined and an edgeless part."""
CLOSE = 0.005
"""A GCN this near to the probe needs no pairs."""


class Candidates:
    """For up to `size` nodes. The task's cache keeps each graph and score."""

    def __init__(self, task: Task, size: int) -> None:
        self.task, rows = task, Pool.rows_for(size)
        self.pool = task.cached((Pool, rows), lambda: Pool(task, rows))

    @property
    def scorer(self) -> StudentScorer:
        task, layers = self.task, DEPTH if self.pool.teacher.is_far_from_linear else 2
        return task.cached(StudentScorer, lambda: StudentScorer(task, self.pool.basis, layers))

    def score(self, small: SmallGraph, family: str) -> float:
        """Of a student of that family, once it has learned from `small`."""

        def trial() -> float:
            field = ReceptiveField.whole(small.adjacency, small.x)
            return self.scorer.score(field, self.task.target.link(small.logits), (family,))

        return self.task.cached((small, family), trial)

    def best(self, counts: np.ndarray, refined: bool = True) -> SmallGraph:
        """The pool's small graph, or a rival to it from which students validate better."""
        task, pool = self.task, self.pool

        def built(name: str, build: Callable[[], SmallGraph]) -> SmallGraph:
            return task.cached((pool, name, counts.tobytes()), build)

        def paired() -> SmallGraph:
            return built("paired", lambda: pool.paired_graph(task, counts))

        if has_many_classes(task):  # a trial would take longer than all else, and tell nothing
            return paired()
        small = built("plain", lambda: pool.small_graph(counts))
        if not pool.teacher.is_linear and pool.is_smooth:
            edgeless = built("edgeless", lambda: pool.edgeless_graph(counts))
            if min(self._gains(edgeless, small, ("gcn", "sage"))) > 0:
                return edgeless
        can_mix = task.target.task != "classification" and counts.sum() >= FEWEST_MIXED
        if can_mix and not pool.teacher.is_linear and small.adjacency.nnz:
            mixed = built("mixed", lambda: pool.mixed_graph(counts))
            if sum(self._gains(mixed, small, ("gcn", "sage"))) > 0:
                small = mixed
        weights = pool.basis.shape[1] * task.target.num_outputs
        if pool.teacher.is_far_from_linear and not refined:
            return small
        if pool.teacher.is_far_from_linear and weights <= MAX_REFINED_WEIGHTS:
            return self._refined(small)
        if task.target.task != "classification":  # only an argmax forgives stretched outputs
            return small
        score = self.score(small, "gcn")
        shortfall = self.scorer.score_of(pool.teacher.probe.validation_logits) - score
        if shortfall < CLOSE:
            return small
        if shortfall > FAR_SHORT or self.score(paired(), "gcn") > score + PAIRED_MARGIN:
            return paired()
        return small

    def _refined(self, small: SmallGraph) -> SmallGraph:
        graph = self.task.graph
        rounds = min((graph.num_nodes + graph.adjacency.nnz) // ENTRIES_A_ROUND, MAX_ROUNDS)
        rounds = rounds * REFINED_SIZE // max(len(small.x), REFINED_SIZE)
        if rounds < MIN_ROUNDS:
            return small
        if self.task.target.task == "regression":  # refining would undo what this gains
            relabelled = relabel(small, self.pool)
            if sum(self._gains(relabelled, small, ("gcn", "sage", "residual", "mlp"))) > 0:
                return relabelled
        refined = refine(small, self.pool, rounds)
        return refined if sum(self._gains(refined, small, FAMILIES)) > 0 else small

    def _gains(self, new: SmallGraph, old: SmallGraph, families: tuple[str, ...]) -> list[float]:
        return [self.score(new, family) - self.score(old, family) for family in families]
