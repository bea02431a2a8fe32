"""The programs of the 0.1.0 manual run unchanged. Edit one only for a break in CHANGELOG.md."""

import runpy
import sys
from pathlib import Path

import pytest

from tests import test_documents as documents

pytestmark = pytest.mark.usefixtures("brief_fits")

RELEASED = Path(__file__).parent / "released_manual"
users_folder = documents.users_folder


def programs(page):
    return list(documents.examples(page.read_text(encoding="utf-8")))


@pytest.mark.parametrize("page", sorted(RELEASED.glob("*.md")), ids=lambda page: page.name)
def test_a_released_page_runs(page, users_folder, monkeypatch):
    if any(programs(page) == programs(documents.ROOT / today) for today in documents.RUN):
        pytest.skip("today's manual has the same programs, and its own test runs them")
    documents.test_the_examples_run(page, users_folder, monkeypatch)


@pytest.mark.parametrize("script", sorted(RELEASED.glob("examples/*.py")), ids=lambda s: s.name)
def test_a_released_example_runs(script, tmp_path, monkeypatch, capsys):
    today = documents.ROOT / "examples" / script.name
    if today.exists() and today.read_bytes() == script.read_bytes():
        pytest.skip("today's example is the same, and its own test runs it")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script.name])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out
