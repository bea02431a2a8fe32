"""The command line: parse, call, print. Commands import torch only once they run."""

import sys
from io import TextIOWrapper
from typing import Annotated

import typer

from graphdecant._utils.openmp import limit_polars
from graphdecant._utils.version import __version__
from graphdecant.cli.cleaning import denoise, perturb
from graphdecant.cli.command import as_command
from graphdecant.cli.converting import convert
from graphdecant.cli.demo import demo
from graphdecant.cli.files import export, info
from graphdecant.cli.learning import condense, predict, train
from graphdecant.cli.reporting import audit, evaluate
from graphdecant.cli.searching import search

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_LEARNING = (condense, train, search, predict, denoise, audit, evaluate, perturb)
for job in (*_LEARNING, convert, export, info, demo):
    app.command()(as_command(job))


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"graphdecant {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", metavar="", callback=_show_version, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    """Condense a large, noisy graph into a tiny clean one that trains any graph neural network."""


def main() -> None:
    limit_polars()
    if isinstance(sys.stdout, TextIOWrapper):  # a pipe on Windows may know only Latin letters
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="graphdecant")
