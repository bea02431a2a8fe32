"""ELU-GCN's cost, as ratios within one run, and the picture in its documentation.

python -m benchmarks.elu_speed [memory | graph | epoch | picture]. `memory` is the process's peak,
so it runs first.
"""

import dataclasses
import resource
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch_geometric.nn import GCNConv

import graphdecant as gd
from benchmarks.protocol import published
from benchmarks.records import markdown
from benchmarks.timing import timed
from benchmarks.training import arxiv_sized
from graphdecant import elu_graph
from graphdecant._ops.tensors import CPU
from graphdecant.elu.influence import label_influence
from graphdecant.elu.model import EluGCN
from graphdecant.elu.picture import save_picture
from graphdecant.models.trainer import fit
from graphdecant.models.training_data import TrainingData
from graphdecant.preprocessing.task import Task
from graphdecant.progress import showing

EPOCHS = 10


def memory():
    graph = arxiv_sized()
    model, seconds = timed(lambda: gd.train(graph, "elu-gcn", epochs=EPOCHS))
    model.predict(graph)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"arxiv-sized, {EPOCHS} epochs of each stage: {seconds:.0f} s, peak {peak:.2f} GiB")


def dense_graph(h, q, ridge, keep):
    """Q Hᵀ (H Hᵀ + βI)⁻¹, kindly: one Cholesky solve for c columns, no inverse, no iteration."""
    system = h @ h.T
    system.diagonal().add_(ridge)
    full = q @ torch.cholesky_solve(h, torch.linalg.cholesky(system)).T
    dropped = len(h) - round(keep * len(h))
    for row in full.numpy():
        row[np.abs(row) < np.partition(np.abs(row), dropped)[dropped]] = 0
    return full


def graph():
    model = gd.train(published("pubmed"), "elu-gcn", epochs=50)
    prepared, network = model.preparation.apply(published("pubmed")), model.network
    method = model.architecture
    ours, fast = timed(lambda: network.learn_graph(prepared, CPU))
    eye = torch.eye(len(model.classes))
    q = torch.cat([eye, eye, 0 * eye[:1]])[torch.tensor(ours.groups)]
    h = network.probabilities(prepared, CPU)
    full, slow = timed(lambda: dense_graph(h, q, method.ridge, method.keep))
    probe = np.random.default_rng(0).random((len(h), 4), np.float32)
    gap = np.abs(full.numpy() @ probe - ours @ probe).max() / np.abs(ours @ probe).max()
    print(
        f"Pubmed's ELU graph: {fast:.3f} s and {ours.nbytes / 1e6:.2f} MB; dense: {slow:.1f} s and "
        f"{full.nbytes / 1e6:.0f} MB. {slow / fast:.0f}× faster, {full.nbytes / ours.nbytes:.0f}× "
        f"smaller; relative difference {gap:.0e}"
    )


def stock_epoch(graph, hidden, classes):
    """PyG's GCN at its cheapest: cached normalisation, no dropout, no validation."""
    data = graph.to_pyg()
    first, second = (
        GCNConv(graph.num_features, hidden, cached=True),
        GCNConv(hidden, classes, cached=True),
    )
    optimiser = torch.optim.Adam([*first.parameters(), *second.parameters()], lr=0.01)

    def step():
        optimiser.zero_grad()
        logits = second(first(data.x, data.edge_index).relu(), data.edge_index)[data.train_mask]
        torch.nn.functional.cross_entropy(logits, data.y[data.train_mask]).backward()
        optimiser.step()

    step()
    return np.median([timed(step)[1] for _ in range(EPOCHS // 2)])


def our_epoch(method, data):
    """The time between the trainer's epochs, with dropout and the optimiser, without validation."""
    marks = []

    def clock(items, description):
        marks.clear()  # the teacher's loop comes first
        for item in items:
            marks.append(time.process_time())
            yield item

    with showing(clock):
        fit(method, dataclasses.replace(data, validation=None))
    return np.median(np.diff(marks))


def epoch():
    rows = []
    for name in ("cora", "citeseer", "pubmed", "squirrel", "tolokers", "arxiv-sized"):
        data = TrainingData.from_task(
            Task.build(arxiv_sized() if name == "arxiv-sized" else published(name))
        )
        method = EluGCN(epochs=EPOCHS).with_defaults(data)
        ours = our_epoch(method, data)
        stock = stock_epoch(data.graph, method.hidden, data.target.num_outputs)
        rows.append(
            [name, method.hidden, f"{1e3 * ours:.1f}", f"{1e3 * stock:.1f}", f"{ours / stock:.2f}"]
        )
    print(markdown(["graph", "width", "ELU-GCN, ms", "PyG GCN, ms", "ratio"], rows))


def picture():
    cora = published("cora")
    model = gd.train(cora, "elu-gcn")
    save_picture(elu_graph(model, cora), cora, Path(__file__).parents[1] / "docs/elu-graph.png")
    summary = label_influence(cora, model.predict(cora), scored=cora.test_mask).summary
    print(markdown(list(summary[0]), [row.values() for row in summary]))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["memory", "graph", "epoch"]:
        {"memory": memory, "graph": graph, "epoch": epoch, "picture": picture}[part]()
