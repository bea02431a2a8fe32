"""The commands that report on a graph: audit and evaluate."""

from pathlib import Path
from typing import Annotated, Any

import typer

import graphdecant as gd
from graphdecant.cli.command import Outcome
from graphdecant.cli.data import Data, DataPath
from graphdecant.cli.descriptions import describe_evaluation
from graphdecant.cli.methods import Device, Ratio, Recipe, Seed, method_option
from graphdecant.cli.outputs import check_outputs, output_option, require_suffix
from graphdecant.cli.resources import Resources

Reports = Annotated[
    list[Path] | None,
    output_option("A page (.html) or the figures (.csv, .tsv, .parquet). Repeat it for both."),
]


def audit(
    first: Annotated[
        str | None, typer.Argument(metavar="RESULT", help="A condensed graph to draw. Optional.")
    ] = None,
    second: DataPath = None,
    *,
    output: Reports = None,
    show: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A column to put beside each id. Repeatable."),
    ] = None,
    show_from: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A table of ids and those columns, if DATA has none."),
    ] = None,
    condense: Annotated[
        bool, typer.Option(metavar="", help="Without RESULT, condense a graph for the page.")
    ] = True,
    seed: Seed = 0,
    device: Device = "cpu",
    data: Data,
    resources: Resources,
) -> Outcome:
    """Find doubtful edges, suspect labels and outlying nodes. Labels are optional."""
    from graphdecant.reports.audit.findings import table_paths

    pages, tables = _pages_and_tables(output)
    parts = [file for table in tables for file in table_paths(table).values()]
    inputs = data.files(first, second, show_from)
    check_outputs(pages, inputs)
    check_outputs(parts, inputs, "audit")
    result, path = data.result_and_path(first, second)
    data, written = data.split_like(result), list(pages)
    with resources.working_on(
        lambda: data.read(path, like=result), output[0] if output else None, device
    ) as graph:
        found = gd.audit(graph, seed, show=show, show_from=show_from, device=device)
        for page in pages:
            found.to_html(page, condensed=result or condense)
        for table in tables:
            written += found.to_tables(table)
    hint = [] if written else ["For the suspects, add -o report.html or -o tables.csv."]
    facts = found.summary | {"verdict": found.verdict()}
    return Outcome(facts, found.verdict() + hint).wrote(*written)


def evaluate(
    path: DataPath = None,
    *,
    output: Reports = None,
    size: Annotated[
        list[int] | None,
        typer.Option(
            metavar="N",
            help="Repeatable. By default as in condense; for a page, 1, 3, 10 and 30 a class.",
        ),
    ] = None,
    ratio: Ratio = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="How many runs to average.")] = 5,
    model: Annotated[
        str | None,
        method_option("NAME", "As for train. By default gcn, or metapath for several relations."),
    ] = None,
    panel: Annotated[
        bool,
        typer.Option(
            metavar="",
            help="Also train several networks on the condensed and the whole graph, once.",
        ),
    ] = True,
    device: Device = "cpu",
    data: Data,
    recipe: Recipe,
) -> Outcome:
    """Score a condensed graph beside the whole graph, the features alone and a random sample."""
    from graphdecant.io.write_table import sibling, write_table, write_tables

    pages, tables = _pages_and_tables(output)
    check_outputs([*pages, *tables], data.files(path))
    beside = [sibling(table, "panel") for table in tables if panel]
    check_outputs(beside, data.files(path), "evaluate")
    arguments = recipe.arguments(model=model or "gcn")
    if model is None and not any(own.startswith("model.") for own in recipe.settings or ()):
        del arguments["model"]  # the graph decides
    sizes: Any = size or ("sweep" if pages and ratio is None else None)
    found = gd.evaluate(
        data.read(path), sizes, ratio=ratio, seeds=seeds, panel=panel, device=device, **arguments
    )
    for page in pages:
        found.to_html(page)
    for table in tables:
        write_table(found.table.to_dict(), table)
    if found.panel is not None:
        write_tables(dict.fromkeys(beside, found.panel), "evaluate")
    return describe_evaluation(found).wrote(*pages, *tables, *beside)


def _pages_and_tables(outputs: list[Path] | None) -> tuple[list[Path], list[Path]]:
    from graphdecant.io.write_table import TABLE_SUFFIXES

    paths = outputs or []
    for path in paths:
        require_suffix(path, ".html", *TABLE_SUFFIXES)
    pages = [path for path in paths if path.suffix.lower() == ".html"]
    return pages, [path for path in paths if path not in pages]
