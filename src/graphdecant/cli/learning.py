"""The main job: condense, train, predict."""

from pathlib import Path
from typing import Annotated, Any

import typer

import graphdecant as gd
from graphdecant._utils.errors import InputError
from graphdecant.cli.command import Outcome
from graphdecant.cli.data import DATA_HELP, Data, DataPath, load_as
from graphdecant.cli.descriptions import describe_model, describe_result
from graphdecant.cli.methods import (
    METRIC_HELP,
    SCALING_HELP,
    AllowShift,
    Device,
    ModelName,
    Ratio,
    Recalibrate,
    Recipe,
    Seed,
    Settings,
    Threshold,
    configured,
    method_option,
)
from graphdecant.cli.outputs import check_outputs, output_option, require_suffix
from graphdecant.cli.resources import Resources


def condense(
    path: DataPath = None,
    *,
    output: Annotated[Path, output_option("The .decant file to write.")],
    size: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="The exact number of nodes. By default, chosen on validation."
        ),
    ] = None,
    ratio: Ratio = None,
    checkpoint: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save progress here; the same command resumes from it."),
    ] = None,
    seed: Seed = 0,
    device: Device = "cpu",
    data: Data,
    recipe: Recipe,
    resources: Resources,
) -> Outcome:
    """Condense a labelled graph into a tiny one, and learn how to denoise it."""
    require_suffix(output, ".decant")
    check_outputs([output, checkpoint], data.files(path))
    arguments = recipe.arguments()
    arguments.update(checkpoint=checkpoint, seed=seed, device=device)
    with resources.working_on(lambda: data.read(path), output, device) as graph:
        result = gd.condense(graph, size, ratio=ratio, **arguments)
        result.save(output)
    return describe_result(result).wrote(output)


def train(
    first: Annotated[
        str | None,
        typer.Argument(
            metavar="RESULT", help="What condense wrote. Without it, DATA itself trains."
        ),
    ] = None,
    second: Annotated[
        str | None, typer.Argument(metavar="DATA", help=f"The graph to validate on. {DATA_HELP}")
    ] = None,
    *,
    output: Annotated[Path, output_option("The .decant file to write.")],
    model: ModelName = "auto",
    epochs: Annotated[int | None, method_option("N", "The most epochs to train for.")] = None,
    hidden: Annotated[int | None, method_option("N", "The width of the hidden layer.")] = None,
    settings: Settings = None,
    inductive: Annotated[
        bool | None,
        method_option("", "By default, as RESULT was condensed.", "--inductive/--transductive"),
    ] = None,
    metric: Annotated[str | None, method_option("NAME", METRIC_HELP)] = None,
    scaling: Annotated[str | None, method_option("NAME", SCALING_HELP)] = None,
    elu_graph: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With elu-gcn: save its graph as .decant.")
    ] = None,
    picture: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="With elu-gcn: draw its graph as .png, .svg or .pdf."),
    ] = None,
    allow_shift: AllowShift = False,
    seed: Seed = 0,
    device: Device = "cpu",
    data: Data,
    decision: Threshold,
    resources: Resources,
) -> Outcome:
    """Train a model on a condensed graph, or on a whole one."""
    from graphdecant.elu.picture import check_picture_path, save_picture

    require_suffix(output, ".decant")
    require_suffix(elu_graph, ".decant")
    decision.check()
    if picture:
        check_picture_path(picture)
    if (elu_graph or picture) and model != "elu-gcn":
        raise InputError(f"--elu-graph and --picture need --model elu-gcn, not {model}")
    check_outputs([output, elu_graph, picture], data.files(first, second))
    architecture = configured(settings, model=model)["model"]
    result, path = data.result_and_path(first, second)

    def read() -> Any:
        if result is None or path or data.has_tables:
            return data.split_like(result).read(path, like=result)
        data.refuse_unused()
        return None

    with resources.working_on(read, output, device) as graph:
        fitted = gd.train(
            result or graph,
            architecture,
            validation=graph if result else None,
            epochs=epochs,
            hidden=hidden,
            inductive=inductive,
            metric=metric,
            scaling=scaling,
            allow_shift=allow_shift,
            seed=seed,
            device=device,
        )
        fitted = decision.applied(fitted, graph, allow_shift=allow_shift, device=device)
        fitted.save(output)
    if elu_graph or picture:
        learned = gd.elu_graph(fitted, graph)
        if elu_graph:
            learned.save(elu_graph)
        if picture:
            save_picture(learned, graph, picture)
    return describe_model(fitted).wrote(output, elu_graph, picture)


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="What train wrote.")],
    path: DataPath = None,
    *,
    output: Annotated[Path, output_option("The table to write: .csv, .tsv or .parquet.")],
    ids: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|IDS",
            help="Only these nodes: a table, a file with an id a line, or ids between commas.",
        ),
    ] = None,
    probabilities: Annotated[
        bool,
        typer.Option("--probabilities", metavar="", help="Add a column for each class or tag."),
    ] = False,
    recalibrate: Recalibrate = False,
    allow_shift: AllowShift = False,
    device: Device = "cpu",
    data: Data,
    decision: Threshold,
    resources: Resources,
) -> Outcome:
    """Predict each node's class, number or tags. The graph may be a new one."""
    from graphdecant.cli.id_lists import id_files, listed_rows
    from graphdecant.io.write_table import check_table_path, write_table
    from graphdecant.reports.predictions import Predictions, metric_key, metric_name, shown

    check_table_path(output)
    check_outputs([output], data.files(model, path) + id_files(ids))
    decision.check()
    fitted = load_as(model, gd.Model)
    if probabilities and fitted.task == "regression":
        raise InputError(f"--probabilities needs classes or tags, but {model} is a regression")
    options: dict[str, Any] = {
        "recalibrate": recalibrate,
        "allow_shift": allow_shift,
        "device": device,
    }
    with resources.working_on(lambda: data.read(path, like=fitted), output, device) as graph:
        rows = None if ids is None else listed_rows(ids, graph, fitted)
        found = Predictions(decision.applied(fitted, graph, **options), graph, rows, **options)
        write_table(found.columns(probabilities), output)
    count = graph.num_nodes if found.rows is None else len(found.rows)
    facts = {"nodes": count, "test": (test := found.test_scores())}
    text = [f"Predicted {count:,} node{'s' * (count != 1)}."]
    if test:
        scores = (f"{metric_name(m)} {shown(m, test[metric_key(m)])}" for m in found.metrics)
        text.append(f"On its {test['nodes']:,} test nodes: {', '.join(scores)}.")
    return Outcome(facts, text).wrote(output)
