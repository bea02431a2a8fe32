"""A graph from a node table and an edge table."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from graphdecant._ops.adjacency import undirected
from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.io.encoding.encoding import Encoding
from graphdecant.io.encoding.infer import Selection, fit_encoders
from graphdecant.io.encoding.structure import Structure
from graphdecant.io.notices import counted, examples, logger, note_direction
from graphdecant.io.tables import roles
from graphdecant.io.tables.edges import edge_arrays, mentioned_ids
from graphdecant.io.tables.ids import id_array, node_ids
from graphdecant.io.tables.labels import boolean_mask, labels, split_masks
from graphdecant.io.tables.load import Dialect, edge_heading, load, node_table
from graphdecant.io.tables.roles import Roles
from graphdecant.io.tables.side_files import split_file, with_feature_file
from graphdecant.io.tables.table import Table


@dataclass(frozen=True)
class Request:
    """How a node table and an edge table are to be read: `read`'s options.

    Attributes:
        like: the encoding to use; None to fit one to the tables.
    """

    given: Roles
    selection: Selection
    dialect: Dialect
    like: Encoding | None
    drop_unknown: bool

    @property
    def saved(self) -> Roles:
        return self.like.roles if self.like else Roles()

    def node_names(self) -> list[str]:
        """The columns that the node table is expected to have."""
        given, saved = self.given, self.saved
        names = [given.id, given.label, given.split, saved.id, saved.label]
        names += [*(self.selection.features or ()), *(self.like.columns if self.like else ())]
        return list(filter(None, names))

    def edge_names(self) -> list[str]:
        given, saved = self.given, self.saved
        names = [given.source, given.target, given.weight, saved.source, saved.target]
        return list(filter(None, names))

    def node_ids(self, nodes: Table) -> pl.Series:
        ids = node_ids(nodes, roles.id_role(nodes, self.given, self.saved))
        _warn_of_comments(nodes, ids)
        return ids

    def edge_roles(self, edges: Table, ids: pl.Series | None) -> tuple[tuple[str, str], str | None]:
        """The columns of the two ends, and that of the weights."""
        weight = roles.weight_role(edges, self.given, self.saved if self.like else None)
        return roles.end_roles(edges, self.given, self.saved, weight, ids), weight

    def nodes_in(
        self, edges: Table, batches: Iterable[Table], ends: tuple[str, str]
    ) -> tuple[Table, pl.Series]:
        """A node table and its ids, for edges that came with none."""
        if self.given.label is not None:
            raise InputError(f"--label {self.given.label} needs a node table: give --nodes")
        ids = mentioned_ids(batches, ends).alias(self.given.id or "id")
        nodes = Table(ids.to_frame(), edges.name, edges.separator)
        _warn_of_comments(nodes, ids)
        return nodes, ids

    def encoding(self, nodes: Table, graph: Graph, used: Roles, taken: set[str]) -> Encoding:
        encoders = self.like.encoders if self.like else fit_encoders(nodes, self.selection, taken)
        return Encoding(encoders or [Structure.fit(graph.node_ids)], used)


def _warn_of_comments(nodes: Table, ids: pl.Series) -> None:
    if nodes.separator and 0 < len(marked := ids.filter(ids.str.starts_with("#"))) < len(ids) / 2:
        logger.warning(f"{examples(marked)}: read as ids; in a comment, put a space after the #")


def read_tables(node_input: Any, edge_input: Any, request: Request, directed: bool) -> Graph:
    """The graph, from tables that are read into memory whole."""
    dialect, selection = request.dialect, request.selection
    nodes, ids = None, None
    if node_input is not None:
        nodes = node_table(node_input, dialect, request.node_names())
        ids = request.node_ids(nodes)
    heading = edge_heading(edge_input, dialect, request.edge_names(), ids)
    edges = load(edge_input, "edges", dialect, heading)
    ends, weight = request.edge_roles(edges, ids)
    if nodes is None or ids is None:
        nodes, ids = request.nodes_in(edges, [edges], ends)
    ((sources, targets, weights),) = edge_arrays(
        [edges], ends, weight, nodes, ids, request.drop_unknown
    )
    graph, used, taken = labelled(nodes, ids, request)
    if selection.file is not None:
        nodes = with_feature_file(nodes, ids, Path(selection.file), selection.order)
    graph = graph.derive(
        adjacency=undirected(sources, targets, weights, len(ids)),
        node_ids=id_array(ids, bool(nodes.separator)),
        self_loops=len(set(sources[sources == targets].tolist())) == len(ids),
    )
    used = replace(used, source=ends[0], target=ends[1], weight=weight)
    note_direction(sources, targets, directed)
    report(graph, used, edges.frame.columns, len(edges))
    return request.encoding(nodes, graph, used, taken).encode(graph, nodes)


def labelled(nodes: Table, ids: pl.Series, request: Request) -> tuple[Graph, Roles, set[str]]:
    """A graph of labels and masks alone, the node table's roles, and the columns these took."""
    given, saved, selection = request.given, request.saved, request.selection
    # A column that an option names is not given a role by its own name.
    named = [*(selection.features or ()), *selection.exclude, *selection.kinds, given.label]
    claimed = {
        ids.name,
        *filter(None, (nodes.find(str(name)) for name in named if name is not None)),
    }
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
    graph = Graph(None, np.zeros((len(ids), 1), np.float32), **fields)
    return graph, Roles(ids.name, label, split), taken


def report(graph: Graph, used: Roles, edge_columns: list[str], edge_rows: int) -> None:
    ends, weight = (used.source, used.target), used.weight
    logger.info(f"{used.id}: ids of {counted(graph.num_nodes, 'node')}")
    if used.label is not None:
        unknown = (graph.y < 0).sum()
        logger.info(
            f"{used.label}: labels, {counted(graph.num_classes, 'class')}, {unknown:,} unknown"
        )
    if used.split is not None:
        sizes = (graph.train_mask.sum(), graph.val_mask.sum(), graph.test_mask.sum())
        logger.info("{}: split, {:,} train, {:,} val, {:,} test".format(used.split, *sizes))
    unused = [name for name in edge_columns if name not in (*ends, weight)]
    merged = "loops and zero weights drop out, repeats keep their largest weight"
    notes = [
        f"{ends[0]}, {ends[1]}: {counted(graph.num_edges, 'undirected edge')} "
        f"from {counted(edge_rows, 'row')}",
        weight and f"weights from {weight!r}",
        graph.num_edges < edge_rows and (merged if weight else "loops and repeats drop out"),
        unused and f"not used: {examples(unused, 6)}",
    ]
    logger.info("; ".join(note for note in notes if isinstance(note, str)))
