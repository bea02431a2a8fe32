import os

import pytest

from graphdecant import InputError
from graphdecant.io.atomic import replacing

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
