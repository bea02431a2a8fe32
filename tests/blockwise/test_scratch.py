import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from graphdecant._blockwise import run
from graphdecant._blockwise.scratch import NAME, ScratchFolder
from graphdecant._blockwise.workspace import open_workspace

BLOCKS = [slice(0, 50), slice(50, 100)]


def test_only_the_folders_of_dead_runs_are_cleared_away(tmp_path):
    alive, dead, foreign = ScratchFolder(tmp_path), tmp_path / f"{NAME}-a", tmp_path / f"{NAME}-b"
    for folder, file in ((dead, "lock"), (foreign, "notes"), (alive.path, "1.npy")):
        folder.mkdir(exist_ok=True)
        (folder / file).touch()
        os.utime(folder, (0, 0))
    later = ScratchFolder(tmp_path)
    assert {later.path, alive.path, foreign} == set(tmp_path.iterdir())
    for folder in (alive, later):
        folder.close(succeeded=False)
    assert list(tmp_path.iterdir()) == [foreign]


def plus_one(values):
    return run.map_blocks(lambda block: values[block] + 1, BLOCKS)


def test_spent_passes_make_way_when_the_disk_is_short_and_later_ones_still_resume(
    tmp_path, monkeypatch
):
    def chain():
        return plus_one(plus_one(plus_one(np.arange(100))))

    with pytest.raises(KeyboardInterrupt), open_workspace(None, scratch=tmp_path):
        with monkeypatch.context() as patch:
            patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
            chain()
        raise KeyboardInterrupt
    assert len(list(tmp_path.glob("*/*.npy"))) == 2
    filled, fill = [], run._Outputs.fill
    monkeypatch.setattr(run._Outputs, "fill", lambda *given: filled.append(fill(*given)))
    with open_workspace(None, scratch=tmp_path):
        np.testing.assert_array_equal(chain(), np.arange(100) + 3)
    assert len(filled) == 1


def test_spent_passes_keep_to_their_share_and_the_slowest_stay(tmp_path, monkeypatch):
    monkeypatch.setattr("graphdecant._blockwise.scratch.SPENT_BYTES", 2000)  # two passes
    clock = iter(np.cumsum([0, 1, 0, 9, 0, 1, 0, 8, 0, 1, 0, 1]).tolist())
    monkeypatch.setattr(run, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    with pytest.raises(KeyboardInterrupt), open_workspace(None, scratch=tmp_path):
        values = np.zeros(100)
        for _ in range(6):
            values = plus_one(values)
        raise KeyboardInterrupt
    assert sorted(np.load(file)[0] for file in tmp_path.glob("*/*.npy")) == [2, 4, 5, 6]
