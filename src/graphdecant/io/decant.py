"""The `.decant` file: a safetensors file whose metadata holds a JSON tree over its arrays."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import scipy.sparse as sp
from safetensors import SafetensorError, safe_open

from graphdecant._utils.errors import InputError
from graphdecant._utils.types import State
from graphdecant.data.checks import to_array
from graphdecant.io.atomic import replacing

FORMAT_VERSION = 1


def write_state(path: str | os.PathLike[str], kind: str, state: State) -> None:
    """Store `state` atomically. `kind` tells a reader what it describes."""
    arrays: dict[str, np.ndarray] = {}
    tree = _pack(state, arrays, kind)
    header = {"version": FORMAT_VERSION, "kind": kind, "state": tree}
    header["sha256"] = _digest(tree, arrays)
    content = safetensors.numpy.save(arrays, {"graphdecant": json.dumps(header)})
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def read_state(path: str | os.PathLike[str]) -> tuple[str, State]:
    """The kind and the state that `write_state` stored."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file")
    try:
        with safe_open(path, framework="numpy") as file:
            header = json.loads((file.metadata() or {})["graphdecant"])
            if header["version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {header['version']}, newer than this "
                    f"graphdecant reads ({FORMAT_VERSION}): upgrade graphdecant"
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if header["sha256"] != _digest(header["state"], arrays):
            raise InputError(f"{path} is damaged: its content does not match its checksum")
        return header["kind"], _unpack(header["state"], arrays)
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is not a .decant file, or it was cut short") from error


def _digest(tree: Any, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(tree).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def _pack(value: Any, arrays: dict[str, np.ndarray], place: str) -> Any:
    """JSON for `value`. Each JSON object has one key, which names the type of what it holds."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, dict):
        return {"dict": {key: _pack(item, arrays, f"{place}.{key}") for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [_pack(item, arrays, f"{place}.{index}") for index, item in enumerate(value)]
    array = to_array(value, place)
    if sp.issparse(array):
        matrix = sp.csr_array(array)
        parts = [matrix.data, matrix.indices, matrix.indptr, matrix.shape]
        return {"csr": _pack(parts, arrays, place)}
    if array.dtype.kind == "U":
        return {"text": array.tolist()}
    if array.dtype.kind not in "biuf":
        raise InputError(f"{place} is a {type(value).__name__}; only arrays and JSON can be saved")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise InputError(f"{place} has values that are not finite, so nothing was written")
    name = str(len(arrays))
    arrays[name] = np.asarray(array, order="C")
    return {"array": name}


def _unpack(tree: Any, arrays: dict[str, np.ndarray]) -> Any:
    match tree:
        case {"dict": items}:
            return {key: _unpack(item, arrays) for key, item in items.items()}
        case {"csr": parts}:
            *buffers, shape = _unpack(parts, arrays)
            matrix = sp.csr_array(tuple(buffers), shape=tuple(shape))
            matrix.check_format()
            return matrix
        case {"text": strings}:
            return np.array(strings, dtype=str)
        case {"array": name}:
            return arrays[name]
        case list():
            return [_unpack(item, arrays) for item in tree]
    return tree
