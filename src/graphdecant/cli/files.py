"""Looking into a file, and writing it in another format."""

from pathlib import Path
from typing import Annotated

import typer

import graphdecant as gd
from graphdecant.cli.command import Outcome
from graphdecant.cli.data import DATA_HELP, Data, is_decant, load_as
from graphdecant.cli.descriptions import describe_graph, describe_model, describe_result
from graphdecant.cli.outputs import GRAPH_HELP, check_graph_output, output_option

Source = Annotated[
    str | None, typer.Argument(metavar="FILE|DATA", help=f"A .decant file, or: {DATA_HELP}")
]


def export(
    path: Source = None, *, output: Annotated[Path, output_option(GRAPH_HELP)], data: Data
) -> Outcome:
    """Write a condensed graph, or any other, in a format that needs no graphdecant."""
    check_graph_output(output, data.files(path))
    if path and is_decant(path):
        data.refuse_unused()
        source = load_as(path, gd.Result)
        outcome = describe_result(source)
    else:
        source = data.read(path)
        outcome = describe_graph(source)
    return Outcome(outcome.facts, outcome.text[:1]).wrote(*gd.export(source, output))


def info(path: Source = None, *, data: Data) -> Outcome:
    """Describe a .decant file or a graph."""
    if not (path and is_decant(path)):
        return describe_graph(data.read(path))
    data.refuse_unused()
    loaded = gd.load(path)
    if isinstance(loaded, gd.Result):
        outcome = describe_result(loaded)
    elif isinstance(loaded, gd.Model):
        outcome = describe_model(loaded)
    else:
        nodes, rank = loaded.left.shape
        facts = {"kind": "elu-graph", "nodes": nodes, "rank": rank}
        return Outcome(facts, [f"An ELU graph of {nodes:,} nodes, as factors of rank {rank}."])
    encoding = loaded.preparation.encoding
    columns = encoding.describe() if encoding else []
    return Outcome(outcome.facts | {"columns": columns}, [*outcome.text, *columns])
