"""The command that searches over the built-in networks."""

import logging
from pathlib import Path
from typing import Annotated

import typer

import graphdecant as gd
from graphdecant.cli.command import Outcome
from graphdecant.cli.data import Data, DataPath, assignments, is_decant
from graphdecant.cli.methods import (
    METRIC_HELP,
    SCALING_HELP,
    Device,
    Seed,
    method_option,
    setting_value,
)
from graphdecant.cli.outputs import check_outputs, output_option, require_suffix
from graphdecant.cli.resources import Resources

SHOWN_ROWS = 10


def search(
    path: DataPath = None,
    *,
    output: Annotated[
        list[Path] | None,
        output_option(
            "The best model (.decant), a page (.html) or the table (.csv, .tsv, .parquet). "
            "Repeatable."
        ),
    ] = None,
    model: Annotated[
        list[str] | None,
        method_option(
            "NAME",
            "A network. Repeatable. By default gcn, sage, gat, gin, deep and mlp; with relations "
            "also rgcn and metapath.",
        ),
    ] = None,
    grid: Annotated[
        list[str] | None,
        method_option(
            "KEY=A,B",
            "A setting's values, such as hidden=32,64. Repeatable. Unless given, two each of "
            "learning_rate, weight_decay and dropout.",
        ),
    ] = None,
    size: Annotated[
        list[int] | None,
        method_option("N", "A round's condensed graph. Repeatable. By default, those that pay."),
    ] = None,
    sampled: Annotated[
        bool | None,
        method_option("", "Sample neighbourhoods. By default, if large.", "--sampled/--whole"),
    ] = None,
    inductive: Annotated[
        bool, method_option("", "Learn on the training nodes' subgraph only.", "--inductive")
    ] = False,
    metric: Annotated[str | None, method_option("NAME", METRIC_HELP)] = None,
    scaling: Annotated[str, method_option("NAME", SCALING_HELP)] = "auto",
    checkpoint: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Keep each run here; the same command resumes."),
    ] = None,
    seed: Seed = 0,
    device: Device = "cpu",
    data: Data,
    resources: Resources,
) -> Outcome:
    """Find the best built-in network and settings for a graph, and train it."""
    from graphdecant.io.write_table import TABLE_SUFFIXES, write_table
    from graphdecant.reports.search.candidates import GRID, DefaultGrid
    from graphdecant.reports.search.candidates import grid as grid_of

    outputs = output or []
    for file in outputs:
        require_suffix(file, ".decant", ".html", *TABLE_SUFFIXES)
    check_outputs(outputs, data.files(path))
    settings = {
        key.replace("-", "_"): [setting_value(value.strip()) for value in values.split(",")]
        for key, values in assignments(grid or [], "--grid", "KEY=A,B").items()
    }
    tried = grid_of(model, GRID | settings) if model else DefaultGrid(settings)
    with resources.working_on(lambda: data.read(path), next(iter(outputs), None), device) as graph:
        found = gd.search(
            graph,
            tried,
            seed,
            sizes=size or None,
            sampled=sampled,
            inductive=inductive,
            metric=metric,
            scaling=scaling,
            checkpoint=checkpoint,
            progress=logging.getLogger("graphdecant").info,
            device=device,
        )
    for file in outputs:
        if is_decant(file):
            found.model.save(file)
        elif file.suffix.lower() == ".html":
            found.to_html(file)
        else:
            write_table(found.table, file)
    facts = {
        "best": found.best,
        "metric": found.metric,
        "trust": found.trust and vars(found.trust) | {"level": found.trust.level},
        "verdict": found.verdict(),
        "table": found.table.to_dicts(),
    }
    hint = [] if any(map(is_decant, outputs)) else ["To keep the model, add -o model.decant."]
    return Outcome(facts, [*found.verdict(), found.text_table(SHOWN_ROWS), *hint]).wrote(*outputs)
