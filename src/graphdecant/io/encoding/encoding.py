"""The fitted encoders of a table, and how a graph is brought into their columns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby

import numpy as np
import polars as pl
import scipy.sparse as sp

from graphdecant._blockwise.run import map_blocks, map_csr_blocks
from graphdecant._ops.adjacency import entry_rows, matrix_blocks, row_slice
from graphdecant._ops.blocks import row_blocks
from graphdecant._utils.errors import InputError
from graphdecant._utils.types import Features, State
from graphdecant.data.graph import MASKS, Graph, same_values
from graphdecant.io.decant import dumps
from graphdecant.io.encoding.base import Block, Encoder, Remarks
from graphdecant.io.encoding.discrete import Levels, Words
from graphdecant.io.encoding.numeric import Matrix, Scalar, Vector
from graphdecant.io.encoding.structure import Structure
from graphdecant.io.limits import MAX_LEVELS, require_memory
from graphdecant.io.notices import counted, examples, logger
from graphdecant.io.tables.ids import positions
from graphdecant.io.tables.roles import Roles
from graphdecant.io.tables.table import Table, plain_name
from graphdecant.preprocessing.shift import ENOUGH, FEW, Column, Shift

DENSE_WIDTH = 64
DENSE_SHARE = 0.25
LONG_RUN = 20
CACHED_ROWS = 4096
SCALED_COLUMN = "graphdecant_scaled"
"""Marks an exported table whose values are scaled, should it be parted from its state file."""

_BLANKS = ("missing", "with no known word", "with no path to a known node")
_ENCODERS = {cls.__name__: cls for cls in (Scalar, Vector, Matrix, Levels, Words, Structure)}


@dataclass(frozen=True, eq=False)
class Source:
    """The table that a graph was read from, and the nodes that it gave, without their edges."""

    table: Table
    nodes: Graph


@dataclass(frozen=True, eq=False)
class Encoding:
    """How a table's columns became `x`.

    Attributes:
        source: on a graph, its table, so that a result fitted elsewhere can encode it anew.
        has_gaps: False if no cell of the table was missing.
        rows, blank: the table's length, and for each encoder the rows that gave it nothing.
        is_export: whether it reads a table whose state file is at hand.
        edge_rows: on a graph, reads its edge table again, if that has columns that were not used.
    """

    encoders: Sequence[Encoder]
    roles: Roles
    source: Source | None = field(default=None, repr=False)
    has_gaps: bool = True
    rows: int = 0
    blank: Sequence[int] = ()
    is_export: bool = False
    edge_rows: Iterable[Table] | None = field(default=None, repr=False)

    @property
    def columns(self) -> list[str]:
        return [encoder.column for encoder in self.encoders if encoder.column is not None]

    @property
    def can_stand_for_numbers(self) -> bool:
        """Whether the features owe nothing to the table that they were fitted on."""
        return not any(encoder.is_fitted for encoder in self.encoders)

    @property
    def is_structural(self) -> bool:
        return isinstance(self.encoders[0], Structure)

    def describe(self) -> list[str]:
        """A line for each column: what it was taken for and how many features it gives."""
        return _lines(self.encoders, [""] * len(self.encoders))

    def fitted(self) -> Encoding:
        """Without the tables."""
        return replace(self, source=None, edge_rows=None)

    def encode(self, graph: Graph, table: Table) -> Graph:
        """The graph with features from `table`, which has a row for each of its nodes."""
        columns, remarks = self.columns_in(table), [Remarks() for _ in self.encoders]
        jobs = zip(self.encoders, columns, remarks, strict=True)
        x = side_by_side([encoder.encode(table, name, graph, own) for encoder, name, own in jobs])
        nodes = graph.derive(x=x, adjacency=None, encoding=None)
        source = Source(replace(table), nodes)  # the copy is without what was parsed
        return graph.derive(x=x, encoding=replace(self.reported(table, remarks), source=source))

    def columns_in(self, table: Table) -> list[str]:
        """The table's own name for the column of each encoder; "" if that reads none."""
        if (
            SCALED_COLUMN in table.dtypes
            and not self.is_export
            and SCALED_COLUMN not in self.columns
        ):
            raise InputError(
                f"{table.name} was exported with scaled features, as its column {SCALED_COLUMN!r} "
                "says: read it by its path, with the .graphdecant file that was written beside it"
            )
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
        has_gaps = any(own.counts["missing"] for own in remarks)
        blank = [0 if own.unseen else sum(int(own.counts[k]) for k in _BLANKS) for own in remarks]
        return replace(self, has_gaps=has_gaps, rows=len(table), blank=blank)

    def source_of(self, graph: Graph) -> Source | None:
        """The rows of `graph`'s nodes; None if there is no table, or the nodes were changed."""
        if self.source is None:
            return None
        nodes = self.source.nodes
        if nodes.node_ids is graph.node_ids:
            return self.source if same_values(nodes.x, graph.x) else None
        (rows,) = positions(pl.Series(nodes.node_ids), pl.Series(graph.node_ids))
        if rows.min() < 0 or not same_values(nodes.x[rows], graph.x):
            return None
        fields = {name: getattr(nodes, name)[rows] for name in ("y", "node_ids", *MASKS)}
        return Source(self.source.table.take(rows), nodes.derive(x=graph.x, **fields))

    def follow_edges(self, graph: Graph) -> Graph:
        """`graph`, which has this encoding, with any structural features taken from its edges."""
        structure = self.encoders[0]
        if not isinstance(structure, Structure) or graph.is_scaled:
            return graph
        is_anchored = structure.is_anchored(graph.node_ids)
        return (self if is_anchored else self.anchored_in(graph.node_ids))._encode_structure(graph)

    def anchored_in(self, ids: np.ndarray) -> Encoding:
        """This encoding, with any structural features anchored in those nodes."""
        return replace(self, encoders=[Structure.fit(ids)]) if self.is_structural else self

    def _encode_structure(self, graph: Graph) -> Graph:
        source = graph.encoding and graph.encoding.source_of(graph)
        if source is None:
            return with_structure(graph, self)
        as_read = source.nodes.derive(adjacency=graph.adjacency)
        encoded = self.encode(as_read, source.table)
        return graph.derive(x=encoded.x, encoding=encoded.encoding)

    def conform(self, graph: Graph) -> Graph:
        """The graph with its features in this encoding, whichever it was read with."""
        own: Encoding | None = graph.encoding
        if own is None or graph.is_scaled or list(own.encoders) == list(self.encoders):
            return graph
        if source := own.source_of(graph):
            return self.encode(graph, source.table)
        if self.is_structural and own.is_structural:
            return self._encode_structure(graph)
        if own.source is None:
            return self._rearranged(graph, own)
        raise InputError(
            "this graph's ids or features were changed after it was read, so its columns cannot "
            "be matched to the fitted ones: read it with `like=result`"
        )

    def _rearranged(self, graph: Graph, own: Encoding) -> Graph:
        """A graph without its table may still have the fitted features, in any order."""

        def effect(encoder: Encoder) -> Encoder:
            encoder = replace(encoder, column=encoder.column and plain_name(encoder.column))
            if isinstance(encoder, Scalar):
                return replace(encoder, decimal=None, median=encoder.median * own.has_gaps)
            return encoder

        found = list(map(effect, own.encoders))
        places = {encoder.column: place for place, encoder in enumerate(found)}
        chosen = [places.get(effect(encoder).column, 0) for encoder in self.encoders]
        for place, fitted in zip(chosen, self.encoders, strict=True):
            if found[place] != effect(fitted):
                raise InputError(
                    "this graph's features are not encoded as the fitted ones were, first in "
                    f"{fitted.column or fitted.kind!r}, and it no longer has its table: read or "
                    "convert the table again with `like=model`"
                )
        x, starts = graph.x, own._starts()
        if chosen != list(range(len(found))):
            x = _columns(x, np.concatenate([np.arange(*starts[k : k + 2]) for k in chosen]))
        blank = [own.blank[place] for place in chosen if own.blank]
        encoding = replace(own, encoders=self.encoders, blank=blank)
        return graph.derive(x=x, encoding=encoding)

    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *(encoder.width for encoder in self.encoders)])

    def feature_names(self) -> list[str]:
        """The features' names after their columns; x0, x1, ... for those that have none."""
        names: list[str] = []
        for encoder in self.encoders:
            numbered = (f"x{len(names) + place}" for place in range(encoder.width))
            names += list(numbered) if encoder.column is None else encoder.feature_names()
        return names

    def features(self, places: np.ndarray) -> list[Column]:
        """What the features at those places stand for."""
        starts, found = self._starts(), []
        for place, owner in zip(places, starts.searchsorted(places, "right") - 1, strict=True):
            encoder, position = self.encoders[owner], place - starts[owner]
            name = f"column {encoder.column!r}" if encoder.column else f"the {encoder.kind}"
            if isinstance(encoder, Scalar) and not position:
                found.append(Column(name, encoder.offset, encoder.unit, "date" in encoder.kind))
            else:
                found.append(Column(f"feature {position} of {name}"))
        return found

    def shifts(self, new: Encoding) -> Iterator[Shift]:
        """The columns that are blank in the table of `new`, and were not in this one."""
        for encoder, before, now in zip(self.encoders, self.blank, new.blank, strict=False):
            share = before / self.rows
            if isinstance(encoder, Structure) and now:
                problem = "the features are positions among the fitted graph's nodes"
                yield Shift(True, f"{problem}, and this graph has hardly any of their ids")
            elif now >= FEW and now / new.rows > share + 0.3:
                # The blank rows may be one kind of node, if the fitted table had as many.
                is_gross = now == new.rows >= ENOUGH and (share < 0.02 or now > 1.2 * before)
                found = f"blank in {now:,} of {new.rows:,} rows, against {share:.0%}"
                yield Shift(is_gross, f"column {encoder.column!r} is {found} when fitted")

    @cached_property
    def record(self) -> bytes:
        """The state as a graph's provenance holds it."""
        return dumps("encoding", self.state())

    def state(self) -> State:
        encoders = [[type(encoder).__name__, vars(encoder)] for encoder in self.encoders]
        counts = {"has_gaps": self.has_gaps, "rows": self.rows, "blank": list(self.blank)}
        return {"encoders": encoders, "roles": vars(self.roles)} | counts

    @classmethod
    def from_state(cls, state: State) -> Encoding:
        encoders = [_ENCODERS[name](**fields) for name, fields in state["encoders"]]
        counts = {name: state[name] for name in ("has_gaps", "rows", "blank") if name in state}
        return cls(encoders, Roles(**state["roles"]), **counts)


def with_structure(graph: Graph, like: Encoding | None) -> Graph:
    """The graph with structural features in place of its own."""
    table = Table(pl.DataFrame({"id": graph.node_ids}), "the graph")
    encoders = like.encoders if like else [Structure.fit(graph.node_ids)]
    return Encoding(encoders, Roles()).encode(graph, table)


def _columns(x: Features, columns: np.ndarray) -> Features:
    if isinstance(x, np.ndarray):
        return map_blocks(lambda block: x[block].take(columns, 1), row_blocks(*x.shape))
    return map_csr_blocks(lambda b: row_slice(x, b)[:, columns].sorted_indices(), matrix_blocks(x))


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
