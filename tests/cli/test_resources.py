"""--memory, --scratch and --scheduler."""

import errno
import os
import signal
import socket
import sys
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from graphdecant._blockwise import run

pytestmark = pytest.mark.usefixtures("brief_fits")

LINES = {
    "condense": "condense {} -o {}.decant",
    "train": "train result.decant {} --epochs 3 -o {}.decant",
    "predict": "predict model.decant {} --probabilities -o {}.csv",
    "denoise": "denoise result.decant {} -o {}.graph",
    "audit": "audit {} -o {}.html",
}


@pytest.fixture(autouse=True)
def stored(shell, monkeypatch):
    monkeypatch.setattr("graphdecant._ops.blocks.BLOCK_VALUES", 8000)
    shell.text("export graph.npz -o big.graph")


def facts(shell, line):
    found = shell.json(line)
    return {
        key: found[key] for key in ("nodes", "edges", "test", "epoch", "verdict") & found.keys()
    }


def leftovers():
    return [path.name for path in Path().iterdir() if "scratch" in path.name or path.name[0] == "."]


@pytest.mark.parametrize("line", LINES.values(), ids=LINES)
def test_a_stored_graph_gives_the_same_within_a_budget_and_leaves_nothing(shell, line):
    expected = facts(shell, line.format("graph.npz", "a"))
    assert facts(shell, line.format("big.graph", "b") + " --memory 1MB") == expected
    assert not leftovers()


def full_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize(
    ("mishap", "status"),
    [
        (full_disk, 1),
        (lambda: signal.default_int_handler(signal.SIGINT, None), 130),
        (lambda: signal.raise_signal(signal.SIGTERM), 143),
    ],
    ids=["full disk", "Ctrl-C", "SIGTERM"],
)
def test_the_same_command_resumes_after_a_mishap(shell, mishap, status, monkeypatch):
    names, fill, handler = [], run._Outputs.fill, signal.getsignal(signal.SIGTERM)

    def failing_once(self, blocks, workspace, name=None):
        if name:
            names.append(name)
            if len(names) == 5:
                mishap()
        fill(self, blocks, workspace, name)

    monkeypatch.setattr(run._Outputs, "fill", failing_once)
    line = LINES["predict"].format("big.graph", "b")
    ran = shell(line)
    assert ran.exit_code == status
    assert "work so far is in b.csv.scratch" in ran.stderr
    assert leftovers() == ["b.csv.scratch"]
    assert not Path("b.csv").exists()
    assert "4 finished passes" in shell(line).stderr
    assert names[5] == names[4]
    assert not leftovers()
    assert signal.getsignal(signal.SIGTERM) == handler
    shell.text(LINES["predict"].format("graph.npz", "a"))
    assert_frame_equal(pl.read_csv("b.csv"), pl.read_csv("a.csv"), abs_tol=1e-5)


def test_the_workers_of_a_scheduler_give_the_same_predictions(shell, dask_client):
    def executed():
        return sum(dask_client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before, address = executed(), dask_client.scheduler.address
    shell.text(LINES["predict"].format("graph.npz", "a"))
    shell.text(LINES["predict"].format("big.graph", "b") + f" --scheduler {address}")
    assert executed() > before
    assert_frame_equal(pl.read_csv("b.csv"), pl.read_csv("a.csv"), abs_tol=1e-5)
    assert not leftovers()


def refusal(shell, options):
    ran = shell(f"condense big.graph -o a.decant {options}")
    assert ran.exit_code == 1
    assert not leftovers()
    [line] = ran.stderr.splitlines()
    return line


def test_a_scheduler_that_is_not_there_is_one_line(shell, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("graphdecant.cli.resources.CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert "no Dask scheduler answers" in refusal(shell, f"--scheduler {address}")
        assert "no Dask scheduler answers" in refusal(shell, f"--scheduler nothing://{address}")
        assert "is empty" in refusal(shell, "--scheduler ''")
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert "dask[distributed]" in refusal(shell, f"--scheduler {address}")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--memory plenty", "a size such as"),
        ("--memory 4", "400 nodes need"),
        ("--scratch graph.npz", "graph.npz"),
    ],
)
def test_an_unusable_budget_or_folder_is_one_line(shell, options, words):
    assert words in refusal(shell, options)
