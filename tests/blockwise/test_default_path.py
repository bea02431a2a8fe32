"""`condense` and `transform` give one result in memory, from files, resumed and on a cluster."""

import os
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
import torch

import graphdecant as gd
from graphdecant._blockwise import run
from graphdecant._blockwise.files import location
from graphdecant.synthetic import community_graph
from graphdecant.teachers import mlp

pytestmark = pytest.mark.usefixtures("brief_fits")

TOLERANCE = 1e-4


def made(kind):
    graph = community_graph(3000, 9000, 200 if kind == "words" else 24, 4, separation=2.0)
    rng = np.random.default_rng(0)
    if kind == "words":
        return graph.replace(x=sp.csr_array(graph.x > 1.2))
    if kind == "awkward":  # few labels, given weights and unsorted ids
        return graph.replace(
            train_mask=graph.train_mask & (rng.random(3000) < 0.1),
            edge_weight=rng.lognormal(size=graph.num_edges),
            node_ids=rng.permutation(3000).astype(str),
        )
    return gd.perturb(gd.perturb(graph, "random", 0.5), "labels", 0.3)


def stored(graph, folder):
    gd.export(graph, folder / "a.graph")
    return gd.read(folder / "a.graph")


def assert_same(result, expected, graph, **options):
    assert result.info == expected.info
    np.testing.assert_allclose(result.graph.x, expected.graph.x, atol=TOLERANCE)
    clean, wanted = result.transform(graph, **options), expected.transform(graph)
    assert abs(clean.x - wanted.x).max() <= TOLERANCE
    assert abs(clean.adjacency - wanted.adjacency).max() <= TOLERANCE


@pytest.mark.parametrize(
    ("place", "kind", "inductive", "is_large"),
    [
        ("files", "noisy", False, False),
        ("files", "words", True, True),
        ("files", "awkward", False, True),
        ("cluster", "words", False, False),
        ("cluster", "awkward", False, True),
    ],
)
def test_where_passes_run_changes_nothing(
    place, kind, inductive, is_large, tmp_path, request, monkeypatch
):
    if is_large:
        monkeypatch.setattr("graphdecant._ops.propagation.LARGE_GRAPH", 100)
        for name in ("EXACT_ROWS", "WHOLE_TREE_ROWS", "CELL_ROWS"):
            monkeypatch.setattr(f"graphdecant._ops.neighbours.{name}", 1000)
    graph, options = made(kind), {"memory": "1MB"}
    if place == "cluster":
        options = {"client": request.getfixturevalue("dask_client")}
    on_disk = stored(graph, tmp_path)
    result = gd.condense(on_disk, inductive=inductive, **options)
    assert_same(result, gd.condense(graph, inductive=inductive), on_disk, **options)
    assert location(result.transform(on_disk, **options).adjacency.data)
    assert [path.name for path in tmp_path.iterdir()] == ["a.graph"]


def test_threads_and_block_sizes_change_only_the_rounding(request, monkeypatch):
    graph = made("noisy")
    expected = gd.condense(graph).graph.x
    request.addfinalizer(lambda: torch.set_num_threads(1))
    torch.set_num_threads(5)
    monkeypatch.setattr("graphdecant._ops.blocks.BLOCK_VALUES", 9000)
    np.testing.assert_allclose(gd.condense(graph).graph.x, expected, atol=5e-3)


def test_a_worker_that_is_killed_costs_only_time(dask_client, tmp_path, monkeypatch):
    graph, flag = made("noisy"), tmp_path / "killed"
    before = set(dask_client.run(os.getpid).values())
    on_worker = run._on_worker

    def dying(compute, outputs, starts, blocks):
        left = on_worker(compute, outputs, starts, blocks)
        if "second_pass" in repr(compute) and not flag.exists():
            flag.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return left

    monkeypatch.setattr(run, "_on_worker", dying)
    result = gd.condense(graph, client=dask_client)
    dask_client.wait_for_workers(2)
    assert flag.exists()
    assert set(dask_client.run(os.getpid).values()) != before
    assert_same(result, gd.condense(graph), graph)


KILLED_RUN = """
import os, signal, sys
import graphdecant as gd
from graphdecant.denoisers.posterior import denoiser
from graphdecant._ops import blocks
from graphdecant.teachers import mlp

def die(*_):
    for flush in gd._blockwise.workspace.current().scratch._flushes:
        flush.result()
    os.kill(os.getpid(), signal.SIGKILL)

blocks.BLOCK_VALUES, denoiser.mend_labels = 20_000, die
mlp.MAX_STEPS = int(sys.argv[3])
gd.condense(gd.read(sys.argv[1]), scratch=sys.argv[2])
"""


def test_a_killed_run_resumes_after_its_last_finished_pass(tmp_path, monkeypatch):
    graph, scratch = stored(made("noisy"), tmp_path), tmp_path / "scratch"
    command = [sys.executable, "-c", KILLED_RUN, tmp_path / "a.graph", scratch, str(mlp.MAX_STEPS)]
    threads = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    assert subprocess.run(command, env=os.environ | threads).returncode == -signal.SIGKILL
    finished = {mark.stem for mark in scratch.glob("*/*.done")}
    computed, fill = [], run._Outputs.fill

    def counted(self, blocks, workspace, name=None):
        computed.append(name)
        fill(self, blocks, workspace, name)

    monkeypatch.setattr(run._Outputs, "fill", counted)
    resumed = gd.condense(graph, scratch=scratch)
    remaining = set(computed) - {None}
    assert not list(scratch.iterdir())
    computed.clear()
    gd.condense(graph, scratch=scratch)
    assert len(finished) > 10
    assert len(finished) + len(remaining) == len(set(computed) - {None})
    assert_same(resumed, gd.condense(graph), graph)


def test_another_run_takes_nothing_from_the_passes_that_one_left(tmp_path, monkeypatch):
    graph, other = made("noisy"), gd.perturb(made("noisy"), "features", 0.3)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("graphdecant.denoisers.posterior.denoiser.mend_labels", interrupt)
        gd.condense(graph, scratch=tmp_path)
    assert list(tmp_path.glob("*/*.done"))
    assert_same(gd.condense(other, scratch=tmp_path), gd.condense(other), other)


def test_memory_does_not_grow_with_the_edges_or_the_features(tmp_path):
    def peak(edges, features):
        graph = stored(community_graph(4000, edges, features, 3), tmp_path)
        result = gd.condense(graph)
        tracemalloc.start()
        result.transform(graph, memory="1MB")
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found, graph.nbytes

    (small, small_size), (large, large_size) = peak(30_000, 32), peak(150_000, 128)
    assert large - small < 0.2 * (large_size - small_size)  # a float an edge would add 0.15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory": "10kB"}, "3,000 nodes need"),
        ({"client": "tcp://127.0.0.1:8786"}, "client must be"),
        ({"scratch": __file__}, "scratch"),
    ],
)
def test_bad_options_are_refused_at_once(options, message):
    with pytest.raises(gd.InputError, match=message):
        gd.condense(made("noisy"), **options)
