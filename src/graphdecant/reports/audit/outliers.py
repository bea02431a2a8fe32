"""Nodes with a wild value, or with a row that is unlike their neighbours', and in which column."""

from typing import NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.adjacency import matrix_blocks, with_values
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.tensors import auto_format, dense
from graphdecant._utils.types import Features
from graphdecant.data.graph import Graph
from graphdecant.data.provenance import has_structural_features
from graphdecant.io.encoding.structure import Degrees, Structure
from graphdecant.preprocessing.by_kind import fit_scaling
from graphdecant.preprocessing.shift import Column, numbered
from graphdecant.reports.audit.misfit import misfit_probabilities
from graphdecant.teachers.validation import sample_indices

OUTLYING = 3.5
WILD = 3.0
"""A value is wild this many lengths of its column's tail beyond that tail's end."""
SAMPLED_ROWS = 5_000
MIN_VALUES = 20
MEASURED_SHARE = 0.1
"""A sparse column that is filled less often is a word or a level, and no measurement."""
MEASURED_COLUMNS = 1024
FITTED_CELLS = 2_000_000


class Outliers(NamedTuple):
    """Each node's outlyingness, its reason if it is outlying, and whether misfits would show."""

    scores: np.ndarray
    reasons: pl.Series
    shows_misfits: bool


def find_outliers(graph: Graph, seed: int) -> Outliers:
    """The graph is in the order of its ids, with its features as they were read."""
    x, count = graph.x, graph.num_nodes
    scores, reasons = (
        np.zeros(count, np.float32),
        pl.repeat(None, count, dtype=pl.String, eager=True),
    )
    is_given = np.full(graph.num_features, not has_structural_features(graph), np.float32)
    if graph.encoding:  # features that were made from the edges say nothing of their own
        encoders = graph.encoding.encoders
        is_given = np.repeat(
            [not isinstance(own, Structure | Degrees) for own in encoders],
            [own.width for own in encoders],
        ).astype(np.float32)
    blocks = matrix_blocks(x) if sp.issparse(x) else row_blocks(*x.shape)
    is_filled = map_blocks(lambda block: (x[block] != 0) @ is_given > 0, blocks)
    scaled = auto_format(x if graph.is_scaled else fit_scaling(graph, "auto").scale(graph))
    chances, can_tell = misfit_probabilities(scaled, graph.adjacency, graph.kinds, is_filled, seed)
    scores += 2 * OUTLYING * chances
    for kind in range(len(can_tell)):
        nodes = np.flatnonzero((graph.kinds == kind) & is_filled)
        sample = nodes[sample_indices(len(nodes), SAMPLED_ROWS, seed)]
        if len(misfits := nodes[scores[nodes] > OUTLYING]):
            reasons.scatter(misfits, _unlike(graph, scaled, is_filled, misfits, sample))
        if len(nodes) >= MIN_VALUES:
            wild, distances, texts = _wild(graph, nodes, sample)
            scores[wild] = OUTLYING * (1 + distances)
            reasons.scatter(wild, pl.Series(texts, dtype=pl.String))
    return Outliers(scores, reasons, bool(can_tell.any()))


def _wild(
    graph: Graph, nodes: np.ndarray, sample: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The nodes with a wild value, how far out each is (from 1), and that value in words."""
    x, known = graph.x, graph.x[sample]
    filled = (known != 0).sum(0)
    columns = np.argsort(-filled, kind="stable")[:MEASURED_COLUMNS]
    columns = columns[filled[columns] >= max(MEASURED_SHARE * len(sample), MIN_VALUES)]
    if not len(columns):
        return nodes[:0], np.empty(0), []
    values = dense(known[:, columns]).astype(float)
    values[values == 0] = np.nan  # 0 may stand for none, so it is never wild
    (high, above), (low, below) = _tail(values), _tail(-values)

    def farthest(block: slice) -> tuple[np.ndarray, np.ndarray]:
        own = dense(x[nodes[block]][:, columns])
        distances = np.maximum((own - high) / above, (-own - low) / below) * (own != 0)
        return distances.max(1), distances.argmax(1)

    width = max(len(columns), 0 if sp.issparse(x) else x.shape[1])
    distances, places = map_blocks(farthest, row_blocks(len(nodes), 4 * width))
    rows = np.flatnonzero(distances > 1)
    texts = []
    for row, column in zip(rows, _described(graph, columns[places[rows]]), strict=True):
        place = places[row]
        found = x[nodes[row], columns[place]], -low[place], high[place]
        value, least, most = (_as_given(column, float(number)) for number in found)
        texts.append(f"{column.name} is {value} where most are from {least} to {most}")
        if column.may_drift:
            texts[-1] = f"{column.name} is far from the other dates"
    return nodes[rows], distances[rows], texts


def _tail(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each column's upper tail ends, and how far beyond that its wild values begin.

    A tail that is long for its column's body is expected to go on.
    """
    start, median, body, end = np.nanquantile(values, [0.1, 0.5, 0.9, 0.99], 0, method="lower")
    length = np.maximum(end - median, median - start)
    heaviness = ((end - body) / np.maximum(body - median, length / 10 + 1e-300)).clip(1)
    # In a column of nearly one value, such as a flag, only another order of magnitude is wild.
    return end, WILD * np.where(length > 0, length * heaviness, 10 * abs(median))


def _as_given(column: Column, value: float) -> str:
    return f"{column.unit * np.sinh(value) if column.unit else column.offset + value:.6g}"


def _described(graph: Graph, features: np.ndarray) -> list[Column]:
    return graph.encoding.features(features) if graph.encoding else numbered(features)


def _unlike(
    graph: Graph, scaled: Features, is_filled: np.ndarray, nodes: np.ndarray, sample: np.ndarray
) -> list[str]:
    """For each node, the column that its neighbours foretell worst, beside the column's mean.

    So a column that is unrelated to the edges is not named, however far off it is.
    """
    width, adjacency, kinds = graph.num_features, graph.adjacency, graph.kinds
    encoders = graph.encoding.encoders if graph.encoding else []
    if any(encoder.column for encoder in encoders):
        owners = np.repeat(np.arange(len(encoders)), [encoder.width for encoder in encoders])
        names = [f"column {own.name!r}" if own.column else f"the {own.name}" for own in encoders]
    else:
        owners = np.arange(width)
        names = [column.name for column in _described(graph, owners)]
    grouping = sp.csr_array((np.ones(width, np.float32), (np.arange(width), owners)))

    centre = scaled[sample].mean(0)

    def deviations(own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the centre: of the rows, and of their neighbours' means."""
        near = adjacency[own]
        if len(graph.kind_names) > 1:  # only nodes of its own kind have its columns
            near = near + _first_entries(near) @ adjacency
        is_peer = is_filled.take(near.indices) & (kinds.take(near.indices) == kinds[own[0]])
        near = with_values(near, is_peer.astype(np.float32))
        counts = near.sum(1)[:, None]
        means = (dense(near @ scaled) - counts * centre) / counts.clip(1)
        return dense(scaled[own]) - centre, means

    rows, means = deviations(sample[:: -(-len(sample) * width // FITTED_CELLS)])
    products, spreads, variances = (
        (first * second).mean(0) @ grouping
        for first, second in ((rows, means), (means, means), (rows, rows))
    )
    slopes = products / (spreads + 1e-12)
    errors = (variances - slopes * products) / grouping.sum(0).clip(1)
    errors += errors.mean() / 10 + 1e-12

    def worst(block: slice) -> np.ndarray:
        rows, means = deviations(nodes[block])
        losses = slopes * (slopes * (means**2 @ grouping) - 2 * (rows * means) @ grouping)
        return (losses / errors).argmax(1)

    places = map_blocks(worst, row_blocks(len(nodes), 4 * width))
    return [f"unlike its neighbours: most of all in {names[place]}" for place in places]


def _first_entries(matrix: sp.csr_array, most: int = 4) -> sp.csr_array:
    ranks = np.arange(matrix.nnz) - np.repeat(matrix.indptr[:-1], np.diff(matrix.indptr))
    first = with_values(matrix, (ranks < most).astype(np.float32)).copy()
    first.eliminate_zeros()
    return first
