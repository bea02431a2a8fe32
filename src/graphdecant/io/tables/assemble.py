"""The one path from a node table and an edge table to a graph, in memory or on the disk."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from graphdecant._ops.adjacency import to_undirected
from graphdecant._ops.blocks import row_blocks
from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.io.encoding.encoding import Encoding
from graphdecant.io.encoding.infer import Selection, fit_encoders
from graphdecant.io.encoding.structure import Structure
from graphdecant.io.export_state import ExportState
from graphdecant.io.notices import counted, described_target, examples, logger, note_direction
from graphdecant.io.options import Options, Tables
from graphdecant.io.tables import roles
from graphdecant.io.tables.edges import EdgeArrays, edge_arrays, mentioned_ids
from graphdecant.io.tables.header import Expected
from graphdecant.io.tables.ids import id_array, node_ids
from graphdecant.io.tables.labels import boolean_mask, split_masks
from graphdecant.io.tables.roles import Roles, label_names
from graphdecant.io.tables.side_files import split_file, with_feature_file
from graphdecant.io.tables.source import Source
from graphdecant.io.tables.table import Table
from graphdecant.io.tables.targets import target_fields

_NEVER_FEATURES = r"^y_soft_|:IGNORE$"  # our exports' and Neo4j's

Linked = tuple[sp.csr_array, dict[str, Any]]
"""An adjacency, and JSON facts about the rows that it was made from."""


class Storage:
    """Where each step of `assemble` keeps what it makes. This one keeps it in memory."""

    batch_bytes = 1 << 25

    def node_table(self, source: Source) -> Table:
        return Table.joined(list(source), source.name)

    def edge_arrays(self, batches: Iterator[EdgeArrays]) -> list[np.ndarray]:
        return [np.concatenate(parts) for parts in zip(*batches, strict=True)]

    def adjacency(self, link: Callable[[], Linked], sources: list[Source], key: object) -> Linked:
        """`link()`, which the `sources` and the `key` determine."""
        return link()

    def node_ids(self, ids: pl.Series, from_text: bool) -> np.ndarray:
        return id_array(ids, from_text)

    def with_feature_file(self, nodes: Table, ids: pl.Series, path: Path, order: Any) -> Table:
        return with_feature_file(nodes, ids, path, order)

    def encode(self, encoding: Encoding, graph: Graph, nodes: Table) -> Graph:
        return encoding.encode(graph, nodes)


def assemble(tables: Tables, options: Options, storage: Storage) -> Graph:
    """An export is read in the layout that it was written in, and gets its state back."""
    export = None
    if not (options.exclude or options.kinds or options.feature_file) and options.features is None:
        export = ExportState.find(tables.nodes if tables.network is None else tables.network)
    like: Encoding | None = export.layout(options.fitted) if export else options.fitted
    saved = like.roles if like else Roles()

    def source(given: Any, what: str, names: list[Any], ids: pl.Series | None = None) -> Source:
        expected = Expected(what, list(filter(None, names)), options.header, ids)
        return Source(given, expected, options, storage.batch_bytes)

    node_names = [options.id, options.split, saved.id]
    node_names += label_names(options.label) + label_names(saved.label)
    node_names += [*(options.features or ()), *(like.columns if like else ())]
    edge_names = [options.source, options.target, options.weight, saved.source, saved.target]
    nodes, ids, sources = None, None, []
    if tables.nodes is not None:
        sources.append(source(tables.nodes, "nodes", node_names))
        nodes = storage.node_table(sources[0])
        if not len(nodes):
            raise InputError(f"{nodes.name} has no rows, so there are no nodes")
        if (column := roles.id_role(nodes, options, saved)) is None:
            peek = Source(tables.edges, Expected("edges", (), True), options, 0)
            column = roles.id_beside_index(nodes, next(iter(peek)))
        ids = node_ids(nodes, column)
    edges = source(tables.edges, "edges", edge_names, ids)
    batches = iter(edges)
    top = next(batches)
    weight = roles.weight_role(top, options, saved if like else None)
    ends = roles.end_roles(top, options, saved, weight, ids)
    batches = chain([top], batches)
    if nodes is None or ids is None:
        if options.label is not None:
            raise InputError(f"`label={options.label!r}` needs a node table: give `nodes`")
        ids = mentioned_ids(batches, ends).alias(options.id or "id")
        listed = source(Table(ids.to_frame(), edges.name), "nodes", [])
        nodes = replace(storage.node_table(listed), separator=top.separator)
        batches = iter([top] if top.is_whole else edges)
    if nodes.separator and 0 < len(marked := ids.filter(ids.str.starts_with("#"))) < len(ids) / 2:
        logger.warning(f"{examples(marked)}: read as ids; in a comment, put a space after the #")
    graph, used, taken = _labelled(nodes, ids, options, saved, export)
    repeats = options.repeated_edges or saved.repeated_edges
    used = replace(used, source=ends[0], target=ends[1], weight=weight, repeated_edges=repeats)
    if options.feature_file is not None:
        path = Path(options.feature_file).expanduser()
        nodes = storage.with_feature_file(nodes, ids, path, options.feature_order)

    arrays = edge_arrays(batches, used, nodes, ids, options.drop_unknown_edges)
    directed = tables.network is not None and tables.network.is_directed()
    link = partial(_link, arrays, edges, len(ids), repeats, directed, storage)
    how = (options.separator, options.decimal, options.header, options.encoding)
    key = (ids.name, ends, weight, repeats, how, options.drop_unknown_edges, top.frame.columns)
    adjacency, facts = storage.adjacency(link, [*sources, edges], key)
    graph = graph.derive(
        adjacency=adjacency,
        node_ids=storage.node_ids(ids, bool(nodes.separator)),
        self_loops=facts["self_loops"],
    )
    _report(graph, used, top.frame.columns, facts["rows"])
    again = None
    if top.frame.width > 2 + bool(weight):  # `export` keeps the other columns
        again = Source(tables.edges, edges.expected, replace(options, like=None), edges.batch_bytes)
    del ids, top, batches, arrays, link, edges  # room for the features
    selection = Selection(options.features, options.exclude or (), options.kinds or {})
    encoders = like.encoders if like else fit_encoders(nodes, selection, taken)
    encoders = encoders or [Structure.fit(graph.node_ids)]
    encoding = Encoding(encoders, used, is_export=bool(export), edge_rows=again)
    graph = storage.encode(encoding, graph, nodes)
    if export is None:
        return graph
    graph = export.restore(graph, nodes)
    return options.fitted.conform(graph) if options.fitted else graph


def _link(
    arrays: Iterator[EdgeArrays],
    edges: Source,
    count: int,
    repeats: str | None,
    directed: bool,
    storage: Storage,
) -> Linked:
    sources, targets, *weights = storage.edge_arrays(arrays)
    note_direction(sources, targets, directed)
    reduce = np.add if repeats == "sum" else np.maximum
    adjacency = to_undirected(sources, targets, weights[0] if weights else None, count, reduce)
    looped = np.zeros(count, bool)
    for block in row_blocks(len(sources), 1):
        looped[sources[block][sources[block] == targets[block]]] = True
    return adjacency, {"rows": edges.rows, "self_loops": bool(looped.all())}


def _labelled(
    nodes: Table, ids: pl.Series, options: Options, saved: Roles, export: ExportState | None
) -> tuple[Graph, Roles, set[str]]:
    """A graph of labels and masks alone, the node table's roles, and the columns these took."""
    # A column that an option names is not given a role by its own name.
    named = [*(options.features or ()), *(options.exclude or ()), *(options.kinds or ())]
    named += label_names(options.label)
    claimed = {ids.name, *filter(None, (nodes.find(str(name)) for name in named))}
    label, split = roles.label_role(nodes, options, saved, claimed), None
    mask_columns = roles.mask_columns(nodes)
    fields: dict[str, Any]
    if options.split is not None and options.split.lower().endswith(".npz"):
        fields = split_file(ids, Path(options.split), options.feature_order)
    elif split := roles.split_role(nodes, options, saved, claimed):
        fields = split_masks(nodes, split)
    else:
        fields = {mask: boolean_mask(nodes, column) for mask, column in mask_columns.items()}
    if {ids.name, split} & set(label_names(label)):
        raise InputError(f"{nodes.name}: column {label!r} is the id or the split, so not `label`")
    unknown = saved.unknown_labels if options.unknown_labels is None else options.unknown_labels
    if label is not None:
        fitted: Any = export or options.like
        task = options.task or (fitted and fitted.task)
        classes = fitted.classes if fitted and task == fitted.task else None
        masks = [mask for mask in fields.values() if mask is not None]
        fields |= target_fields(nodes, label, task, unknown, classes, masks)
    ignored = (name for name in nodes.frame.columns if re.search(_NEVER_FEATURES, name))
    taken = {
        *filter(None, (ids.name, *label_names(label), split)),
        *mask_columns.values(),
        *ignored,
    }
    graph = Graph(None, np.zeros((len(ids), 1), np.float32), **fields)
    return graph, Roles(ids.name, label, split, unknown_labels=unknown), taken


def _report(graph: Graph, used: Roles, edge_columns: list[str], edge_rows: int) -> None:
    ends, weight = (used.source, used.target), used.weight
    logger.info(f"{used.id}: ids of {counted(graph.num_nodes, 'node')}")
    if used.label is not None:
        found = described_target(graph.task, graph.num_classes)
        columns, unknown = ", ".join(label_names(used.label)), (~graph.labelled).sum()
        logger.info(f"{columns}: labels, {found}, {unknown:,} unknown")
    if used.split is not None:
        sizes = (graph.train_mask.sum(), graph.val_mask.sum(), graph.test_mask.sum())
        logger.info("{}: split, {:,} train, {:,} val, {:,} test".format(used.split, *sizes))
    unused = [name for name in edge_columns if name not in (*ends, weight)]
    repeats = "keep their largest weight" if weight else "count once"
    notes = [
        f"{ends[0]}, {ends[1]}: {counted(graph.num_edges, 'undirected edge')} "
        f"from {counted(edge_rows, 'row')}",
        weight and f"weights from {weight!r}",
        graph.num_edges < edge_rows
        and f"loops{' and zero weights' * bool(weight)} drop out, repeats "
        + ("are summed" if used.repeated_edges == "sum" else repeats),
        unused and f"not used: {examples(unused, 6)}",
    ]
    logger.info("; ".join(note for note in notes if isinstance(note, str)))
