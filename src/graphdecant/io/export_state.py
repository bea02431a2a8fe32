"""What exported tables and GraphML cannot say of a graph, and how reading gets it back."""

from __future__ import annotations

import base64
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant._utils.types import State
from graphdecant.data import checks, provenance
from graphdecant.data.graph import Graph
from graphdecant.data.labels import soft_labels
from graphdecant.data.layout import Layout
from graphdecant.io.decant import dumps, loads
from graphdecant.io.encoding.encoding import Encoding
from graphdecant.io.encoding.numeric import Scalar, Vector
from graphdecant.io.encoding.record import with_encoding
from graphdecant.io.tables.numbers import numbers
from graphdecant.io.tables.roles import Roles
from graphdecant.io.tables.table import Table
from graphdecant.preprocessing.edge_weights import is_unweighted

SUFFIX = ".graphdecant"
_OWN_ROLES: tuple[str, ...] = (
    "repeated_edges",
    "directed",
    "oriented",
    "relation",
    "edge_bins",
    "bins",
)
_OWN_ROLES += ("edge_type", "edge_time", "node_time", "signed")


@dataclass(frozen=True)
class ExportState:
    """The content of STEM.SUFFIX.graphdecant, or of a GraphML file's attribute `graphdecant`.

    Attributes:
        roles: the fields of a `Roles`, for the columns as they were written.
        features: a column for each feature, or the length of the list `x` that holds them all.
            None if the table has the user's own columns.
        y_soft: a column for each of the `classes`, or none.
        size: the node table's bytes, which show whether it was edited.
        relations: the graph's `Layout`, as text.
    """

    roles: State
    features: list[str] | int | None
    y_soft: list[str]
    classes: np.ndarray
    class_names: np.ndarray | None
    has_text_ids: bool
    provenance: np.ndarray | None
    size: int = 0
    task: str = "classification"
    relations: str | None = None

    @classmethod
    def of(
        cls, graph: Graph, roles: Roles, features: list[str] | int | None, y_soft: list[str]
    ) -> ExportState:
        has_text_ids, packed = graph.node_ids.dtype.kind == "U", provenance.pack(graph)
        classes = graph.classes(), graph.class_names
        found = Layout.of(graph)
        fields = vars(roles), features, y_soft, *classes, has_text_ids, packed
        return cls(*fields, task=graph.task, relations=found.to_text() if found else None)

    def to_bytes(self) -> bytes:
        return dumps("export", vars(self))

    def to_text(self) -> str:
        return base64.b64encode(self.to_bytes()).decode()

    @classmethod
    def find(cls, nodes: Any) -> ExportState | None:
        """The state of a node table or a NetworkX graph; None unless `export` wrote it."""
        nodes = nodes[0] if isinstance(nodes, list | tuple) and len(nodes) == 1 else nodes
        if type(nodes).__module__.startswith("networkx"):
            text = nodes.graph.get(provenance.KEY)
            return None if text is None else cls(**loads(base64.b64decode(text))[1])
        if not isinstance(nodes, str | os.PathLike):
            return None
        table = Path(nodes).expanduser()
        stem, found, suffix = table.name.rpartition(".nodes.")
        path = table.parent / f"{stem}.{suffix}{SUFFIX}"
        if not (found and table.is_file() and path.is_file()):
            return None
        state = cls(**loads(path.read_bytes(), str(path))[1])
        # The user's own columns, once edited, are a table like any other.
        return None if state.features is None and state.size != table.stat().st_size else state

    def layout(self, like: Encoding | None) -> Encoding:
        """The encoding to read the tables with, given the one that was asked for."""
        encoders: Any
        if isinstance(self.features, int):
            encoders = [Vector("x", "vector", self.features, False)]
        elif self.features is not None:
            encoders = [Scalar(name, "number", 0, 0, 0, False, ".") for name in self.features]
        else:
            assert self.provenance is not None
            record = provenance.parse(self.provenance)[1]["encoding"]
            encoders = (like or Encoding.from_state(loads(record)[1])).encoders
        return Encoding(encoders, Roles(**self.roles), is_export=True)

    def restore(self, graph: Graph, nodes: Table) -> Graph:
        """The graph that was exported, from the one that `layout` gave."""
        if found := Layout.from_text(self.relations):
            graph = found.restore(graph)
        if (column := self.roles.get("node_time", "")) in nodes.dtypes:
            graph = graph.derive(node_time=numbers(nodes, column).cast(pl.Float64).to_numpy())
        as_read, ids = graph.encoding, graph.node_ids
        if self.has_text_ids != (ids.dtype.kind == "U"):
            cast = pl.Series(ids).cast(pl.String if self.has_text_ids else pl.Int64, strict=False)
            if not cast.has_nulls():
                graph = graph.derive(node_ids=checks.node_ids(cast.to_numpy(), len(ids)))
        label = as_read.roles.label
        if isinstance(label, str) and label == self.roles["label"] and graph.task == self.task:
            graph = self._with_labels(graph, nodes, nodes.columns[label])
        if self.provenance is not None:
            graph = with_encoding(provenance.unpack(self.provenance, graph))
        if self.features is None or not (graph.encoding or graph.is_scaled):
            roles = replace(as_read.roles, unknown_labels=None) if self.features else as_read.roles
            if graph.encoding:  # what is fitted on this graph will read the user's tables
                own = graph.encoding.roles
                weight = own.weight or (None if is_unweighted(graph) else roles.weight)
                roles = replace(roles, weight=weight, **{n: getattr(own, n) for n in _OWN_ROLES})
            elif graph.assumed_direction:
                names = [one.relation.name for one in graph.edge_sets if one.directed is None]
                roles = replace(roles, directed=None, oriented=names)
            return graph.derive(encoding=replace(as_read, roles=roles, is_export=False))
        return graph

    def _with_labels(self, graph: Graph, nodes: Table, cells: pl.Series) -> Graph:
        """Classes named "NA" or "1" are what they were, and in their order."""
        if self.task == "multilabel" and graph.num_classes == len(self.classes):
            graph = graph.derive(class_names=self.class_names)
        elif self.task == "classification" and self.class_names is not None:
            names = pl.Enum(self.class_names.astype(str).tolist())
            codes = cells.cast(pl.String).cast(names, strict=False).to_physical()
            if codes.null_count() == cells.null_count():
                y = codes.cast(pl.Int64).fill_null(-1).to_numpy()
                graph = graph.derive(y=y, class_names=self.class_names)
        if not self.y_soft or not all(name in nodes.dtypes for name in self.y_soft):
            return graph
        places = {str(name): place for place, name in enumerate(self.classes.tolist())}
        present = [places.get(str(name)) for name in graph.classes().tolist()]
        if None in present:
            raise InputError(f"{nodes.name} has new labels: remove its y_soft columns")
        columns = [nodes.columns[name].cast(pl.Float32, strict=False) for name in self.y_soft]
        if self.task == "multilabel":
            return graph.derive(y_soft=soft_labels(np.column_stack(columns), graph.y, self.classes))
        soft = checks.soft_labels(
            np.column_stack(columns), graph.num_nodes, np.arange(len(places)), graph.labelled
        )
        assert soft is not None
        return graph.derive(y_soft=checks.among_classes(soft, np.array(present)))
