"""Reading a node table and an edge table, as a multiple of the time Arrow takes to parse them."""

import argparse
import os
import tempfile
from pathlib import Path

os.environ.setdefault("POLARS_MAX_THREADS", "1")

import numpy as np
import polars as pl
import pyarrow.csv

import graphdecant as gd
from benchmarks.records import markdown
from benchmarks.timing import timed


def write_tables(folder, nodes, edges, numbers):
    """Random text ids and uniformly random edges, the worst case for every cache."""
    rng = np.random.default_rng(0)
    ids = "user_" + pl.Series(rng.choice(10**9, nodes, replace=False)).cast(pl.String)
    columns = {f"measure_{n}": rng.normal(size=nodes).round(4) for n in range(numbers)}
    pl.DataFrame(
        {
            "user_id": ids,
            **columns,
            "country": np.char.add("country_", rng.integers(0, 20, nodes).astype(str)),
            "verified": rng.random(nodes) < 0.1,
            "segment": np.char.add("segment_", rng.integers(0, 10, nodes).astype(str)),
        }
    ).write_csv(folder / "nodes.csv")
    ends = {name: ids.gather(rng.integers(0, nodes, edges)) for name in ("source", "target")}
    pl.DataFrame(ends).write_csv(folder / "edges.csv")
    return folder / "nodes.csv", folder / "edges.csv"


def measure(node_file, edge_file, repeats):
    """The best CPU times of parsing and of reading, taken in turn."""
    serial = pyarrow.csv.ReadOptions(use_threads=False)
    jobs = (
        lambda: [pyarrow.csv.read_csv(file, serial) for file in (node_file, edge_file)],
        lambda: gd.read(nodes=node_file, edges=edge_file, id="user_id", label="segment"),
    )
    return np.min([[timed(job)[1] for job in jobs] for _ in range(repeats)], axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--edges", type=int, default=10_000_000)
    parser.add_argument("--numbers", type=int, nargs="+", default=[4, 32], help="numeric columns")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    rows = []
    for numbers in options.numbers:
        with tempfile.TemporaryDirectory() as folder:
            files = write_tables(Path(folder), options.nodes, options.edges, numbers)
            parse, read = measure(*files, options.repeats)
        rows.append([numbers, f"{parse:.2f}", f"{read:.2f}", f"{read / parse:.1f}"])
    print(markdown(["numeric columns", "Arrow parses (s)", "gd.read (s)", "ratio"], rows))


if __name__ == "__main__":
    main()
