import os
import subprocess
import sys
from pathlib import Path

import pytest

import graphdecant as gd
from graphdecant import InputError
from graphdecant.io.atomic import check_outputs, replacing

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes and links")


@pytest.fixture
def target(tmp_path):
    target = tmp_path / "out.csv"
    target.write_text("old")
    return target


def test_the_name_holds_the_old_file_until_the_new_one_is_whole(target):
    with replacing(target) as scratch:
        scratch.write_text("new")
        assert (target.read_text(), scratch.suffix) == ("old", ".csv")
    assert target.read_text() == "new"
    assert list(target.parent.iterdir()) == [target]


def test_an_interruption_leaves_everything_as_it_was(target):
    with pytest.raises(KeyboardInterrupt), replacing(target) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert target.read_text() == "old"
    assert list(target.parent.iterdir()) == [target]


@posix
def test_a_private_file_stays_private_and_a_link_stays_a_link(target):
    target.chmod(0o600)
    link = target.with_name("link.csv")
    link.symlink_to(target)
    with replacing(link) as scratch:
        scratch.write_text("new")
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize(
    ("name", "message"), [(".", "not a regular file"), ("absent/out", "folder does not exist")]
)
def test_an_unusable_path_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message), replacing(tmp_path / name):
        pytest.fail("the block ran")


def test_a_side_file_replaces_only_its_makers_unchanged_file(tmp_path):
    path = tmp_path / "out.nodes.csv"

    def write(maker):
        with replacing(path, maker) as scratch:
            scratch.write_text(maker)

    write("export")
    write("export")
    with pytest.raises(InputError, match="earlier audit"):
        write("audit")
    path.write_text("edited")
    with pytest.raises(InputError, match="earlier export"):
        write("export")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["edited"]


def test_pythons_writers_keep_a_table_that_they_were_not_told_to_write(tmp_path, small_graph):
    (own := tmp_path / "users.edges.csv").write_text("source,target,weight\n")
    for write in (gd.audit(small_graph).to_tables, lambda path: gd.export(small_graph, path)):
        with pytest.raises(InputError, match=r"users\.edges\.csv: it exists"):
            write(tmp_path / "users.csv")
    assert list(tmp_path.iterdir()) == [own]
    assert own.read_text() == "source,target,weight\n"


@posix
@pytest.mark.parametrize("source", ["out.csv", "*.csv", ".", "links", "links/*", "links/a.csv"])
def test_an_input_is_known_by_any_name(target, source, monkeypatch):
    monkeypatch.chdir(target.parent)
    Path("links").mkdir()
    Path("links/a.csv").symlink_to(target)
    check_outputs(["new.csv"], [source, None])
    with pytest.raises(InputError, match="one of the inputs"):
        check_outputs([target], [source])


FULL_DISK = """
import resource, sys
import graphdecant as gd
from graphdecant.synthetic import community_graph
graph = community_graph()
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
for name in sys.argv[1:]:
    try:
        gd.export(graph, name)
    except OSError as error:
        print(error.filename)
"""


@posix
def test_a_failed_write_names_its_file_and_leaves_nothing(tmp_path):
    names = ["g.pt", "g.npz", "g.graphml", "g.graph", "g.csv", "g.parquet"]
    command = [sys.executable, "-c", FULL_DISK, *names]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert ran.stdout.split() == [*names[:4], "g.nodes.csv", "g.nodes.parquet"], ran.stderr
    assert not list(tmp_path.iterdir())
