"""The files that a folder, a pattern or a list of paths stands for."""

import glob
import os
import re
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from graphdecant._utils.errors import InputError
from graphdecant.io.notices import examples, logger
from graphdecant.io.tables import workbook

PARQUET_SUFFIXES = (".parquet", ".pq")
_OTHER_FORMATS = (".json", ".jsonl", ".npz", ".npy", ".zip", ".pkl")
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".edges", ".edgelist", "")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Shard(NamedTuple):
    """A file, the columns that Spark or Hive moved into its folders' names, and its sheet."""

    path: Path
    partition: dict[str, str | None]
    sheet: str | None = None

    @property
    def name(self) -> str:
        return f"{self.path}#{self.sheet}" if self.sheet else str(self.path)

    @property
    def is_parquet(self) -> bool:
        return self.path.suffix.lower() in PARQUET_SUFFIXES


def are_paths(given: Any) -> bool:
    listed = given if isinstance(given, list | tuple) else [given]
    return all(isinstance(item, str | os.PathLike) for item in listed)


def find_shards(given: Any, what: str) -> tuple[str, list[Shard]]:
    """A name for the whole table, and its files: as listed, and else with numbers in order."""
    listed = list(given) if isinstance(given, list | tuple) else [given]
    if not listed:
        raise InputError(f"{what} is an empty list")
    shards = [shard for item in listed for shard in _expanded(Path(item).expanduser(), what)]
    name = str(listed[0]) + f" and {len(listed) - 1:,} more" * (len(listed) > 1)
    if other := next((s for s in shards if s.is_parquet != shards[0].is_parquet), None):
        raise InputError(f"{what} mixes Parquet and text files: {shards[0].path}, {other.path}")
    return name, shards


def _expanded(path: Path, what: str) -> list[Shard]:
    book, _, sheet = str(path).rpartition("#")
    if path.is_dir():
        files = _in_folder(path)
        found = [Shard(file, _partition(file.relative_to(path))) for file in files]
    elif path.exists():
        found = [Shard(path, {})]
    elif Path(book).suffix.lower() in workbook.SUFFIXES:
        found = [Shard(Path(book), {}, sheet)]
    elif fixed := [part for part in path.parts if glob.has_magic(part)]:
        root = Path(*path.parts[: path.parts.index(fixed[0])])
        matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        shown = _in_order(m for m in matches if not _is_hidden(m.relative_to(root)))
        files = [file for m in shown for file in (_in_folder(m) if m.is_dir() else [m])]
        found = [Shard(file, _partition(file.relative_to(root))) for file in dict.fromkeys(files)]
    else:
        raise InputError(f"{path}: no such file or folder")
    if not found:
        raise InputError(f"{path} has no CSV, TSV, text or Parquet files for the {what}")
    for shard in found:
        if shard.path.suffix.lower() in _OTHER_FORMATS:
            raise InputError(f"{shard.path}: {what} must be CSV, TSV, text, Parquet or a workbook")
        if shard.path.exists() and not shard.path.is_file():
            raise InputError(f"{shard.path}: {what} must be a regular file, not a pipe")
    return found


def _in_folder(folder: Path) -> list[Path]:
    if (folder / "_delta_log").exists():
        raise InputError(
            f"{folder} is a Delta table, whose files may hold deleted rows: export it as Parquet"
        )
    if (folder / "_temporary").exists() and not (folder / "_SUCCESS").exists():
        raise InputError(f"{folder} has _temporary but no _SUCCESS: its writer has not finished")
    found = (
        Path(top, name) for top, _, names in os.walk(folder, followlinks=True) for name in names
    )
    files = _in_order(file for file in found if not _is_hidden(file.relative_to(folder)))
    tables = [file for file in files if file.suffix.lower() in PARQUET_SUFFIXES]
    tables = tables or [file for file in files if _is_text(file)]
    if others := sorted(set(files) - set(tables)):
        if lost := next((file for file in others if re.match(r"part[-_.]?\d", file.name)), None):
            raise InputError(f"{lost} looks like a shard, but not of the same known kind as others")
        logger.warning(f"{folder}: {examples(file.name for file in others)} not read as shards")
    return tables


def _is_text(file: Path) -> bool:
    name = Path(file.name.lower().removesuffix(".gz"))
    return name.suffix in _TEXT_SUFFIXES and name.stem not in ("readme", "license")


def _is_hidden(path: Path) -> bool:
    """As Hadoop has it: _SUCCESS, _metadata, checksums and the like."""
    return any(part.startswith((".", "_")) and "=" not in part for part in path.parts)


def _in_order(paths: Any) -> list[Path]:
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def _partition(path: Path) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in path.parent.parts if "=" in part)
    return {
        unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs
    }
