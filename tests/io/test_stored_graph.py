import errno
import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import graphdecant as gd
from graphdecant._blockwise.files import location
from graphdecant.io import stored
from graphdecant.io.folder import building


def make(sparse=False, count=60):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, (count, 70)).astype(np.float32)
    return gd.Graph(
        rng.integers(0, count, (2, 200)),
        sp.csr_array(x) if sparse else x,
        rng.choice(["", "cat", "dog"], count),
        edge_weight=rng.random(200),
        test_mask=np.arange(count) < 9,
        node_ids=[f"n{number}" for number in range(count)],
    )


@pytest.fixture
def path(tmp_path):
    return gd.export(make(), tmp_path / "a.graph")[0]


def names(folder):
    return sorted(file.name for file in folder.iterdir())


@pytest.mark.parametrize("sparse", [False, True])
def test_every_array_comes_back_mapped(path, sparse, assert_same):
    gd.export(make(sparse), path)
    graph = gd.read(path)
    assert_same(graph, make(sparse))
    arrays = [graph.y, graph.node_ids, graph.train_mask] + [graph.x] * (not sparse)
    for matrix in [graph.adjacency] + [graph.x] * sparse:
        arrays += [matrix.data, matrix.indices, matrix.indptr]
    assert {location(array).path.parent for array in arrays} == {path}
    assert names(path.parent) == ["a.graph"]


def test_no_edges_and_no_labels(path, assert_same):
    gd.export(bare := gd.Graph(None, [[1.0]]), path)
    assert_same(gd.read(path), bare)


def test_opening_imports_neither_torch_nor_polars(path):
    code = f"import sys, graphdecant as gd; gd.read({str(path)!r}); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "scipy" in modules and not {"torch", "polars"} & set(modules)


@pytest.mark.parametrize("suffix", [".npz", ".parquet", ".csv.gz"])
def test_a_stored_graph_is_exported_in_blocks(path, monkeypatch, suffix):
    monkeypatch.setattr("graphdecant._ops.blocks.BLOCK_VALUES", 128)
    monkeypatch.setattr("graphdecant.io.write_table.BATCH_CELLS", 1000)
    monkeypatch.delattr(gd.Graph, "edge_index")
    files = gd.export(gd.read(path), path.with_name(f"b{suffix}"))
    found = gd.read(files[0]) if len(files) == 1 else gd.read(nodes=files[0], edges=files[1])
    expected = make()
    assert np.array_equal(found.adjacency.toarray(), expected.adjacency.toarray())
    for name in ("x", "y", "node_ids", "test_mask"):
        assert np.array_equal(getattr(found, name), getattr(expected, name))


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-3],
        lambda content: b"",
        lambda content: content[:-1] + bytes([content[-1] ^ 1]),
        lambda content: content[:20] + b"{{" + content[22:],
    ],
)
def test_damage_to_any_file_is_refused(path, damage):
    for file in path.iterdir():
        content = file.read_bytes()
        file.write_bytes(damage(content))
        with pytest.raises(gd.InputError, match=f"is damaged: {file.name}"):
            gd.read(path)
        file.write_bytes(content)


def test_a_large_file_is_verified_once_changed_and_its_indices_always(path, monkeypatch):
    monkeypatch.setattr(stored, "ALWAYS_VERIFIED_BYTES", 0)
    file = path / "adjacency_indices.npy"
    written = file.stat().st_mtime_ns
    file.write_bytes(file.read_bytes()[:-1] + b"\xff")
    for time, message in ((written + 10**9, "its checksum"), (written, "does not fit")):
        os.utime(file, ns=(time, time))
        with pytest.raises(gd.InputError, match=message):
            gd.read(path)


def test_foreign_and_newer_folders_and_options_are_refused(path):
    with pytest.raises(gd.InputError, match="`label` goes with convert"):
        gd.read(path, label="kind")
    (path / "y.npy").unlink()
    with pytest.raises(gd.InputError, match=r"y\.npy is missing"):
        gd.read(path)
    (path / "graphdecant.json").write_text(json.dumps({"version": 3}))
    with pytest.raises(gd.InputError, match="version 3, newer"):
        gd.read(path)
    (path / "graphdecant.json").unlink()
    with pytest.raises(gd.InputError, match="not a stored graph"):
        gd.read(path)


@pytest.mark.parametrize("own", ["a.graph/notes.txt", "b.graph/x.npy", "b.graph.partial/new/y.npy"])
def test_a_users_files_are_never_replaced(path, own):
    (file := path.parent / own).parent.mkdir(parents=True, exist_ok=True)
    file.write_text("mine")
    with pytest.raises(gd.InputError, match="cannot write"):
        gd.export(make(), path.with_name(own[:7]))
    assert file.read_text() == "mine"


def test_two_runs_do_not_write_one_name(path):
    with pytest.raises(ZeroDivisionError), building(path) as draft:
        with pytest.raises(gd.InputError, match="another run"):
            gd.export(make(), path)
        assert draft.new.exists()
        raise ZeroDivisionError


def test_a_full_disk_keeps_the_earlier_graph(path, assert_same):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"a\.graph") as caught:
            gd.export(make(count=100), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert names(path.parent) == ["a.graph"]
    assert_same(gd.read(path), make())


@pytest.mark.parametrize("moved_aside", [False, True])
def test_the_next_run_clears_up_after_a_killed_one(path, moved_aside, assert_same):
    table = path.with_name("a.npz")
    code = f"""
import os
from graphdecant.io.atomic import replacing
from graphdecant.io.folder import building
with building({str(path)!r}) as draft, replacing({str(table)!r}) as scratch:
    scratch.touch(), (draft.new / "x.npy").touch()
    if {moved_aside}:
        os.rename({str(path)!r}, draft.root / "old")
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    with pytest.raises(ZeroDivisionError), building(path):
        raise ZeroDivisionError
    assert_same(gd.read(path), make())
    gd.export(make(), table)
    assert names(path.parent) == ["a.graph", "a.npz"]


def test_a_version_2_graph_opens_with_its_soft_labels_and_provenance():
    stored = Path(__file__).parents[1] / "stored"
    graph = gd.read(stored / "graph-2.graph")
    assert graph.node_ids.tolist() == ["a", "b", "c", "d"]
    assert graph.edge_index.tolist() == [[0, 0, 1], [1, 3, 2]]
    assert graph.edge_weight.tolist() == pytest.approx([1 / 3, 1, 4 / 3])
    assert graph.y_soft.tolist() == [[0.75, 0.25], [0, 1], [0.5, 0.5], [1, 0]]
    assert graph.is_scaled and graph.is_denoised
    # It is graph-1 transformed, and what is fitted on it does the same to graph-1.
    preparation = gd.train(graph, "mlp", epochs=1).preparation
    assert preparation.denoiser.name == "jaccard"
    again = preparation.apply(gd.read(stored / "graph-1.graph"))
    np.testing.assert_allclose(again.x, graph.x, atol=1e-6)
    np.testing.assert_allclose(again.edge_weight, graph.edge_weight)
