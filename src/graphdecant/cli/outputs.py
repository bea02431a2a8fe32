"""Refusing an output path before the work starts, not after."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import typer

from graphdecant._utils.errors import InputError
from graphdecant.io import atomic

GRAPH_HELP = (
    "A .npz, .graphml or .pt file, or a .graph folder; .csv, .tsv or .parquet gives a node and an "
    "edge table."
)


class _Rehearsal(Exception):
    """Leaves a `replacing` block before anything is replaced."""


def output_option(text: str) -> Any:
    return typer.Option("--output", "-o", metavar="FILE", help=text)


def check_outputs(
    outputs: Iterable[Path | None], inputs: Sequence[Any] = (), maker: str | None = None
) -> None:
    """Each output can be written, is named once, and is nothing that the command reads."""
    paths = list(filter(None, outputs))
    for number, path in enumerate(paths):
        if path.resolve() in map(Path.resolve, paths[:number]):
            raise InputError(f"cannot write {path}: it is named for two outputs")
    try:
        atomic.check_outputs(paths, inputs)
        for path in paths:
            _rehearse(path, maker)
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from error


def _rehearse(path: Path, maker: str | None) -> None:
    from graphdecant.io.folder import SUFFIX, check_replaceable

    if path.name.lower().endswith(SUFFIX):
        check_replaceable(path)
        return
    with suppress(_Rehearsal), atomic.replacing(path, maker) as scratch:
        scratch.touch()
        raise _Rehearsal


def require_suffix(path: Path | None, *suffixes: str) -> None:
    if path is not None and not path.name.lower().endswith(suffixes):
        raise InputError(f"cannot write {path}: its name must end in {' or '.join(suffixes)}")


def check_graph_output(path: Path, inputs: Sequence[Path]) -> None:
    from graphdecant.io.export import export_paths

    paths = export_paths(path)
    check_outputs(paths, inputs, None if paths == [path] else "export")
