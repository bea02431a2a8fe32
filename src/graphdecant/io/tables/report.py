"""What the reader says that it made of the tables."""

from collections.abc import Sequence

from graphdecant.data.graph import MASKS, Graph
from graphdecant.io.notices import counted, described_target, examples, logger
from graphdecant.io.tables.edges import EdgeTable
from graphdecant.io.tables.kinds import Nodes
from graphdecant.io.tables.roles import Roles, label_names


def nodes(graph: Graph, found: Nodes) -> None:
    for one in found.tables:
        for kind in one.kinds:
            of_kind = f" of kind {kind.name!r}" * (len(found.names) > 1)
            bare = ", which only the edges name" * (bool(of_kind) and not one.sources)
            logger.info(f"{one.roles.id}: ids of {counted(len(kind.ids), 'node')}{of_kind}{bare}")
        if one.roles.node_time:
            logger.info(f"{one.roles.node_time}: times of the nodes")
    used = found.main.roles
    if used.label is not None:
        target = described_target(graph.task, graph.num_classes)
        unknown = (~graph.labelled[found.rows_of(found.main)]).sum()
        logger.info(f"{', '.join(label_names(used.label))}: labels, {target}, {unknown:,} unknown")
    if split := (used.node_time or "each node's first edge") if graph.cuts else used.split:
        sizes = (getattr(graph, mask).sum() for mask in MASKS)
        logger.info("{}: split, {:,} train, {:,} val, {:,} test".format(split, *sizes))


def edges(
    graph: Graph, tables: Sequence[EdgeTable], roles: Sequence[Roles], rows: Sequence[int]
) -> None:
    is_simple = len(tables) == len(graph.edge_sets) == len(graph.kind_names) == 1
    for one, used, count in zip(tables, roles, rows, strict=True):
        found = counted(count, "row")
        if is_simple:
            found = f"{_described(graph, 0)} from {found}"
        unused = [name for name in one.top.frame.columns if name not in used.edge_columns]
        repeats = "keep their largest weight" if used.weight else "count once"
        bins = ", ".join(f"{start:.4g}" for start in used.bins) or "nowhere"
        notes = [
            f"{used.source}, {used.target}: {found}",
            used.weight and f"weights from {used.weight!r}",
            used.edge_type and f"types from {used.edge_type!r}",
            used.edge_bins and f"{used.edge_bins!r} cut at {bins}",
            used.edge_time and f"times from {used.edge_time!r}",
            sum(own.num_edges for own in graph.edge_sets) < sum(rows)
            and f"loops{' and zero weights' * bool(used.weight)} drop out, repeats "
            + ("are summed" if used.repeated_edges == "sum" else repeats),
            unused and f"not used: {examples(unused, 6)}",
        ]
        logger.info("; ".join(note for note in notes if isinstance(note, str)))
        if graph.cuts and unused and not used.edge_time and one.options.edge_time is None:
            logger.warning(
                f"{one.source.name}: no column plainly holds times, so training sees even its "
                f"later edges; if one of {examples(unused, 6)} does, name it with `edge_time`"
            )
    for place, own in enumerate(() if is_simple else graph.edge_sets):
        name = " ".join(own.relation) if len(graph.kind_names) > 1 else own.relation.name
        logger.info(f"{name}: {_described(graph, place)}")


def _described(graph: Graph, place: int) -> str:
    own = graph.edge_sets[place]
    if own.relation.source != own.relation.target:
        return counted(own.num_edges, "edge")
    if own.is_symmetric:
        return counted(own.num_edges, "undirected edge")
    assumed = " (the direction is used if it helps)" * (own.directed is None)
    return counted(own.num_edges, "directed edge") + assumed
