"""The `.decant` file: a safetensors file whose metadata holds a JSON tree over its arrays."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import scipy.sparse as sp
from safetensors import SafetensorError

from graphdecant._utils.errors import InputError
from graphdecant._utils.types import State
from graphdecant.data.checks import to_array
from graphdecant.io.atomic import replacing

FORMAT_VERSION = 2
MAX_LISTED_TEXT = 1 << 20
MAX_HEADER = 1 << 24
"""Longer text and a longer tree are arrays of bytes, as safetensors caps its header at 100 MB."""


def write_state(path: str | os.PathLike[str], kind: str, state: State) -> None:
    """Store `state` atomically. `kind` tells a reader what it describes."""
    content = dumps(kind, state, must_be_finite=True)
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def read_state(path: str | os.PathLike[str]) -> tuple[str, State]:
    """The kind and the state that `write_state` stored."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file")
    with Path(path).open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"  # any other file may be too large to read
    return loads(Path(path).read_bytes() if is_safetensors else b"", str(path))


def dumps(kind: str, state: State, *, must_be_finite: bool = False) -> bytes:
    """A file's content. Equal states give equal bytes."""
    found: list[tuple[str, np.ndarray]] = []
    tree = _pack(state, found, kind)
    for place, array in found if must_be_finite else ():
        if not np.isfinite(array).all():
            raise InputError(f"{place} has values that are not finite, so nothing was written")
    arrays = {str(number): array for number, (_, array) in enumerate(found)}
    if len(text := json.dumps(tree)) > MAX_HEADER:
        arrays["tree"], tree = np.frombuffer(text.encode(), np.uint8), {"tree": "tree"}
    header = {"version": FORMAT_VERSION, "kind": kind, "state": tree}
    header["sha256"] = _digest(tree, arrays)
    return safetensors.numpy.save(arrays, {"graphdecant": json.dumps(header)})


def loads(content: bytes, name: str = "the graph's provenance") -> tuple[str, State]:
    try:
        arrays = safetensors.numpy.load(content)
        # The library gives the metadata of a file, but not of bytes.
        layout = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        header = json.loads(layout["__metadata__"]["graphdecant"])
        require_version(name, header["version"], FORMAT_VERSION)
        if header["sha256"] != _digest(header["state"], arrays):
            raise InputError(f"{name} is damaged: its content does not match its checksum")
        return header["kind"], _unpack(header["state"], arrays)
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{name} is not a .decant file, or it was cut short") from error


def require_version(name: object, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(
            f"{name} has format version {version}, newer than this graphdecant reads ({newest}): "
            "upgrade graphdecant"
        )


def _digest(tree: Any, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(tree).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def _pack(value: Any, arrays: list[tuple[str, np.ndarray]], place: str) -> Any:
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
    if array.dtype.kind == "U" and array.nbytes > MAX_LISTED_TEXT:
        encoded = np.strings.encode(array, "utf-8", "surrogatepass")
        return {"utf8": _pack(encoded[..., None].view(np.uint8), arrays, place)}
    if array.dtype.kind == "U":
        return {"text": array.tolist()}
    if array.dtype.kind not in "biuf":
        raise InputError(f"{place} is a {type(value).__name__}; only arrays and JSON can be saved")
    arrays.append((place, np.asarray(array, order="C")))
    return {"array": str(len(arrays) - 1)}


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
        case {"utf8": rows}:
            codes = _unpack(rows, arrays)
            encoded = codes.view(f"S{codes.shape[-1]}")[..., 0]
            return np.strings.decode(encoded, "utf-8", "surrogatepass")
        case {"tree": name}:
            return _unpack(json.loads(arrays[name].tobytes()), arrays)
        case {"array": name}:
            return arrays[name]
        case list():
            return [_unpack(item, arrays) for item in tree]
    return tree
