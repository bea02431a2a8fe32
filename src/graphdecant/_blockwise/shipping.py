"""A pass as bytes, in which large arrays are named rather than copied."""

import hashlib
import io
import pickle
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from graphdecant._blockwise import scratch
from graphdecant._blockwise.files import Location, location, mapped, raw
from graphdecant._utils.errors import InputError

INLINE_BYTES = 1 << 16

_open_maps: WeakValueDictionary[Any, Any] = WeakValueDictionary()
"""A worker's threads share them: each map of a file counts against its memory limit."""


def digest(array: np.ndarray) -> str:
    """A name for an array's shape and content."""
    found = hashlib.sha256(f"{array.dtype.str}{array.shape}".encode())
    found.update(raw(array))
    return found.hexdigest()[:32]


def fingerprint(job: Any) -> str:
    """A name that only the same code on the same inputs has, in this process or a later one."""

    class FingerprintPickler(pickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, FunctionType) and "<" in value.__qualname__:
                code, cells = value.__code__, value.__closure__ or ()
                place = (value.__module__, value.__qualname__, list(code.co_positions()))
                return tuple, ((*place, value.__defaults__, [c.cell_contents for c in cells]),)
            if type(value) is np.ndarray:
                return tuple, (_identity(value),)
            return _tensor_as_array(value)

    described = io.BytesIO()
    pickler = FingerprintPickler(described)
    pickler.fast = True  # which objects happen to be shared must not matter
    pickler.dump((_source_digest(), job))
    return hashlib.sha256(described.getvalue()).hexdigest()[:32]


@cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()


def serialise(job: Any, store: Callable[[np.ndarray], np.ndarray]) -> bytes:
    """What `pickle.loads` makes `job` of on a worker. `store` puts an array into shared storage."""
    import cloudpickle

    class JobPickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if type(value) is np.ndarray and value.nbytes > INLINE_BYTES:
                return _view, _reference(value) or _reference(store(value))
            reduced = _tensor_as_array(value)
            return super().reducer_override(value) if reduced is NotImplemented else reduced

    content = io.BytesIO()
    JobPickler(content).dump(job)
    return content.getvalue()


def _reference(array: np.ndarray) -> tuple[Any, ...]:
    """The arguments of `_view`; none for an array that no file holds."""
    found = location(array)
    if found is None or not found.is_current():
        return ()
    return found, array.shape, array.dtype.str, array.strides


def _identity(array: np.ndarray) -> tuple[Any, ...]:
    reference = _reference(array)
    if reference and reference[0].path.parent.name == scratch.NAME:
        # The name of a kept pass is its fingerprint, however often it had to be computed.
        return reference[0].path.name, reference[0].first_byte, *reference[1:]
    return reference or (digest(array),)


def _view(
    found: Location, shape: tuple[int, ...], dtype: str, strides: tuple[int, ...]
) -> np.ndarray:
    if not found.path.exists():
        raise InputError(
            f"a Dask worker cannot see {found.path}: the graph and the scratch folder must be on "
            "storage that all workers share, under the same path"
        )
    whole = _open_maps.get(key := found[:2])
    if whole is None:
        whole = _open_maps[key] = mapped(found.path).base
    if not found.is_current():
        raise InputError(f"{found.path} was replaced while a pass was reading it")
    return np.ndarray(shape, dtype, whole, found.first_byte, strides)


def _tensor_as_array(value: Any) -> Any:
    if "torch" in sys.modules and sys.modules["torch"].is_tensor(value):
        return as_tensor, (value.detach().numpy(),)
    return NotImplemented


def as_tensor(array: np.ndarray) -> Any:
    """A tensor over the same memory, without torch's warning about a read-only array."""
    import torch

    if not array.flags.writeable:
        interface = array.__array_interface__
        interface["data"] = interface["data"][0], False
        array = np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))
    return torch.from_numpy(array)
