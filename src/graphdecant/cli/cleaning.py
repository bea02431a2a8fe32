"""Taking noise out of a graph, and putting it in."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import graphdecant as gd
from graphdecant._utils.errors import InputError
from graphdecant.cli.command import Outcome
from graphdecant.cli.data import Data, DataPath
from graphdecant.cli.descriptions import describe_denoising, notes
from graphdecant.cli.methods import AllowShift, Device, Recalibrate, Recipe, Seed
from graphdecant.cli.outputs import GRAPH_HELP, check_graph_output, output_option
from graphdecant.cli.resources import Resources

_AS_CONDENSED = (
    "The features are scaled, and the edges weighed, for a network that was trained on the "
    "condensed graph. To keep every edge that looks real, leave out RESULT."
)


def denoise(
    first: Annotated[
        str | None,
        typer.Argument(
            metavar="RESULT",
            help="What condense wrote: prepare DATA for a network that was trained on it. "
            "Without it, every edge that looks real is kept, and the nodes stay as they are.",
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
    allow_shift: AllowShift = False,
    seed: Seed = 0,
    device: Device = "cpu",
    data: Data,
    recipe: Recipe,
    resources: Resources,
) -> Outcome:
    """Write a graph with its edges cleaned."""
    check_graph_output(output, data.files(first, second))
    saved, path = data.result_and_path(first, second)
    if saved and recipe != Recipe():
        raise InputError(f"{first} has its denoiser already: leave out the Method options")
    arguments = recipe.arguments()
    if arguments["denoiser"] is None:
        raise InputError("denoiser is none, so there is nothing to do")
    by_trust = not saved and arguments["denoiser"].name == "posterior"
    with resources.working_on(lambda: data.read(path, like=saved), output, device) as graph:
        if by_trust:
            clean, (found, text) = _trusted(graph, not unweighted, seed, device)
        else:
            result = saved or gd.condense(graph, seed=seed, device=device, **arguments)
            clean = result.transform(
                graph,
                weighted=not unweighted,
                recalibrate=recalibrate,
                allow_shift=allow_shift,
                device=device,
            )
            found = result.info["denoising"]
            text = [*describe_denoising(found), *[_AS_CONDENSED] * bool(saved)]
            if not saved:
                clean, text = graph.with_edges_of(clean), text + notes(result.info)
        changes = _edge_changes(graph, clean)
        written = gd.export(clean, output)
    return Outcome(changes.facts | {"denoising": found}, [*changes.text, *text]).wrote(*written)


def _trusted(
    graph: "gd.Graph", weighted: bool, seed: int, device: str
) -> tuple["gd.Graph", Outcome]:
    """The graph under the audit's trust, which asks if an edge is real and not if it is useful."""
    found = gd.audit(graph, seed, device=device)
    share, text = found.noise_share, found.verdict()[:1]
    facts = {"random_looking_share": share}
    if share is None:
        from graphdecant.denoisers.base import unweighted

        kept = graph if weighted else unweighted(graph)
        return kept, Outcome(facts, [*text, "Every edge was therefore kept."])
    if weighted:
        text.append("Each weight was multiplied by its edge's trust; --unweighted drops edges.")
    return found.denoised(weighted=weighted), Outcome(facts, text)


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
    from graphdecant.synthetic.noise import KINDS

    if noise not in KINDS:
        raise InputError(f"--noise is {noise!r}; choose from {', '.join(KINDS)}")
    check_graph_output(output, data.files(path))
    graph = data.read(path)
    noisy = gd.perturb(graph, noise, level, seed)
    changes = _edge_changes(graph, noisy)
    labels = 0 if noisy.y is graph.y else int((graph.y != noisy.y).sum())
    rows = int(((graph.x != noisy.x).sum(1) > 0).sum())
    facts = {"noise": noise, "level": level, "seed": seed} | changes.facts
    text = [*changes.text, f"Changed {labels:,} labels and the features of {rows:,} nodes."]
    facts |= {"changed_labels": labels, "changed_nodes": rows}
    return Outcome(facts, text).wrote(*gd.export(noisy, output))


def _edge_changes(before: "gd.Graph", after: "gd.Graph") -> Outcome:
    from graphdecant._blockwise.run import sum_blocks
    from graphdecant._ops.adjacency import matrix_blocks, row_slice

    def sets(graph: "gd.Graph") -> dict[Any, Any]:
        return {(one.relation, one.reverse): one for one in graph.edge_sets}

    def in_both(old: Any, new: Any, block: slice) -> int:
        return row_slice(old, block).astype(bool).multiply(row_slice(new, block).astype(bool)).nnz

    before, after, kept = before.as_stated(), after.as_stated(), 0
    if before.directed != after.directed or not sets(before).keys() <= sets(after).keys():
        before, after = before.merged(), after.merged()
    for key, one in sets(before).items():
        matrices = one.incoming, sets(after)[key].incoming
        entries = int(sum_blocks(partial(in_both, *matrices), matrix_blocks(one.incoming)))
        kept += entries // (2 if one.is_symmetric and not before.directed else 1)
    facts = {
        "edges_before": before.num_edges,
        "removed": before.num_edges - kept,
        "added": after.num_edges - kept,
        "edges": after.num_edges,
    }
    text = "Of {edges_before:,} edges, {removed:,} were removed; {added:,} were added."
    return Outcome(facts, [text.format(**facts)])
