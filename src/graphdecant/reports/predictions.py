"""A model's probabilities as a table and as test scores."""

from typing import Any

import numpy as np

from graphdecant.graph import Graph
from graphdecant.io.read import id_column
from graphdecant.kernels.blocks import row_blocks
from graphdecant.metrics import accuracy, macro_f1
from graphdecant.passes.run import stack
from graphdecant.reports.columns import Names


class Predictions:
    """`chances` is nodes × `classes`, and may be mapped."""

    def __init__(self, graph: Graph, classes: np.ndarray, chances: np.ndarray) -> None:
        def decided(block: slice) -> tuple[np.ndarray, np.ndarray]:
            likeliest = chances[block].argmax(1)
            return likeliest, chances[block][np.arange(len(likeliest)), likeliest]

        self.graph, self.classes, self.chances = graph, classes, chances
        self.likeliest, self.confidence = stack(decided, row_blocks(*chances.shape))

    def columns(self, with_chances: bool) -> dict[str, Any]:
        found = {
            "prediction": Names(self.classes).at(self.likeliest),
            "confidence": self.confidence,
        }
        if with_chances:
            found |= {f"p_{c}": self.chances[:, k] for k, c in enumerate(self.classes.tolist())}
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
