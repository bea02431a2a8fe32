"""What a condensed graph is worth, beside baselines and for several networks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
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
from graphdecant.data.metrics import RANKING
from graphdecant.data.target import fit_target
from graphdecant.denoisers.base import Denoiser
from graphdecant.models.auto import Auto
from graphdecant.models.base import Architecture
from graphdecant.models.custom import Factory, as_architecture
from graphdecant.models.mlp import MLP
from graphdecant.pipeline.allocation import condensed_size
from graphdecant.pipeline.condense import condense
from graphdecant.pipeline.direction import build_task
from graphdecant.pipeline.result import Result
from graphdecant.pipeline.train import TrainingRun
from graphdecant.preprocessing.task import require_graph, visible
from graphdecant.progress import track
from graphdecant.reports.evaluation.panel import EPOCHS, panel_metric, score_panel
from graphdecant.reports.evaluation.scores import (
    CONDENSED,
    DENOISED,
    FEATURES,
    SAMPLE,
    TREES,
    WHOLE,
    Evaluation,
)
from graphdecant.reports.predictions import Predictions, metric_key

SWEEP_NODES_A_CLASS = (1, 3, 10, 30)
SWEEP_STEP = 10
"""In place of the number of classes, for numbers and tags."""


@default_torch_state()
def evaluate(
    graph: Graph,
    size: int | Iterable[int] | str | None = None,
    *,
    ratio: float | None = None,
    seeds: int = 5,
    model: str | Architecture | Factory | None = None,
    panel: bool = True,
    method: str | Condenser | Sequence[str | Condenser] = "partition",
    denoiser: str | Denoiser | None = "posterior",
    inductive: bool = False,
    budget: str | None = None,
    metric: str | None = None,
    scaling: str = "auto",
    device: str | torch.device = "cpu",
) -> Evaluation:
    """Train on the condensed graph, a random sample, the features alone and the whole graph.

    The whole graph also trains after the denoiser, which sets the gain from denoising apart from
    the cost of condensing. Boosted trees on neighbourhood statistics are the other baseline.

    Each model chooses its epoch on the validation nodes and is scored on the test nodes. A graph
    that lacks either kind gives up a fifth of its training labels for it, the same for all seeds.

    Args:
        size: one size, several, or "sweep" for 1, 3, 10 and 30 nodes a class. With none,
            `condense` chooses it at the first seed.
        seeds: how many runs to average; they use the seeds 0, 1, 2 and so on.
        model: the network to train, as for `train`. By default "gcn", or "metapath" for a
            graph of several relations. The features alone always train an MLP.
            A limit of epochs that `model` sets also holds for that MLP and for the panel.
        panel: also train six fixed networks, with one seed, at the suggested size; and "rgcn" on
            a graph of several relations.
        method: one, or several to compare. The first is the one that the verdict, the panel and
            `results` are about.

    The other arguments are those of `condense`.
    """
    require_graph(graph)
    if not isinstance(seeds, Integral) or seeds < 1:
        raise InputError(f"seeds is {seeds!r}; expected the number of runs, from 1")
    given = None if model is None else as_architecture(model)
    graph, cut = _with_held_out_nodes(graph)
    sizes, condensers = _sizes(graph, size, ratio), _condensers(graph, method)
    if (target := fit_target(graph, metric)).metric in RANKING and not target.can_rank(
        graph.y[_labelled(graph, "test")]
    ):
        raise InputError(f"metric is {target.metric!r}, but all test nodes have the same label")
    common: dict[str, Any] = {"inductive": inductive, "metric": metric, "device": device}
    is_relational = graph.is_relational
    if graph.assumed_direction:  # settled once, so that all rows are of one graph
        with open_workspace(graph, device=device):
            is_relational = build_task(graph, scaling=scaling, **common).graph.is_relational
            graph = graph if is_relational else graph.undirected()
    architecture = given or as_architecture("metapath" if is_relational else "gcn")
    tested = visible(graph, "test_mask", True) if inductive else graph
    whole = visible(graph, "train_mask", inductive) if inductive or graph.cuts else graph
    shrink = partial(condense, graph, budget=budget, scaling=scaling, **common)
    # The nodes that validate and test are the user's own sample of this graph, however unlike.
    prepare = partial(TrainingRun.of, allow_shift=True, **common)
    recipes: dict[str, Any] = {name: (one, denoiser) for name, one in condensers.items()}
    recipes[SAMPLE] = "random", None
    trees = Auto(members=("trees",), labels=False, denoise=False)
    own_models = {FEATURES: MLP(epochs=architecture.epochs), TREES: trees}
    baselines = [FEATURES, TREES, WHOLE, *([] if denoiser is None else [DENOISED])]
    plan = [(name, index) for name in recipes for index in range(len(sizes))]
    plan += [(name, len(sizes) - 1) for name in baselines]

    runs, scored = [], {}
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
            fitted = run.fit(own_models.get(name, architecture))
        costs = {
            "condense_seconds": condensed - started,
            "train_seconds": perf_counter() - condensed,
            "bytes": (_without_edges(seen) if name == FEATURES else seen).nbytes,
        }
        predictions = Predictions(fitted, tested, allow_shift=True, device=device)
        scores = {metric_key(m): predictions.test_score(m) for m in predictions.metrics}
        scores["validation"] = fitted.info["validation"]["score"]
        if seed == 0:
            scored[name, seen.num_nodes] = predictions.truth, predictions.scores[predictions.tested]
        runs.append({"trained_on": name, "nodes": seen.num_nodes, "seed": seed} | scores | costs)

    first = {results[index, 0].graph.num_nodes: results[index, 0] for index in range(len(sizes))}
    setup = {
        "model": architecture.describe(),
        "method": results[0, 0].info["method"],
        "denoiser": results[0, 0].info["denoiser"],
        "inductive": bool(inductive),
        "task": graph.task,
        "metric": fitted.target.metric,
        "metrics": [m for m in predictions.metrics if scores[metric_key(m)] is not None],
        "seeds": list(range(seeds)),
        "split": {name: int(_labelled(graph, name).sum()) for name in ("train", "val", "test")},
        "cut": cut,
        "by_time": bool(graph.cuts),
    }
    found = Evaluation(pl.DataFrame(runs), setup, graph, first, scored)
    if not panel:
        return found
    panel_setup: dict[str, Any] = {
        "metric": panel_metric(graph, found.headline),
        "epochs": min(architecture.epochs or EPOCHS, EPOCHS),
    }
    with open_workspace(graph, device=device):
        small = prepare(first[found.suggested_size], graph)
        denoised = {} if denoiser is None else {"denoised": small.on_whole(graph)}
        sources = {"whole": prepare(graph, scaling=scaling), **denoised, "condensed": small}
        frame = score_panel(sources, tested, **panel_setup)
    return replace(found, setup=setup | {"panel_setup": panel_setup}, panel=frame)


def _condensers(graph: Graph, method: Any) -> dict[str, Condenser]:
    """By the names of their rows, checked before the first run starts."""
    found: dict[str, Condenser] = {}
    methods = list(method) if isinstance(method, list | tuple) else [method]
    for condenser in map(Condenser.resolve, methods or [None]):
        condenser.check(graph)
        name = f"{CONDENSED} by {condenser.describe()['name']}" if found else CONDENSED
        found[f"{name} ({len(found) + 1})" if name in found else name] = condenser
    return found


def _without_edges(graph: Graph) -> Graph:
    return graph.derive(adjacency=sp.csr_array(graph.adjacency.shape, dtype=np.float32))


def _labelled(graph: Graph, split: str) -> np.ndarray:
    """A class that never trains counts against a test score, but cannot choose anything."""
    known = graph.labelled
    if split == "val" and graph.task == "classification":
        known = graph.codes(graph.classes(graph.train_mask)) >= 0
    return getattr(graph, f"{split}_mask") & known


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
    classes, step = (classes, classes) if graph.task == "classification" else (1, SWEEP_STEP)
    if isinstance(size, str) and size == "sweep":
        size = [min(count * step, labelled) for count in SWEEP_NODES_A_CLASS]
    asked = list(size) if np.iterable(size) and not isinstance(size, str) else [size]
    if ratio is None and all(one is None for one in asked):
        return [None]
    return sorted({condensed_size(one, ratio, labelled, classes) for one in asked or [None]})
