"""What `evaluate` returns."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from rich.filesize import decimal

from graphdecant.data.graph import Graph
from graphdecant.data.metrics import ERRORS
from graphdecant.pipeline.result import Result
from graphdecant.reports.evaluation.panel import SETTINGS
from graphdecant.reports.predictions import metric_key, metric_name, shown
from graphdecant.reports.text import Table

CONDENSED, SAMPLE, FEATURES, WHOLE = "condensed", "random sample", "features alone", "whole graph"
DENOISED = "whole graph, denoised"
TREES = "boosted trees"
BASELINES = (FEATURES, TREES, WHOLE, DENOISED)
PANEL_COLUMNS = {
    "whole": WHOLE,
    "denoised": "denoised",
    "condensed": CONDENSED,
    "denoising_gain": "gain from denoising",
    "condensing_cost": "cost of condensing",
}
CLOSE_ENOUGH = 0.01
_SPLIT_NAMES = {"val": "validation", "test": "test"}


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Scores and costs. Printing it shows the table and how it was measured.

    Attributes:
        runs: a Polars frame with a row for each source, size and seed.
        setup: JSON on the model, the methods, the seeds and the split.
        graph: the graph with the split that was used.
        results: the first seed's condensed result for each size.
        predictions: the first seed's test labels and scores, by source and size.
        panel: a Polars frame with a row for each network: its test score after training on the
            "whole", "denoised" and "condensed" graph, its "denoising_gain" and "condensing_cost".
    """

    runs: pl.DataFrame
    setup: dict[str, Any]
    graph: Graph
    results: dict[int, Result]
    predictions: dict[tuple[str, int], tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    panel: pl.DataFrame | None = None

    @property
    def headline(self) -> str:
        """The metric of the verdict and the plots: the one that chose, if it ends at 1."""
        metric, reported = self.setup["metric"], self.setup["metrics"]
        return metric if metric in reported and metric not in ERRORS else reported[0]

    @property
    def table(self) -> pl.DataFrame:
        """A row for each source and size: mean scores, their spread, and median times."""
        scores = pl.col(map(metric_key, self.setup["metrics"]))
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
        if self.setup["metric"] in ERRORS:
            close = pl.col("validation") <= pl.col("validation").min() * (1 + CLOSE_ENOUGH)
        return condensed.filter(close)["nodes"][0]

    def verdict(self) -> list[str]:
        """The result in plain words."""
        size, metric = self.suggested_size, self.headline
        rows = self.table.filter((pl.col("nodes") == size) | pl.col("trained_on").is_in(BASELINES))
        score = dict(rows.select("trained_on", metric_key(metric)).iter_rows())
        said = {name: shown(metric, value) for name, value in score.items()}
        weight = dict(rows.select("trained_on", "bytes").iter_rows())
        gets = f"a test {metric_name(metric)} of {said[CONDENSED]}"
        if metric == "accuracy":
            gets = f"{said[CONDENSED]} of the test nodes right"
        sentences = [
            f"A model trained on {size:,} condensed nodes ({decimal(weight[CONDENSED])}) gets "
            f"{gets}. Trained on the whole graph ({decimal(weight[WHOLE])}) it gets {said[WHOLE]}, "
            f"and on a random sample of {size:,} nodes {said[SAMPLE]}. The features alone give "
            f"{said[FEATURES]}, and boosted trees on neighbourhood statistics {said[TREES]}."
        ]
        if rivals := [name for name in score if name.startswith(f"{CONDENSED} by")]:
            sentences.append(f"At that size: {'; '.join(f'{n}, {said[n]}' for n in rivals)}.")
        if DENOISED in score:
            sentences.append(
                f"The whole graph with our denoiser gives {said[DENOISED]}: denoising "
                f"{_change(score[DENOISED] - score[WHOLE])}, and condensing then "
                f"{_change(score[CONDENSED] - score[DENOISED])}."
            )
        if self.panel is not None:
            losses = (self.panel["whole"] - self.panel["condensed"]).clip(0).to_numpy()
            worst = f", and {self.panel['network'][int(losses.argmax())]} the most, "
            sentences.append(
                f"Against the whole graph, the panel's {len(losses)} networks lose "
                f"{100 * losses.mean():.1f} points of {self.panel_metric} on average"
                + (f"{worst}{100 * losses.max():.1f}." if losses.any() else ".")
            )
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
        if setup["by_time"]:
            setting = "By time: learning sees no node or edge from after the first cut."
        denoiser = setup["denoiser"]["name"] if setup["denoiser"] else "none"
        seeds = setup["seeds"]
        return [
            f"Split: {split['train']:,} training, {split['val']:,} validation and "
            f"{split['test']:,} test nodes; {origin}. {setting}",
            f"Seeds: {', '.join(map(str, seeds))}. Scores are on the test nodes, "
            f"mean ± standard deviation; validation is by {setup['metric']}; times are medians.",
            f"Model: {setup['model']['name']}. Method: {setup['method']['name']}. Denoiser: "
            f"{denoiser}. The random sample and the plain whole graph are not denoised, and the "
            "features alone train an MLP. The trees read the whole graph, also not denoised.",
        ]

    @property
    def panel_metric(self) -> str:
        return metric_name(self.setup["panel_setup"]["metric"])

    def panel_caption(self) -> str:
        assert self.panel is not None
        others = ", of which only rgcn keeps relations apart" * ("rgcn" in self.panel["network"])
        return (
            f"Panel: test {self.panel_metric} of {len(self.panel)} networks{others}, each "
            f"{SETTINGS['hidden']} wide, "
            f"with no dropout and {self.setup['panel_setup']['epochs']} epochs. The condensed "
            f"graph has {self.suggested_size:,} nodes. There is one seed, so small gaps are noise."
        )

    def formatted_panel(self) -> Table:
        """`panel` as people read it."""
        assert self.panel is not None
        columns = self.panel.columns[1:]
        rows = [
            [name, *(f"{100 * value:z.1f}" for value in values)]
            for name, *values in self.panel.iter_rows()
        ]
        return Table(["network", *(PANEL_COLUMNS[column] for column in columns)], rows)

    def report(self) -> list[str | Table]:
        """The sentences and tables in reading order."""
        panel: list[str | Table] = []
        if self.panel is not None:
            panel = [self.panel_caption(), self.formatted_panel()]
        return [*self.verdict(), self.formatted(), *panel, *self.protocol()]

    def formatted(self) -> Table:
        """`table` as people read it."""
        metrics = self.setup["metrics"]
        header = ["trained on", "nodes", *map(metric_name, metrics)]
        header += ["validation", "condense", "train", "bytes"]

        def figures(metric: str, *values: float) -> str:
            return " ± ".join(
                f"{v:,.4g}" if metric in ERRORS else f"{100 * v:z.1f}" for v in values
            )

        rows = [
            [
                row["trained_on"],
                f"{row['nodes']:,}",
                *(figures(m, row[metric_key(m)], row[f"{metric_key(m)}_std"]) for m in metrics),
                figures(self.setup["metric"], row["validation"]),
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
            "panel": None if self.panel is None else self.panel.to_dicts(),
        }

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page with the tables, the curves and a node map."""
        from graphdecant.reports.evaluation.page import write_evaluation_page

        write_evaluation_page(self, path)

    def __repr__(self) -> str:
        panel = [] if self.panel is None else [self.panel_caption(), self.formatted_panel(), ""]
        return "\n".join(map(str, [self.formatted(), "", *panel, *self.protocol()]))


def _change(difference: float) -> str:
    points = f"{100 * abs(difference):.1f}"
    verb = "gains" if difference > 0 else "costs"
    return "changes nothing" if points == "0.0" else f"{verb} {points} points"
