"""Fitting the members on a whole graph, and blending them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from graphdecant._ops.tensors import CPU
from graphdecant._utils.types import State
from graphdecant.denoisers.base import Denoiser
from graphdecant.models.auto import trees
from graphdecant.models.auto.blend import blended, fit_blend, is_better
from graphdecant.models.auto.ensemble import DENOISER, TABLE_LEARNERS, Ensemble, Member, denoised
from graphdecant.models.auto.examples import Examples
from graphdecant.models.auto.labels import LabelMemory, is_reached
from graphdecant.models.auto.perceptron import fit_perceptrons
from graphdecant.models.auto.statistics import Statistics, table_rows, table_width
from graphdecant.models.auto.walker import Walker
from graphdecant.models.trainer import Fitted, fit
from graphdecant.models.training_data import TrainingData
from graphdecant.teachers.extension import extend_labels

if TYPE_CHECKING:
    from graphdecant.models.auto.architecture import Auto

MIN_CHANGE = 0.05
"""Denoising slows each prediction, so this share of the edges must look random or be changed."""
SELF_TAUGHT = ("gcn", "mlp")
"""They also learn from predicted labels. The others do not, so that errors differ."""
MAX_ROWS = 200_000
MAX_CELLS = 50_000_000
MIN_REACHED = 30
"""The validation nodes near a training label that it takes to tell whether labels help."""


class Candidate(NamedTuple):
    """A member with its outputs on the validation nodes, and the epoch or round that it kept."""

    member: Member
    outputs: torch.Tensor
    epoch: int


def fit_ensemble(config: Auto, data: TrainingData) -> Fitted:
    """On the denoised graph if there is one, unless the perceptron does better on the given one."""
    assert data.validation is not None
    edges = data.graph.adjacency.nnz
    if not config.denoise or data.task is None or data.graph.is_denoised or not edges:
        return _fit_blend(config, data, None)
    denoising = Denoiser.resolve(*DENOISER).warm_up(data.task.on(data.graph, data.validation))
    graph = denoised(data.graph, denoising, data.device)
    changed = abs(graph.adjacency.nnz / edges - 1), denoising["summary"]["random_looking_share"]
    if max(changed) < MIN_CHANGE:
        return _fit_blend(config, data, None)
    is_same = data.validation is data.graph
    validation = graph if is_same else denoised(data.validation, denoising, data.device)
    clean, trial = replace(data, graph=graph, validation=validation), ("perceptron",)
    given, cleaned = (_fit_blend(replace(config, members=trial), d, None) for d in (data, clean))
    assert given.logits is not None and cleaned.logits is not None
    if is_better(given.logits.cpu(), cleaned.logits.cpu(), data.y_val.cpu(), data.target):
        return _fit_blend(config, data, None)
    return _fit_blend(config, clean, denoising)


def _fit_blend(config: Auto, data: TrainingData, denoising: State | None) -> Fitted:
    table = Table(replace(data, device=CPU), config.labels)
    candidates = list(_fit_members(config, data, table))
    outputs = torch.stack([candidate.outputs for candidate in candidates])
    y, target, reached = table.validation.y, data.target, table.reached

    is_free = torch.tensor([not candidate.member.reads_labels for candidate in candidates])
    weights = torch.zeros(2, len(candidates))
    weights[:, is_free] = fit_blend(outputs[is_free], y, target)
    logits = blended(weights[0], outputs)
    without_labels, memory = target.score(logits, y), None
    if not is_free.all():
        near = fit_blend(outputs[:, reached], y[reached], target)
        better = torch.where(reached[:, None], blended(near, outputs), logits)
        if near[~is_free].any() and is_better(better, logits, y, target):
            weights[1], logits, memory = near, better, table.sealed_memory()

    members = [
        replace(candidate.member, weights=tuple(pair))
        for candidate, pair in zip(candidates, weights.T.tolist(), strict=True)
    ]
    sizes = data.graph.num_features, target.num_outputs
    network = Ensemble(config, *sizes, np.random.default_rng(data.seed))
    network.assemble([m for m in members if any(m.weights)], denoising, table.statistics, memory)
    info = {
        "members": [
            {
                "name": member.name + " with labels" * member.reads_labels,
                "score": target.score(candidate.outputs, y),
                "weight": round(member.weights[1], 3),
            }
            for member, candidate in zip(members, candidates, strict=True)
        ],
        "without_labels": without_labels,
        "holds_labels": memory is not None,
        "denoising": denoising["summary"] if denoising else {},
    }
    epoch = candidates[int(weights[1].argmax())].epoch
    return Fitted(network.eval(), epoch, logits.to(data.device), target.score(logits, y), info)


def _with_more_labels(data: TrainingData) -> TrainingData:
    """With predictions as labels too, if few nodes have one and validation gains by it."""
    if data.task is None or data.target.task != "classification" or data.graph.y_soft is not None:
        return data
    assert data.validation is not None
    return replace(data, graph=extend_labels(data.task.on(data.graph, data.validation)).graph)


class Table:
    """The rows of (a sample of) the training nodes and of the validation nodes.

    Attributes:
        width: the columns that read no label. They come first.
        reached: the validation nodes that have a training label near them.
    """

    def __init__(self, data: TrainingData, labels: bool) -> None:
        assert data.validation is not None
        self.statistics, self.data = Statistics.fit(data), data
        self.memory, self.places, parts = LabelMemory.fit(data) if labels else None, [], []
        for graph in (data.graph, data.validation)[: 1 + (data.validation is not data.graph)]:
            walker, near = Walker(graph), []
            if self.memory and (recalled := self.memory.recall(graph)):
                near = self.memory.columns(walker, recalled[1])
                self.places.append(recalled[1])
            parts.append((self.statistics.columns(walker), near))
        near = parts[-1][1]
        self.reached = is_reached(near, data.val_idx) if near else torch.zeros(0, dtype=torch.bool)
        tested = data.y_val[self.reached.nonzero()[:, 0]].numpy()
        are_tested = len(tested) >= MIN_REACHED and data.target.can_rank(tested)
        columns = [free + near if are_tested else free for free, near in parts]
        self.width = table_width(parts[0][0])
        self.nodes = self.sample(
            data.train_idx, min(MAX_ROWS, MAX_CELLS // table_width(columns[0]))
        )
        y = data.y_train[data.train_idx.searchsorted(self.nodes)]
        self.training = Examples(table_rows(columns[0], self.nodes), y)
        self.validation = Examples(table_rows(columns[-1], data.val_idx), data.y_val)

    def sealed_memory(self) -> LabelMemory:
        assert self.memory is not None
        return self.memory.sealed(self.data.graph, self.places[0])

    def sample(self, nodes: np.ndarray, size: int) -> np.ndarray:
        return self.data.target.sample(self.data.graph.y, nodes, size, self.data.seed)


def _fit_members(config: Auto, data: TrainingData, table: Table) -> Iterator[Candidate]:
    names = config.members or config.affordable_members(data, table.training.rows.shape[1])
    full, target = table.training.rows.shape[1], data.target
    widths = dict.fromkeys((table.width, full))
    if "trees" in names:
        for width in widths:
            count, rounds = trees.row_limit_for(len(table.nodes), width, target)
            rows = table.nodes.searchsorted(table.sample(table.nodes, count))
            training = Examples(table.training.rows[rows, :width], table.training.y[rows])
            held_out = Examples(table.validation.rows[:, :width].contiguous(), table.validation.y)
            rounds = min(max(rounds, trees.MIN_ROUNDS), config.epochs)
            if not (found := trees.fit_trees(training, held_out, target, rounds, data.seed)):
                names = (*names, "perceptron")  # which can at least learn the rates
                break
            member = Member("trees", found[0], width > table.width)
            yield Candidate(member, found[0](held_out.rows), found[1])
    if "perceptron" in names:
        settings = target, config.hidden, config.epochs, data.seed
        components = table.statistics.components() if data.graph.is_relational else []
        learner, epoch = fit_perceptrons(
            table.training, table.validation, full - table.width, components, *settings
        )
        for width in widths:
            member = Member("perceptron", learner, width > table.width)
            yield Candidate(member, learner(table.validation.rows[:, :width]), epoch)
    networks = [name for name in dict.fromkeys(names) if name not in TABLE_LEARNERS]
    extended = _with_more_labels(data) if config.members is None and "gcn" in names else data
    for name in networks:
        fitted = fit(config.network_member(name, data), extended if name in SELF_TAUGHT else data)
        assert fitted.logits is not None
        yield Candidate(Member(name, fitted.network), fitted.logits.cpu(), fitted.epoch)
