"""Turn what users pass to `Graph` into checked, read-only arrays of one type each."""

import sys
from typing import Any

import numpy as np
import scipy.sparse as sp

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.sorting import count_where
from graphdecant._utils.errors import InputError
from graphdecant._utils.types import Features


def to_array(value: Any, field: str) -> Any:
    """A NumPy array or SciPy matrix from a list, an array, a matrix or a tensor."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        if value.dtype in (torch.bfloat16, torch.float16):
            value = value.float()
        if value.layout == torch.strided:
            return value.numpy()
        entries = value.to_sparse_coo().coalesce()
        positions = tuple(entries.indices().numpy())
        return sp.coo_array((entries.values().numpy(), positions), shape=value.shape)
    if sp.issparse(value):
        return value
    try:
        return np.asarray(value)
    except ValueError as error:
        raise InputError(
            f"{field} is not a rectangular array: its rows differ in length"
        ) from error


def read_only(value: Any) -> Any:
    """Lock an array, or the three arrays of a CSR matrix, in place."""
    for part in (value.data, value.indices, value.indptr) if sp.issparse(value) else (value,):
        part.flags.writeable = False
    return value


def features(value: Any) -> Features:
    """Finite float32 features, dense or CSR as they came."""
    if value is None:
        raise InputError("x is missing: give one row of features for each node")
    given = to_array(value, "x")
    if given.ndim != 2 or 0 in given.shape:
        raise InputError(f"x must be nodes × features, neither of them 0; got shape {given.shape}")
    x = _floats(given, "x")
    require_finite(x, "features must be finite")
    return x


def _floats(given: Any, field: str) -> Any:
    if given.dtype.kind not in "biufO":
        raise InputError(f"{field} must hold real numbers; got {given.dtype}")
    try:
        with np.errstate(over="ignore"):  # an overflow is reported by the caller, with its place
            if not sp.issparse(given):
                return map_blocks(lambda block: _float_copy(given[block]), _blocks(given))
            matrix = sp.csr_array(given, dtype=np.float32, copy=True)
            matrix.check_format()
    except (TypeError, ValueError) as error:
        raise InputError(f"{field} must hold real numbers: {error}") from error
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _float_copy(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.array(values, dtype=np.float32, order="C")


def _blocks(values: np.ndarray) -> list[slice]:
    return list(row_blocks(len(values), 2 * values[:1].size))


def _extremes(values: np.ndarray) -> list[float]:
    return [values.min(initial=0), values.max(initial=0)]


def require_finite(x: Features, reason: str) -> None:
    values = (x if isinstance(x, np.ndarray) else x.data).reshape(-1)
    if count_where(np.isfinite, values) == len(values):
        return
    block = next(block for block in _blocks(values) if not np.isfinite(values[block]).all())
    entry = block.start + int(np.argmin(np.isfinite(values[block])))
    if isinstance(x, np.ndarray):
        row, column = divmod(entry, x.shape[1])
    else:
        row, column = int(np.searchsorted(x.indptr, entry, "right")) - 1, x.indices[entry]
    found = "NaN" if np.isnan(x[row, column]) else f"{x[row, column]} (as float32)"
    raise InputError(f"x has {found} at row {row}, column {column}; {reason}")


def integers(given: np.ndarray, field: str, expected: str = "an integer") -> np.ndarray:
    if given.size and given.dtype.kind not in "biuf":
        raise InputError(f"{field} must hold integers; got {given.ravel()[:1].tolist()[0]!r}")
    if given.dtype.kind in "fu":
        whole = (given == np.round(given)) & (np.abs(given) < 2.0**63)
        if not whole.all():
            place = np.argwhere(~whole)[0]
            bad = given[tuple(place)]
            found = "NaN" if np.isnan(bad) else bad
            raise InputError(f"{field} has {found} at position {place[-1]}; expected {expected}")
    return given.astype(np.int64, copy=False)


def vector(value: Any, field: str, length: int, unit: str) -> np.ndarray:
    given = to_array(value, field)
    if given.ndim == 2 and given.shape[1] == 1:
        given = given[:, 0]
    if given.ndim != 1:
        raise InputError(f"{field} must have one value for each {unit}; got shape {given.shape}")
    if len(given) != length:
        raise InputError(f"{field} has {len(given)} values, but there are {length} {unit}s")
    return given


def edges(edge_index: Any, edge_weight: Any, num_nodes: int) -> tuple[np.ndarray, Any]:
    """A 2 × E array of nodes in range, and its non-negative weights or None."""
    given = to_array([] if edge_index is None else edge_index, "edge_index")
    if sp.issparse(given):
        if given.shape != (num_nodes, num_nodes):
            raise InputError(f"edge_index is a {given.shape} matrix, but x has {num_nodes} rows")
        if edge_weight is not None:
            raise InputError("edge_weight cannot go with a matrix, which holds its own weights")
        entries = given.tocoo()
        given, edge_weight = np.stack([entries.row, entries.col]), entries.data
    if given.size == 0:
        given = np.empty((2, 0), np.int64)
    if given.ndim != 2 or given.shape[0] != 2:
        raise InputError(f"edge_index must have shape 2 × edges; got {given.shape}")
    ends = integers(given, "edge_index")
    lowest, highest = _extremes(ends)
    if lowest < 0 or highest >= num_nodes:
        edge, side = np.argwhere(((ends < 0) | (ends >= num_nodes)).T)[0]
        raise InputError(
            f"edge_index has node {ends[side, edge]} in edge {edge}, "
            f"out of range for {num_nodes} nodes (0 to {num_nodes - 1})"
        )
    if edge_weight is None:
        return ends, None
    weights = _floats(vector(edge_weight, "edge_weight", ends.shape[1], "edge"), "edge_weight")
    usable = np.isfinite(weights) & (weights >= 0)
    if not usable.all():
        edge = int(np.argmin(usable))
        found = "NaN" if np.isnan(weights[edge]) else f"{weights[edge]:g}"
        raise InputError(
            f"edge_weight has {found} at edge {edge}; weights must be finite and not negative"
        )
    return ends, weights


def is_value(item: object) -> bool:
    """False for None, NaN and pandas' NA."""
    same = item == item
    return item is not None and (same is True or same is np.True_)


def soft_labels(
    value: Any, num_nodes: int, classes: np.ndarray, labelled: Any = True
) -> np.ndarray | None:
    """A probability of each class for each node, from a column a class or a class number.

    A node that is not `labelled` may have a row of zeros.
    """
    if value is None:
        return None
    given = to_array(value, "y_soft")
    width = given.shape[1] if given.ndim == 2 else 0
    is_numbered = width > max(classes.max(initial=0), len(classes))
    if sp.issparse(given) or given.shape != (num_nodes, width if is_numbered else len(classes)):
        raise InputError(
            f"y_soft must be a dense array of {num_nodes} nodes × the {len(classes)} classes in y; "
            f"got shape {given.shape}"
        )
    soft = _floats(given, "y_soft")
    usable = (soft >= 0).all(1) & (np.abs(soft.sum(1) - 1) < 1e-3)
    usable |= ~soft.any(1) & np.logical_not(labelled)
    if not usable.all():
        raise InputError(f"y_soft's row {np.argmin(usable)} is not probabilities that sum to 1")
    return among_classes(soft, classes) if is_numbered else soft


def among_classes(soft: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The probabilities, given that the class is one of those `columns`."""
    kept = soft[:, columns]
    if np.count_nonzero(kept) == np.count_nonzero(soft):
        return kept
    kept += np.finfo(np.float32).tiny
    return kept / kept.sum(1, keepdims=True) * soft.any(1, keepdims=True)


def mask(value: Any, field: str, num_nodes: int) -> np.ndarray:
    """A boolean for each node. None and an empty list select nothing."""
    if value is None or to_array(value, field).size == 0:
        return np.zeros(num_nodes, bool)
    given = vector(value, field, num_nodes, "node")
    if given.dtype == bool:
        return given.copy()
    binary = np.isin(given, (0, 1))
    if not binary.all():
        node = int(np.argmin(binary))
        raise InputError(f"{field} has {given[node]} at node {node}; expected True or False")
    return given.astype(bool)


def split_column(value: Any, field: str, split: int) -> np.ndarray | None:
    """One split of a mask that may hold several, as nodes × splits."""
    if value is None:
        return None
    given = to_array(value, field)
    columns = given[:, None] if given.ndim == 1 else given
    if not 0 <= split < columns.shape[1]:
        raise InputError(f"split is {split}, but {field} has splits 0 to {columns.shape[1] - 1}")
    return columns[:, split]


def disjoint(**masks: np.ndarray) -> None:
    """Refuse a node that two masks select."""
    shared = np.sum(list(masks.values()), axis=0) > 1
    if shared.any():
        node = int(np.argmax(shared))
        fields = " and ".join(field for field, selected in masks.items() if selected[node])
        raise InputError(f"{fields} overlap at node {node} ({shared.sum()} in all)")


def node_ids(value: Any, num_nodes: int) -> np.ndarray:
    """Distinct integers or strings; the row numbers when none are given."""
    if value is None:
        return np.arange(num_nodes)
    ids = id_values(value, num_nodes)
    require_distinct(ids, "node_ids")
    return ids


def id_values(value: Any, num_nodes: int) -> np.ndarray:
    ids = vector(value, "node_ids", num_nodes, "node")
    if ids.dtype.kind in "OT":
        present = [is_value(node_id) for node_id in ids]
        if not all(present):
            raise InputError(f"node_ids has no value at node {present.index(False)}")
        ids = np.array(ids.tolist())
    if ids.dtype.kind == "f":
        ids = integers(ids, "node_ids")
    return ids.copy() if ids.dtype.kind in "iu" else ids.astype(str)


def selection(value: Any, num_nodes: int) -> np.ndarray:
    """At least one node, as distinct numbers, from numbers or from a boolean mask."""
    given = to_array(value, "nodes")
    if given.dtype == bool:
        given = np.flatnonzero(mask(given, "nodes", num_nodes))
    nodes = integers(given, "nodes")
    if nodes.ndim != 1 or not len(nodes):
        raise InputError("nodes must be a mask or a list that selects at least one node")
    outside = nodes[(nodes < 0) | (nodes >= num_nodes)]
    if len(outside):
        raise InputError(f"nodes has {outside[0]}, out of range for {num_nodes} nodes")
    require_distinct(nodes, "nodes")
    return nodes


def require_distinct(values: np.ndarray, field: str) -> None:
    ordered = values if (values[1:] > values[:-1]).all() else np.sort(values)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated):
        raise InputError(f"{field} has {repeated[0].item()!r} twice ({len(repeated)} repeats)")
