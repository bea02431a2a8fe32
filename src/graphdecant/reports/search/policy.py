"""Which candidates move on, and which runs stop early. It sees scores alone: higher is better."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from math import log2
from statistics import median

TOLERANCE = 0.005
"""Scores closer than this count as a tie."""
FAVOURITES = 3
FAMILIES = 8
"""At most so many families send their best to the real graph unasked."""
TRUSTED_AGREEMENT = 0.8
MIN_PAIRS = 3
PAUSES = (1 / 4, 3 / 8, 1 / 2, 3 / 4)
"""The shares of its epochs after which a run may be stopped."""
MIN_EPOCHS = 25
FINISHED_ON_WHOLE = 3
SAMPLING_MARGIN = 0.02
"""How much more one network may gain from whole neighbourhoods than another."""


@dataclass(frozen=True)
class Run:
    """One candidate's training on one graph.

    Attributes:
        curve: the epoch and the validation score of each check.
        epochs, limit: how many it trained for, and how many it might have.
        score: that of its model; None if it failed, or was stopped.
    """

    curve: Sequence[Sequence[float]] = ()
    epochs: int = 0
    limit: int = 0
    score: float | None = None
    seconds: float = 0.0
    error: str | None = None

    def peak(self, until: float = float("inf")) -> float:
        return max((score for epoch, score in self.curve if epoch <= until), default=-float("inf"))

    @property
    def reached(self) -> float | None:
        """Its score, or its best one before it was stopped."""
        return None if self.error else self.peak() if self.score is None else self.score


IsHopeless = Callable[[Run], bool]
Train = Callable[[str, IsHopeless | None], Run]


def scores_of(runs: Mapping[str, Run]) -> dict[str, float]:
    """Of those that ran to their end, the best first."""
    found = {name: run.score for name, run in runs.items() if run.score is not None}
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def best_of_each(names: Sequence[str], families: Mapping[str, str]) -> list[str]:
    """The first name of each family, in their order."""
    firsts: dict[str, str] = {}
    for name in names:
        firsts.setdefault(families[name], name)
    return list(firsts.values())


def leading(scores: Mapping[str, float], families: Mapping[str, str], count: int) -> list[str]:
    """The `count` best, and the best of each family, which a small graph may underrate."""
    ranked = sorted(scores, key=lambda name: -scores[name])
    chosen = {*ranked[:count], *best_of_each(ranked, families)[:FAMILIES]}
    return [name for name in ranked if name in chosen]


def estimates(rounds: Sequence[Mapping[str, Run]]) -> dict[str, float]:
    """Each candidate's score on the largest condensed graph: its own, or one moved up by what the
    others typically gained there."""
    found: dict[str, float] = {}
    for scores in map(scores_of, rounds):
        gain = median([scores[name] - found[name] for name in scores if name in found] or [0.0])
        found = {name: score + gain for name, score in found.items()} | scores
    return found


@dataclass(frozen=True)
class Trust:
    """The condensed graphs' ranking, held against the real runs that ended.

    Attributes:
        runs: how many those were.
        pairs: of them, whose real scores differ by more than a tie.
        agreeing: how many of those pairs the condensed graphs had in the right order.
        regret: how far their favourite fell short of the best real score.
    """

    runs: int
    pairs: int
    agreeing: int
    regret: float

    @classmethod
    def of(cls, estimated: Mapping[str, float], real: Mapping[str, float]) -> Trust:
        names = sorted(real.keys() & estimated.keys(), key=lambda name: (-estimated[name], name))
        pairs = [(a, b) for a, b in combinations(names, 2) if abs(real[a] - real[b]) > TOLERANCE]
        agreeing = sum(real[a] > real[b] and estimated[a] > estimated[b] for a, b in pairs)
        regret = max(real[name] for name in names) - real[names[0]] if names else 0.0
        return cls(len(names), len(pairs), agreeing, regret)

    @property
    def level(self) -> str:
        """Either "good" or "poor", or "unknown" if too few real scores differ."""
        if self.pairs < MIN_PAIRS:
            return "poor" if self.regret > TOLERANCE else "unknown"
        return "good" if self.agreeing >= TRUSTED_AGREEMENT * self.pairs else "poor"


@dataclass
class Race:
    """The round on the real graph. Runs come one after another, so only one is ever in memory."""

    train: Train
    families: Mapping[str, str]
    estimated: Mapping[str, float]
    runs: dict[str, Run] = field(default_factory=dict)

    def enter(self, name: str, *, may_stop: bool = True) -> Run:
        """The first of a family runs to its end, and shows how late that family may still gain."""
        kin = [self.runs[other] for other in self._finished_kin(name)]
        # With no score from a condensed graph, nothing but time tells a slow start from a bad end.
        earliest = PAUSES[0] if name in self.estimated else 1 / 2

        def is_hopeless(run: Run) -> bool:
            if run.epochs < max(earliest * run.limit, MIN_EPOCHS):
                return False
            share, (leader, score) = (
                run.epochs / run.limit,
                next(iter(scores_of(self.runs).items())),
            )
            # It may gain as much again with each doubling of its epochs, or as much as its kin did.
            gains = [(run.peak() - run.peak(run.epochs / 2)) * max(log2(1 / share), 1)]
            gains += [other.peak() - other.peak(share * other.limit) for other in kin]
            return run.peak() + max(gains) < min(self.runs[leader].peak(), score)

        self.runs[name] = self.train(name, is_hopeless if may_stop and kin else None)
        return self.runs[name]

    def enter_all(self, names: Sequence[str]) -> None:
        for name in dict.fromkeys([*best_of_each(names, self.families), *names]):
            self.enter(name)

    def run(self, unranked: Sequence[str]) -> list[str]:
        """Train the finalists, then whatever their results leave a chance to. Returns the latter.

        Args:
            unranked: those of which the condensed graphs said nothing.
        """
        for name in leading(self.estimated, self.families, FAVOURITES):
            self.enter(name, may_stop=False)
        self.enter_all(unranked)
        added = []
        while waiting := [name for name in self.estimated if name not in self.runs]:
            if control := self._control():
                self.enter(control, may_stop=False)
                continue
            hopes, real = self._hopes(waiting), scores_of(self.runs)
            name = max(waiting, key=hopes.__getitem__)
            if real and hopes[name] < max(real.values()) + TOLERANCE / 2:
                break
            added.append(name)
            self.enter(name)
        return added

    def _finished_kin(self, name: str) -> list[str]:
        return [o for o in scores_of(self.runs) if self.families[o] == self.families[name]]

    def _control(self) -> str | None:
        """The worst ranked of the leader's family. Favourites alone would not test a ranking."""
        leader = next(iter(scores_of(self.runs)), None)
        kin = [n for n in self.estimated if leader and self.families[n] == self.families[leader]]
        worst = min(kin, key=self.estimated.__getitem__, default=None)
        return None if worst in self.runs else worst

    def _hopes(self, waiting: Sequence[str]) -> dict[str, float]:
        """What each might score, if it surprises as much as the real runs have."""
        estimated, scores = self.estimated, scores_of(self.runs)
        gaps = {
            name: score - estimated[name] for name, score in scores.items() if name in estimated
        }
        if len(gaps) < 2:
            return dict.fromkeys(waiting, float("inf"))
        by_family: dict[str, list[float]] = {}
        for name, gap in gaps.items():
            by_family.setdefault(self.families[name], []).append(gap)
        widest = max(gaps.values())
        margin = max(2 * TOLERANCE, *(max(own) - min(own) for own in by_family.values()))
        if Trust.of(estimated, scores).level == "poor":  # then a family's record is no guide either
            by_family, margin = {}, max(margin, (widest - min(gaps.values())) / 2)
        return {
            name: estimated[name] + max(by_family.get(self.families[name], [widest])) + margin
            for name in waiting
        }


def rivals(scores: Mapping[str, float], families: Mapping[str, str], gain: float) -> list[str]:
    """Those that the whole graph might lift above the leader on samples, whom it moved by `gain`.

    `scores` has the leader first.
    """
    leader, *others = best_of_each(list(scores), families)[:FINISHED_ON_WHOLE]
    return [name for name in others if scores[name] >= scores[leader] - max(gain, SAMPLING_MARGIN)]
