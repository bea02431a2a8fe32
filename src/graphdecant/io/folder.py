"""Writing a graph's folder so that its name never holds a partial one."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphdecant._utils.errors import InputError
from graphdecant.io.notices import examples, logger

SUFFIX = ".graph"
MANIFEST = "graphdecant.json"
DENOISED = "denoised-cache"
_MARK, _LOCK = "graphdecant-draft", "graphdecant.lock"
_BROWSERS_FILES = {".DS_Store", "Thumbs.db"}


@dataclass(frozen=True)
class Draft:
    """NAME.graph.partial, in which one run at a time builds NAME.graph."""

    root: Path

    @property
    def new(self) -> Path:
        """The folder that will take the output's name."""
        return self.root / "new"

    @property
    def work(self) -> Path:
        """Scratch files."""
        return self.root / "work"

    def finished(self, inputs: str) -> Any:
        """What an interrupted run on the same `inputs` passed to `keep`; None if there was none."""
        try:
            kept = json.loads((self.root / "kept.json").read_bytes())
        except (OSError, ValueError):
            return None
        return kept["facts"] if kept["inputs"] == inputs else None

    def keep(self, inputs: str, facts: Any) -> None:
        """From now on, an interrupt leaves the draft for the next run."""
        (self.root / "kept.json").write_text(json.dumps({"inputs": inputs, "facts": facts}))

    def forget(self) -> None:
        (self.root / "kept.json").unlink(missing_ok=True)

    def clear(self) -> None:
        self.forget()
        for file in self.new.iterdir():
            file.unlink()


def draft_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


def check_replaceable(path: str | os.PathLike[str]) -> None:
    """Refuse a name that cannot be written, or under which there is anything but a stored graph."""
    target = Path(path).expanduser().resolve()
    if not Path(path).name.lower().endswith(SUFFIX):
        raise InputError(f"cannot write {path}: a stored graph's name ends in {SUFFIX}")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: its folder does not exist")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"cannot write {path}: its folder is read-only")
    if target.exists() and not target.is_dir():
        raise InputError(f"cannot write {path}: a file has that name")
    if target.exists() and (others := _foreign_files(target)):
        raise InputError(
            f"cannot write {path}: it holds {examples(others)}, which is no part of a stored "
            "graph and would be lost; move that away, or choose another name"
        )


def _foreign_files(folder: Path) -> list[str]:
    try:
        arrays = json.loads((folder / MANIFEST).read_bytes())["arrays"]
        own = {MANIFEST, *(f"{name}.npy" for name in arrays)}
    except (OSError, ValueError, KeyError, TypeError):
        own = set()
    own |= _BROWSERS_FILES
    files = [file for file in folder.iterdir() if file.name != DENOISED or MANIFEST not in own]
    return sorted(file.name for file in files if file.name not in own or file.is_dir())


@contextmanager
def building(path: str | os.PathLike[str]) -> Iterator[Draft]:
    """Yield a draft whose `new` folder takes the place of `path` unless the block raises."""
    import filelock

    check_replaceable(path)
    target = Path(path).expanduser().resolve()
    draft = Draft(draft_path(target))
    old, mark = draft.root / "old", draft.root / _MARK
    draft.root.mkdir(exist_ok=True)
    was_left = any(file.name != _LOCK for file in draft.root.iterdir())
    if was_left and not mark.exists():
        raise InputError(
            f"cannot write {path}: it is built in {draft.root}, which holds other files"
        )
    mark.touch()
    try:
        held = filelock.FileLock(draft.root / _LOCK, timeout=0).acquire()
    except filelock.Timeout as error:
        raise InputError(f"cannot write {path}: another run is writing it") from error

    def put_back() -> None:
        if old.exists() and not target.exists():
            old.rename(target)

    stays = False
    with held:
        try:
            if was_left:
                logger.info(f"{draft.root} was left by an interrupted run, and is taken over")
            put_back()
            for stale in (old, draft.work):
                shutil.rmtree(stale, ignore_errors=True)
            draft.work.mkdir()
            draft.new.mkdir(exist_ok=True)
            yield draft
            check_replaceable(path)
            draft.forget()
            if target.exists():
                shutil.copymode(target, draft.new)
                target.rename(old)
            draft.new.rename(target)
        except (KeyboardInterrupt, SystemExit):
            stays = (draft.root / "kept.json").exists() and draft.new.exists()
            if stays:
                logger.warning(f"{draft.root} holds the work so far: run again, or delete it")
            raise
        except OSError as error:
            if error.errno and error.filename is None:
                error.filename = str(path)
            raise
        finally:
            put_back()
            if not stays:
                draft.forget()
            for folder in (draft.work,) if stays else (draft.work, draft.new, old, draft.root):
                shutil.rmtree(folder, ignore_errors=True)
