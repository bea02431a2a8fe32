"""Containers, shared storage, Windows and GPUs, as far as one Linux machine can stand in."""

import gc
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from graphdecant._blockwise import files, scratch, threads
from graphdecant._blockwise.cluster import check_client
from graphdecant._blockwise.run import map_blocks
from graphdecant._blockwise.workspace import open_workspace
from graphdecant._ops.tensors import resolve_device
from graphdecant._utils import container
from graphdecant._utils.errors import InputError
from graphdecant._utils.openmp import allowed_threads, num_threads
from graphdecant._utils.torch_state import default_torch_state

VERSION_1 = (
    "4:memory:/host/path\n1:cpu,cpuacct:/host/path",
    {
        "memory/memory.limit_in_bytes": "5000000",
        "memory/memory.stat": "cache 3000000\ntotal_rss 1000000",
        "cpu,cpuacct/cpu.cfs_quota_us": "50000",
        "cpu,cpuacct/cpu.cfs_period_us": "100000",
    },
)
VERSION_2 = (
    "0::/pod/job",
    {
        "pod/job/memory.max": "max",
        "pod/job/cpu.max": "max 100000",
        "pod/memory.max": "5000000",
        "pod/memory.stat": "anon 1000000\nfile 3000000",
        "pod/cpu.max": "100000 100000",
    },
)


@pytest.mark.parametrize(("membership", "contents"), [VERSION_1, VERSION_2])
def test_a_container_bounds_memory_and_threads(membership, contents, tmp_path, monkeypatch):
    for name, text in (contents | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(container, "ROOT", tmp_path)
    monkeypatch.setattr(container, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    container.cpu_quota.cache_clear()
    torch.set_num_threads(3)
    try:
        assert container.available_memory() == 4_000_000
        assert num_threads() == allowed_threads() == 1
        with default_torch_state():
            assert torch.get_num_threads() == 1
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(1)
        container.cpu_quota.cache_clear()


@pytest.mark.parametrize("seed", range(3))
def test_no_two_workers_write_one_page(seed, tmp_path, monkeypatch):
    rng, writers, pieces = np.random.default_rng(seed), {}, []
    table = rng.random((40_000, 3))
    file = files.ArrayFile.create(tmp_path / "table.npy", table.shape, table.dtype)
    bounds = np.r_[0, np.sort(rng.integers(len(table), size=11)), len(table)]
    write = files.ArrayFile.write_bytes

    def watched(self, position, content):
        pages = np.array([position, position + len(content) - 1]) // files.PAGE_BYTES
        for page in range(pages[0], pages[1] + 1):
            assert writers.setdefault(page, worker) == worker
        write(self, position, content)

    monkeypatch.setattr(files.ArrayFile, "write_bytes", watched)
    for block in range(12):
        worker, (start, stop) = block // 3, bounds[block : block + 2]
        own = range(bounds[3 * worker], bounds[3 * worker + 3])
        pieces += file.write_own_pages(start, table[start:stop], own)
    for piece in pieces:
        write(*piece)
    assert writers
    np.testing.assert_array_equal(np.load(file.path), table)


def test_workers_with_too_little_memory_are_refused_at_the_start(dask_client):
    check_client(dask_client, 1e6)
    limited = SimpleNamespace(**dict.fromkeys(("map", "nthreads")))
    limited.wait_for_workers = lambda *_, **__: None
    limited.run = lambda _: {"unlimited": None, "limited": 750e6}
    with pytest.raises(InputError, match=r"0\.75 GB.*memory_limit=0"):
        check_client(limited, 470e6)


def test_files_that_cannot_go_while_mapped_go_later(tmp_path, monkeypatch):
    unlink, maps = scratch.os.unlink, Path("/proc/self/maps")
    if not maps.exists():
        pytest.skip("needs Linux's list of maps")

    def as_on_windows(path, **options):
        if str(path).endswith(".npy") and Path(path).name in maps.read_text():
            raise PermissionError(13, "in use", str(path))
        unlink(path, **options)

    monkeypatch.setattr(scratch.os, "unlink", as_on_windows)
    monkeypatch.setattr(scratch.tempfile, "tempdir", str(tmp_path))
    with open_workspace(None, memory=1):
        found = map_blocks(lambda block: np.ones(5), [slice(0, 5), slice(5, 10)])
    assert found.sum() == 10 and any(tmp_path.iterdir())
    del found
    gc.collect()
    scratch._remove_leftovers()  # as at the next release, or at exit
    assert not any(tmp_path.iterdir())


def test_blocks_that_use_a_gpu_stay_on_one_thread(monkeypatch):
    used = []
    monkeypatch.setattr(threads, "num_threads", lambda: 3)
    monkeypatch.setattr(threads, "_gpu_allocations", lambda: len(used))
    threads.thread_map(lambda _: used.append(threading.current_thread()), range(6))
    assert used == [threading.current_thread()] * 6
    on_host = threads.thread_map(lambda _: threading.current_thread(), range(6))
    assert threading.current_thread() not in on_host[1:]


def test_a_bare_cuda_is_pinned_to_the_callers_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)
    assert resolve_device("cuda") == torch.device("cuda:1")
