"""A model's probabilities as a table and as test scores."""

from typing import Any

import numpy as np

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.blocks import row_blocks
from graphdecant.data.graph import Graph
from graphdecant.data.metrics import accuracy, macro_f1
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
        """On the labelled test nodes, if any. A class that the model never saw is a miss."""
        tested = self.graph.test_mask & (self.graph.y >= 0)
        if not tested.any():
            return None
        known = self.classes.astype(str)
        classes = np.r_[known, np.setdiff1d(self.graph.classes().astype(str), known)]
        pair = self.graph.codes(classes)[tested], self.likeliest[tested]
        return {"nodes": len(pair[0]), "accuracy": accuracy(*pair), "macro_f1": macro_f1(*pair)}
