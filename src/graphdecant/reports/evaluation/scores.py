"""What `evaluate` returns."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

import polars as pl
from rich.filesize import decimal

from graphdecant.data.graph import Graph
from graphdecant.pipeline.result import Result
from graphdecant.reports.text import Table

CONDENSED, SAMPLE, FEATURES, WHOLE = "condensed", "random sample", "features alone", "whole graph"
CLOSE_ENOUGH = 0.01
_SPLIT_NAMES = {"val": "validation", "test": "test"}


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Scores from 0 to 1 and costs. Printing it shows the table and how it was measured.

    Attributes:
        runs: a Polars frame with a row for each source, size and seed.
        setup: JSON on the model, the methods, the seeds and the split.
        graph: the graph with the split that was used.
        results: the first seed's condensed result for each size.
    """

    runs: pl.DataFrame
    setup: dict[str, Any]
    graph: Graph
    results: dict[int, Result]

    @property
    def table(self) -> pl.DataFrame:
        """A row for each source and size: mean scores, their spread, and median times."""
        scores = pl.col("accuracy", "macro_f1")
        return self.runs.group_by("trained_on", "nodes", maintain_order=True).agg(
            scores.mean(),
            scores.std(ddof=0).name.suffix("_std"),
            pl.col("validation").mean(),
            pl.col("condense_seconds", "train_seconds").median(),
            pl.col("bytes").max(),
        )

    @property
    def suggested_size(self) -> int:
        """The smallest size within one point of the best on validation. Test labels have no say."""
        condensed = self.table.filter(trained_on=CONDENSED)
        close = pl.col("validation") >= pl.col("validation").max() - CLOSE_ENOUGH
        return condensed.filter(close)["nodes"][0]

    def verdict(self) -> list[str]:
        """The result in plain words."""
        size, table = self.suggested_size, self.table
        rows = table.filter(
            (pl.col("nodes") == size) | pl.col("trained_on").is_in([FEATURES, WHOLE])
        )
        score = dict(rows.select("trained_on", "accuracy").iter_rows())
        weight = dict(rows.select("trained_on", "bytes").iter_rows())
        sentences = [
            f"A model trained on {size:,} condensed nodes ({decimal(weight[CONDENSED])}) gets "
            f"{score[CONDENSED]:.1%} of the test nodes right. Trained on the whole graph "
            f"({decimal(weight[WHOLE])}) it gets {score[WHOLE]:.1%}, and on a random sample of "
            f"{size:,} nodes {score[SAMPLE]:.1%}. The features alone give {score[FEATURES]:.1%}."
        ]
        if len(self.results) > 1:
            sentences.append(
                f"Of the sizes tried, {size:,} is the smallest within one point of the best "
                "on validation."
            )
        return sentences + self.results[size].info["notes"]

    def protocol(self) -> list[str]:
        """The split, the seeds and the baselines."""
        setup, split = self.setup, self.setup["split"]
        origin = "as the graph marks them"
        if setup["cut"]:
            lacking = " and ".join(_SPLIT_NAMES[name] for name in setup["cut"])
            origin = f"the {lacking} nodes were cut from the labelled ones by a hash of their ids"
        setting = (
            "Inductive: learning sees the training nodes only."
            if setup["inductive"]
            else "Transductive: learning sees all nodes and edges, but no test label."
        )
        denoiser = setup["denoiser"]["name"] if setup["denoiser"] else "none"
        seeds = setup["seeds"]
        return [
            f"Split: {split['train']:,} training, {split['val']:,} validation and "
            f"{split['test']:,} test nodes; {origin}. {setting}",
            f"Seeds: {', '.join(map(str, seeds))}. Accuracy and macro-F1 are on the test nodes, "
            f"mean ± standard deviation; validation is by {setup['metric']}; times are medians.",
            f"Model: {setup['model']['name']}. Method: {setup['method']['name']}. Denoiser: "
            f"{denoiser}. The random sample and the whole graph are not denoised, and the "
            "features alone train an MLP.",
        ]

    def formatted(self) -> Table:
        """`table` as people read it."""
        header = [
            "trained on",
            "nodes",
            "accuracy",
            "macro-F1",
            "validation",
            "condense",
            "train",
            "bytes",
        ]
        rows = [
            [
                row["trained_on"],
                f"{row['nodes']:,}",
                f"{100 * row['accuracy']:.1f} ± {100 * row['accuracy_std']:.1f}",
                f"{100 * row['macro_f1']:.1f} ± {100 * row['macro_f1_std']:.1f}",
                f"{100 * row['validation']:.1f}",
                f"{row['condense_seconds']:.2f} s" if row["condense_seconds"] else "",
                f"{row['train_seconds']:.2f} s",
                decimal(row["bytes"]),
            ]
            for row in self.table.iter_rows(named=True)
        ]
        return Table(header, rows)

    def summary(self) -> dict[str, Any]:
        """All of it as JSON."""
        return self.setup | {
            "verdict": self.verdict(),
            "protocol": self.protocol(),
            "suggested_size": self.suggested_size,
            "table": self.table.to_dicts(),
            "runs": self.runs.to_dicts(),
        }

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page with the table, accuracy against size and a node map."""
        from graphdecant.reports.evaluation.page import write_evaluation_page

        write_evaluation_page(self, path)

    def __repr__(self) -> str:
        return "\n".join([str(self.formatted()), "", *self.protocol()])
