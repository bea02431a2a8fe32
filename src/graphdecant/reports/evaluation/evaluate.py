"""What a condensed graph is worth, beside three baselines."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from numbers import Integral
from time import perf_counter
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp
import torch

from graphdecant._utils.errors import InputError
from graphdecant.condensers.base import Condenser
from graphdecant.data.graph import Graph
from graphdecant.data.holdout import Holdout
from graphdecant.data.metrics import accuracy, macro_f1
from graphdecant.denoisers.base import Denoiser
from graphdecant.models.base import Architecture
from graphdecant.models.mlp import MLP
from graphdecant.pipeline.allocation import condensed_size
from graphdecant.pipeline.condense import condense
from graphdecant.pipeline.train import train
from graphdecant.preprocessing.task import require_graph
from graphdecant.progress import track
from graphdecant.reports.evaluation.scores import CONDENSED, FEATURES, SAMPLE, WHOLE, Evaluation

SWEEP_NODES_A_CLASS = (1, 3, 10, 30)


def evaluate(
    graph: Graph,
    size: int | Iterable[int] | str | None = None,
    *,
    ratio: float | None = None,
    seeds: int = 5,
    model: str | Architecture = "gcn",
    method: str | Condenser = "partition",
    denoiser: str | Denoiser | None = "posterior",
    inductive: bool = False,
    budget: str | None = None,
    metric: str = "accuracy",
    scaling: str = "auto",
    device: str | torch.device = "cpu",
) -> Evaluation:
    """Train on the condensed graph, a random sample, the features alone and the whole graph.

    Each model chooses its epoch on the validation nodes and is scored on the test nodes. A graph
    that lacks either kind gives up a fifth of its training labels for it, the same for all seeds.

    Args:
        size: one size, several, or "sweep" for 1, 3, 10 and 30 nodes a class.
        seeds: how many runs to average; they use the seeds 0, 1, 2 and so on.
        model: the network to train. The features alone always train an MLP, under the same
            limit of epochs if `model` sets one.

    The other arguments are those of `condense`.
    """
    require_graph(graph)
    if not isinstance(seeds, Integral) or seeds < 1:
        raise InputError(f"seeds is {seeds!r}; expected the number of runs, from 1")
    architecture = Architecture.resolve(model)
    graph, cut = _with_held_out_nodes(graph)
    sizes = _sizes(graph, size, ratio)
    tested = graph.subgraph(graph.train_mask | graph.test_mask) if inductive else graph
    shrink = partial(condense, budget=budget, inductive=inductive, metric=metric, scaling=scaling)
    fit = partial(train, inductive=inductive, metric=metric, device=device)
    recipes = {CONDENSED: (method, denoiser), SAMPLE: ("random", None)}
    whole = graph.subgraph(graph.train_mask) if inductive else graph
    no_edges = sp.csr_array(whole.adjacency.shape, dtype=np.float32)
    sources = {FEATURES: whole.derive(adjacency=no_edges), WHOLE: whole}
    plan = [(name, nodes) for name in recipes for nodes in sizes]
    plan += [(name, whole.num_nodes) for name in sources]

    runs, results = [], {}
    for name, nodes, seed in track([(*row, s) for row in plan for s in range(seeds)], "Evaluating"):
        started = condensed = perf_counter()
        if name in recipes:
            maker, cleaner = recipes[name]
            result = shrink(graph, nodes, method=maker, denoiser=cleaner, seed=seed, device=device)
            results.setdefault(nodes, result)
            condensed, seen = perf_counter(), result.graph
            fitted = fit(result, architecture, validation=graph, seed=seed)
        else:
            seen = sources[name]
            network = architecture if name == WHOLE else MLP(epochs=architecture.epochs)
            fitted = fit(graph, network, scaling=scaling, seed=seed)
        costs = {
            "condense_seconds": condensed - started,
            "train_seconds": perf_counter() - condensed,
            "bytes": seen.nbytes,
        }
        scores = score_test_nodes(tested, fitted.predict(tested, device=device))
        scores["validation"] = fitted.info["validation"]["score"]
        runs.append({"trained_on": name, "nodes": nodes, "seed": seed} | scores | costs)

    first = results[sizes[0]].info
    setup = {
        "model": architecture.describe(),
        "method": first["method"],
        "denoiser": first["denoiser"],
        "inductive": bool(inductive),
        "metric": metric,
        "seeds": list(range(seeds)),
        "split": {name: int(_labelled(graph, name).sum()) for name in ("train", "val", "test")},
        "cut": cut,
    }
    return Evaluation(pl.DataFrame(runs), setup, graph, results)


def score_test_nodes(graph: Graph, predicted: np.ndarray) -> dict[str, Any]:
    """Accuracy and macro-F1 of one predicted label a node, on the labelled test nodes."""
    scored = _labelled(graph, "test")
    truth = graph.y[scored] if graph.class_names is None else graph.class_names[graph.y[scored]]
    truth, predicted = truth.astype(str), predicted[scored].astype(str)
    _, (y, scores) = np.unique([truth, predicted], return_inverse=True)
    return {"accuracy": accuracy(y, scores), "macro_f1": macro_f1(y, scores)}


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


def _sizes(graph: Graph, size: Any, ratio: float | None) -> list[int]:
    """Every size, checked before the first run starts."""
    labelled, classes = int(_labelled(graph, "train").sum()), len(graph.classes(graph.train_mask))
    if isinstance(size, str) and size == "sweep":
        size = [min(count * classes, labelled) for count in SWEEP_NODES_A_CLASS]
    asked = list(size) if np.iterable(size) and not isinstance(size, str) else [size]
    return sorted({condensed_size(one, ratio, labelled, classes) for one in asked or [None]})
