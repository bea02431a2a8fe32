"""The main job on a generated graph, with no data and no network."""

from pathlib import Path
from typing import Annotated

import graphdecant as gd
from graphdecant.cli.command import Outcome
from graphdecant.cli.descriptions import describe_evaluation
from graphdecant.cli.outputs import check_graph_output, output_option

SIZE = 25


def demo(
    output: Annotated[
        Path | None,
        output_option("Also write the noisy graph, to try the other commands on."),
    ] = None,
) -> Outcome:
    """Spoil a generated graph with random edges, condense it, and compare the results."""
    from graphdecant.synthetic import community_graph

    if output:
        check_graph_output(output, [])
    clean = community_graph()
    noisy = gd.perturb(clean, "random", 1.0)
    facts, text = describe_evaluation(gd.evaluate(noisy, SIZE, seeds=3, panel=False))
    opening = (
        f"Generated a graph of {clean.num_nodes:,} nodes, {clean.num_classes} classes and "
        f"{clean.num_edges:,} edges, then added as many random edges."
    )
    return Outcome(facts, [opening, *text]).wrote(*gd.export(noisy, output) if output else [])
