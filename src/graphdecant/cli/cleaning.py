"""Taking noise out of a graph, and putting it in."""

from pathlib import Path
from typing import Annotated, Any

import typer

import graphdecant as gd
from graphdecant._utils.errors import InputError
from graphdecant.cli.command import Outcome
from graphdecant.cli.data import Data, DataPath
from graphdecant.cli.descriptions import describe_denoising
from graphdecant.cli.methods import Device, Recalibrate, Recipe, Seed
from graphdecant.cli.outputs import GRAPH_HELP, check_graph_output, output_option
from graphdecant.cli.resources import Resources


def denoise(
    first: Annotated[
        str | None,
        typer.Argument(
            metavar="RESULT",
            help="What condense wrote: scale and denoise as it did. Without it, a denoiser is "
            "learned from DATA and the features stay as they are.",
        ),
    ] = None,
    second: DataPath = None,
    *,
    output: Annotated[Path, output_option(GRAPH_HELP)],
    unweighted: Annotated[
        bool,
        typer.Option(
            "--unweighted",
            metavar="",
            help="Keep or drop each edge, for layers that take no weights.",
        ),
    ] = False,
    recalibrate: Recalibrate = False,
    seed: Seed = 0,
    device: Device = "cpu",
    data: Data,
    recipe: Recipe,
    resources: Resources,
) -> Outcome:
    """Write a graph with its edges cleaned."""
    from graphdecant.io.read import id_column

    check_graph_output(output, data.files(first, second))
    saved, path = data.result_and_path(first, second)
    if saved and recipe != Recipe():
        raise InputError(f"{first} has its denoiser already: leave out the Method options")
    arguments = recipe.arguments()
    if arguments["denoiser"] is None:
        raise InputError("denoiser is none, so there is nothing to do")
    with resources.working_on(lambda: data.read(path, like=saved), output, device) as graph:
        found: dict[str, Any] = {}
        if saved or recipe != Recipe() or len(graph.classes(graph.train_mask)):
            result = saved or gd.condense(graph, seed=seed, device=device, **arguments)
            clean = result.transform(
                graph, weighted=not unweighted, recalibrate=recalibrate, device=device
            )
            found = result.info["denoising"]
            if not saved:
                clean = graph.derive(adjacency=clean.adjacency)
        else:
            clean = gd.audit(graph, seed, device=device).denoised(weighted=not unweighted)
        changes = _edge_changes(graph, clean)
        written = gd.export(clean, output, id=id_column(graph))
    text = [*changes.text, *describe_denoising(found)]
    if saved:
        text.append("The features are scaled like those of the condensed graph.")
    return Outcome(changes.facts | {"denoising": found}, text).wrote(*written)


def perturb(
    path: DataPath = None,
    *,
    output: Annotated[Path, output_option(GRAPH_HELP)],
    noise: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="random adds edges, delete removes some, prbcd attacks a GCN; labels, "
            "similar-labels and features spoil nodes.",
        ),
    ] = "random",
    level: Annotated[
        float,
        typer.Option(metavar="SHARE", help="How much: 0.2 is 20% of the edges, labels or nodes."),
    ] = 0.2,
    seed: Seed = 0,
    data: Data,
) -> Outcome:
    """Write a graph with noise added, to see how a method stands it."""
    from graphdecant.io.read import id_column
    from graphdecant.synthetic.noise import KINDS

    if noise not in KINDS:
        raise InputError(f"--noise is {noise!r}; choose from {', '.join(KINDS)}")
    check_graph_output(output, data.files(path))
    graph = data.read(path)
    noisy = gd.perturb(graph, noise, level, seed)
    changes = _edge_changes(graph, noisy)
    labels, rows = int((graph.y != noisy.y).sum()), int(((graph.x != noisy.x).sum(1) > 0).sum())
    facts = {"noise": noise, "level": level, "seed": seed} | changes.facts
    text = [*changes.text, f"Changed {labels:,} labels and the features of {rows:,} nodes."]
    facts |= {"changed_labels": labels, "changed_nodes": rows}
    return Outcome(facts, text).wrote(*gd.export(noisy, output, id=id_column(graph)))


def _edge_changes(before: "gd.Graph", after: "gd.Graph") -> Outcome:
    from graphdecant._blockwise.run import sum_blocks
    from graphdecant._ops.adjacency import matrix_blocks, rows_of

    old, new = before.adjacency, after.adjacency

    def in_both(block: slice) -> int:
        return rows_of(old, block).astype(bool).multiply(rows_of(new, block).astype(bool)).nnz

    kept = int(sum_blocks(in_both, matrix_blocks(old))) // 2
    facts = {
        "edges_before": before.num_edges,
        "removed": before.num_edges - kept,
        "added": after.num_edges - kept,
        "edges": after.num_edges,
    }
    text = "Of {edges_before:,} edges, {removed:,} were removed; {added:,} were added."
    return Outcome(facts, [text.format(**facts)])
