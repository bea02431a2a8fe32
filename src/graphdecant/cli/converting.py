"""Making a stored graph."""

from pathlib import Path
from typing import Annotated, Any

import typer

import graphdecant as gd
from graphdecant._utils.errors import InputError
from graphdecant.cli.command import Outcome
from graphdecant.cli.data import Data, DataPath
from graphdecant.cli.descriptions import describe_graph


def convert(
    path: DataPath = None,
    *,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="The folder, NAME.graph.")
    ],
    memory: Annotated[
        str | None, typer.Option(metavar="SIZE", help="A memory budget, such as 4GiB.")
    ] = None,
    like: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A result or model whose roles and encoding are used."),
    ] = None,
    data: Data,
) -> Outcome:
    """Store a graph of any size as a folder, which every command opens without loading it."""
    if data.review:
        raise InputError(
            "a stored graph holds no review: give --review to condense, train or audit"
        )
    fitted: Any = like and gd.load(like)
    graph = gd.convert(path, output=output, memory=memory, like=fitted, **data.options(path))
    return describe_graph(graph).wrote(output)
