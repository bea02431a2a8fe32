"""Fetch the public graphs, and compare each with the copy that the docs' figures come from.

python -m benchmarks.graphs [NAME ...]

They go to the folder in GRAPHDECANT_DATA, by default benchmarks/cache/graphs.
"""

import argparse
import hashlib
import json
import sys

import numpy as np
import scipy.sparse as sp

from benchmarks.protocol import DATA
from benchmarks.records import RESULTS
from benchmarks.sources import MASKS, SOURCES
from graphdecant.io.atomic import replacing
from graphdecant.io.npz import read_arrays

MEASURED = RESULTS / "graphs.json"


def each_edge_once(edge_index):
    ends = np.sort(np.asarray(edge_index, np.int64), 0)
    return np.unique(ends[:, ends[0] != ends[1]], axis=1)


def store(arrays, path):
    arrays = arrays | {"edge_index": each_edge_once(arrays["edge_index"])}
    if "x" in arrays:
        arrays["x"] = arrays["x"].astype(np.float32)
    if sp.issparse(arrays.get("x")):
        x = arrays.pop("x")
        arrays |= {f"x_{name}": getattr(x, name) for name in ("data", "indices", "indptr", "shape")}
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        np.savez_compressed(scratch, **arrays)


def digests(path):
    """Of a file's edges, features, labels and first split, however they are ordered or typed."""
    arrays = read_arrays(path)
    parts = {"edges": [each_edge_once(arrays["edge_index"])]}
    if "x" in arrays:
        parts |= {"features": sp.find(sp.csr_array(arrays["x"])), "labels": [arrays["y"]]}
        masks = [arrays[mask] for mask in MASKS if mask in arrays]
        parts["split"] = [mask.reshape(len(mask), -1)[:, 0] for mask in masks]
    joined = {k: b"".join(a.astype("<f4").tobytes() for a in part) for k, part in parts.items()}
    return {part: hashlib.sha256(content).hexdigest()[:12] for part, content in joined.items()}


def fetch(name):
    """Build the graph's file unless it is there, and say how it differs from the measured one."""
    if not (path := DATA / f"{name}.npz").exists():
        store(SOURCES[name].build(), path)
    measured = json.loads(MEASURED.read_text())[name]
    other = [part for part, digest in digests(path).items() if digest != measured[part]]
    return f"differs from the measured copy in its {', '.join(other)}" if other else "as measured"


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SOURCES))
    names, failed = parser.parse_args(arguments).names or SOURCES, False
    if unknown := [name for name in names if name not in SOURCES]:
        parser.error(f"no source is known for {', '.join(unknown)}; --help lists the graphs")
    for name in names:
        try:
            outcome = fetch(name)
        except Exception as error:  # one host that is down should not hold up the other graphs
            outcome, failed = f"not fetched ({type(error).__name__}: {error})", True
        print(f"{name} ({SOURCES[name].authors}): {outcome}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
