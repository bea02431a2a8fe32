"""The main job."""

import os
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from graphdecant._blockwise.workspace import Memory, Scratch, open_workspace
from graphdecant._utils.errors import InputError
from graphdecant._utils.torch_state import default_torch_state
from graphdecant.condensers.base import Condenser
from graphdecant.data.graph import Graph
from graphdecant.data.labels import class_numbers
from graphdecant.data.target import Regression
from graphdecant.denoisers.base import Denoiser
from graphdecant.pipeline.allocation import Allocation, condensed_size
from graphdecant.pipeline.alternation import alternate
from graphdecant.pipeline.calibration import label_rates
from graphdecant.pipeline.direction import build_task
from graphdecant.pipeline.preparation import Preparation, needed_denoiser
from graphdecant.pipeline.result import Result
from graphdecant.pipeline.reuse import keep_denoised
from graphdecant.pipeline.review import apply_review
from graphdecant.preprocessing.leakage import leakage_notes
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.validation import ranking_a_rare_class

MANY_CLASSES = 100
MAX_CLASSES = 4000
"""The soft labels of ten nodes a class then take 640 MB."""


@default_torch_state()
def condense(
    graph: Graph,
    size: int | None = None,
    *,
    ratio: float | None = None,
    method: str | Condenser = "partition",
    denoiser: str | Denoiser | None = "posterior",
    inductive: bool = False,
    budget: str | None = None,
    metric: str | None = None,
    scaling: str = "auto",
    review: Any = None,
    seed: int = 0,
    device: str | torch.device = "cpu",
    checkpoint: str | os.PathLike[str] | None = None,
    memory: Memory = None,
    scratch: Scratch = None,
    client: Any = None,
) -> Result:
    """Turn a labelled graph into a tiny one that trains a network as well, and learn to denoise.

    Args:
        size: the exact number of condensed nodes. By default "partition" takes the smallest that
            validates about as well as its teacher, and the other methods ten a class.
        ratio: the size as a share of the labelled training nodes.
        method: "partition", "gcond", "gcdm", "gcem", "random" or a `Condenser`.
        denoiser: "posterior", "robgc", "jaccard", "svd", "knn", a `Denoiser` or None.
        inductive: learn on the training nodes' subgraph only, as if the others came later.
        budget: share the nodes among the classes in a "proportional" or an "equal" way.
            By default equal for "partition", and proportional for the other methods.
        metric: what validation judges by (docs/targets.md). By default "accuracy" for classes,
            "r2" for numbers and "average-precision" for tags.
        scaling: "auto", "row-sum" or "none".
        review: the tables of an audit with a reviewer's marks (docs/audit.md).
        checkpoint: a file that keeps the progress, from which the same call resumes.
        memory: a budget such as "4GiB". Large arrays beyond it go to scratch files.
        scratch: a folder that keeps each finished pass, from which the same call resumes.
        client: a `dask.distributed.Client` whose workers run the passes.
    """
    condenser = Condenser.resolve(method)
    graph = apply_review(graph, review)
    condenser.check(graph)
    cleaner = needed_denoiser(graph, None if denoiser is None else Denoiser.resolve(denoiser))
    with open_workspace(graph, memory, scratch, client, device):
        merging = [m for m in (condenser, cleaner) if m and not m.reads_relations]
        build = partial(Task.build, merge=True) if merging else build_task
        task = build(
            graph,
            inductive=inductive,
            scaling=scaling,
            metric=metric,
            seed=seed,
            device=device,
        )
        if metric is None:
            task = ranking_a_rare_class(task)
        if merging and graph.as_stated().is_relational:
            task.note(
                f"{merging[0].describe()['name']} is defined for one undirected relation, so the "
                "graph's relations and kinds were merged."
            )
        budget = condenser.budget if budget is None else budget
        class_counts = _class_counts(graph, task)
        size = condensed_size(size, ratio, int(class_counts.sum()), len(class_counts))
        if size == 1 and graph.task == "regression" and not task.is_constant:
            raise InputError("size is 1, but one node cannot show how a number varies")
        allocation = Allocation(class_counts, size, budget)
        best = alternate(task, allocation, condenser, cleaner, checkpoint=checkpoint)
        keep_denoised(cleaner, task, graph.provenance.sources)
    y = best.graph.y
    if isinstance(task.target, Regression):
        y = task.target.decode(y)
    elif graph.task == "classification":
        y = np.r_[class_numbers(graph.y[graph.train_mask]), -1][y]
    info = {
        "method": condenser.describe(),
        "denoiser": cleaner and cleaner.describe(),
        "inductive": bool(inductive),
        "metric": task.metric,
        "metric_given": metric is not None,
        "seed": task.seed,
        "source": {"nodes": graph.num_nodes, "edges": graph.num_edges, "bytes": graph.nbytes},
        "denoising": best.denoiser_state.get("summary", {}),
        "notes": task.notes + leakage_notes(graph),
    }
    if graph.cuts:
        val, test = graph.cuts
        cuts = {
            "val_from": val if val < test else None,
            "test_from": test if test < np.inf else None,
        }
        info["split_by_time"] = cuts
    prior: dict[str, Any] | None = None
    if graph.task != "regression":
        known = task.graph.y[task.graph.train_mask], task.validation.y[task.validation.val_mask]
        prior = {
            "rates": label_rates(task.target, *known).tolist(),
            "soft_labels": best.soft_labels,
        }
    if metric is not None:
        prior = (prior or {}) | {"metric": metric}
    if len(best.mended):
        info["mended_ids"] = task.graph.node_ids[best.mended].tolist()
    preparation = Preparation.fit(graph, task, cleaner, best.denoiser_state)
    return Result(
        best.graph.derive(y=y, class_names=_trained_names(graph, task), self_loops=True),
        replace(preparation, label_prior=prior, paths=best.paths),
        task.holdout,
        info,
    )


def _trained_names(graph: Graph, task: Task) -> np.ndarray | None:
    """The class names, with a stand-in for each that no training node has: it may be personal."""
    names = graph.class_names
    if names is not None and graph.task == "multilabel":
        return task.classes
    if names is None or graph.task != "classification" or names.dtype.kind != "U":
        return names
    numbers = np.arange(len(names))
    is_trained = np.isin(numbers, graph.y[graph.train_mask])
    return np.where(is_trained, names, np.char.add("untrained class ", numbers.astype(str)))


def _class_counts(graph: Graph, task: Task) -> np.ndarray:
    """The training labels of each class, once they have been found to look like classes."""
    if graph.task != "classification":
        if task.is_constant:
            task.note("Every training label is the same, so there is nothing to learn but it.")
        return np.array([(graph.train_mask & graph.labelled).sum()])
    class_counts = np.bincount(graph.codes(task.classes)[graph.train_mask] + 1)[1:]
    if task.num_classes == 1:
        task.note(
            f"Every training label is {task.classes[0].item()!r}. Note that -1 means unknown."
        )
    elif task.num_classes > max(MANY_CLASSES, 0.9 * class_counts.sum()):
        raise InputError(
            f"y has {task.num_classes} classes among {class_counts.sum()} training labels: "
            "it looks like an id or a measurement, not a class; "
            "for a measurement, give `task='regression'`"
        )
    elif task.num_classes > MAX_CLASSES:
        raise InputError(
            f"y has {task.num_classes:,} classes, and at most {MAX_CLASSES:,} can be condensed: "
            "merge the rare ones, or make them unknown"
        )
    return class_counts
