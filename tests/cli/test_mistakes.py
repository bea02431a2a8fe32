import os
from pathlib import Path

import pytest

import graphdecant as gd
from graphdecant.cli.flags import with_flags

TABLES = "--nodes users.csv --edges follows.edges.csv --id user --label segment"


def refusal(shell, line):
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    ran = shell(line)
    assert (ran.exit_code, ran.stdout) == (1, "")
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before
    assert ran.stderr.splitlines()[-1].startswith("error: ")
    return ran.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("condense -o a.decant", "no data"),
        ("condense absent.npz -o a.decant --json", "absent.npz"),
        ("condense result.decant -o a.decant", "a graph is needed"),
        ("condense graph.npz --size 2 -o result.decant", "--size is 2"),
        ("condense graph.npz --method magic -o a.decant", "choose from partition"),
        ("condense graph.npz --device gpu -o a.decant", "device is 'gpu'"),
        ("condense graph.npz --seed -1 -o a.decant", "seed is -1"),
        ("condense graph.npz --set epochs -o a.decant", "expected PART.KEY=VALUE"),
        ("condense graph.npz --set epochs=3 -o a.decant", "method.epochs or denoiser.epochs"),
        ("condense graph.npz --set method.speed=3 -o a.decant", "no setting 'speed'"),
        ("condense graph.npz --method gcond --set method.epochs=many -o a.decant", "'many'"),
        ("condense graph.npz --set denoiser.mend_labels=no -o a.decant", "mend_labels is 'no'"),
        (f"condense {TABLES} --kind age -o a.decant", "expected COLUMN=KIND"),
        (f"condense {TABLES} --exclude age -o a.decant", "age"),
        ("train model.decant graph.npz -o m.decant", "not what graphdecant condense writes"),
        ("train graph.npz result.decant -o m.decant", "not a .decant file"),
        ("train result.decant --label segment -o m.decant", "--label was given, but no graph"),
        ("train result.decant --model elu-gcn -o m.decant", "condensed"),
        ("train graph.npz --picture p.png -o m.decant", "need --model elu-gcn"),
        ("predict result.decant graph.npz -o p.csv", "make a model of it"),
        ("predict model.decant -o p.csv", "no data"),
        ("denoise graph.npz --denoiser none -o c.npz", "nothing to do"),
        ("denoise result.decant graph.npz --denoiser svd -o c.npz", "has its denoiser already"),
        ("evaluate graph.npz --seeds 0", "seeds is 0"),
        ("audit graph.npz --seed -1", "seed is -1"),
        ("perturb graph.npz --noise loud -o n.npz", "--noise is 'loud'"),
        ("export model.decant -o m.npz", "not what graphdecant condense writes"),
        ("info absent.decant", "no such file"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(shell, line, message):
    assert message in refusal(shell, line)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("condense graph.npz -o absent/a.decant", "folder does not exist"),
        ("condense graph.npz -o graph.npz", "must end in .decant"),
        ("condense graph.npz -o folder.decant", "not a regular file"),
        (f"condense graph.npz -o {'long' * 80}.decant", "cannot write"),
        ("condense graph.npz -o a.decant --checkpoint ./a.decant", "two outputs"),
        ("condense graph.npz -o a.decant --checkpoint graph.npz", "inputs"),
        ("train result.decant graph.npz -o result.decant", "inputs"),
        (f"predict model.decant {TABLES} -o users.csv", "inputs"),
        (f"predict model.decant {TABLES} -o link.csv", "inputs"),
        ("predict model.decant graph.npz -o p.xlsx", ".csv"),
        (f"denoise {TABLES} -o follows.csv", "follows.edges.csv: it is one of"),
        (f"audit {TABLES} -o follows.csv", "follows.edges.csv: it is one of"),
        ("audit graph.npz -o follows.csv", "follows.edges.csv: it exists"),
        ("export graph.npz -o follows.csv", "follows.edges.csv: it exists"),
        ("audit graph.npz -o report.pdf", "must end in .html"),
        ("evaluate graph.npz -o absent/e.html", "folder does not exist"),
        ("perturb graph.npz -o folder.decant/../graph.npz", "inputs"),
        ("perturb . -o graph.npz", "inputs"),
        ("export graph.npz -o graph.xlsx", "npz"),
    ],
)
def test_an_unusable_output_is_refused_before_the_work(shell, line, message, monkeypatch):
    Path("folder.decant").mkdir()
    os.link("users.csv", "link.csv")
    monkeypatch.setattr(gd, "read", lambda *_, **__: pytest.fail("the work started"))
    assert message in refusal(shell, line)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (MemoryError(), "ran out of memory"),
        (PermissionError(13, "Permission denied", "graph.npz"), "graph.npz: Permission denied"),
        (gd.InputError("y has '\x1b[2J\n[bold]'"), r"y has '\x1b[2J\n[bold]'"),
    ],
)
def test_the_machines_errors_and_odd_text_get_one_line_too(shell, error, message, monkeypatch):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(gd, "read", fail)
    assert message in refusal(shell, "info graph.npz")


def test_a_command_replaces_its_own_tables_and_no_others(shell):
    for _ in range(2):
        shell.text("perturb graph.npz -o out.csv")
    assert "out.edges.csv: it exists" in refusal(shell, "audit graph.npz -o out.csv")
    tables = "--nodes out.nodes.csv --edges out.edges.csv"
    assert "inputs" in refusal(shell, f"perturb {tables} -o out.csv")


@pytest.mark.parametrize(
    ("python", "shown"),
    [
        ("pass allow_shift=True to go on", "pass --allow-shift to go on"),
        ("give id='user id', or id='key'.", "give --id 'user id', or --id key."),
        ("give exclude=['a', 'b'] or exclude=", "give --exclude a --exclude b or --exclude"),
        ("convert it with like=model", "convert it with --like MODEL"),
        ("it's in the table's row: give id=3", "it's in the table's row: give --id 3"),
        ("the cell 'a id=3' in data/id=3/a.csv, x=1, load(path, like=...)", None),
    ],
)
def test_pythons_arguments_are_shown_as_options(python, shown):
    assert with_flags(python, {"allow_shift", "id", "exclude", "like"}) == (shown or python)
