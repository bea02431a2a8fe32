"""Files and folders that hold a graph as arrays. Each reader gives what `io.arrays` takes."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from graphdecant._utils.errors import InputError
from graphdecant.data.checks import to_array
from graphdecant.io.arrays import Arrays
from graphdecant.io.files import reading
from graphdecant.io.limits import require_memory
from graphdecant.io.named import published_arrays
from graphdecant.io.notices import examples
from graphdecant.io.npz import read_arrays, read_matrix


def matlab(path: Path) -> Arrays:
    import scipy.io

    with reading(path, "a MATLAB file"):
        content = scipy.io.loadmat(path, spmatrix=False)
    return {name: value for name, value in content.items() if not name.startswith("__")}


def matrix_market(path: Path) -> Arrays:
    """Its ids count from 1, as the file does."""
    import scipy.io

    with reading(path, "a Matrix Market file"):
        rows, _, entries, *_ = scipy.io.mminfo(path)
        require_memory(32 * (rows + entries), f"{path}, with {rows:,} nodes,")
        return {"adjacency": scipy.io.mmread(path, spmatrix=False), "node_ids": np.arange(rows) + 1}


def tensors(path: Path) -> Arrays:
    """A dictionary of tensors, through torch's loader for weights alone."""
    import torch

    with reading(path, "a dictionary of tensors"):
        content = torch.load(path, map_location="cpu", weights_only=True)
        return {name: to_array(value, name) for name, value in content.items()}


def graphsaint(folder: Path) -> Arrays:
    arrays = read_arrays(folder / "adj_full.npz") | {"x": read_matrix(folder / "feats.npy")}
    with reading(folder, "a GraphSAINT folder"):
        classes, roles = (
            json.loads((folder / name).read_bytes()) for name in ("class_map.json", "role.json")
        )
        unknown = np.full_like(next(iter(classes.values()), 0), -1)  # a class, or a row of tags
        rows = range(len(arrays["x"]))
        arrays["y"] = np.array([classes.get(str(node), unknown) for node in rows])
        parts = {"idx_train": "tr", "idx_val": "va", "idx_test": "te"}
        return arrays | {name: np.array(roles[key], int) for name, key in parts.items()}


def ogb(folder: Path) -> Arrays:
    """An unpacked node-prediction data set with one node type, in text or binary form."""
    raw = folder / "raw"
    if (raw / "data.npz").exists():
        arrays = read_arrays(raw / "data.npz") | read_arrays(raw / "node-label.npz")
        sizes = arrays.get("num_nodes_list", [])
    else:
        sizes = _numbers(raw / "num-node-list.csv.gz", np.int64)
        arrays = {"edges": _numbers(raw / "edge.csv.gz", np.int64)}
        for name, file in (("x", "node-feat.csv.gz"), ("y", "node-label.csv.gz")):
            if (raw / file).exists():
                arrays[name] = _numbers(raw / file, np.float32)
    if len(sizes) != 1:
        raise InputError(
            f"{folder} holds {len(sizes):,} graphs; only node prediction on one is read"
        )
    splits = sorted(path.parent for path in folder.glob("split/*/train.csv.gz"))
    if len(splits) > 1:
        raise InputError(f"{folder}/split holds several splits: {examples(s.name for s in splits)}")
    for split in splits:
        for part in ("train", "valid", "test"):
            arrays[f"idx_{part}"] = _numbers(split / f"{part}.csv.gz", np.int64)
    return arrays | {"num_nodes": np.ravel(sizes)[0]}


def _numbers(path: Path, dtype: Any) -> np.ndarray:
    from pyarrow import csv, from_numpy_dtype

    unnamed = csv.ReadOptions(autogenerate_column_names=True)
    lines = csv.ParseOptions(ignore_empty_lines=False)  # a blank line is an unknown label
    with reading(path, "a table of numbers"):
        names = csv.open_csv(path, unnamed, lines).schema.names
        types = csv.ConvertOptions(column_types=dict.fromkeys(names, from_numpy_dtype(dtype)))
        batches = csv.open_csv(path, unnamed, lines, types)
        return np.concatenate(
            [np.array(batch.to_tensor(null_to_nan=dtype is np.float32)) for batch in batches]
        )


def planetoid(folder: Path) -> Arrays:
    """Planetoid's files, which are pickles."""
    from torch_geometric.io import read_planetoid_data

    found = [*folder.glob("ind.*.graph"), *folder.glob("raw/ind.*.graph")]
    if len(found) != 1:
        raise InputError(f"{folder} must hold one ind.NAME.graph file; it has {len(found)}")
    with reading(folder, "a Planetoid folder"):
        data = read_planetoid_data(
            str(found[0].parent), found[0].name[len("ind.") : -len(".graph")]
        )
    return published_arrays(data, padded=True)
