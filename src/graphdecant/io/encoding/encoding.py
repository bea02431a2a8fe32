"""The fitted encoders of a table, and how a graph is brought into their columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, zip_longest

import numpy as np
import polars as pl
import scipy.sparse as sp

from graphdecant._ops.adjacency import entry_rows
from graphdecant._utils.errors import InputError
from graphdecant._utils.types import Features, State
from graphdecant.data.graph import Graph
from graphdecant.io.encoding.base import Block, Encoder, Remarks
from graphdecant.io.encoding.discrete import Levels, Words
from graphdecant.io.encoding.numeric import Matrix, Scalar, Vector
from graphdecant.io.encoding.structure import Structure
from graphdecant.io.limits import MAX_LEVELS, require_memory
from graphdecant.io.notices import counted, examples, logger
from graphdecant.io.tables.ids import positions
from graphdecant.io.tables.roles import Roles
from graphdecant.io.tables.table import Table

DENSE_WIDTH = 64
DENSE_SHARE = 0.25
LONG_RUN = 20
CACHED_ROWS = 4096

_ENCODERS = {cls.__name__: cls for cls in (Scalar, Vector, Matrix, Levels, Words, Structure)}


@dataclass(frozen=True, eq=False)
class _Source:
    """The table that a graph was read from, and the ids and features that it gave."""

    table: Table
    ids: np.ndarray
    x: Features


@dataclass(frozen=True, eq=False)
class Encoding:
    """How a table's columns became `x`.

    On a graph it also holds the table, so that a result fitted elsewhere can encode it anew.
    Results and models keep and save the encoders alone. `has_gaps` is false if no cell of the
    graph's table was missing.
    """

    encoders: Sequence[Encoder]
    roles: Roles
    source: _Source | None = field(default=None, repr=False)
    has_gaps: bool = True

    @property
    def columns(self) -> list[str]:
        return [encoder.column for encoder in self.encoders if encoder.column is not None]

    @property
    def can_stand_for_numbers(self) -> bool:
        """Whether the features owe nothing to the table that they were fitted on."""
        return not any(encoder.is_fitted for encoder in self.encoders)

    def describe(self) -> list[str]:
        """A line for each column: what it was taken for and how many features it gives."""
        return _lines(self.encoders, [""] * len(self.encoders))

    def fitted(self) -> Encoding:
        """Without the table."""
        return replace(self, source=None)

    def encode(self, graph: Graph, table: Table) -> Graph:
        """The graph with features from `table`, which has a row for each of its nodes."""
        columns, remarks = self.columns_in(table), [Remarks() for _ in self.encoders]
        jobs = zip(self.encoders, columns, remarks, strict=True)
        x = side_by_side([encoder.encode(table, name, graph, own) for encoder, name, own in jobs])
        source = _Source(replace(table), graph.node_ids, x)  # without what was parsed
        return graph.derive(x=x, encoding=replace(self.reported(table, remarks), source=source))

    def columns_in(self, table: Table) -> list[str]:
        """The table's own name for the column of each encoder; "" if that reads none."""
        absent = [column for column in self.columns if table.find(column) is None]
        if absent:
            raise InputError(
                f"{table.name} lacks {len(absent)} of the columns that the features were fitted "
                f"on: {examples(absent, 12)}"
            )
        return [table.first_of([encoder.column]) or "" for encoder in self.encoders]

    def reported(self, table: Table, remarks: Sequence[Remarks]) -> Encoding:
        """Log what became of each column. Returns the encoding for the graph that holds them."""
        for column, own in zip(self.columns_in(table), remarks, strict=True):
            if own.unseen:
                logger.warning(
                    f"{table.name}: column {column!r} has {counted(len(own.unseen), 'value')}"
                    f"{' or more' * (len(own.unseen) >= MAX_LEVELS)} that the fitted table had "
                    f"not, read as missing: {examples(sorted(own.unseen))}"
                )
        for line in _lines(self.encoders, list(map(str, remarks))):
            logger.info(line)
        return replace(self, has_gaps=any(own.counts["missing"] for own in remarks))

    def conform(self, graph: Graph) -> Graph:
        """The graph with its features in this encoding, whichever it was read with."""
        own: Encoding | None = graph.encoding
        if own is None or list(own.encoders) == list(self.encoders):
            return graph
        source = own.source
        if source is None:
            return self._conform_stored(graph, own)
        if source.ids is graph.node_ids and source.x is graph.x:
            return self.encode(graph, source.table)
        (rows,) = positions(pl.Series(source.ids), pl.Series(graph.node_ids))
        if rows.min() >= 0 and _same(source.x[rows], graph.x):
            return self.encode(graph, source.table.take(rows))
        raise InputError(
            "this graph's ids or features were changed after it was read, so its columns cannot "
            "be matched to the fitted ones: read it with like=result"
        )

    def _conform_stored(self, graph: Graph, own: Encoding) -> Graph:
        """A stored graph has no table to encode anew, but its features may be the fitted ones."""

        def effect(encoder: Encoder | None) -> Encoder | None:
            if isinstance(encoder, Scalar) and not own.has_gaps:
                return replace(encoder, median=0.0)
            return encoder

        for found, fitted in zip_longest(own.encoders, self.encoders):
            if effect(found) != effect(fitted):
                name = (fitted or found).column or (fitted or found).kind
                raise InputError(
                    f"this stored graph's features are not encoded as the fitted ones were, first "
                    f"in {name!r}: convert its data again with --like MODEL (like=model in Python)"
                )
        return graph.derive(encoding=replace(self.fitted(), has_gaps=own.has_gaps))

    def state(self) -> State:
        encoders = [[type(encoder).__name__, vars(encoder)] for encoder in self.encoders]
        return {"encoders": encoders, "roles": vars(self.roles)}

    @classmethod
    def from_state(cls, state: State) -> Encoding:
        encoders = [_ENCODERS[name](**fields) for name, fields in state["encoders"]]
        return cls(encoders, Roles(**state["roles"]))


def with_structure(graph: Graph, like: Encoding | None) -> Graph:
    """The graph with structural features in place of its own."""
    table = Table(pl.DataFrame({"id": graph.node_ids}), "the graph")
    return (like or Encoding([Structure.fit(graph.node_ids)], Roles())).encode(graph, table)


def _same(first: Features, second: Features) -> bool:
    return first.shape == second.shape and not (first != second).sum()


def is_sparse(entries: int, rows: int, width: int) -> bool:
    return width > DENSE_WIDTH and entries < DENSE_SHARE * rows * width


def count_entries(block: Block) -> int:
    return int(np.count_nonzero(block != 0)) if isinstance(block, np.ndarray) else block.nnz


def side_by_side(blocks: Sequence[Block], sparse: bool | None = None) -> Features:
    """The blocks as one matrix; by default a sparse one if they have few entries."""
    rows, width = blocks[0].shape[0], sum(block.shape[1] for block in blocks)
    if is_sparse(sum(map(count_entries, blocks)), rows, width) if sparse is None else sparse:
        runs = [list(run) for _, run in groupby(blocks, sp.issparse)]
        parts = [
            sp.csr_array(part)
            for run in runs
            for part in (run if sp.issparse(run[0]) else [np.hstack(run)])
        ]
        return sp.hstack(parts, format="csr", dtype=np.float32)
    require_memory(4 * rows * width, f"{rows:,} nodes × {width:,} dense features")
    if len(blocks) == 1 and isinstance(blocks[0], np.ndarray):
        return np.ascontiguousarray(blocks[0])
    x = np.zeros((rows, width), np.float32)
    ends = np.cumsum([0, *(block.shape[1] for block in blocks)])
    placed = list(zip(blocks, ends, ends[1:], strict=False))
    for start in range(0, rows, CACHED_ROWS):
        for block, first, last in placed:
            if isinstance(block, np.ndarray):
                x[start : start + CACHED_ROWS, first:last] = block[start : start + CACHED_ROWS]
    for block, first, _ in placed:
        if not isinstance(block, np.ndarray):
            x[entry_rows(block), block.indices + first] = block.data
    return x


def _lines(encoders: Sequence[Encoder], remarks: Sequence[str]) -> list[str]:
    """One line a column, or one for a long run of like columns."""
    lines = []
    pairs = zip(encoders, remarks, strict=True)
    for (summary, remark), group in groupby(pairs, lambda pair: (pair[0].summary(), pair[1])):
        run = [encoder for encoder, _ in group]
        for part in [run] if len(run) > LONG_RUN else [[encoder] for encoder in run]:
            name = part[0].column or part[0].kind
            if len(part) > 1:
                name += f" to {part[-1].column} ({len(part):,} columns)"
            width = sum(encoder.width for encoder in part)
            what = ", ".join(filter(None, (summary, remark)))
            lines.append(f"{name}: {what} -> {counted(width, 'feature')}")
    return lines
