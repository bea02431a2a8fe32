"""New rows of the tables that a model was fitted on, read as `read` would with `like=model`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.data.relations import Direction, Edges
from graphdecant.io.encoding.encoding import Encoding
from graphdecant.io.notices import examples
from graphdecant.io.options import Options
from graphdecant.io.tables.cells import text
from graphdecant.io.tables.edges import EdgeTable, EdgeValues, Mentions, edge_tables
from graphdecant.io.tables.given import Sharing
from graphdecant.io.tables.ids import id_array, id_cells, without_float_marks
from graphdecant.io.tables.kinds import Nodes
from graphdecant.io.tables.linking import Rows, as_edges
from graphdecant.io.tables.nodes import node_tables
from graphdecant.io.tables.roles import EDGE_NAMES, ID_NAMES, require_fitted_signs
from graphdecant.io.tables.storage import Arrays, Storage
from graphdecant.io.tables.table import Table
from graphdecant.serving.index import GrowingIndex
from graphdecant.serving.records import with_rows


def read_nodes(
    given: Any, encoding: Encoding | None, graph: Graph, options: Options
) -> Graph | None:
    """Encoded, without labels or edges; None if the tables have no rows."""
    if encoding is None:
        raise InputError(
            "nodes is not an array, but the graph was made from arrays: give rows of x, or a dict "
            'with "x", "node_ids" and "node_type"'
        )
    columns = [own.id for own in encoding.node_roles if own.id] + options.names("id")
    if (given := with_rows(given, "nodes", columns or ID_NAMES, options)) is None:
        return None

    def first_edges() -> Table:
        raise InputError("nodes: name the column of ids with `id`")

    storage, names = Storage(), list(graph.kind_names)
    tables = node_tables(given, Sharing(options, "nodes"), encoding, storage, first_edges)
    kinds = [kind.name for one in tables for kind in one.kinds]
    if len(names) == 1 < len(kinds):
        raise InputError("nodes has several kinds of node, but the graph has one")
    if len(names) > 1 and (others := set(kinds) - set(names)):
        raise InputError(f"nodes has the kind {min(others)!r}; expected {examples(names, 12)}")
    for one in tables:
        one.roles = replace(one.roles, label=None, split=None)
    nodes = Nodes(tables, names)
    if options.feature_file is not None:
        main, path = nodes.main, Path(options.feature_file).expanduser()
        main.table = storage.with_feature_file(main.table, main.ids, path, options.feature_order)
    new = encoding.fitted().encode(nodes.graph(None, storage), nodes.tables_by_kind())
    # Features that come from the edges are taken later, and have yet to look like the fitted ones.
    pairs = zip(encoding.encoders, new.encoding.blank, strict=True)
    blank = [count * (encoder.kind != "structure") for encoder, count in pairs]
    return new.derive(encoding=replace(new.encoding.fitted(), blank=blank))


class EdgeTables:
    """Edge tables whose ends are among the nodes of an `index`."""

    def __init__(
        self, given: Any, encoding: Encoding | None, index: GrowingIndex, options: Options
    ) -> None:
        self.encoding, self.index = encoding, index
        fitted = [own for own in encoding.edge_roles if own.source] if encoding else []
        columns = [str(name) for own in fitted for name in (own.source, own.target)]
        columns += [*EDGE_NAMES, *options.names("source", "target")]
        given = with_rows(given, "edges", columns, options)
        tables = edge_tables(given, Sharing(options, "edges"), fitted, Storage(), [])
        self.tables = [(one, list(one.batches())) for one in tables]

    def unlisted_nodes(self) -> Iterator[tuple[int, np.ndarray]]:
        """The new ids of each kind that has no columns, and whose nodes the edges alone name."""
        encoding, mentions = self.encoding, defaultdict[int, Mentions](Mentions)
        if encoding is None or not encoding.has_structure:
            return
        for one, batches in self.tables:
            for batch, side in ((batch, side) for batch in batches for side in (0, 1)):
                for kind, rows in self._kinds(one, batch, side):
                    name = self.index.names[kind or 0] if encoding.kind_names else None
                    if kind is not None and encoding.parts[name].is_structural:
                        mentions[kind].add(batch, _column(one, side), rows)
        for kind, own in mentions.items():
            ids = own.ids()
            if len(ids := ids.filter(self._find(ids, kind) < 0)):
                yield kind, id_array(ids, own.from_text)

    def edges(self, keeps_direction: bool) -> tuple[Edges, list[Direction]] | None:
        """With rows for ends, and the direction of each type."""
        storage, found = Storage(), []
        for one, batches in self.tables:
            values, parts = EdgeValues(one.roles, one.options, one.types), list[Arrays]()
            for batch in batches:
                sources, targets = (self._ends(one, batch, side) for side in (0, 1))
                parts.append({"sources": sources, "targets": targets} | values.read(batch))
            roles = replace(one.roles, relation=one.given.name or one.roles.relation)
            found.append(Rows(roles, storage.edge_arrays(parts), one.types))
        signs = [replace(rows.roles, signed=rows.is_signed) for rows in found]
        require_fitted_signs(signs, self.encoding.edge_roles if self.encoding else [])
        return as_edges(found, storage, keeps_direction) if found else None

    def _kinds(
        self, one: EdgeTable, batch: Table, side: int
    ) -> Iterator[tuple[int | None, np.ndarray]]:
        """The rows whose end is of each kind; under None if the table does not say."""
        names, every = self.index.names, np.arange(len(batch))
        if len(names) == 1:
            yield 0, every
            return
        stated = (one.given.kinds or one.roles.edge_kinds)[side]
        is_by_row = stated is None and one.roles.source_type
        for name, rows in one.by_kind(batch, side, names) if is_by_row else [(stated, every)]:
            if name is not None and name not in names:
                raise InputError(f"{batch.name} has the kind {name!r}; expected {examples(names)}")
            yield None if name is None else names.index(name), rows

    def _ends(self, one: EdgeTable, batch: Table, side: int) -> np.ndarray:
        cells, found = id_cells(batch, _column(one, side)), np.full(len(batch), -1)
        for kind, rows in self._kinds(one, batch, side):
            for each in range(len(self.index.names)) if kind is None else [kind]:
                own = self._find(cells.gather(rows), each)
                if ((own >= 0) & (found[rows] >= 0)).any():
                    is_twice = pl.Series((own >= 0) & (found[rows] >= 0))
                    raise batch.refuse(cells, is_twice, "two kinds have that id: name the kinds")
                found[rows] = np.maximum(found[rows], own)
        if (found < 0).any():
            problem = "the graph has no such node: add it first, or with these edges"
            raise batch.refuse(cells, pl.Series(found < 0), problem)
        return found

    def _find(self, cells: pl.Series, kind: int) -> np.ndarray:
        """As written, or else without padding and without the marks that floats leave."""
        if cells.dtype.is_integer() and not cells.has_nulls():
            return self.index.find_of_kind(cells.to_numpy(), kind)
        cells, found = cells.cast(pl.String), np.full(len(cells), -1)
        for mend in (lambda own: own, text, lambda own: without_float_marks(text(own))):
            if len(missed := np.flatnonzero(found < 0)):
                ids = mend(cells.gather(missed)).fill_null("").to_numpy().astype(str)
                found[missed] = self.index.find_of_kind(ids, kind)
        return found


def _column(one: EdgeTable, side: int) -> str:
    return str((one.roles.source, one.roles.target)[side])
