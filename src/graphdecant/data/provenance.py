"""What was done to a graph, so that none of it is done twice."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from graphdecant._blockwise.run import sum_blocks
from graphdecant._ops.blocks import row_blocks
from graphdecant._utils.errors import InputError

if TYPE_CHECKING:
    from graphdecant.data.graph import Graph

KEY = "graphdecant"
"""The name under which other containers hold a packed provenance."""
_CACHED_VALUES = 1 << 16
_STEPS = ("encoding", "scaling", "denoiser")


@dataclass(frozen=True, repr=False)
class Provenance:
    """A record of each fitted step that a graph went through; None for a step that it did not.

    Higher layers write and read the records. Here they are only carried.

    Attributes:
        encoding: how columns became the features, for a graph whose `encoding` is not at hand.
        scaling: what scaled the features.
        denoiser: what chose the edges and their weights.
        is_structural: whether that encoding derived the features from the edges.
        is_condensed: whether the nodes and their labels are a condenser's.
        sources: where the graph was read from. They are not packed.
        review: the labels and edges that a reviewer settled, a `Review`. It is not packed.
    """

    encoding: bytes | None = None
    scaling: bytes | None = None
    denoiser: bytes | None = None
    is_structural: bool = False
    is_condensed: bool = False
    sources: tuple[Any, ...] = ()
    review: Any = None


def has_structural_features(graph: Graph) -> bool:
    own = graph.provenance
    if graph.encoding:
        return any(encoder.kind == "structure" for encoder in graph.encoding.encoders)
    return bool(own.encoding and own.is_structural)


def pack(graph: Graph) -> np.ndarray | None:
    """The provenance as bytes, to go with arrays that others may edit; None if there is none."""
    own = graph.provenance
    records = [graph.encoding.record if graph.encoding else own.encoding, own.scaling, own.denoiser]
    if not any(records):
        return None
    header = {
        "lengths": [len(record or b"") for record in records],
        "is_structural": has_structural_features(graph),
        "is_condensed": own.is_condensed,
        "shape": graph.x.shape,
        "features": _feature_sums(graph).tolist(),
        "edges": own.denoiser and _edge_sums(graph),
    }
    content = b"".join([json.dumps(header).encode(), b"\n", *filter(None, records)])
    return np.frombuffer(content, np.uint8)


def parse(packed: np.ndarray) -> tuple[dict[str, Any], dict[str, Any]]:
    """What `pack` noted of the arrays, and each step's record."""
    line, _, content = np.atleast_2d(packed)[0].astype(np.uint8).tobytes().partition(b"\n")
    try:
        header = json.loads(line)
        spans = pairwise(accumulate(header["lengths"], initial=0))
        return header, {s: content[a:b] or None for s, (a, b) in zip(_STEPS, spans, strict=True)}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{KEY!r}, the record of what was done to the graph, is damaged"
        ) from error


def unpack(packed: np.ndarray, graph: Graph) -> Graph:
    """The graph with that provenance, less the steps whose output has since been replaced."""
    header, records = parse(packed)
    shape, features, edges = header["shape"], np.array(header["features"]), header["edges"]
    if not _has_features(graph, shape, features):
        records |= {"encoding": None, "scaling": None}
    # Types that were merged for the denoiser may have been put back since.
    found = _edge_sums(graph if len(edges or ()) > 3 else graph.merged()) if edges else []
    if edges and (len(found) != len(edges) or not np.allclose(found, edges, rtol=1e-6, atol=0)):
        records["denoiser"] = None
    records["is_structural"] = bool(records["encoding"] and header["is_structural"])
    records["is_condensed"] = bool(records["scaling"] and header.get("is_condensed"))
    return graph.derive(encoding=None, provenance=replace(graph.provenance, **records))


def _has_features(graph: Graph, shape: list[int], packed: np.ndarray) -> bool:
    """Whether these may be the features that were packed, or some of their rows."""
    found = _feature_sums(graph)
    if graph.x.shape == tuple(shape):  # half precision still passes
        return np.allclose(found[2:4], packed[2:4], rtol=2e-3, atol=0)
    is_inside = (found[:2] <= 1.01 * packed[:2]).all()
    is_alike = bool(found[4]) == bool(packed[4]) or found[2] < 100
    return graph.num_features == shape[1] and is_inside and is_alike


def _feature_sums(graph: Graph) -> np.ndarray:
    """The reach below and above 0; the sums of sizes and of squares; the values with fractions."""
    values = (graph.x if isinstance(graph.x, np.ndarray) else graph.x.data).reshape(-1)

    def sums(part: np.ndarray) -> list[Any]:
        reach = -part.min(initial=0), part.max(initial=0)
        sizes = np.abs(part, dtype=np.float64)
        return [*reach, sizes.sum(), sizes @ sizes, np.count_nonzero(part != np.rint(part))]

    starts = range(0, max(len(values), 1), _CACHED_VALUES)
    found = np.array([sums(values[start : start + _CACHED_VALUES]) for start in starts])
    return np.r_[found[:, :2].max(0), found[:, 2:].sum(0)]


def _edge_sums(graph: Graph) -> list[float]:
    """Sums that change with the edges, but not with the order of the nodes."""
    # Relation by relation, so that a changed type or direction shows.
    return [value for matrix in graph.as_stated().relations.values() for value in _sums(matrix)]


def _sums(matrix: sp.csr_array) -> list[float]:
    weights, degrees = matrix.data, np.diff(matrix.indptr).astype(np.float64)
    total = sum_blocks(lambda b: weights[b].sum(dtype=np.float64), row_blocks(len(weights), 1))
    return [len(weights), float(total), float(degrees @ degrees)]
