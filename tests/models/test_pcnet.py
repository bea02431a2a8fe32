import numpy as np
import torch

import graphdecant as gd
from graphdecant._ops.tensors import CPU


def test_filtering_the_hidden_side_gives_the_logits_of_filtering_the_classes(small_graph):
    model = gd.train(small_graph, "pcnet", hidden=3, epochs=5)
    weights, nodes = model.tensors(CPU), np.arange(0, 400, 7)

    def logits(classes):
        some = {name: weights[name][..., classes] for name in ("second", "second_bias")}
        return model.architecture.bind(weights | some, small_graph, nodes, CPU).run(None)

    in_halves = torch.hstack([logits([0, 1]), logits([2, 3])])
    torch.testing.assert_close(logits([0, 1, 2, 3]), in_halves, atol=1e-4, rtol=1e-4)
