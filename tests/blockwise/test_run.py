import errno
import gc
import os
import pickle
import threading

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from graphdecant._blockwise.files import ArrayFile, location, mapped
from graphdecant._blockwise.run import map_blocks, map_csr_blocks, sum_blocks
from graphdecant._blockwise.shipping import as_tensor, fingerprint, serialise
from graphdecant._blockwise.threads import thread_map
from graphdecant._blockwise.workspace import FIXED_BYTES, open_workspace, parse_bytes
from graphdecant._ops.adjacency import row_slice
from graphdecant._utils.errors import InputError

TABLE = np.random.default_rng(0).normal(size=(9000, 5)).astype(np.float32)
BLOCKS = [slice(0, 1), slice(1, 4000), slice(4000, 4001), slice(4001, 9000)]


@pytest.fixture(params=["memory", "threads", "files", "resumable", "cluster"])
def anywhere(request, tmp_path):
    options = {"files": {"memory": 1}, "resumable": {"scratch": tmp_path}}.get(request.param, {})
    if request.param == "cluster":
        options = {"client": request.getfixturevalue("dask_client")}
    torch.set_num_threads(3 if request.param == "threads" else 1)
    with open_workspace(None, **options):
        yield
    torch.set_num_threads(1)


def test_a_pass_gives_arrays_tensors_sums_and_sparse_rows(anywhere):
    table, matrix = TABLE, sp.csr_array(TABLE * (TABLE > 1))
    strided = torch.from_numpy(table).T[2]
    doubled, signs = map_blocks(lambda block: (2 * table[block], strided[block] > 0), BLOCKS)
    np.testing.assert_array_equal(doubled, 2 * table)
    assert torch.equal(signs, strided > 0)
    sums = sum_blocks(lambda block: doubled[block].sum(0, dtype=float), BLOCKS)
    np.testing.assert_allclose(sums, 2 * table.sum(0, dtype=float))
    assert (map_csr_blocks(lambda block: row_slice(matrix, block), BLOCKS) != matrix).nnz == 0


def test_an_error_in_a_block_reaches_the_caller(anywhere):
    def compute(block):
        if block.start == 4000:
            raise InputError("row 4000 is bad")
        return np.zeros(block.stop - block.start)

    with pytest.raises(InputError, match="row 4000"):
        map_blocks(compute, BLOCKS)


def test_threads_take_one_core_each_and_leave_torch_as_it_was():
    torch.set_num_threads(2)
    try:
        seen = thread_map(lambda _: (torch.get_num_threads(), torch.is_grad_enabled()), range(6))
        later = threading.Thread(target=lambda: seen.append(torch.get_num_threads()))
        later.start()
        later.join()
        assert [*seen, torch.get_num_threads()] == [(1, False)] * 6 + [2, 2]
    finally:
        torch.set_num_threads(1)


def test_outputs_stay_in_memory_while_the_budget_lasts_and_files_go_with_them():
    with open_workspace(None, FIXED_BYTES + 1.5 * TABLE.nbytes):
        first, second = (map_blocks(TABLE.__getitem__, BLOCKS) for _ in range(2))
        assert location(first) is None
        path = location(second).path
        del first, second
        gc.collect()
        assert not path.exists()
        third, outliving = (map_blocks(TABLE.__getitem__, BLOCKS) for _ in range(2))
        assert location(third) is None
    assert not path.parent.exists()
    np.testing.assert_array_equal(outliving, TABLE)


def test_sparse_outputs_count_against_the_budget():
    matrix = sp.csr_array(TABLE)
    with open_workspace(None, FIXED_BYTES + 2.5 * TABLE.nbytes):
        first, second = (map_csr_blocks(lambda b: row_slice(matrix, b), BLOCKS) for _ in range(2))
        assert location(first.data) is location(first.indices) is None
        assert location(second.data)
        assert location(second.indices)


def test_a_full_disk_is_named_and_leaves_no_temporary_files(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(ArrayFile, "write", refuse)
    with pytest.raises(OSError, match=tmp_path.name), open_workspace(None, 1):
        map_blocks(TABLE.__getitem__, BLOCKS)
    assert not list(tmp_path.iterdir())


def test_scratch_is_for_one_run_at_a_time_and_keeps_the_users_files(tmp_path):
    (tmp_path / "mine.npy").write_text("mine")
    with open_workspace(None, scratch=tmp_path):
        map_blocks(lambda block: TABLE[block], BLOCKS)
        with pytest.raises(InputError, match="another run"), open_workspace(None, scratch=tmp_path):
            map_blocks(lambda block: TABLE[block], BLOCKS)
        assert map_blocks(lambda block: -TABLE[block], BLOCKS)[5, 0] == -TABLE[5, 0]
    assert [path.name for path in tmp_path.iterdir()] == ["mine.npy"]


def test_a_fingerprint_follows_the_code_the_values_and_the_file(tmp_path, monkeypatch):
    def job(table, factor):
        return lambda block: factor * table[block]

    def stored(table):
        np.save(tmp_path / "new.npy", table)
        return mapped((tmp_path / "new.npy").replace(tmp_path / "table.npy"))

    changed = TABLE.copy()
    changed[-1, -1] += 1
    assert fingerprint(job(TABLE, 2)) == fingerprint(job(TABLE.copy(), 2))
    names = [fingerprint(job(*pair)) for pair in [(TABLE, 2), (TABLE, 3), (changed, 2)]]
    on_disk = stored(TABLE)
    names += [fingerprint(job(view, 2)) for view in (on_disk, on_disk[1:], on_disk[:-1])]
    assert fingerprint(job(mapped(tmp_path / "table.npy"), 2)) == names[3]
    names.append(fingerprint(job(stored(changed), 2)))
    names += map(fingerprint, (lambda k: TABLE[k].sum() + 1, lambda k: TABLE[k].max() + 2))
    monkeypatch.setattr("graphdecant._blockwise.shipping._source_digest", lambda: "edited")
    names.append(fingerprint(job(TABLE, 2)))
    assert len(set(names)) == len(names)


def test_a_task_names_mapped_arrays_and_does_not_carry_them(tmp_path):
    np.save(tmp_path / "table.npy", TABLE)
    table = as_tensor(mapped(tmp_path / "table.npy"))
    task = serialise(lambda block: table[block], store=None)
    assert len(task) < 2000
    assert torch.equal(pickle.loads(task)(slice(5, 9)), table[5:9])
    np.save(tmp_path / "new.npy", -TABLE)
    os.utime(tmp_path / "new.npy", (0, 0))
    (tmp_path / "new.npy").replace(tmp_path / "table.npy")
    with pytest.raises(InputError, match="was replaced"):
        pickle.loads(task)
    (tmp_path / "table.npy").unlink()
    with pytest.raises(InputError, match="cannot see"):
        pickle.loads(task)


@pytest.mark.parametrize(
    ("text", "size"), [("4GiB", 2**32), (" 1.5 gb", 1.5e9), ("2g", 2**31), ("70", 70), (9, 9)]
)
def test_sizes(text, size):
    assert parse_bytes(text) == size


@pytest.mark.parametrize("text", ["", "lots", "4,5GB", "-1", 0, float("nan"), True, "0GB", [4]])
def test_bad_sizes(text):
    with pytest.raises(InputError, match="memory is"):
        parse_bytes(text)
