"""Typed and directed graphs for the benchmarks."""

import numpy as np
import scipy.sparse as sp

import graphdecant as gd
from benchmarks.protocol import DATA
from graphdecant.synthetic import community_arrays
from graphdecant.synthetic.relational import bibliography_graph, flow_graph


def hgb(name):
    file = np.load(DATA / f"{name}.npz")
    x = sp.csr_array((file["x_data"], file["x_indices"], file["x_indptr"]), file["x_shape"])
    given = ("edge_type", "node_type", "train_mask", "val_mask", "test_mask")
    y = file["y"]
    if y.ndim == 2:
        y = np.where(file["label_mask"][:, None], y, np.nan)
    fields = {field: file[field] for field in given}
    return gd.Graph(file["typed_edge_index"], x, y, directed=True, **fields)


def split_relations(count, nodes=40_000, edges=280_000):
    """One community graph, with each edge given one of `count` types at random."""
    arrays = community_arrays(nodes, edges, 128, 40)
    types = np.random.default_rng(0).integers(count, size=edges) if count > 1 else None
    return gd.Graph(**arrays, edge_type=types)


GRAPHS = {
    "hgb_acm": lambda: hgb("hgb_acm"),
    "hgb_imdb_multi": lambda: hgb("hgb_imdb_multi"),
    "flow": flow_graph,
    "bibliography": bibliography_graph,
}
