"""NumPy's files. Pickled arrays in them are never loaded."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.lib.npyio import NpzFile

from graphdecant._utils.errors import InputError
from graphdecant.io.arrays import ESSENTIAL
from graphdecant.io.files import reading
from graphdecant.io.notices import examples, logger

_CSR_PARTS = ("data", "indices", "indptr", "shape")


def read_arrays(path: Path) -> dict[str, Any]:
    """An npz file's arrays. NAME_data, NAME_indices, NAME_indptr and NAME_shape become NAME."""
    arrays: dict[str, Any] = {}
    with reading(path, "an npz file"), path.open("rb") as raw, NpzFile(raw) as file:
        if {"format", "shape", "data"} <= file.keys():
            return {"adjacency": sp.load_npz(path)}
        for name in file:
            try:
                arrays[name] = file[name]
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                if name.lower() in ESSENTIAL or len(file) == 1:
                    raise InputError(
                        f"{path}: {name!r} holds pickled Python objects, which are never loaded; "
                        "save it as an array of numbers or strings"
                    ) from error
                logger.warning(f"{path}: {name!r} holds pickled Python objects and was not read")
        for stem in [name.removesuffix("indptr") for name in arrays if name.endswith("indptr")]:
            *buffers, shape = (arrays.pop(stem + part) for part in _CSR_PARTS)
            matrix = arrays[stem.rstrip("_.")] = sp.csr_array(tuple(buffers), shape=tuple(shape))
            matrix.check_format()
    return arrays


def read_matrix(path: Path) -> Any:
    """The one matrix in an npy or npz file."""
    if path.suffix.lower() == ".npy":
        with reading(path, "an npy file"), path.open("rb") as file:
            return np.lib.format.read_array(file)
    if path.suffix.lower() != ".npz":
        raise InputError(f"{path}: a feature file is .npy, .npz or .json")
    arrays = read_arrays(path)
    if len(arrays) != 1 and "x" not in arrays:
        raise InputError(f"{path} must hold one array, or one named 'x'; it has {examples(arrays)}")
    return arrays.get("x", next(iter(arrays.values())))
