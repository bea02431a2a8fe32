"""The stored graph: a folder of .npy files and a JSON manifest (docs/file-format.md)."""

import hashlib
import json
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from graphdecant._blockwise.files import mapped, raw
from graphdecant._utils.errors import InputError
from graphdecant._utils.types import Features, State
from graphdecant.data.graph import MASKS, Graph
from graphdecant.data.layout import is_plain
from graphdecant.data.provenance import Provenance
from graphdecant.data.relations import Edges
from graphdecant.data.schema import Schema, Slot
from graphdecant.io.decant import require_version
from graphdecant.io.encoding.record import with_encoding
from graphdecant.io.folder import MANIFEST, building
from graphdecant.io.notices import logger
from graphdecant.io.npy import GrowingArray, pieces

FORMAT_VERSION = 2
ALWAYS_VERIFIED_BYTES = 1 << 26
"""A larger file's checksum is verified only if its time of writing is not the recorded one."""

Entries = dict[str, dict[str, Any]]
"""What the manifest says of each array."""

_CSR_PARTS = ("data", "indices", "indptr")
_LABEL_TYPES = {"classification": np.int64, "regression": np.float64, "multilabel": np.float32}
_STEPS = ("scaling", "denoiser")


class _Damage(Exception):
    pass


def store(graph: Graph, path: str | os.PathLike[str]) -> None:
    """Write any graph as a folder, in blocks."""
    graph = with_encoding(graph)
    with building(path) as draft:
        draft.clear()
        arrays = {name: getattr(graph, name) for name in ("x", "y", "node_ids", *MASKS)}
        arrays["y"] = graph.y.astype(_LABEL_TYPES[graph.task], copy=False)
        write_manifest(draft.new, write_arrays(draft.new, arrays), graph)


def write_arrays(folder: Path, arrays: dict[str, Features]) -> Entries:
    entries = {}
    for name, array in arrays.items():
        if isinstance(array, np.ndarray):
            file = GrowingArray(folder / f"{name}.npy", array.dtype, array.shape[1:])
            file.append(array)
            entries[name] = file.finish()
        else:
            parts = {f"{name}_{part}": getattr(array, part) for part in _CSR_PARTS}
            entries |= write_arrays(folder, parts)
    return entries


def write_edges(folder: Path, graph: Graph) -> tuple[Entries, State]:
    """The adjacency, the relations and the timeline, and the JSON that `open_edges` needs."""
    arrays = {"adjacency": graph.adjacency}
    if graph.timeline is not None:
        arrays |= {f"timeline_{name}": array for name, array in graph.timeline.arrays.items()}
    entries, matrices = write_arrays(folder, arrays), list(graph.relations.values())
    if any(matrix is not graph.adjacency for matrix in matrices) or len(matrices) > 1:
        # End to end: a map of its own for each would use up the process's open files.
        index_type = np.result_type(*(matrix.indptr for matrix in matrices))
        for part, dtype in zip(_CSR_PARTS, (np.float32, index_type, index_type), strict=True):
            file = GrowingArray(folder / f"relations_{part}.npy", dtype)
            for matrix in matrices:
                file.append(getattr(matrix, part))
            entries[f"relations_{part}"] = file.finish()
    return entries, _edge_facts(graph)


def _edge_facts(graph: Graph) -> State:
    return {
        "schema": Schema(graph.kind_names, None, tuple(map(Slot.of, graph.edge_sets))).state(),
        "sums_repeats": graph.sums_repeats,
        "timeline": graph.timeline and list(graph.timeline.names),
    }


def open_edges(folder: Path, entries: Entries, facts: State | None, nodes: Graph) -> Graph:
    """Those nodes with what `write_edges` wrote, mapped."""
    count = nodes.num_nodes
    adjacency = open_matrix(folder, "adjacency", entries, (count, count))
    if facts is None:
        return nodes.derive(adjacency=adjacency)
    matrices = _relations(folder, entries, count) if "relations_data" in entries else [adjacency]
    sets, slots = [], Schema.from_state(facts["schema"]).slots or ()
    for slot in slots:
        _require(len(matrices) >= 2 - slot.is_symmetric, "relations_indptr")
        incoming = matrices.pop(0)
        sets.append(slot.filled(incoming, incoming if slot.is_symmetric else matrices.pop(0)))
    timeline = None
    if facts["timeline"] is not None:
        names = {name: name.removeprefix("timeline_") for name in entries if "timeline_" in name}
        arrays: State = {key: _checked(folder, name, entries[name]) for name, key in names.items()}
        timeline = Edges(**arrays, names=facts["timeline"])
    graph = nodes.derive(adjacency=adjacency, _edge_sets=tuple(sets))
    graph = graph.derive(sums_repeats=facts["sums_repeats"], timeline=timeline)
    return graph.merged() if is_plain(graph) and not graph.directed else graph


def _relations(folder: Path, entries: Entries, count: int) -> list[sp.csr_array]:
    data, indices, indptrs = (
        _checked(folder, f"relations_{part}", entries[f"relations_{part}"]) for part in _CSR_PARTS
    )
    matrices, start = [], 0
    for indptr in indptrs.reshape(-1, count + 1):
        own = slice(start, start + int(indptr[-1]))
        # SciPy would copy a small view of a large array, but not one of a buffer.
        parts = (np.frombuffer(part.data, part.dtype) for part in (data[own], indices[own], indptr))
        matrices.append(_matrix("relations", *parts, shape=(count, count)))
        start = own.stop
    return matrices


def write_manifest(folder: Path, arrays: Entries, graph: Graph) -> None:
    """Finish a folder that holds `arrays`, with whatever else the graph has."""
    if "adjacency_data" not in arrays:
        arrays = arrays | write_edges(folder, graph)[0]
    records = {step: getattr(graph.provenance, step) for step in _STEPS}
    optional = {step: np.frombuffer(record, np.uint8) for step, record in records.items() if record}
    kinds = graph.kinds if len(graph.kind_names) > 1 else None
    others = {"y_soft": graph.y_soft, "kinds": kinds, "node_time": graph.node_time}
    optional |= {name: array for name, array in others.items() if array is not None}
    optional = {name: array for name, array in optional.items() if name not in arrays}
    columns = graph.stated_columns if kinds is not None else None
    manifest = {
        "version": FORMAT_VERSION,
        "nodes": graph.num_nodes,
        "features": graph.num_features,
        "self_loops": bool(graph.self_loops),
        "is_condensed": graph.provenance.is_condensed,
        "task": graph.task,
        "class_names": None if graph.class_names is None else graph.class_names.tolist(),
        "encoding": graph.encoding and graph.encoding.state(),
        "edges": _edge_facts(graph),
        "kind_columns": columns and [[each.start, each.stop] for each in columns],
        "cuts": graph.cuts and [cut if np.isfinite(cut) else None for cut in graph.cuts],
        "arrays": arrays | write_arrays(folder, optional),
    }
    with (folder / MANIFEST).open("w") as file:
        json.dump(manifest | {"sha256": _digest(manifest)}, file, indent=1)
        file.flush()
        os.fsync(file.fileno())


def _digest(manifest: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()


def open_stored(folder: Path) -> Graph:
    """The graph, with every array mapped, once its files have been checked."""
    if not (folder / MANIFEST).is_file():
        raise InputError(
            f"{folder} is not a stored graph: it has no {MANIFEST}; graphdecant convert makes one"
        )
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        require_version(folder, manifest["version"], FORMAT_VERSION)
        if manifest.pop("sha256") != _digest(manifest):
            raise _Damage(f"{MANIFEST} does not match its checksum")
        return _graph(folder, manifest)
    except InputError:
        raise
    except (_Damage, ValueError, KeyError, TypeError) as error:
        cause = error if isinstance(error, _Damage) else f"{MANIFEST} cannot be understood"
        raise InputError(f"{folder} is damaged: {cause}; copy or convert it again") from error


def _graph(folder: Path, manifest: dict[str, Any]) -> Graph:
    count, width, entries = manifest["nodes"], manifest["features"], manifest["arrays"]

    def dense(name: str, dtype: Any, *row_shape: int) -> np.ndarray:
        array = _checked(folder, name, entries[name])
        _require(array.shape == (count, *row_shape) and array.dtype == (dtype or array.dtype), name)
        return array

    state: dict[str, Any] = {mask: dense(mask, bool) for mask in MASKS}
    names, task = manifest["class_names"], manifest.get("task", "classification")
    tags = entries["y"]["shape"][1:] if task == "multilabel" else ()
    state |= {
        "x": open_features(folder, entries, (count, width)),
        "y": dense("y", _LABEL_TYPES[task], *tags),
        "node_ids": dense("node_ids", None),
        "class_names": None if names is None else np.array(names),
        "self_loops": manifest["self_loops"],
    }
    if task == "classification":
        _require(state["y"].min() >= -1 and (names is None or state["y"].max() < len(names)), "y")
    records: dict[str, Any] = {
        step: _checked(folder, step, entries[step]).tobytes() for step in _STEPS if step in entries
    }
    records["is_condensed"] = manifest.get("is_condensed", False)
    graph = Graph.from_state(state).derive(provenance=Provenance(**records))
    facts, columns, cuts = (manifest.get(name) for name in ("edges", "kind_columns", "cuts"))
    if facts is not None:
        names = facts["schema"]["kind_names"]
        kinds = dense("kinds", np.int16) if "kinds" in entries else graph.kinds
        _require(0 <= kinds.min() <= kinds.max() < len(names), "kinds")
        graph = graph.with_kinds(kinds, names, columns and tuple(slice(*c) for c in columns))
    graph = open_edges(folder, entries, facts, graph).derive(
        node_time=dense("node_time", np.float64) if "node_time" in entries else None,
        cuts=cuts and tuple(np.inf if cut is None else cut for cut in cuts),
    )
    if "y_soft" in entries:
        graph = graph.derive(y_soft=dense("y_soft", np.float32, graph.num_classes))
    if manifest["encoding"] is None:
        return graph
    from graphdecant.io.encoding.encoding import Encoding

    return graph.derive(encoding=Encoding.from_state(manifest["encoding"]))


def open_features(folder: Path, entries: Entries, shape: tuple[int, int]) -> Features:
    if "x" not in entries:
        return open_matrix(folder, "x", entries, shape)
    x = _checked(folder, "x", entries["x"])
    _require(x.shape == shape and x.dtype == np.float32, "x")
    return x


def open_matrix(folder: Path, name: str, entries: Entries, shape: tuple[int, int]) -> sp.csr_array:
    parts = (_checked(folder, f"{name}_{part}", entries[f"{name}_{part}"]) for part in _CSR_PARTS)
    return _matrix(name, *parts, shape=shape)


def _matrix(name: str, *parts: np.ndarray, shape: tuple[int, int]) -> sp.csr_array:
    """Compiled products trust a matrix's indices, so these are always scanned."""
    data, indices, indptr = parts
    _require(data.dtype == np.float32 and data.shape == indices.shape, f"{name}_data")
    _require(
        indptr.shape == (shape[0] + 1,)
        and indptr.dtype.kind == "i"
        and (indptr[0], indptr[-1]) == (0, len(indices))
        and (indptr[1:] >= indptr[:-1]).all(),
        f"{name}_indptr",
    )
    unsigned = indices.view(f"u{indices.itemsize}")  # one scan then finds negative ones too
    _require(indices.dtype.kind == "i" and unsigned.max(initial=0) < shape[1], f"{name}_indices")
    return sp.csr_array((data, indices, indptr), shape=shape)


def are_intact(folder: Path, entries: Entries) -> bool:
    try:
        for name, entry in entries.items():
            _checked(folder, name, entry)
    except _Damage:
        return False
    return True


def _require(holds: Any, name: str) -> None:
    if not holds:
        raise _Damage(f"{name}.npy does not fit the other arrays")


def _checked(folder: Path, name: str, entry: dict[str, Any]) -> np.ndarray:
    path = folder / f"{name}.npy"
    if not path.is_file():
        raise _Damage(f"{path.name} is missing")
    try:
        array = mapped(path)
        found = [array.dtype.str, list(array.shape), array.flags.c_contiguous]
    except OSError:
        raise
    except Exception as error:  # NumPy's header parser has several types of its own
        raise _Damage(f"{path.name} was cut short, or is no .npy file") from error
    if found != [entry["dtype"], entry["shape"], True]:
        raise _Damage(f"{path.name} is not the array that {MANIFEST} lists")
    if array.nbytes > ALWAYS_VERIFIED_BYTES:
        if path.stat().st_mtime_ns == entry["written"]:
            return array
        logger.info(f"{path} has a new time of writing, so it is verified; cp -a keeps the times")
    crc = 0
    for piece in pieces(array):
        crc = zlib.crc32(raw(piece), crc)
    if crc != entry["crc32"]:
        raise _Damage(f"{path.name} does not match its checksum")
    return array
