"""The graphs that candidates train on: condensed ones, sampled neighbourhoods and the whole one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil
from time import perf_counter
from typing import Any

from graphdecant._blockwise.workspace import temporary_outputs
from graphdecant._utils.errors import InputError
from graphdecant.data.metrics import ERRORS
from graphdecant.data.target import Regression, Target
from graphdecant.models.base import Architecture
from graphdecant.models.sampled import Neighbourhoods, SampledTrainer, can_sample
from graphdecant.models.trainer import Fitted, Trainer
from graphdecant.pipeline.model import Model
from graphdecant.pipeline.train import TrainingRun
from graphdecant.reports.predictions import shown
from graphdecant.reports.search.candidates import Candidate, explained
from graphdecant.reports.search.checkpoint import Checkpoint
from graphdecant.reports.search.policy import PAUSES, IsHopeless, Run
from graphdecant.reports.text import shortened

FINISHING_EPOCHS, FINISHING_RATE = 0.1, 0.25
"""What a network that learned from samples gets on the whole graph, as shares of its settings."""

Outcome = tuple[Run, Model | None]


def unit(target: Target) -> float:
    """The factor from a run's scores, in which higher is better, to the metric's own."""
    if isinstance(target, Regression) and target.metric in ERRORS:
        return -(target.scale or 1)
    return 1.0


def fits_itself(architecture: Architecture) -> bool:
    """Such a model, as "auto" is, has no epochs to stop at, and is another one when condensed."""
    return type(architecture).fit_itself is not Architecture.fit_itself


@dataclass(eq=False, kw_only=True)
class Round(ABC):
    """Trains candidates on one graph, or reads what they did there from the checkpoint.

    Attributes:
        real: the real graph, prepared.
        sampled: whether that is read through sampled neighbourhoods.
    """

    real: TrainingRun
    sampled: bool
    checkpoint: Checkpoint | None
    report: Callable[[str], Any]
    runs: dict[str, Run] = field(default_factory=dict)
    models: dict[str, Model] = field(default_factory=dict)
    keeps_models = True

    @property
    @abstractmethod
    def name(self) -> str:
        """Its column in the table."""

    @abstractmethod
    def _fit(
        self, name: str, architecture: Architecture, is_hopeless: IsHopeless | None
    ) -> Outcome:
        """Whatever this raises is the candidate's failure."""

    def _prepare(self) -> None:  # noqa: B027
        """The work that a round does once, whose errors are no candidate's."""

    def train(self, candidate: Candidate, is_hopeless: IsHopeless | None = None) -> Run:
        key = self.name + "-s" * self.sampled
        saved = self._saved(key, candidate, is_hopeless)
        run, model = saved or self._attempt(candidate, is_hopeless)
        if self.checkpoint and not saved:
            self.checkpoint.write(key, candidate, run, model)
        self.runs[candidate.name] = run
        if model:
            self.models[candidate.name] = model
        self.report(self._line(candidate.name, run, "saved" if saved else f"{run.seconds:.1f} s"))
        return run

    def _saved(
        self, key: str, candidate: Candidate, is_hopeless: IsHopeless | None
    ) -> Outcome | None:
        if not self.checkpoint or not (run := self.checkpoint.read(key, candidate)):
            return None
        if run.score is None:  # what was stopped may have a chance among other rivals
            return (run, None) if is_hopeless and is_hopeless(run) else None
        model = self.checkpoint.read_model(key, candidate)
        return (run, model) if model or not self.keeps_models else None

    def _attempt(self, candidate: Candidate, is_hopeless: IsHopeless | None) -> Outcome:
        if candidate.error or candidate.architecture is None:
            return Run(error=candidate.error), None
        self._prepare()
        started = perf_counter()
        try:
            with temporary_outputs():
                run, model = self._fit(candidate.name, candidate.architecture, is_hopeless)
        except Exception as error:
            run, model = Run(error=explained(error)), None
        return replace(run, seconds=perf_counter() - started), model

    def _line(self, name: str, run: Run, cost: str) -> str:
        start = f"{self.name} #{len(self.runs)}: {shortened(name, 60)}"
        if run.reached is None:
            return f"{start} failed: {run.error}"
        target = self.real.data.target
        stopped = f", stopped at epoch {run.epochs}" * (run.score is None)
        return (
            f"{start} scores {shown(target.metric, run.reached * unit(target))}{stopped} ({cost})"
        )

    def _trained(self, trainer: Trainer, is_hopeless: IsHopeless | None) -> Outcome:
        """On the real graph, to the end or until it has no hope."""
        for share in (*PAUSES, 1):
            trainer.advance(ceil(share * trainer.architecture.epochs))
            if trainer.is_done:
                break
            if is_hopeless and trainer.curve and is_hopeless(run := _run(trainer)):
                return run, None
        model = self.real.model(_finite(trainer.fitted()))
        return replace(_run(trainer), score=self._score(model)), model

    def _score(self, model: Model) -> float:
        return model.info["validation"]["score"] / unit(model.target)


@dataclass(eq=False, kw_only=True)
class CondensedRound(Round):
    """`condensed(size)` is called only if a run is missing from the checkpoint."""

    size: int
    condensed: Callable[[int], TrainingRun]
    neighbourhoods: Neighbourhoods | None = None
    keeps_models = False

    @property
    def name(self) -> str:
        return f"condensed_{self.size}"

    def _prepare(self) -> None:
        if self.neighbourhoods is None:
            self.report(f"Condensing to {self.size:,} nodes.")
            self.neighbourhoods = Neighbourhoods(self.condensed(self.size).data)

    def _fit(
        self, name: str, architecture: Architecture, is_hopeless: IsHopeless | None
    ) -> Outcome:
        assert self.neighbourhoods is not None
        if self.sampled and can_sample(architecture):
            trainer: Trainer = SampledTrainer(self._as_wide(architecture), self.neighbourhoods)
        else:
            trainer = Trainer(self._as_wide(architecture), self.neighbourhoods.data)
        trainer.advance(trainer.architecture.epochs)
        return replace(_run(trainer), score=_finite(trainer.fitted()).score), None

    @cached_property
    def _widths(self) -> dict[type, int | None]:
        return {}

    def _as_wide(self, architecture: Architecture) -> Architecture:
        """As on the real graph, whose default width is another."""
        if architecture.hidden is not None:
            return architecture
        if (kind := type(architecture)) not in self._widths:
            self._widths[kind] = architecture.defaults(self.real.data).get("hidden")
        return replace(architecture, hidden=self._widths[kind])


@dataclass(eq=False, kw_only=True)
class RealRound(Round):
    """Unless it is sampled, each run that ends is the one that `train` would have made."""

    @property
    def name(self) -> str:
        return "sampled" if self.sampled else "whole"

    @cached_property
    def _neighbourhoods(self) -> Neighbourhoods:
        return Neighbourhoods(self.real.data)

    def samples(self, architecture: Architecture) -> bool:
        return self.sampled and not fits_itself(architecture) and can_sample(architecture)

    def _fit(
        self, name: str, architecture: Architecture, is_hopeless: IsHopeless | None
    ) -> Outcome:
        if fits_itself(architecture):
            model = self.real.fit(architecture)
            epoch, score = model.info["epoch"], self._score(model)
            return Run([(epoch, score)], epoch, epoch, score), model
        if self.samples(architecture):
            return self._trained(SampledTrainer(architecture, self._neighbourhoods), is_hopeless)
        return self._trained(Trainer(architecture, self.real.data), is_hopeless)


@dataclass(eq=False, kw_only=True)
class FinishingRound(Round):
    """A few epochs on the whole graph, to mend what samples taught wrongly, such as sums."""

    earlier: RealRound
    name = "whole"

    def _fit(
        self, name: str, architecture: Architecture, is_hopeless: IsHopeless | None
    ) -> Outcome:
        model = self.earlier.models[name]
        if not self.earlier.samples(architecture):
            return self.earlier.runs[name], model
        settings = model.architecture
        epochs = max(ceil(FINISHING_EPOCHS * settings.epochs), 2)
        rate = FINISHING_RATE * settings.learning_rate
        trainer = Trainer(replace(settings, epochs=epochs, learning_rate=rate), self.real.data)
        trainer.network.load_state_dict(model.network.state_dict())
        trainer.network.config = settings
        return self._trained(trainer, None)


def _run(trainer: Trainer) -> Run:
    return Run(list(trainer.curve), trainer.epoch, trainer.architecture.epochs)


def _finite(fitted: Fitted) -> Fitted:
    if fitted.logits is None or not fitted.logits.isfinite().all():
        raise InputError("its outputs on the validation nodes are not finite")
    return fitted
