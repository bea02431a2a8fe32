"""A picture of the ELU graph with its nodes in class order."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.elu.graph import EluGraph
from graphdecant.io.atomic import replacing
from graphdecant.preprocessing.task import require_graph

SUFFIXES = (".png", ".svg", ".pdf")
PIXELS = 400
MAX_NAMED_CLASSES = 30


def class_ordered(learned: EluGraph, graph: Graph, pixels: int = PIXELS) -> np.ndarray:
    """S in the order of the labels, unlabelled nodes last, averaged down to `pixels` a side."""
    require_graph(graph)
    if not np.array_equal(learned.node_ids, graph.node_ids):
        raise InputError("graph has other nodes than the ELU graph, or has them in another order")
    count = graph.num_nodes
    order = np.argsort(_bands(graph), kind="stable")
    pixel = np.arange(count) * min(pixels, count) // count
    mean = sp.csr_array((1 / np.bincount(pixel)[pixel], (pixel, order)))
    return (mean @ learned.left) @ (mean @ learned.right).T


def check_picture_path(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in SUFFIXES:
        raise InputError(f"cannot draw {path}: its name must end in {', '.join(SUFFIXES)}")


def save_picture(learned: EluGraph, graph: Graph, path: str | os.PathLike[str]) -> None:
    """Draw `class_ordered`. Light blocks on the diagonal mean that edges stay inside classes."""
    from matplotlib.figure import Figure

    check_picture_path(path)
    image, count = class_ordered(learned, graph), graph.num_nodes
    figure = Figure(figsize=(6.4, 5.4), dpi=120, layout="constrained")
    axes = figure.subplots()
    shown = axes.imshow(
        image,
        cmap="magma",
        vmin=min(np.quantile(image, 0.005), 0),
        vmax=np.quantile(image, 0.995) or image.max(),
        extent=(0, count, count, 0),
    )
    figure.colorbar(shown, label="mean weight", shrink=0.8)
    sizes = np.bincount(_bands(graph))
    if len(sizes) <= MAX_NAMED_CLASSES:
        names = [str(name)[:24] for name in (*graph.classes(), "no label")][: len(sizes)]
        middles = np.cumsum(sizes) - sizes / 2
        turn = 0 if max(map(len, names)) <= 3 else 90
        axes.set_xticks(middles, names, parse_math=False, rotation=turn)
        axes.set_yticks(middles, names, parse_math=False)
        for border in np.cumsum(sizes)[:-1]:
            axes.axhline(border, color="grey", linewidth=0.4)
            axes.axvline(border, color="grey", linewidth=0.4)
    axes.set(
        title="ELU graph", xlabel="sending nodes, by label", ylabel="receiving nodes, by label"
    )
    with replacing(path) as scratch:
        figure.savefig(scratch)


def _bands(graph: Graph) -> np.ndarray:
    classes = graph.classes()
    codes = graph.codes(classes)
    return np.where(codes >= 0, codes, len(classes))
