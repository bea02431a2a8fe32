"""What it costs that GCEM's and SVD's signed, dense matrices become sparse, non-negative graphs.

python -m benchmarks.robgc.clipping

Cora at 100% random noise. Stock layers take no signed weights, so both forms train one dense GCN.
"""

from functools import partial

import numpy as np
import torch

from benchmarks.protocol import seen_graphs
from benchmarks.records import Records, markdown
from benchmarks.robgc.cells import noisy_graph
from graphdecant._ops.decomposition import eigenpairs
from graphdecant._ops.tensors import CPU, dense
from graphdecant.condensers.gcem import GCEM
from graphdecant.denoisers.svd import SVD
from graphdecant.pipeline.allocation import Allocation
from graphdecant.preprocessing.task import Task

RANK = 50


def normalised(adjacency):
    looped = dense(adjacency) + np.eye(adjacency.shape[0], dtype=np.float32)
    degrees = looped.sum(1)
    scale = np.where(degrees > 0, degrees, np.inf) ** -0.5
    return looped * scale * scale[:, None]


def dense_accuracy(graphs, steps, seed):
    """Test accuracy at the best epoch. `steps` has the matrix that each of the graphs runs on."""
    torch.manual_seed(seed)
    first, second = torch.nn.Linear(graphs[0].num_features, 64), torch.nn.Linear(64, 7)
    optimiser = torch.optim.Adam(
        [*first.parameters(), *second.parameters()], 0.01, weight_decay=5e-4
    )
    masks = (graphs[0].train_mask, graphs[1].val_mask, graphs[2].test_mask)
    train, validation, test = (
        [torch.tensor(part) for part in (step @ dense(graph.x), step[mask], graph.y[mask])]
        for graph, step, mask in zip(graphs, steps, masks, strict=True)
    )

    def logits(smoothed, step, _):
        return step @ second(first(smoothed).relu())

    def accuracy(part):
        return (logits(*part).argmax(1) == part[2]).float().mean().item()

    scores = []
    for epoch in range(200):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(logits(*train), train[2]).backward()
        optimiser.step()
        if epoch % 5 == 4:
            scores.append((accuracy(validation), accuracy(test)))
    return round(100 * max(scores, key=lambda pair: pair[0])[1], 2)


def compare(method, seed):
    graph = noisy_graph("cora", "random", 100, seed)
    task = Task.build(graph, inductive=True, seed=seed)
    graphs = list(seen_graphs(graph.derive(x=task.scaling.apply(graph.x))))
    if method == "gcem":
        gcem = GCEM()
        state = gcem.start(
            task, Allocation(np.bincount(task.graph.y), 70, "proportional").labels(70)
        )
        for _ in range(gcem.epochs):
            state = gcem.step(state, task)
        graphs[0] = gcem.snapshot(state, task)
        clipped = [normalised(part.adjacency) for part in graphs]
        signed = [gcem.signed_adjacency(state, task), *clipped[1:]]
    else:
        clipped = [normalised(SVD().cleaner(part, RANK, CPU)(RANK)) for part in graphs]
        factors = (eigenpairs(part.adjacency, RANK, "LM") for part in graphs)
        signed = [normalised(vectors * values @ vectors.T) for values, vectors in factors]
    forms = {"signed": signed, "clipped": clipped}
    return {form: dense_accuracy(graphs, steps, seed) for form, steps in forms.items()}


if __name__ == "__main__":
    records, rows = Records("robgc-clipping"), []
    for method in ("gcem", "svd"):
        for seed in range(3):
            records.measure({"method": method, "seed": seed}, partial(compare, method, seed))
        rows.append([method, *(records.spread(f, method=method) for f in ("signed", "clipped"))])
    print(markdown(["", "signed and dense", "clipped and sparse"], rows))
