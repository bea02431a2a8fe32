"""What a condensed graph is worth, beside baselines and for several networks."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from numbers import Integral
from time import perf_counter
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp
import torch

from graphdecant._blockwise.workspace import open_workspace
from graphdecant._utils.errors import InputError
from graphdecant._utils.torch_state import default_torch_state
from graphdecant.condensers.base import Condenser
from graphdecant.data.graph import Graph
from graphdecant.data.holdout import Holdout
from graphdecant.denoisers.base import Denoiser
from graphdecant.models.base import Architecture
from graphdecant.models.custom import Factory, as_architecture
from graphdecant.models.mlp import MLP
from graphdecant.pipeline.allocation import condensed_size
from graphdecant.pipeline.condense import condense
from graphdecant.pipeline.result import Result
from graphdecant.pipeline.train import TrainingRun
from graphdecant.preprocessing.task import require_graph
from graphdecant.progress import track
from graphdecant.reports.evaluation.panel import EPOCHS, panel_metric, score_panel
from graphdecant.reports.evaluation.scores import (
    CONDENSED,
    DENOISED,
    FEATURES,
    SAMPLE,
    WHOLE,
    Evaluation,
)
from graphdecant.reports.predictions import Predictions

SWEEP_NODES_A_CLASS = (1, 3, 10, 30)


@default_torch_state()
def evaluate(
    graph: Graph,
    size: int | Iterable[int] | str | None = None,
    *,
    ratio: float | None = None,
    seeds: int = 5,
    model: str | Architecture | Factory = "gcn",
    panel: bool = True,
    method: str | Condenser = "partition",
    denoiser: str | Denoiser | None = "posterior",
    inductive: bool = False,
    budget: str | None = None,
    metric: str = "accuracy",
    scaling: str = "auto",
    device: str | torch.device = "cpu",
) -> Evaluation:
    """Train on the condensed graph, a random sample, the features alone and the whole graph.

    The whole graph also trains after the denoiser, which sets the gain from denoising apart from
    the cost of condensing.

    Each model chooses its epoch on the validation nodes and is scored on the test nodes. A graph
    that lacks either kind gives up a fifth of its training labels for it, the same for all seeds.

    Args:
        size: one size, several, or "sweep" for 1, 3, 10 and 30 nodes a class. With none,
            `condense` chooses it at the first seed.
        seeds: how many runs to average; they use the seeds 0, 1, 2 and so on.
        model: the network to train, as for `train`. The features alone always train an MLP.
            A limit of epochs that `model` sets also holds for that MLP and for the panel.
        panel: also train six fixed networks, with one seed, at the suggested size.

    The other arguments are those of `condense`.
    """
    require_graph(graph)
    if not isinstance(seeds, Integral) or seeds < 1:
        raise InputError(f"seeds is {seeds!r}; expected the number of runs, from 1")
    architecture = as_architecture(model)
    graph, cut = _with_held_out_nodes(graph)
    sizes = _sizes(graph, size, ratio)
    tested = graph.subgraph(graph.train_mask | graph.test_mask) if inductive else graph
    whole = graph.subgraph(graph.train_mask) if inductive else graph
    common: dict[str, Any] = {"inductive": inductive, "metric": metric, "device": device}
    shrink = partial(condense, graph, budget=budget, scaling=scaling, **common)
    # The nodes that validate and test are the user's own sample of this graph, however unlike.
    prepare = partial(TrainingRun.of, allow_shift=True, **common)
    recipes = {CONDENSED: (method, denoiser), SAMPLE: ("random", None)}
    baselines = [FEATURES, WHOLE, *([] if denoiser is None else [DENOISED])]
    plan = [(name, index) for name in recipes for index in range(len(sizes))]
    plan += [(name, len(sizes) - 1) for name in baselines]

    runs = []
    results: dict[tuple[int, int], Result] = {}
    for name, index, seed in track([(*row, s) for row in plan for s in range(seeds)], "Evaluating"):
        started = condensed = perf_counter()
        if name in recipes:
            maker, cleaner = recipes[name]
            result = shrink(sizes[index], method=maker, denoiser=cleaner, seed=seed)
            sizes[index] = result.graph.num_nodes  # where the first run chose it, the others follow
            results.setdefault((index, seed), result)
            condensed, seen = perf_counter(), result.graph
        with open_workspace(graph, device=device):
            if name in recipes:
                run = prepare(result, graph, seed=seed)
            elif name == DENOISED:
                run = prepare(results[index, seed], graph, seed=seed).on_whole(graph)
                seen = run.data.graph
            else:
                run, seen = prepare(graph, scaling=scaling, seed=seed), whole
            fitted = run.fit(MLP(epochs=architecture.epochs) if name == FEATURES else architecture)
        costs = {
            "condense_seconds": condensed - started,
            "train_seconds": perf_counter() - condensed,
            "bytes": (_without_edges(seen) if name == FEATURES else seen).nbytes,
        }
        probabilities = fitted.predict_proba(tested, allow_shift=True, device=device)
        predictions = Predictions(tested, fitted.classes, probabilities)
        scores = {
            "accuracy": predictions.test_score("accuracy"),
            "macro_f1": predictions.test_score("macro-f1"),
            "validation": fitted.info["validation"]["score"],
        }
        runs.append({"trained_on": name, "nodes": seen.num_nodes, "seed": seed} | scores | costs)

    first = {results[index, 0].graph.num_nodes: results[index, 0] for index in range(len(sizes))}
    setup = {
        "model": architecture.describe(),
        "method": results[0, 0].info["method"],
        "denoiser": results[0, 0].info["denoiser"],
        "inductive": bool(inductive),
        "metric": metric,
        "seeds": list(range(seeds)),
        "split": {name: int(_labelled(graph, name).sum()) for name in ("train", "val", "test")},
        "cut": cut,
    }
    found = Evaluation(pl.DataFrame(runs), setup, graph, first)
    if not panel:
        return found
    panel_setup: dict[str, Any] = {
        "metric": panel_metric(graph, metric),
        "epochs": min(architecture.epochs or EPOCHS, EPOCHS),
    }
    with open_workspace(graph, device=device):
        small = prepare(first[found.suggested_size], graph)
        denoised = {} if denoiser is None else {"denoised": small.on_whole(graph)}
        sources = {"whole": prepare(graph, scaling=scaling), **denoised, "condensed": small}
        frame = score_panel(sources, tested, **panel_setup)
    return replace(found, setup=setup | {"panel_setup": panel_setup}, panel=frame)


def _without_edges(graph: Graph) -> Graph:
    return graph.derive(adjacency=sp.csr_array(graph.adjacency.shape, dtype=np.float32))


def _labelled(graph: Graph, split: str) -> np.ndarray:
    """A class that never trains counts against a test score, but cannot choose anything."""
    codes = graph.codes(graph.classes(graph.train_mask)) if split == "val" else graph.y
    return getattr(graph, f"{split}_mask") & (codes >= 0)


def _with_held_out_nodes(graph: Graph) -> tuple[Graph, list[str]]:
    """The graph with labelled test and validation nodes, and the names of the splits it lacked."""
    if not _labelled(graph, "train").any():
        raise InputError("nothing labelled to learn from: no training node has a label in y")
    cut = [split for split in ("test", "val") if not _labelled(graph, split).any()]
    for split in cut:
        held = graph.train_mask & ~Holdout.fit(graph).apply(graph).train_mask
        if not held.any():
            raise InputError(
                f"{split}_mask selects no labelled node, and there are too few labels to spare any"
            )
        moved = getattr(graph, f"{split}_mask") | held
        graph = graph.derive(train_mask=graph.train_mask & ~held, **{f"{split}_mask": moved})
    return graph, cut


def _sizes(graph: Graph, size: Any, ratio: float | None) -> list[Any]:
    """Every size, checked before the first run starts. None leaves the choice to `condense`."""
    labelled, classes = int(_labelled(graph, "train").sum()), len(graph.classes(graph.train_mask))
    if isinstance(size, str) and size == "sweep":
        size = [min(count * classes, labelled) for count in SWEEP_NODES_A_CLASS]
    asked = list(size) if np.iterable(size) and not isinstance(size, str) else [size]
    if ratio is None and all(one is None for one in asked):
        return [None]
    return sorted({condensed_size(one, ratio, labelled, classes) for one in asked or [None]})
