"""What only a fresh process or a terminal shows."""

import subprocess
import sys

SCRIPT = """
import runpy, shlex, sys
for line in sys.argv[1:]:
    sys.argv = ["graphdecant", *shlex.split(line)]
    try:
        runpy.run_module("graphdecant", run_name="__main__")
    except SystemExit as stop:
        assert not stop.code, line
print(*sys.modules)
"""


def imported_by(*lines):
    ran = subprocess.run([sys.executable, "-c", SCRIPT, *lines], capture_output=True, check=True)
    return set(ran.stdout.decode().splitlines()[-1].split())


def test_help_imports_nothing_heavy():
    modules = imported_by("--help", "condense --help", "--version")
    assert "typer" in modules
    assert not modules & {"torch", "numpy", "polars"}


def test_the_main_job_imports_neither_pyg_nor_scikit_learn(shell):
    modules = imported_by(
        "condense graph.npz -o a.decant",
        "train a.decant graph.npz --epochs 2 -o m.decant",
        "predict m.decant graph.npz -o p.csv",
    )
    assert "torch" in modules
    assert not modules & {"torch_geometric", "sklearn", "numba", "matplotlib"}


def test_progress_shows_on_a_terminal_only_and_never_in_stdout(shell):
    line = "train result.decant --epochs 3 -o m.decant --json"
    assert shell(line).stderr == ""
    ran = shell(line, env={"TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1", "TERM": "xterm"})
    assert "graphdecant train" in ran.stderr
    assert "Training" in ran.stderr
    assert ran.stdout.startswith("{")
