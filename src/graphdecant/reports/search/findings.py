"""What `search` returns."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from graphdecant.models.base import Architecture
from graphdecant.pipeline.model import Model
from graphdecant.reports.predictions import metric_name, shown
from graphdecant.reports.search.candidates import Candidate
from graphdecant.reports.search.policy import TOLERANCE, Run, Trust
from graphdecant.reports.search.rounds import unit
from graphdecant.reports.text import Table, shortened

STATUSES = ("best", "finished", "stopped", "dropped", "failed")
NAME_LENGTH = 60


def is_condensed(round_name: str) -> bool:
    return round_name.startswith("condensed")


def round_title(round_name: str) -> str:
    if is_condensed(round_name):
        return f"{int(round_name.rpartition('_')[2]):,} nodes"
    return {"sampled": "sampled", "whole": "whole graph"}[round_name]


@dataclass(frozen=True, eq=False, repr=False)
class Search:
    """The pick of a search, and how it was reached.

    Attributes:
        best: the name of the candidate with the best validation score on the real graph.
        model: that candidate, trained there.
        rounds: the runs of each round, by candidate.
        estimated: the scores by which the condensed graphs ranked the candidates.
        trust: that ranking against the real runs; None if nothing was condensed.
        added: those that joined the final round because the finalists' results left them a chance.
    """

    best: str
    model: Model
    candidates: Mapping[str, Candidate]
    rounds: Mapping[str, Mapping[str, Run]]
    estimated: Mapping[str, float]
    trust: Trust | None
    added: Sequence[str]
    seconds: float

    def __repr__(self) -> str:
        return f"Search(best={self.best!r}, candidates={len(self.candidates)})"

    def __str__(self) -> str:
        return "\n".join([*self.verdict(), "", str(self.text_table(10))])

    @property
    def metric(self) -> str:
        return self.model.target.metric

    @property
    def architecture(self) -> Architecture:
        """The best candidate as it was given, for `train` or `load`."""
        found = self.candidates[self.best].architecture
        assert found is not None
        return found

    @property
    def real_round(self) -> str:
        return next(name for name in self.rounds if not is_condensed(name))

    @cached_property
    def table(self) -> pl.DataFrame:
        """A row for each candidate, the best first. docs/search.md describes the columns."""
        rows = sorted(map(self._row, self.candidates.values()), key=lambda pair: pair[0])
        numbers = dict.fromkeys(["score", *self.rounds], pl.Float64)
        schema = dict.fromkeys(["name", "network", "status"], pl.String) | numbers
        more = {
            "epochs": pl.Int64,
            "seconds": pl.Float64,
            "settings": pl.String,
            "error": pl.String,
        }
        return pl.DataFrame([row for _, row in rows], schema | more)

    def _row(self, candidate: Candidate) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """And its place in the order."""
        name, factor = candidate.name, unit(self.model.target)
        runs = {key: runs[name] for key, runs in self.rounds.items() if name in runs}
        real = [run for key, run in runs.items() if not is_condensed(key)]
        scored = [run for run in real if not run.error]
        reached = scored[-1].reached if scored else None
        if not scored:
            status = "failed" if real else "dropped"
        else:
            status = "best" if name == self.best else "finished"
            status = "stopped" if scored[-1].score is None else status
        scores = {"score": reached} | {key: run.reached for key, run in runs.items()}
        row = {
            "name": name,
            "network": candidate.family,
            "status": status,
            **{key: None if score is None else score * factor for key, score in scores.items()},
            "epochs": sum(run.epochs for run in scored) if scored else None,
            "seconds": sum(run.seconds for run in runs.values()),
            "settings": candidate.settings,
            "error": next((run.error for run in reversed(runs.values()) if run.error), None),
        }
        order = self.estimated.get(name, 0) if reached is None else reached
        return (STATUSES.index(status), -len(scored), -order), row

    def text_table(self, limit: int | None = None) -> Table:
        """The first rows, with each round's score, the last round's first."""
        rounds = list(self.rounds)[::-1]
        header = ["candidate", "status", *map(round_title, rounds), "epochs", "seconds"]
        rows = [
            [
                shortened(row["name"], NAME_LENGTH),
                row["status"],
                *("" if row[key] is None else shown(self.metric, row[key]) for key in rounds),
                f"{row['epochs'] or ''}",
                f"{row['seconds']:.1f}",
            ]
            for row in self.table[:limit].iter_rows(named=True)
        ]
        return Table(header, rows, 2)

    def verdict(self) -> list[str]:
        """The pick, how far the ranking behind it can be trusted, and what went wrong."""
        table = self.table
        counts = dict.fromkeys(STATUSES, 0) | dict(table["status"].value_counts().iter_rows())
        best, *others = table.filter(pl.col("status").is_in(STATUSES[:2])).iter_rows(named=True)
        pick = (
            f"The best of {_count(len(table), 'candidate')} is {_quoted(self.best)}, with a "
            f"validation {metric_name(self.metric)} of {shown(self.metric, best['score'])}."
        )
        tie = TOLERANCE * abs(unit(self.model.target))
        if tied := sum(abs(row["score"] - best["score"]) <= tie for row in others):
            pick += (
                f" {_count(tied, 'other')} came so close that another seed may change the order."
            )
        ended, stopped = counts["best"] + counts["finished"], counts["stopped"]
        how = ", through sampled neighbourhoods," * ("sampled" in self.rounds)
        effort = f"On the real graph{how} {ended:,} trained to the end"
        effort += f", and {stopped:,} stopped early with no hope left." if stopped else "."
        sentences = [pick, effort, self._trust_sentence()]
        if failed := table.filter(status="failed").rows(named=True):
            sentences.append(
                f"{_count(len(failed), 'candidate')} failed. "
                f"For {_quoted(failed[0]['name'])} the cause was: {failed[0]['error']}"
            )
        return sentences + self.model.info["notes"]

    def _trust_sentence(self) -> str:
        if (trust := self.trust) is None:
            return "No condensed graph ranked the candidates: each had its turn on the real one."
        untried = len(self.estimated.keys() - self.rounds[self.real_round].keys())
        record = (
            f"of {_count(trust.pairs, 'pair')} of real runs that clearly differ, it had "
            f"{trust.agreeing:,} in the right order"
        )
        judgement = {
            "good": f"can be trusted to sort out weak candidates: {record}",
            "poor": f"cannot be trusted here: {record}",
            "unknown": "could not be checked: too few real runs clearly differ",
        }[trust.level]
        regret = shown(self.metric, trust.regret * abs(unit(self.model.target)))
        regret = regret.replace("%", " points")
        favourite = (
            f"Its favourite fell {regret} short of the best."
            if trust.regret > TOLERANCE
            else "Its favourite was as good as any."
        )
        widened = f" The final round was widened by {len(self.added):,}." * bool(self.added)
        rest = (
            f"The {untried:,} left out ranked too low to win, even by the largest surprise seen."
            if untried
            else "No candidate was left out on its word."
        )
        return f"The condensed ranking {judgement}. {favourite}{widened} {rest}"

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page."""
        from graphdecant.reports.search.page import write_search_page

        write_search_page(self, path)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _quoted(name: str) -> str:
    return f"“{shortened(name, NAME_LENGTH)}”"
