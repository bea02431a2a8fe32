"""Unlike networks under one plain recipe: does the condensed graph serve them all?"""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from graphdecant.data.graph import Graph
from graphdecant.data.metrics import ERRORS
from graphdecant.models.base import Architecture
from graphdecant.pipeline.train import TrainingRun
from graphdecant.progress import track
from graphdecant.reports.predictions import Predictions

NETWORKS: dict[str, dict[str, Any]] = {
    "gcn": {},
    "sage": {},
    "gat": {"heads": 4},
    "gin": {},
    "deep": {},
    "mlp": {},
}
SETTINGS = {"hidden": 64, "dropout": 0.0, "input_dropout": 0.0, "weight_decay": 5e-4}
"""As in a stock PyG script, and the same for every source, so that only the source differs."""
EPOCHS = 200


def panel_metric(graph: Graph, metric: str) -> str:
    """One from 0 to 1. ROC-AUC stands for accuracy on two classes, where that is often flat."""
    splits = (graph.classes(mask) for mask in (graph.train_mask, graph.val_mask, graph.test_mask))
    are_two = graph.num_classes == 2 and all(len(classes) == 2 for classes in splits)
    return "roc-auc" if are_two and metric == "accuracy" else "r2" if metric in ERRORS else metric


def score_panel(
    runs: dict[str, TrainingRun], tested: Graph, metric: str, epochs: int
) -> pl.DataFrame:
    """Each network's test score from the runs "whole", "condensed" and, if given, "denoised"."""
    networks = {**NETWORKS, "rgcn": {}} if runs["whole"].data.graph.is_relational else NETWORKS
    scores = {source: np.zeros(len(networks)) for source in runs}
    plan = [(source, *network) for source in runs for network in enumerate(networks)]
    for source, row, name in track(plan, "Panel"):
        settings = SETTINGS | networks[name] | {"epochs": epochs, "patience": epochs}
        data = runs[source].data
        run = runs[source].with_data(target=replace(data.target, metric=metric))
        model = run.fit(Architecture.resolve(name, settings))
        predictions = Predictions(model, tested, allow_shift=True, device=data.device)
        scores[source][row] = predictions.test_score(metric)
    before = pl.col("denoised" if "denoised" in runs else "whole")
    gain = {"denoising_gain": before - pl.col("whole")} if "denoised" in runs else {}
    frame = pl.DataFrame({"network": list(networks)} | scores)
    return frame.with_columns(**gain, condensing_cost=before - pl.col("condensed"))
