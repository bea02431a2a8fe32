"""Find the best of many networks for the cost of training a few."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.util import find_spec
from numbers import Integral
from time import perf_counter
from typing import Any

import numpy as np
import torch

from graphdecant._blockwise.workspace import Memory, Scratch, open_workspace
from graphdecant._utils.errors import InputError
from graphdecant._utils.torch_state import default_torch_state
from graphdecant.data.graph import Graph
from graphdecant.models.base import Architecture
from graphdecant.models.custom import Custom
from graphdecant.models.matrices import count_filled
from graphdecant.models.training_data import TrainingData
from graphdecant.pipeline.allocation import condensed_size
from graphdecant.pipeline.condense import condense
from graphdecant.pipeline.review import apply_review
from graphdecant.pipeline.train import TrainingRun
from graphdecant.preprocessing.leakage import leakage_notes
from graphdecant.reports.search import policy
from graphdecant.reports.search.candidates import (
    Candidate,
    DefaultGrid,
    architectures,
    check_count,
    draw_all,
)
from graphdecant.reports.search.checkpoint import Checkpoint
from graphdecant.reports.search.findings import Search
from graphdecant.reports.search.rounds import (
    CondensedRound,
    FinishingRound,
    RealRound,
    Round,
    fits_itself,
)

TRIALS = 40
FIRST_SIZE, NODES_A_CLASS, GROWTH = 300, 10, 4
KEPT_SHARE = 1 / 3
FEW_CANDIDATES = 6
"""The final round would take about as many in any case."""
NODE_WORK, MODULE_FACTOR = 20, 4
"""A node costs an epoch as much as 20 edge ends, and PyG's layers cost four times ours."""
CHEAP_EPOCH = 150_000
"""Below this work, an epoch on a condensed graph would save little."""
ROUND_WORK = (5e6, 1e8)
"""The work of one epoch of all candidates from which each condensed graph repays its making."""
LARGE = 3_000_000
"""The work of nodes and edges from which an epoch costs many steps on sampled neighbourhoods."""
SAMPLED_WORK = 1_500_000
"""That of one such step, however large the graph."""
MAX_WHOLE = 20_000_000
"""Beyond it, gradients on the whole graph may not fit in memory."""


@default_torch_state()
def search(
    graph: Graph,
    candidates: Mapping[str, Any] | Callable[[Any], Any] | None = None,
    seed: int = 0,
    *,
    trials: int | None = None,
    sampler: Any = None,
    sizes: Iterable[int] | None = None,
    sampled: bool | None = None,
    inductive: bool = False,
    metric: str | None = None,
    scaling: str = "auto",
    review: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | Callable[[str], Any] = True,
    device: str | torch.device = "cpu",
    memory: Memory = None,
    scratch: Scratch = None,
    client: Any = None,
) -> Search:
    """Rank candidates on condensed graphs, and train those with a chance on the real one.

    Validation labels choose. Test labels are not read.

    Args:
        candidates: by name, whatever `train` takes as its model, or a dict of such a "model" and
            its settings. Or a function that makes one from an Optuna trial. By default, a grid over
            six built-in networks, and two more where the graph has relations or a direction.
        trials: how many Optuna draws; 40 by default.
        sampler: Optuna's. By default, TPE after a first half of random trials.
        sizes: of the condensed graphs, one for each round. By default, as many as repay their cost,
            which on a small graph is none.
        sampled: train on sampled neighbourhoods of the real graph. By default, where it is large.
        checkpoint: a folder that keeps each run, from which a later call resumes.
        progress: print a line for each run to standard error, or hand it to this function.

    The other arguments are those of `train`.
    """
    started, graph = perf_counter(), apply_review(graph, review)
    draw = candidates if callable(candidates) else None
    count = _check_trials(trials, sampler, draw is not None)
    candidates = DefaultGrid() if candidates is None else candidates
    given = {} if draw else architectures(candidates)
    if given and all(one.merges_relations for one in given.values()):
        graph = graph.as_stated()
    report = progress if callable(progress) else _print if progress else lambda line: None
    common: dict[str, Any] = {"inductive": inductive, "seed": seed, "device": device}
    with open_workspace(graph, memory, scratch, client, device):
        real = TrainingRun.of(graph, metric=metric, scaling=scaling, **common)
        if (seen := real.data.validation) is None:
            raise InputError("there are too few labels to spare any for validation: label more")
        if isinstance(candidates, DefaultGrid):
            given = candidates.suiting(seen)
        saved = None if checkpoint is None else Checkpoint(checkpoint, real)

        def condensed(size: int) -> TrainingRun:
            # Not denoised: the ranking is to foretell runs on the graph as it is.
            options: dict[str, Any] = common | {
                "metric": real.data.target.metric,
                "scaling": scaling,
            }
            kept = saved.folder / f"condensed_{size}.decant" if saved else None
            result = condense(graph, size, denoiser=None, checkpoint=kept, **options)
            return TrainingRun.of(result, graph, allow_shift=True, **common)

        sampled = _work(seen) >= LARGE if sampled is None else bool(sampled)
        shared: dict[str, Any] = {"sampled": sampled, "checkpoint": saved, "report": report}
        if sizes is None:
            sizes = _default_sizes(real.data, list(given.values()) or [None] * count, sampled)
        small = [
            CondensedRound(real=real, size=size, condensed=condensed, **shared)
            for size in _checked_sizes(sizes, graph, real.data)
        ]
        rounds = _Rounds(small, RealRound(real=real, **shared))
        if draw:
            draw_all(draw, count, sampler, real.data, rounds.score_drawn)
        else:
            rounds.start([Candidate.of(name, one, real.data) for name, one in given.items()])
        rounds.finish()
        if sampled and _work(seen) <= MAX_WHOLE:
            rounds.finish_on_whole(FinishingRound(real=real, earlier=rounds.real, **shared))
        found = rounds.findings(perf_counter() - started)
        found.model.info["notes"] += leakage_notes(graph)
    return found


class _Rounds:
    """Moves the candidates from one round to the next."""

    def __init__(self, small: Sequence[CondensedRound], real: RealRound) -> None:
        self.small, self.real = small, real
        self.all: list[Round] = [*small, real]
        self.candidates: dict[str, Candidate] = {}
        self.families: dict[str, str] = {}
        self.estimated: dict[str, float] = {}
        self.added: list[str] = []
        self.race = policy.Race(
            lambda name, is_hopeless: real.train(self.candidates[name], is_hopeless),
            self.families,
            self.estimated,
        )

    def _add(self, candidate: Candidate) -> policy.Run | None:
        """Its run on the first condensed graph, if it has one."""
        self.candidates[candidate.name] = candidate
        self.families[candidate.name] = candidate.family
        architecture = candidate.architecture
        if candidate.error or not architecture or not self.small or fits_itself(architecture):
            return None
        return self.small[0].train(candidate)

    def start(self, candidates: Sequence[Candidate]) -> None:
        for candidate in candidates:
            self._add(candidate)

    def score_drawn(self, candidate: Candidate) -> float | None:
        return (self._add(candidate) or self.race.enter(candidate.name)).reached

    def finish(self) -> None:
        for earlier, later in zip(self.small, self.small[1:], strict=False):
            scores = policy.scores_of(earlier.runs)
            for name in policy.leading(scores, self.families, round(KEPT_SHARE * len(scores))):
                later.train(self.candidates[name])
            earlier.neighbourhoods = None
        self.estimated.update(policy.estimates([one.runs for one in self.small]))
        # What failed on a condensed graph may need the real one, as a table of embeddings does.
        tried = self.estimated.keys() | self.race.runs.keys()
        self.added = self.race.run([name for name in self.candidates if name not in tried])

    def finish_on_whole(self, whole: FinishingRound) -> None:
        self.all.append(whole)
        if not (scores := policy.scores_of(self.real.runs)):
            return
        leader = next(iter(scores))
        finished = whole.train(self.candidates[leader]).score
        gain = 0.0 if finished is None else abs(finished - scores[leader])
        for name in policy.rivals(scores, self.families, gain):
            whole.train(self.candidates[name])

    def findings(self, seconds: float) -> Search:
        last = next((one for one in reversed(self.all) if one.models), None)
        if last is None:
            errors = [f"{name!r} with: {run.error}" for name, run in self.real.runs.items()]
            raise InputError(f"every candidate failed, {(errors or ['or was pruned'])[0]}")
        best = next(iter(policy.scores_of(last.runs)))
        trust = policy.Trust.of(self.estimated, policy.scores_of(self.real.runs))
        return Search(
            best,
            last.models[best],
            self.candidates,
            {one.name: one.runs for one in self.all},
            self.estimated,
            trust if self.estimated else None,
            self.added,
            seconds,
        )


def _print(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _check_trials(trials: Any, sampler: Any, is_drawn: bool) -> int:
    if not is_drawn and (trials is not None or sampler is not None):
        raise InputError(
            "`trials` and `sampler` need candidates to be a function of an Optuna trial"
        )
    if is_drawn and find_spec("optuna") is None:
        raise InputError("drawing candidates needs Optuna: pip install 'graphdecant[optuna]'")
    trials = TRIALS if trials is None else trials
    if not isinstance(trials, Integral) or trials < 1:
        raise InputError(f"trials is {trials!r}; expected a whole number from 1")
    check_count(int(trials))
    return int(trials)


def _work(graph: Graph) -> int:
    return NODE_WORK * graph.num_nodes + graph.adjacency.nnz


def _default_sizes(
    data: TrainingData, given: Sequence[Architecture | None], sampled: bool = False
) -> list[int]:
    """Never from a clock, so that a seed gives one result. A None is yet to be drawn."""
    graph = data.graph
    ours = _work(graph) + count_filled(graph.x) / 4
    theirs = MODULE_FACTOR * _work(graph) + graph.num_nodes * graph.num_features / 4
    share = min(SAMPLED_WORK / ours, 1) if sampled else 1
    works = [share * (theirs if isinstance(one, Custom | None) else ours) for one in given]
    if len(given) <= FEW_CANDIDATES or np.mean(works) < CHEAP_EPOCH:
        return []
    classes = data.target.num_outputs if graph.task == "classification" else 1
    first = max(min(max(FIRST_SIZE, NODES_A_CLASS * classes), len(data.train_idx)), classes)
    sizes = [first * GROWTH**k for k, least in enumerate(ROUND_WORK) if sum(works) >= least]
    return [size for size in sizes if size <= min(len(data.train_idx), graph.num_nodes / GROWTH)]


def _checked_sizes(sizes: Any, graph: Graph, data: TrainingData) -> list[int]:
    labelled = int((graph.train_mask & graph.labelled).sum())
    classes = data.target.num_outputs if graph.task == "classification" else 2
    asked = list(sizes) if np.iterable(sizes) and not isinstance(sizes, str) else [sizes]
    found = {condensed_size(size, None, labelled, classes) for size in asked}
    return sorted(filter(None, found))
