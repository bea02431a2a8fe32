"""A graph with a review's corrections, which carries what the review has settled."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.data.holdout import hash_ids
from graphdecant.data.labels import is_known
from graphdecant.data.review import ANY_TYPE, PAIR, Review, with_review
from graphdecant.io.notices import counted, logger
from graphdecant.io.review.labels import same_labels, settled_labels
from graphdecant.io.review.marks import Marked, marked_rows, review_tables
from graphdecant.io.review.names import Names
from graphdecant.io.tables.labels import boolean_mask
from graphdecant.io.tables.table import Table


def reviewed(graph: Graph, review: Any) -> Graph:
    given = list(review_tables(review))
    parts = [part for one in given for part in marked_rows(*one) if len(part.table)]
    if not parts:
        logger.warning("no row of the review is marked, so it changes nothing")
    finder = _Nodes(graph)
    of_labels = [part for part in parts if part.subject == "labels"]
    if of_labels and not graph.labelled.any():
        logger.warning("the graph has no labels, so the review's are left out")
        of_labels = []
    graph, nodes = _relabelled(graph, of_labels, finder)
    pairs = _pairs(graph, [part for part in parts if part.subject != "labels"], finder)
    graph = with_review(graph, Review(hash_ids(graph.node_ids[nodes]), pairs))
    logger.info(f"review: {counted(len(nodes), 'label')} and {counted(len(pairs), 'edge')} settled")
    files = [Path(name).resolve() for name, _ in given if isinstance(name, str)]
    sources = (*graph.provenance.sources, *files)
    return graph.derive(provenance=replace(graph.provenance, sources=sources))


class _Nodes:
    """Finds nodes by the user's own id, and by their kind where a column gives it."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @cached_property
    def _ids(self) -> Names:
        return Names(pl.Series(self.graph.own_ids), self.graph.kinds)

    @cached_property
    def _qualified(self) -> Names | None:
        """As in "user:5"."""
        ids = self.graph.node_ids
        return None if self.graph.own_ids is ids else Names(pl.Series(ids))

    def of(self, part: Marked, role: str, kind: str) -> np.ndarray:
        table = part.table
        column, kinds = table.require(role, "review"), None
        if (kind_column := table.find(kind)) and len(self.graph.kind_names) > 1:
            kinds = Names(pl.Series(self.graph.kind_names)).require(table, kind_column, "kind")
        elif self._qualified and (nodes := self._qualified.find(table.columns[column])).min() >= 0:
            return nodes
        nodes, cells = self._ids.require(table, column, "id", kinds), table.columns[column]
        if not part.keeps_zeros and (unsure := self._ids.have_padded_twins(nodes)).any():
            problem = "the graph also has that id with leading zeros, which a spreadsheet drops"
            raise table.refuse(cells, pl.Series(unsure), f"{problem}: open the column as text")
        return nodes


def _relabelled(graph: Graph, parts: list[Marked], finder: _Nodes) -> tuple[Graph, np.ndarray]:
    if not parts:
        return graph, np.empty(0, np.int64)
    found = [finder.of(part, "id", "kind") for part in parts]
    labels = np.concatenate([settled_labels(graph, *own) for own in zip(parts, found, strict=True)])
    nodes, y = np.concatenate(found), graph.y.copy()
    y[nodes] = labels
    if (clash := ~same_labels(y[nodes], labels)).any():
        node = graph.node_ids[nodes[clash][0]].item()
        raise InputError(f"review gives node {node!r} two different labels: clear one mark")
    train = graph.train_mask.copy()
    train[nodes] |= ~(graph.labelled | graph.val_mask | graph.test_mask)[nodes]
    train[nodes] &= is_known(labels)
    y_soft = graph.y_soft if same_labels(y, graph.y).all() else None
    return graph.derive(y=y, y_soft=y_soft, train_mask=train), np.unique(nodes)


def _pairs(graph: Graph, parts: list[Marked], finder: _Nodes) -> np.ndarray:
    found, sources, targets = [np.empty(0, PAIR)], [], []
    for part in parts:
        table, is_real = part.table, part.is_confirmed
        ends = np.stack([finder.of(part, end, f"{end}_kind") for end in ("source", "target")])
        if (loops := ends[0] == ends[1]).any():
            cells = table.columns[table.require("target", "review")]
            raise table.refuse(cells, pl.Series(loops), "an edge joins two different nodes")
        pairs = np.zeros(len(table), PAIR)
        column, is_typed = table.find("directed"), bool(table.find("relation"))
        is_stated = graph.directed and not graph.assumed_direction
        directed = boolean_mask(table, column) if column else is_typed or is_stated
        pairs["is_real"], pairs["directed"] = is_real, directed & graph.directed
        pairs["type"] = _types(graph, table, ends, pairs["directed"])
        hashes = np.stack([hash_ids(graph.node_ids[end]) for end in ends])
        pairs["source"], pairs["target"] = np.where(pairs["directed"], hashes, np.sort(hashes, 0))
        found.append(pairs)
        sources += ends[0].tolist()
        targets += ends[1].tolist()
    pairs, rows = np.unique(np.concatenate(found), return_index=True)
    keys = pairs[["source", "target", "type", "directed"]]
    if len(clashes := rows[1:][keys[1:] == keys[:-1]]):
        first, second = graph.node_ids[[sources[clashes[0]], targets[clashes[0]]]].tolist()
        raise InputError(
            f"review both keeps and removes the edge between {first!r} and {second!r}: "
            "clear one mark"
        )
    return pairs


def _types(graph: Graph, table: Table, ends: np.ndarray, directed: np.ndarray) -> np.ndarray:
    """The hash of each row's type of edge, which must join those kinds of node in the graph."""
    column, relations = table.find("relation"), [one.relation for one in graph.edge_sets]
    names = np.unique([relation.name for relation in relations])
    places = Names(pl.Series(names)).require(table, column, "relation") if column else None
    first, second = np.array(graph.kind_names)[graph.kinds[ends]]
    fits = np.zeros(len(table), bool)
    for source, name, target in relations:
        joins = (first == source) & (second == target)
        joins |= (first == target) & (second == source) & ~directed
        fits |= joins if places is None else joins & (names[places] == name)
    if not fits.all():
        cells = table.columns[column or table.require("source", "review")]
        raise table.refuse(
            cells, pl.Series(~fits), "the graph has no such edges between those kinds"
        )
    return np.full(len(table), ANY_TYPE) if places is None else hash_ids(names)[places]
