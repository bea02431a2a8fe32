"""The panel: six stock PyG networks and how they train (docs/benchmarks.md)."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.metrics import average_precision_score, r2_score, roc_auc_score
from torch import nn
from torch.nn import functional as F
from torch_geometric.nn import GATConv, GCNConv, GINConv, SAGEConv

from graphdecant._ops.adjacency import entry_rows, with_values
from graphdecant._ops.sparse import SparseMatrix, as_matrix, gcn_adjacency
from graphdecant._ops.tensors import auto_format

NETWORKS = ("GCN", "SAGE", "GAT", "GIN", "deep", "MLP")
WIDTH, HEADS = 64, 4
LOSSES = {
    "classification": F.cross_entropy,
    "regression": F.mse_loss,
    "multilabel": F.binary_cross_entropy_with_logits,
}


class Network(nn.Module):
    """Two layers, or for "deep" three GCN layers with linear skips and LayerNorm, and a head."""

    def __init__(self, kind, features, classes):
        super().__init__()
        self.kind = kind
        sizes = [(features, WIDTH), (WIDTH, classes)]
        if kind == "deep":
            sizes = [(features, WIDTH), (WIDTH, WIDTH), (WIDTH, WIDTH)]
            self.skips = nn.ModuleList(nn.Linear(*size) for size in sizes)
            self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in sizes)
            self.head = nn.Linear(WIDTH, classes)
        if kind == "GAT":
            layers = [GATConv(features, WIDTH // HEADS, HEADS), GATConv(WIDTH, classes)]
        elif kind == "GIN":
            layers = [
                GINConv(nn.Sequential(nn.Linear(a, WIDTH), nn.ReLU(), nn.Linear(WIDTH, b)))
                for a, b in sizes
            ]
        else:
            layer = {"SAGE": SAGEConv, "MLP": nn.Linear}.get(kind, GCNConv)
            layers = [layer(*size) for size in sizes]
        self.layers = nn.ModuleList(layers)

    def forward(self, data):
        """By PyG's own message passing."""
        edges = {"MLP": (), "GCN": (data.edge_index, data.edge_weight)}
        edges = edges.get("GCN" if self.kind == "deep" else self.kind, (data.edge_index,))
        return self._through(data.x, lambda layer, h: layer(h, *edges))

    def fast(self, products):
        """The same logits by sparse products, as tests/test_protocol.py shows."""
        return self._through(products.x, products.apply)

    def _through(self, h, apply):
        if self.kind != "deep":
            return apply(self.layers[1], apply(self.layers[0], h).relu())
        for layer, skip, norm in zip(self.layers, self.skips, self.norms, strict=True):
            h = norm(apply(layer, h) + _linear(skip, h)).relu()
        return self.head(h)


def _linear(layer, h):
    product = h @ layer.weight.T
    return product if layer.bias is None else product + layer.bias


class Products:
    """What the panel's layers compute on one graph, without a message for each edge."""

    def __init__(self, graph):
        self.graph, self.x = graph, as_matrix(auto_format(graph.x))
        ones = with_values(graph.adjacency, np.ones_like(graph.adjacency.data))
        self.looped = ones + sp.eye_array(graph.num_nodes, dtype=np.float32, format="csr")
        self.listed = self.looped if graph.self_loops else ones
        self.sum = SparseMatrix(self.listed, symmetric=True)
        self.count = torch.tensor(np.diff(self.listed.indptr).clip(1))[:, None]

    @cached_property
    def normalised(self):
        return gcn_adjacency(self.graph.adjacency)

    @cached_property
    def entries(self):
        parts = entry_rows(self.looped), self.looped.indices, self.looped.indptr
        return [torch.tensor(part, dtype=torch.long) for part in parts]

    def apply(self, layer, h):
        if isinstance(layer, GCNConv):
            return self.normalised @ _linear(layer.lin, h) + layer.bias
        if isinstance(layer, SAGEConv):
            mean = self.sum @ (h @ layer.lin_l.weight.T) / self.count
            return mean + layer.lin_l.bias + _linear(layer.lin_r, h)
        if isinstance(layer, GINConv):
            h = h @ layer.nn[0].weight.T
            return layer.nn[1:](self.sum @ h + h + layer.nn[0].bias)
        return self._attend(layer, h) if isinstance(layer, GATConv) else _linear(layer, h)

    def _attend(self, layer, h):
        rows, columns, indptr = self.entries
        heads = []
        for head, part in enumerate(_linear(layer.lin, h).chunk(layer.heads, 1)):
            source, target = (part @ att[0, head] for att in (layer.att_src, layer.att_dst))
            score = F.leaky_relu(
                source.index_select(0, columns) + target.index_select(0, rows), 0.2
            )
            top = torch.segment_reduce(score.detach(), "max", offsets=indptr)
            weights = (score - top.index_select(0, rows)).exp()
            part = F.pad(part, (0, 1), value=1.0)
            sums = F.embedding_bag(
                columns, part, indptr[:-1], mode="sum", per_sample_weights=weights
            )
            heads.append(sums[:, :-1] / sums[:, -1:])
        return torch.cat(heads, 1) + layer.bias


def score(logits, graph, mask):
    """ROC-AUC for two classes, accuracy for more, R² or mean average precision, times 100."""
    mask = mask & graph.labelled
    logits, y = logits.numpy()[mask], graph.y[mask]
    if graph.task == "regression":
        return 100 * r2_score(_standard(y, graph), logits[:, 0])
    if graph.task == "multilabel":
        return 100 * average_precision_score(y[:, y.any(0)], logits[:, y.any(0)])
    if logits.shape[1] == 2:
        return 100 * roc_auc_score(y, logits[:, 1] - logits[:, 0])
    return 100 * float(np.mean(logits.argmax(1) == y))


def _standard(y, graph):
    known = graph.y[graph.train_mask]
    return ((y - known.mean()) / known.std()).astype(np.float32)


def trained_scores(kind, training, serving, seed=0, *, rate=0.01, decay=5e-4):
    """Validation and test score on `serving`, at the best of every tenth epoch on `training`.

    Both are `Products`. Soft labels train if there are any.
    """
    graph, whole = training.graph, serving.graph
    torch.manual_seed(seed)
    outputs = int(whole.y.max()) + 1 if whole.task == "classification" else whole.y[:1].size
    network = Network(kind, graph.num_features, outputs)
    optimiser = torch.optim.Adam(network.parameters(), rate, weight_decay=decay, fused=True)
    nodes = np.flatnonzero(graph.train_mask & graph.labelled)
    y = (graph.y if graph.y_soft is None else graph.y_soft)[nodes]
    target = torch.tensor(_standard(y, whole)[:, None] if whole.task == "regression" else y)
    best = (-np.inf, None)
    for epoch in range(1, 201):
        optimiser.zero_grad()
        LOSSES[whole.task](network.fast(training)[nodes], target).backward()
        optimiser.step()
        if epoch % 10 == 0:
            with torch.no_grad():
                logits = network.fast(serving)
            best = max(best, (score(logits, whole, whole.val_mask), logits), key=lambda b: b[0])
    return best[0], score(best[1], whole, whole.test_mask)


def standardised(graph):
    """The reference's features: each dense column standardised; a bag of words as it is."""
    if sp.issparse(graph.x):
        return graph
    return graph.derive(x=(graph.x - graph.x.mean(0)) / graph.x.std(0).clip(1e-12))
