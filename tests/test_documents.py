"""The examples in the README and the manual run as printed, top to bottom, in an empty folder."""

import re
import shlex
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from graphdecant.cli import app
from graphdecant.synthetic import community_graph

pytestmark = pytest.mark.usefixtures("brief_fits")

ROOT = Path(__file__).parents[1]
RUN = [
    "README.md",
    *(f"docs/{name}.md" for name in ("api", "audit", "auto", "cli", "elu-gcn", "file-format")),
    *(
        f"docs/{name}.md"
        for name in ("models", "own-data", "relations", "robgc", "scale", "targets")
    ),
    "docs/search.md",
    "docs/serving.md",
]
# These set the project up, or take minutes.
NOT_RUN = re.compile(
    r"(cd|git|make|pip|source|\.|\.ci/run|python3? -m (benchmarks|pip|venv))\b|\. "
)


def examples(text):
    """Each Python block, and each line of each shell block, with its language."""
    for language, code in re.findall(r"^```(python|sh|bash)\n(.*?)^```", text, re.M | re.S):
        if language == "python":
            yield language, code
            continue
        for line in code.replace("\\\n", " ").splitlines():
            words = shlex.split(line.replace(".venv/bin/", ""), comments=True)
            if words and not NOT_RUN.match(" ".join(words)):
                yield "shell", words


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    """A folder with examples/ and the two tables that the pages call the reader's own."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    graph = community_graph(600, 2400, 4, 3)
    ids = np.char.add("u", graph.node_ids.astype(str))
    segments = np.array(["casual", "regular", "expert"])[graph.y]
    users = pl.DataFrame(graph.x, ["age", "posts", "likes", "visits"])
    users.with_columns(user_id=ids, segment=segments).write_csv("users.csv")
    sources, targets = ids[graph.edge_index]
    pl.DataFrame({"source": sources, "target": targets}).write_csv("follows.csv")


@pytest.mark.parametrize("page", RUN)
def test_the_examples_run(page, users_folder, monkeypatch):
    if page == "docs/cli.md":  # every command there runs on the demo's graph
        monkeypatch.setattr(
            "graphdecant.synthetic.community_graph", partial(community_graph, 600, 2400)
        )
    found = list(examples((ROOT / page).read_text(encoding="utf-8")))
    assert found
    names = {"__name__": "example"}
    for language, example in found:
        if language == "python":
            exec(compile(example, page, "exec"), names)
        elif example[0] == "graphdecant":
            ran = CliRunner().invoke(app, example[1:], catch_exceptions=False)
            assert ran.exit_code == 0, (example, ran.output)
        else:
            assert example[0] in ("python", "python3"), example
            subprocess.run([sys.executable, *example[1:]], check=True)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_what_a_page_names_is_there(page):
    text = page.read_text(encoding="utf-8")
    prose = re.sub(r"```.*?```|`.*?`", "", text, flags=re.S)
    paths = [page.parent / link for link in re.findall(r"\]\((?!https?:)([^)#]+)", prose)]
    for module in re.findall(r"-m (benchmarks[.\w]+)", text):
        place = ROOT / module.replace(".", "/")
        paths.append(place / "__main__.py" if place.is_dir() else place.with_suffix(".py"))
    paths += [ROOT / name for name in re.findall(r"\b(?:benchmarks|examples)/\w+\.py", text)]
    assert [path for path in paths if not path.exists()] == []
    targets = set(re.findall(r"^(\w+):", (ROOT / "Makefile").read_text(), re.M))
    assert set(re.findall(r"(?:^|`)make (\w+)(?:`|\s*$|\s+#)", text, re.M)) <= targets


def anchors(page):
    """As GitHub makes them from the headings."""
    text = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)
    headings = re.findall(r"^#+ (.*)", text, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_each_link_to_a_section_finds_it():
    missing = [
        (page.name, name, anchor)
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
        for name, anchor in re.findall(r"\]\(([\w./-]*)#([^)]+)\)", page.read_text("utf-8"))
        if anchor not in anchors(page.parent / (name or page.name))
    ]
    assert missing == []
