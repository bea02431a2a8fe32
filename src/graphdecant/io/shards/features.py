"""A node table's features, encoded and written a batch of rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse as sp

from graphdecant._blockwise.files import mapped
from graphdecant._ops.adjacency import row_slice
from graphdecant._ops.blocks import row_blocks
from graphdecant._utils.errors import InputError
from graphdecant._utils.types import Features
from graphdecant.data.graph import Graph
from graphdecant.data.kinds import feature_blocks
from graphdecant.io.encoding.base import Block, Remarks
from graphdecant.io.encoding.encoding import Encoding
from graphdecant.io.encoding.matrices import by_kind, count_entries, is_sparse, side_by_side
from graphdecant.io.encoding.numeric import Scalar
from graphdecant.io.files import reading
from graphdecant.io.npy import GrowingArray
from graphdecant.io.shards.nodes import ShardedTable
from graphdecant.io.stored import Entries, open_features
from graphdecant.io.tables.side_files import file_rows
from graphdecant.progress import track


@dataclass(frozen=True)
class FeatureFile:
    """A mapped .npy matrix, whose rows are put in the nodes' order and checked as they are read."""

    path: Path
    matrix: np.ndarray
    rows: np.ndarray | slice

    @classmethod
    def open(cls, path: Path, ids: pl.Series, order: str | None) -> "FeatureFile":
        with reading(path, "an npy file"):
            matrix = mapped(path)
        if matrix.ndim != 2 or 0 in matrix.shape or matrix.dtype.kind not in "biuf":
            raise InputError(
                f"{path} must hold nodes × features real numbers; "
                f"got shape {matrix.shape} of {matrix.dtype}"
            )
        return cls(path, matrix, file_rows(ids, len(matrix), path, order))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape

    def of_rows(self, nodes: np.ndarray) -> "FeatureFile":
        return replace(self, rows=nodes if isinstance(self.rows, slice) else self.rows[nodes])

    def __getitem__(self, block: slice) -> np.ndarray:
        rows = block if isinstance(self.rows, slice) else self.rows[block]
        with np.errstate(over="ignore"):
            x = self.matrix[rows].astype(np.float32, copy=False)
        if not np.isfinite(x).all():
            row, column = divmod(int(np.argmin(np.isfinite(x))), x.shape[1])
            number = block.start + row if isinstance(rows, slice) else rows[row]
            value = "NaN" if np.isnan(x[row, column]) else f"{x[row, column]} (as float32)"
            raise InputError(
                f"{self.path}: x has {value} at row {number}, column {column}; "
                "features must be finite"
            )
        return x


def write_features(
    nodes: ShardedTable, encoding: Encoding, graph: Graph, folder: Path, work: Path
) -> tuple[Entries, Encoding]:
    """Write `x`, dense or sparse as `read` would have it. Also returns the graph's encoding."""
    remarks = [Remarks() for _ in encoding.encoders]
    width = encoding.width
    writer: _Writer | None = None
    for blocks in _encoded(nodes, encoding, graph, remarks, work):
        count, entries = blocks[0].shape[0], sum(map(count_entries, blocks))
        writer = writer or _Writer(folder, width, is_sparse(entries, count, width), len(nodes))
        # One batch of a few category columns may be a very wide matrix.
        step = count if writer.sparse else max(nodes.batch_bytes // (4 * width), 1)
        for start in range(0, count, step):
            rows = blocks if step >= count else [block[start : start + step] for block in blocks]
            writer.append(side_by_side(rows, writer.sparse))
        writer.entries += entries
    assert writer is not None
    if writer.sparse != is_sparse(writer.entries, len(nodes), width):
        writer = writer.in_other_form()
    return writer.finish(), encoding.reported(nodes, remarks)


def write_kinds(blocks: list[Features], kinds: np.ndarray, folder: Path) -> Entries:
    """Write `x` from the features of each kind."""
    width, done = sum(block.shape[1] for block in blocks), np.zeros(len(blocks), int)
    entries = sum(count_entries(block[rows]) for block in blocks for rows in feature_blocks(block))
    writer = _Writer(folder, width, is_sparse(entries, len(kinds), width), len(kinds))
    for rows in row_blocks(len(kinds), entries // len(kinds) + 8 if writer.sparse else width):
        ends = done + np.bincount(kinds[rows], minlength=len(blocks))
        parts = [block[a:b] for block, a, b in zip(blocks, done, ends, strict=True)]
        writer.append(by_kind(parts, kinds[rows], writer.sparse))
        done = ends
    return writer.finish()


def _encoded(
    nodes: ShardedTable, encoding: Encoding, graph: Graph, remarks: list[Remarks], work: Path
) -> Iterator[list[Block]]:
    """The blocks of all encoders, for one batch of rows after another."""
    jobs = list(zip(encoding.encoders, encoding.columns_in(nodes), remarks, strict=True))
    ready = {}
    for number, (encoder, column, own) in enumerate(track(jobs, "Parsing numbers")):
        # Whether "1.234" is above a thousand may show only in a cell of another batch.
        if isinstance(encoder, Scalar) and nodes.dtypes[column] in (pl.String, pl.Categorical):
            file = GrowingArray(work / f"column-{number}.npy", np.float32, (encoder.width,))
            file.append(encoder.encode(nodes, column, graph, own))
            file.finish(durably=False)
            ready[number] = file.path
    columns = [job[1] for number, job in enumerate(jobs) if job[1] and number not in ready]
    width = sum(encoder.width for encoder in encoding.encoders if not encoder.column)
    step = max(nodes.batch_bytes // (8 * (width + len(ready) + 1)), 1)
    parsed = {number: mapped(path) for number, path in ready.items()}
    for first, batch in nodes.batches(columns or nodes.frame.columns[:1]):
        for start in range(0, len(batch), step):
            part = batch if len(batch) <= step else batch.take(slice(start, start + step))
            block = slice(first + start, first + start + len(part))
            if nodes.matrix is not None:
                part = replace(part, matrix=nodes.matrix[block])
            yield [
                parsed[number][block]
                if number in parsed
                else encoder.encode(part, name, graph, own)
                for number, (encoder, name, own) in enumerate(jobs)
            ]


class _Writer:
    """The files of `x`, in one form or the other."""

    def __init__(self, folder: Path, width: int, sparse: bool, num_nodes: int) -> None:
        self.folder, self.width, self.sparse, self.num_nodes = folder, width, sparse, num_nodes
        self.entries = 0
        if sparse:
            dtypes = {"x_data": np.float32, "x_indices": np.int32, "x_indptr": np.int64}
            self.files = {
                name: GrowingArray(folder / f"{name}.npy", dtypes[name]) for name in dtypes
            }
            self.files["x_indptr"].append(np.zeros(1))
        else:
            self.files = {"x": GrowingArray(folder / "x.npy", np.float32, (width,))}

    def append(self, x: Features) -> None:
        if isinstance(x, np.ndarray):
            self.files["x"].append(x)
        else:
            self.files["x_indptr"].append(x.indptr[1:] + np.int64(self.files["x_data"].length))
            self.files["x_data"].append(x.data)
            self.files["x_indices"].append(x.indices)

    def finish(self) -> Entries:
        if self.sparse:  # SciPy would copy indices of two types into one
            index_type = sp.get_index_dtype(maxval=self.files["x_data"].length)
            for name in ("x_indices", "x_indptr"):
                self.files[name] = _retyped(self.files[name], index_type)
        return {name: file.finish() for name, file in self.files.items()}

    def in_other_form(self) -> "_Writer":
        """For a table whose first rows were not typical."""
        other = _Writer(self.folder, self.width, not self.sparse, self.num_nodes)
        self._copy_to(other)  # in a call of its own, as Windows cannot delete a mapped file
        for file in self.files.values():
            file.path.unlink()
        return other

    def _copy_to(self, other: "_Writer") -> None:
        x = open_features(self.folder, self.finish(), (self.num_nodes, self.width))
        for block in row_blocks(*x.shape):
            is_dense = isinstance(x, np.ndarray)
            other.append(sp.csr_array(x[block]) if is_dense else row_slice(x, block).toarray())


def _retyped(file: GrowingArray, dtype: type) -> GrowingArray:
    if file.dtype == dtype:
        return file
    file.finish(durably=False)
    old = file.path.replace(file.path.with_name(f"old_{file.path.name}"))
    other = GrowingArray(file.path, dtype)
    other.append(mapped(old))
    old.unlink()
    return other
