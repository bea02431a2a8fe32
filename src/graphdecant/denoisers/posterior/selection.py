"""Choosing the edge weighting: a linear search proposes, and the teacher decides."""

from dataclasses import replace
from typing import NamedTuple

import torch

from graphdecant._ops.propagation import LARGE_GRAPH, NO_HOPS
from graphdecant.denoisers.posterior.edges import EdgeScores
from graphdecant.denoisers.posterior.mixture import CLEAN
from graphdecant.denoisers.posterior.trust import TrustModel
from graphdecant.denoisers.posterior.tuning import tries_neighbours, tune_weighting
from graphdecant.denoisers.posterior.weighting import KEEP_ALL, EdgeWeighting
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.linear import fit_probe
from graphdecant.teachers.teacher import fit_teacher
from graphdecant.teachers.validation import Validator

FEW_EDGES = 0.02
"""Two weightings that differ in no more than this share of the edges get one teacher."""
LARGE_GAIN = 0.1
"""Weights that save this share of the linear model's loss, and drop no real edge, need no rival."""
PLAINLY_NOISY = 0.25
"""With this share of random edges, keeping all is worth a teacher only if a linear model gains."""


class _Candidate(NamedTuple):
    """`task` is None where the graph is too large to hold beside another candidate's."""

    weighting: EdgeWeighting
    task: Task | None
    validation_logits: torch.Tensor
    score: float
    is_linear: bool


def select_weighting(
    task: Task, model: TrustModel, edges: EdgeScores, is_linear: bool = False
) -> tuple[EdgeWeighting, Task]:
    """The weighting that validates best, and the task under it, with all that was fitted to it.

    A linear model of smoothed features gains from dropping edges that other models need. So its
    proposal stands only if the teacher is not clearly better with the edges that look real, or
    with all of them. If the teacher `is_linear` in any case, the proposal stands.
    """
    held_out = edges if task.validation is task.graph else model.score(task.validation, task.device)
    if not tries_neighbours(task, held_out):
        edges.forget_nodes()
        held_out.forget_nodes()
    mixture, validator = model.pairs.final, Validator.of(task)
    is_clearly_better = validator.is_clearly_better

    def under(weighting: EdgeWeighting) -> Task:
        return task.map_graphs(lambda g: weighting.apply(g, edges if g is task.graph else held_out))

    def with_teacher(weighting: EdgeWeighting, clean: Task, keep: bool) -> _Candidate:
        teacher = fit_teacher(clean)
        kept = clean if keep or task.graph.num_nodes <= LARGE_GRAPH else None
        return _Candidate(
            weighting, kept, teacher.validation_logits, teacher.score, teacher.is_linear
        )

    as_given = EdgeWeighting(cutoff=KEEP_ALL).calibrated(held_out)
    plain = EdgeWeighting(given=float(not edges.is_weighted))
    if plain.kept_share(held_out) > 1 - FEW_EDGES:
        plain = replace(plain, cutoff=KEEP_ALL)
    plain = plain.calibrated(held_out)
    plain_task = under(plain)
    models = [fit_probe(task, NO_HOPS).model, fit_probe(plain_task).model]
    proposal = tune_weighting(task, held_out, models)
    if is_linear:
        return proposal, plain_task if proposal == plain else under(proposal)

    def better(best: _Candidate, rival: _Candidate) -> _Candidate:
        """Dropping all edges helps most networks if they are useless; pruning must cost nothing.

        A clean graph keeps its edges unless dropping them gains beyond doubt: the score may not
        see what they are worth, as with a rare class.
        """
        if best.weighting.gain and not rival.is_linear:
            return rival if rival.score > best.score else best
        if rival.is_linear and mixture.share < CLEAN and not mixture.is_blind:
            return best if best.score > rival.score + 2 * validator.resolution else rival
        return rival if is_clearly_better(rival.validation_logits, best.validation_logits) else best

    rival, plain_score = None, fit_probe(plain_task).score
    if proposal.kept_share(held_out) < plain.kept_share(held_out) - FEW_EDGES:
        rival = with_teacher(plain, plain_task, keep=False)
    clean = plain_task if proposal == plain else None
    del plain_task
    clean = clean or under(proposal)
    best = with_teacher(proposal, clean, keep=True)
    is_marginal = fit_probe(clean).score < plain_score + LARGE_GAIN * (1 - plain_score)
    if not rival and not best.is_linear and is_marginal and proposal.is_selective:
        rival = with_teacher(plain, under(plain), keep=False)
    best = better(best, rival) if rival else best

    def may_need_all() -> bool:
        if mixture.is_blind or mixture.share < PLAINLY_NOISY:
            return mixture.is_blind or not best.is_linear
        # Faint features overstate the noise, and the search's models learned from what that left.
        given = task.on(task.graph, task.validation)  # so that its arrays are not kept
        return fit_probe(given).score > best.score + validator.resolution

    is_tried = rival and rival.weighting == as_given
    if not is_tried and best.weighting.kept_share(held_out) < 1 - FEW_EDGES and may_need_all():
        rival = with_teacher(as_given, under(as_given), keep=False)
        if is_clearly_better(rival.validation_logits, best.validation_logits):
            best = rival

    # The teacher's perceptron reads a mean of the neighbours whatever the gain. A GCN can learn
    # the same only if they weigh about as much, together, as the node itself.
    weighting = best.weighting
    degree = weighting.kept_share(held_out) * task.validation.adjacency.nnz / len(held_out.norms)
    if not best.is_linear and 0 < weighting.gain * degree < 1 and weighting.gain < 1:
        weighting = replace(weighting, gain=min(1 / degree, 1.0))
        return weighting, under(weighting)
    return weighting, best.task or under(weighting)
