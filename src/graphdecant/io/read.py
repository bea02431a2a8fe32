"""Read a graph from a file."""

import os

import numpy as np
import scipy.sparse as sp

from graphdecant import checks
from graphdecant.graph import MASKS, Graph


def read(source: str | os.PathLike[str], *, split: int = 0) -> Graph:
    """The graph in an npz file."""
    with np.load(source) as file:
        if "x" in file:
            x = file["x"]
        else:
            parts = (file["x_data"], file["x_indices"], file["x_indptr"])
            x = sp.csr_array(parts, shape=tuple(file["x_shape"]))
        masks = {name: checks.split_column(file.get(name), name, split) for name in MASKS}
        return Graph(file["edge_index"], x, file.get("y"), **masks)
