"""Larger than memory, on more cores, on Dask and against the whole graph (docs/scale.md).

python -m benchmarks.scale products
python -m benchmarks.scale disk FOLDER [--scale 1] [--memory 4GiB]    # FOLDER needs 45 GB
python -m benchmarks.scale versus
python -m benchmarks.scale cores [--scale 1]
"""

import argparse
import logging
import multiprocessing
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import torch

import graphdecant as gd
from benchmarks.records import markdown
from benchmarks.shapes import SHAPES, held_out_accuracy, whole_graph_gcn
from benchmarks.speed import best_time, product_seconds
from graphdecant.io.folder import DENOISED

SHARD_ROWS = {"nodes": 250_000, "edges": 5_000_000}
IN_MEMORY_SCALE = 0.25
"""The share of the large graph that is condensed in memory, for the time an edge takes there."""
TIMED_EPOCHS = 5


class Use(NamedTuple):
    """A process's peak GiB apart from the page cache, and the most GB of disk that it took."""

    memory: float
    disk: float


def apart(job, *arguments, folder="."):
    """The job's value in a fresh process, and what that process used."""
    free = least_free = shutil.disk_usage(folder).free
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        process = psutil.Process(pool.submit(_process_id).result())
        running, peak = pool.submit(job, *arguments), 0
        while not wait([running], 0.02).done:
            least_free = min(least_free, shutil.disk_usage(folder).free)
            with suppress(psutil.Error):
                used = process.memory_info()
                peak = max(peak, used.rss - used.shared)
        return running.result(), Use(peak / 2**30, (free - least_free) / 1e9)


def _process_id():
    return psutil.Process().pid


def _save_arrays(name, scale, path):
    np.savez(path, **SHAPES[name].arrays(scale))


def _product(path):
    return product_seconds(gd.Graph(**np.load(path)), 2)


def _condense_arrays(path, size, keep=False, memory=None):
    arrays, start = dict(np.load(path)), time.perf_counter()
    graph = gd.Graph(**arrays)
    if not keep:
        arrays.clear()
    gd.condense(graph, size, memory=memory)
    return time.perf_counter() - start, graph.num_edges


def products(options):
    with tempfile.TemporaryDirectory() as folder:
        path, rows = Path(folder) / "graph.npz", []
        apart(_save_arrays, "products", options.scale, path)
        unit = apart(_product, path)[0]
        for held, way in (
            ("let go once `Graph` has them", (False,)),
            ("kept by the caller", (True,)),
            (f'kept, with `memory="{options.memory}"`', (True, options.memory)),
        ):
            (seconds, _), use = apart(_condense_arrays, path, SHAPES["products"].condensed, *way)
            rows.append([held, f"{seconds:.0f}", f"{seconds / unit:.1f}", f"{use.memory:.1f}"])
    print(f"{torch.get_num_threads()} threads, P = {unit:.2f} s\n")
    print(markdown(["raw arrays", "seconds", "P", "peak GiB"], rows))


def _write_shards(scale, folder):
    import polars as pl

    arrays = SHAPES["10M"].arrays(scale)
    split = pl.Series(["train", "val", "test"]).gather(arrays["val_mask"] + 2 * arrays["test_mask"])
    nodes = {"id": np.arange(len(split)), "label": arrays["y"], "split": split}
    nodes |= {f"f{number}": column for number, column in enumerate(arrays["x"].T)}
    edges = dict(zip(("source", "target"), arrays["edge_index"], strict=True))
    for name, columns in (("nodes", nodes), ("edges", edges)):
        (folder / name).mkdir(parents=True)
        for start in range(0, len(next(iter(columns.values()))), SHARD_ROWS[name]):
            shard = {key: rows[start : start + SHARD_ROWS[name]] for key, rows in columns.items()}
            pl.DataFrame(shard).write_parquet(
                folder / name / f"{start:010}.parquet", compression="lz4"
            )


def _step(name, folder, memory):
    """The seconds of one step of the work on a stored graph, and what there is to say of it."""
    stored, remark = folder / "large.graph", ""
    if name.startswith(("condense", "transform")):
        shutil.rmtree(stored / DENOISED, ignore_errors=True)
    start = time.perf_counter()
    if name == "convert":
        tables = {part: folder / "shards" / part for part in SHARD_ROWS}
        gd.convert(**tables, id="id", label="label", split="split", output=stored, memory=memory)
        return time.perf_counter() - start, remark
    graph, saved, fitted = gd.read(stored), folder / "result.decant", folder / "model.decant"
    if name.startswith("condense"):
        scratch = folder / "scratch" if "resumable" in name else None
        gd.condense(graph, SHAPES["10M"].condensed, memory=memory, scratch=scratch).save(saved)
    elif name.startswith("transform"):
        gd.load(saved).transform(graph, memory=memory)
    elif name.startswith("train"):
        model = "auto" if "auto" in name else "gcn"
        gd.train(gd.load(saved), model, validation=graph, memory=memory).save(fitted)
    elif name == "predict":
        predicted = gd.load(fitted).predict(graph, memory=memory)
        remark = f"{held_out_accuracy(graph, predicted):.1f}% right"
    else:
        gd.audit(graph, memory=memory)
    return time.perf_counter() - start, remark


STEPS = (
    *("convert", "condense", "train", "predict"),
    *("train auto", "transform anew", "condense, resumable", "audit"),
)


def disk(options):
    folder, steps = Path(options.folder), options.steps or STEPS
    folder.mkdir(exist_ok=True)
    apart(_save_arrays, "10M", IN_MEMORY_SCALE * options.scale, folder / "part.npz")
    seconds, edges = apart(_condense_arrays, folder / "part.npz", SHAPES["10M"].condensed)[0]
    (folder / "part.npz").unlink()
    unit = seconds / edges
    print(f"In memory, {edges:,} edges: {seconds:.0f} s, {unit * 1e6:.2f} µs an edge\n")
    print(
        markdown(["step", "seconds", "an edge, against in memory", "peak GiB", "disk GB", ""], [])
    )
    if "convert" in steps and not (folder / "shards").exists():
        apart(_write_shards, options.scale, folder / "shards")
    for name in steps:
        (seconds, remark), use = apart(_step, name, folder, options.memory, folder=folder)
        shutil.rmtree(folder / "shards", ignore_errors=True)
        ratio = seconds / gd.read(folder / "large.graph").num_edges / unit
        cells = f"{seconds:.0f} | {ratio:.2f}× | {use.memory:.1f} | {use.disk:.0f} | {remark}"
        print(f"| {name} | {cells} |", flush=True)


def versus(options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "graph.npz"
        _save_arrays("arxiv", options.scale, path)

        def ours():
            graph = gd.read(path)
            return graph, gd.train(
                gd.condense(graph, SHAPES["arxiv"].condensed), "gcn", validation=graph
            )

        seconds, (graph, model) = best_time(ours, 2)
    accuracy = held_out_accuracy(graph, model.predict(graph))
    rows = [["read, condense and train", f"{seconds:.1f}", "", f"{accuracy:.1f}"]]
    for name, sparse in (("stock PyG GCN", False), ("the same on a cached CSR adjacency", True)):
        whole = 200 * whole_graph_gcn(graph, TIMED_EPOCHS, sparse=sparse)[1]
        rows.append([name, f"{whole:.0f}", f"{whole / seconds:.0f}×", "see benchmarks.shapes"])
    print(f"{torch.get_num_threads()} threads; 200 epochs from the median of {TIMED_EPOCHS}\n")
    print(markdown(["job", "seconds", "slower", "test accuracy"], rows))


def _on_cores(cores, workers, path, repeats, first_core=0):
    """Everything, the scheduler and the workers too, is held to this many cores."""
    process, size = psutil.Process(), SHAPES["arxiv"].condensed
    allowed = process.cpu_affinity()[first_core : first_core + cores]
    for thread in process.threads():
        psutil.Process(thread.id).cpu_affinity(allowed)
    torch.set_num_threads(cores)
    arrays = dict(np.load(path))
    if not workers:
        return best_time(lambda: gd.condense(gd.Graph(**arrays), size), repeats)[0]
    from distributed import Client, LocalCluster

    gd.export(gd.Graph(**arrays), path.with_suffix(".graph"))
    graph = gd.read(path.with_suffix(".graph"))
    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    with LocalCluster(n_workers=workers, threads_per_worker=1, **local) as on, Client(on) as client:
        return best_time(lambda: gd.condense(graph, size, client=client), repeats)[0]


def cores(options):
    with tempfile.TemporaryDirectory() as folder:
        path, rows = Path(folder) / "graph.npz", []
        _save_arrays("arxiv", options.scale, path)
        for name, per_core in (("threads", 0), ("Dask workers, a core each", 1)):
            one, two = (apart(_on_cores, n, n * per_core, path, options.repeats)[0] for n in (1, 2))
            rows.append([name, f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}×"])
        # What the hardware allows: two separate one-core runs, side by side.
        with ThreadPoolExecutor(2) as both:
            runs = both.map(
                lambda core: apart(_on_cores, 1, 0, path, options.repeats, core), (0, 1)
            )
            one, two = float(rows[0][1]), np.mean([seconds for seconds, _ in runs]) / 2
        rows.append(
            ["separate processes, a graph each", f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}×"]
        )
    print(markdown(["condense on", "one, seconds", "two, seconds", "gain"], rows))


def main():
    jobs = {job.__name__: job for job in (products, disk, versus, cores)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("folder", nargs="?", default="build/scale")
    parser.add_argument("--scale", type=float, default=1, help="times the nodes and the edges")
    parser.add_argument("--memory", default="4GiB")
    parser.add_argument("--steps", nargs="+", choices=STEPS, help="of disk, on an earlier FOLDER")
    parser.add_argument("--repeats", type=int, default=6)
    options = parser.parse_args()
    logging.getLogger("graphdecant").setLevel(logging.ERROR)
    jobs[options.job](options)


if __name__ == "__main__":
    main()
