"""A graph from a node table and an edge table."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from graphdecant.encoding.encoding import Encoding
from graphdecant.encoding.infer import Selection, fit_encoders
from graphdecant.encoding.structure import Structure
from graphdecant.errors import InputError
from graphdecant.graph import Graph
from graphdecant.io.notices import counted, examples, logger, note_direction
from graphdecant.io.tables import roles
from graphdecant.io.tables.edges import edge_arrays, mentioned_ids
from graphdecant.io.tables.ids import id_array, node_ids
from graphdecant.io.tables.labels import boolean_mask, labels, split_masks
from graphdecant.io.tables.load import Dialect, edge_table, node_table
from graphdecant.io.tables.roles import Roles
from graphdecant.io.tables.side_files import split_file, with_feature_file
from graphdecant.io.tables.table import Table
from graphdecant.kernels.adjacency import undirected


def read_tables(
    node_input: Any,
    edge_input: Any,
    given: Roles,
    selection: Selection,
    dialect: Dialect,
    like: Encoding | None,
    *,
    drop_unknown: bool,
    directed: bool = False,
) -> Graph:
    """The graph, with features in the encoding `like`, or in one fitted to these tables."""
    saved = like.roles if like else Roles()
    nodes, ids = None, None
    if node_input is not None:
        expected = [given.id, given.label, given.split, saved.id, saved.label]
        expected += [*(selection.features or ()), *(like.columns if like else ())]
        nodes = node_table(node_input, dialect, list(filter(None, expected)))
        ids = node_ids(nodes, roles.id_role(nodes, given, saved))
    expected = [given.source, given.target, given.weight, saved.source, saved.target]
    edges = edge_table(edge_input, dialect, list(filter(None, expected)), ids)
    weight = roles.weight_role(edges, given, saved if like else None)
    ends = roles.end_roles(edges, given, saved, weight, ids)
    if nodes is None or ids is None:
        if given.label is not None:
            raise InputError(f"--label {given.label} needs a node table: give --nodes")
        ids = mentioned_ids(edges, ends).alias(given.id or "id")
        nodes = Table(ids.to_frame(), edges.name, edges.separator)
    if nodes.separator and 0 < len(marked := ids.filter(ids.str.starts_with("#"))) < len(ids) / 2:
        logger.warning(f"{examples(marked)}: read as ids; in a comment, put a space after the #")
    sources, targets, weights = edge_arrays(edges, ends, weight, nodes, ids, drop_unknown)
    used, fields, taken = _labelling(nodes, ids, given, saved, selection)
    if selection.file is not None:
        nodes = with_feature_file(nodes, ids, Path(selection.file), selection.order)

    graph = Graph(None, np.zeros((len(ids), 1), np.float32), **fields).derive(
        adjacency=undirected(sources, targets, weights, len(ids)),
        node_ids=id_array(ids, bool(nodes.separator)),
        self_loops=len(set(sources[sources == targets].tolist())) == len(ids),
    )
    _report(edges, graph, used, ends, weight)
    note_direction(sources, targets, directed)
    used = replace(used, source=ends[0], target=ends[1], weight=weight)
    encoders = like.encoders if like else fit_encoders(nodes, selection, taken)
    return Encoding(encoders or [Structure.fit(graph.node_ids)], used).encode(graph, nodes)


def _labelling(
    nodes: Table, ids: pl.Series, given: Roles, saved: Roles, selection: Selection
) -> tuple[Roles, dict[str, Any], set[str]]:
    """The node table's roles, `Graph`'s labels and masks, and the columns that these took."""
    # A column that an option names is not given a role by its own name.
    named = [*(selection.features or ()), *selection.exclude, *selection.kinds, given.label]
    claimed = {ids.name, *filter(None, map(nodes.find, filter(None, named)))}
    label, split = roles.label_role(nodes, given, saved, claimed), None
    mask_columns = roles.mask_columns(nodes)
    fields: dict[str, Any]
    if given.split is not None and given.split.lower().endswith(".npz"):
        fields = split_file(ids, Path(given.split), selection.order)
    elif split := roles.split_role(nodes, given, saved, claimed):
        fields = split_masks(nodes, split)
    else:
        fields = {mask: boolean_mask(nodes, column) for mask, column in mask_columns.items()}
    if label is not None and label in (ids.name, split):
        raise InputError(f"{nodes.name}: column {label!r} is the id or the split, so not --label")
    if label is not None:
        fields["y"], fields["class_names"] = labels(nodes, label)
    taken = {*filter(None, (ids.name, label, split)), *mask_columns.values()}
    return Roles(ids.name, label, split), fields, taken


def _report(
    edges: Table, graph: Graph, used: Roles, ends: tuple[str, str], weight: str | None
) -> None:
    logger.info(f"{used.id}: ids of {counted(graph.num_nodes, 'node')}")
    if used.label is not None:
        unknown = (graph.y < 0).sum()
        logger.info(
            f"{used.label}: labels, {counted(graph.num_classes, 'class')}, {unknown:,} unknown"
        )
    if used.split is not None:
        sizes = (graph.train_mask.sum(), graph.val_mask.sum(), graph.test_mask.sum())
        logger.info("{}: split, {:,} train, {:,} val, {:,} test".format(used.split, *sizes))
    unused = [name for name in edges.frame.columns if name not in (*ends, weight)]
    merged = "loops and zero weights drop out, repeats keep their largest weight"
    notes = [
        f"{ends[0]}, {ends[1]}: {counted(graph.num_edges, 'undirected edge')} "
        f"from {counted(len(edges), 'row')}",
        weight and f"weights from {weight!r}",
        graph.num_edges < len(edges) and (merged if weight else "loops and repeats drop out"),
        unused and f"not used: {examples(unused, 6)}",
    ]
    logger.info("; ".join(note for note in notes if isinstance(note, str)))
