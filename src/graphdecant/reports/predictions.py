"""A model's probabilities as a table and as test scores."""

from typing import Any

import numpy as np

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.blocks import row_blocks
from graphdecant.data.graph import Graph
from graphdecant.data.metrics import SCORERS
from graphdecant.io.read import id_column
from graphdecant.reports.columns import Names


class Predictions:
    """`probabilities` is nodes × `classes`, and may be mapped."""

    def __init__(self, graph: Graph, classes: np.ndarray, probabilities: np.ndarray) -> None:
        def decided(block: slice) -> tuple[np.ndarray, np.ndarray]:
            likeliest = probabilities[block].argmax(1)
            return likeliest, probabilities[block][np.arange(len(likeliest)), likeliest]

        self.graph, self.classes, self.probabilities = graph, classes, probabilities
        self.likeliest, self.confidence = map_blocks(decided, row_blocks(*probabilities.shape))

    def columns(self, with_probabilities: bool) -> dict[str, Any]:
        found = {
            "prediction": Names(self.classes).at(self.likeliest),
            "confidence": self.confidence,
        }
        if with_probabilities:
            found |= {
                f"p_{c}": self.probabilities[:, k] for k, c in enumerate(self.classes.tolist())
            }
        ids = id_column(self.graph)
        return {"id" if ids in found else ids: self.graph.node_ids} | found

    def test_scores(self) -> dict[str, Any] | None:
        """On the labelled test nodes, if any."""
        nodes = int((self.graph.test_mask & (self.graph.y >= 0)).sum())
        if not nodes:
            return None
        scores = {"accuracy": self.test_score("accuracy"), "macro_f1": self.test_score("macro-f1")}
        return {"nodes": nodes} | scores

    def test_score(self, metric: str) -> float:
        """A class that the model never saw is a miss."""
        tested, known = self.graph.test_mask & (self.graph.y >= 0), self.classes.astype(str)
        classes = np.r_[known, np.setdiff1d(self.graph.classes().astype(str), known)]
        scores = self.probabilities if metric == "roc-auc" else self.likeliest
        return SCORERS[metric](self.graph.codes(classes)[tested], scores[tested])
