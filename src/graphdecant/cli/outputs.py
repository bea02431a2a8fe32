"""Refusing an output path before the work starts, not after."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import typer

from graphdecant._utils.errors import InputError
from graphdecant.io.atomic import replacing

GRAPH_HELP = (
    "A .npz, .graphml or .pt file, or a .graph folder; .csv, .tsv or .parquet gives a node and an "
    "edge table."
)
_NEVER_DATA = (".decant", ".html")


class _Rehearsal(Exception):
    """Leaves a `replacing` block before anything is replaced."""


def output_option(text: str) -> Any:
    return typer.Option("--output", "-o", metavar="FILE", help=text)


def check_outputs(outputs: Iterable[Path | None], inputs: Sequence[Path] = ()) -> None:
    """Each output can be written, is named once, and is nothing that the command reads."""
    seen: set[Path] = set()
    for path in filter(None, outputs):
        if path.resolve() in seen:
            raise InputError(f"cannot write {path}: it is named for two outputs")
        seen.add(path.resolve())
        _rehearse(path)
        if any(_is_part_of(path, source) for source in inputs):
            raise InputError(f"cannot write {path}: it is one of this command's inputs")


def _rehearse(path: Path) -> None:
    from graphdecant.io.folder import SUFFIX, check_replaceable

    if path.name.lower().endswith(SUFFIX):
        check_replaceable(path)
        return
    try:
        with suppress(_Rehearsal), replacing(path) as scratch:
            scratch.touch()
            raise _Rehearsal
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def _is_part_of(path: Path, source: Path) -> bool:
    if not (path.exists() and source.exists()):
        return False
    if source.is_dir():
        return path.resolve().is_relative_to(source.resolve()) and path.suffix not in _NEVER_DATA
    return path.samefile(source)


def require_suffix(path: Path | None, *suffixes: str) -> None:
    if path is not None and not path.name.lower().endswith(suffixes):
        raise InputError(f"cannot write {path}: its name must end in {' or '.join(suffixes)}")


def check_graph_output(path: Path, inputs: Sequence[Path]) -> None:
    from graphdecant.io.export import export_paths

    check_outputs(export_paths(path), inputs)
