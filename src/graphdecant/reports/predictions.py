"""What a model predicts on a graph, as a table and as test scores."""

from functools import cached_property
from typing import Any

import numpy as np

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.adjacency import take_rows
from graphdecant._ops.blocks import row_blocks
from graphdecant.data.graph import Graph
from graphdecant.data.ids import unqualified
from graphdecant.data.metrics import ERRORS, RANKING, SCORERS, TASK_METRICS
from graphdecant.io.read import id_column
from graphdecant.pipeline.model import Model
from graphdecant.reports.columns import Names, tag_names

_METRIC_NAMES = {
    "roc-auc": "ROC-AUC",
    "macro-f1": "macro-F1",
    "micro-f1": "micro-F1",
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
}


def metric_name(metric: str) -> str:
    """As people write it."""
    return _METRIC_NAMES.get(metric, metric.replace("-", " "))


def metric_key(metric: str) -> str:
    """As a column or a JSON key."""
    return metric.replace("-", "_")


def shown(metric: str, score: float | None) -> str:
    if score is None:
        return "undefined"
    return (
        f"{score:,.4g}"
        if metric in ERRORS
        else f"{score:z.3f}"
        if metric == "r2"
        else f"{score:.1%}"
    )


def reported_metrics(task: str, num_classes: int, metric: str | None) -> list[str]:
    """The task's usual metrics, and the one that was asked for."""
    if task != "classification":
        return list(TASK_METRICS[task])
    usual = ["accuracy", "macro-f1", *(RANKING if num_classes == 2 else ())]
    return [*usual, metric] if metric and metric not in usual else usual


def labelled_id_column(graph: Graph, model: Model) -> str:
    """The name of the ids in the table of the nodes that the model predicts for."""
    kinds, roles = model.readout.kinds or (), graph.encoding.node_roles if graph.encoding else []
    own = next((one for one in roles if (one.kind,) == kinds), None)
    return id_column(graph, own)


class Predictions:
    """Attributes:
    scores: all nodes' probabilities, or a regression's values. They may be mapped.
    rows: the nodes that are listed and tested; by default those of the kinds that had labels.
    """

    def __init__(
        self, model: Model, graph: Graph, rows: np.ndarray | None = None, **options: Any
    ) -> None:
        predict = model.predict if model.task == "regression" else model.predict_proba
        self.model, self.graph, self.scores = model, graph, predict(graph, **options)
        if rows is None and not (is_answered := model.readout.answers_for(graph)).all():
            rows = np.flatnonzero(is_answered[graph.kinds])
        self.rows = rows

    def _listed(self, values: np.ndarray) -> np.ndarray:
        return values if self.rows is None else take_rows(values, self.rows)

    @cached_property
    def decisions(self) -> np.ndarray:
        scores, rule = self.scores, self.model.decision_rule
        return map_blocks(lambda block: rule(scores[block]), row_blocks(*scores.shape))

    def columns(self, with_probabilities: bool) -> dict[str, Any]:
        scores, classes = self._listed(self.scores), self.model.classes
        found: dict[str, Any] = {"prediction": scores}
        if self.model.task == "multilabel":
            found = {"prediction": tag_names(self._listed(self.decisions), classes)}
        elif self.model.task == "classification":
            decided = self._listed(self.decisions)
            confidence = map_blocks(
                lambda block: np.take_along_axis(scores[block], decided[block, None], 1)[:, 0],
                row_blocks(*scores.shape),
            )
            found = {"prediction": Names(classes).at(decided), "confidence": confidence}
        if with_probabilities:
            found |= {f"p_{c}": scores[:, k] for k, c in enumerate(classes.tolist())}
        graph, name = self.graph, labelled_id_column(self.graph, self.model)
        ids, kinds = self._listed(graph.node_ids), self._listed(graph.kinds)
        if self.model.readout.answers_for(graph).sum() == 1:  # then they join to that kind's table
            ids = unqualified(ids, kinds, graph.kind_names)
        return {"id" if name in found else name: ids} | found

    @cached_property
    def tested(self) -> np.ndarray:
        graph, is_listed = self.graph, np.zeros(self.graph.num_nodes, bool)
        is_listed[slice(None) if self.rows is None else self.rows] = True
        return is_listed & graph.test_mask & graph.labelled & (graph.task == self.model.task)

    @cached_property
    def truth(self) -> np.ndarray:
        """The test labels. A class that the model never saw comes after its own, and is a miss."""
        graph, classes = self.graph, self.model.classes.astype(str)
        if graph.task == "classification":
            classes = np.r_[classes, np.setdiff1d(graph.classes().astype(str), classes)]
        return (graph.y if graph.task == "regression" else graph.codes(classes))[self.tested]

    @property
    def metrics(self) -> list[str]:
        model = self.model
        return reported_metrics(model.task, len(model.classes), model.target.metric)

    def test_scores(self) -> dict[str, Any] | None:
        """On the labelled test nodes, if any."""
        if not (nodes := int(self.tested.sum())):
            return None
        return {"nodes": nodes} | {metric_key(m): self.test_score(m) for m in self.metrics}

    def test_score(self, metric: str) -> float | None:
        """None for a ranking of nodes that are all alike."""
        counts = metric not in RANKING and self.model.task != "regression"
        score = SCORERS[metric](
            self.truth, (self.decisions if counts else self.scores)[self.tested]
        )
        return None if np.isnan(score) else score
