"""Converting shards: peak process memory, and time against just decoding and writing the bytes."""

import argparse
import multiprocessing
import os
import re
import shutil
import tempfile
import time
from pathlib import Path

os.environ.setdefault("POLARS_MAX_THREADS", "1")

import numpy as np
import polars as pl
import pyarrow.csv
import pyarrow.parquet as pq

import graphdecant as gd
from benchmarks.records import markdown

SHARD_NODES, SHARD_EDGES = 250_000, 2_500_000
LAYOUTS = ("list", "columns", "npy", "csv")


def write_shards(folder, nodes, edges, width, layout, text_ids):
    """Ids in no order and uniformly random edges, the worst case for every cache."""
    rng = np.random.default_rng(0)
    ids = pl.Series(rng.permutation(nodes) * 97)
    ids = "user_" + ids.cast(pl.String) if text_ids else ids

    def write(frame, name, start):
        (folder / name).mkdir(exist_ok=True)
        if layout == "csv":
            frame.write_csv(folder / name / f"part-{start}.csv", float_precision=4)
        else:
            frame.write_parquet(folder / name / f"part-{start}.parquet", compression="snappy")

    if layout == "npy":
        matrix = np.lib.format.open_memmap(folder / "x.npy", "w+", np.float32, (nodes, width))
    for start in range(0, nodes, SHARD_NODES):
        own = ids.slice(start, SHARD_NODES)
        x = rng.random((len(own), width), np.float32)
        columns = {"id": own, "label": rng.integers(0, 40, len(own))}
        if layout == "npy":
            matrix[start : start + len(own)] = x
        elif layout == "list":
            columns["x"] = pl.Series(x).arr.to_list()
        else:
            columns |= {f"x{place}": x[:, place] for place in range(width)}
        write(pl.DataFrame(columns), "nodes", start)
    for start in range(0, edges, SHARD_EDGES):
        ends = rng.integers(0, nodes, (2, min(SHARD_EDGES, edges - start)))
        write(pl.DataFrame({"source": ids[ends[0]], "target": ids[ends[1]]}), "edges", start)


def convert(folder, memory):
    matrix = folder / "x.npy"
    gd.convert(
        nodes=folder / "nodes",
        edges=folder / "edges",
        feature_file=matrix if matrix.exists() else None,
        output=folder / "big.graph",
        memory=memory,
    )


def move_bytes(folder, size):
    """The floor: decode every shard once, and write as many bytes as the stored graph has."""
    for shard in folder.glob("*/part-*.parquet"):
        pq.ParquetFile(shard).read(use_threads=False)
    for shard in folder.glob("*/part-*.csv"):
        pyarrow.csv.read_csv(shard, pyarrow.csv.ReadOptions(use_threads=False))
    if (folder / "x.npy").exists():
        np.load(folder / "x.npy", mmap_mode="r").max()
    content = np.random.default_rng(0).bytes(1 << 22)
    with (folder / "bytes").open("wb") as file:
        for _ in range(size // len(content)):
            file.write(content)
        os.fsync(file.fileno())


def _timed(job, arguments, seconds):
    _ = gd.convert  # imports are not timed
    start = time.process_time(), time.perf_counter()
    job(*arguments)
    seconds[:] = time.process_time() - start[0], time.perf_counter() - start[1]


def watched(job, *arguments):
    """CPU seconds, wall seconds and peak RssAnon in MiB of a job in a fresh process."""
    context = multiprocessing.get_context("spawn")
    seconds, peak = context.Array("d", 2), 0
    process = context.Process(target=_timed, args=(job, arguments, seconds))
    process.start()
    while process.is_alive():
        found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = max(peak, int(found[1]) if found else 0)
        time.sleep(0.01)
    if process.exitcode:
        raise SystemExit(process.exitcode)
    return *seconds, peak / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=2_000_000)
    parser.add_argument("--edges", type=int, default=20_000_000)
    parser.add_argument("--features", type=int, default=128)
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS[:3])
    parser.add_argument("--text-ids", action="store_true")
    parser.add_argument("--memory", default="800MiB")
    parser.add_argument("--folder", help="where the shards and the graph go for a while")
    options = parser.parse_args()
    rows, sizes = [], (options.nodes, options.edges, options.features)
    for layout in options.layouts:
        with tempfile.TemporaryDirectory(dir=options.folder) as name:
            folder = Path(name)
            write_shards(folder, *sizes, layout, options.text_ids)
            cpu, wall, peak = watched(convert, folder, options.memory)
            size = sum(file.stat().st_size for file in (folder / "big.graph").iterdir())
            shutil.rmtree(folder / "big.graph")
            floor = watched(move_bytes, folder, size)
        times = (f"{seconds:.1f}" for seconds in (cpu, floor[0], wall, floor[1]))
        rows.append([*(f"{size:,}" for size in sizes), layout, f"{peak:.0f}", *times])
    header = ["nodes", "edges", "features", "layout", "peak (MiB)"]
    print(markdown([*header, "CPU (s)", "floor (s)", "wall (s)", "floor (s)"], rows))


if __name__ == "__main__":
    main()
