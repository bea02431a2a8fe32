"""A stored graph from a node table and an edge table, neither of which is ever whole in memory."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl

from graphdecant._blockwise.files import mapped
from graphdecant._blockwise.workspace import Memory, Workspace, parse_bytes, using
from graphdecant._ops.adjacency import undirected
from graphdecant._utils.errors import InputError
from graphdecant._utils.version import __version__
from graphdecant.data.graph import MASKS
from graphdecant.io.encoding.structure import BYTES_A_NODE, Structure
from graphdecant.io.folder import Draft
from graphdecant.io.notices import logger, note_direction, recording
from graphdecant.io.npy import GrowingArray
from graphdecant.io.shards.batches import parquet_batches, parquet_pieces, text_batches
from graphdecant.io.shards.features import FeatureFile, write_features
from graphdecant.io.shards.nodes import ShardedTable
from graphdecant.io.shards.paths import Shard, are_paths, find_shards
from graphdecant.io.stored import Entries, are_intact, open_matrix, write_arrays, write_manifest
from graphdecant.io.tables.assemble import Request, labelled, report
from graphdecant.io.tables.edges import EdgeArrays, edge_arrays
from graphdecant.io.tables.ids import BLOCK, id_blocks
from graphdecant.io.tables.load import checked_nodes, edge_heading, load, node_heading
from graphdecant.io.tables.side_files import with_feature_file
from graphdecant.io.tables.table import Table

BATCH_BYTES = 1 << 24
"""Larger batches are no faster."""
BATCHES_IN_BUDGET = 64
VECTOR_BYTES = 250
"""What a node takes in memory: its id, its slots in the index of ids, its label and one cell."""


class _Edges:
    """The edge table, which can be gone through more than once."""

    def __init__(self, given: Any, request: Request, ids: pl.Series | None, size: int) -> None:
        self.given, self.dialect, self.size = given, request.dialect, size
        self.name, self.shards = find_shards(given, "edges") if are_paths(given) else ("edges", [])
        self.heading = edge_heading(self.name, self.dialect, request.edge_names(), ids)
        self.rows = 0

    def __iter__(self) -> Iterator[Table]:
        if not self.shards:
            batches = iter([load(self.given, "edges", self.dialect, self.heading)])
        elif self.shards[0].is_parquet:
            pieces = parquet_pieces(self.shards, "edges")
            batches = parquet_batches(pieces, self.dialect.decimal, self.size)
        else:
            batches = text_batches(self.shards, "edges", self.dialect, self.heading, self.size)
        self.rows, empty = 0, None
        for batch in batches:
            self.rows += len(batch)
            if len(batch):
                yield batch
            else:
                empty = batch
        if not self.rows and empty is not None:
            yield empty


def build(node_input: Any, edge_input: Any, request: Request, draft: Draft, memory: Memory) -> None:
    """Fill the draft's `new` folder. Each step is `read_tables`'s, on a column or on a batch."""
    budget = np.inf if memory is None else parse_bytes(memory)
    size = int(min(BATCH_BYTES, budget / BATCHES_IN_BUDGET))
    nodes, ids = None, None
    node_shards: list[Shard] = []
    if node_input is not None:
        nodes, node_shards = _node_table(node_input, request, draft.work, size)
        _require_budget(memory, len(nodes))
        ids = request.node_ids(nodes)
    edges = _Edges(edge_input, request, ids, size)
    batches = iter(edges)
    top = next(batches)
    ends, weight = request.edge_roles(top, ids)
    if nodes is None or ids is None:
        found, ids = request.nodes_in(top, chain([top], batches), ends)
        nodes, batches = ShardedTable.spilled(edges.name, [found], draft.work, size), iter(edges)
        _require_budget(memory, len(nodes))
    else:
        batches = chain([top], batches)
    graph, used, taken = labelled(nodes, ids, request)
    used = replace(used, source=ends[0], target=ends[1], weight=weight)
    nodes = _with_feature_file(nodes, ids, request)

    are_files = bool(edges.shards) and (node_input is None or bool(node_shards))
    options = (ids.name, ends, weight, top.frame.columns, request.dialect, request.drop_unknown)
    inputs = _identity([*node_shards, *edges.shards], options)
    if are_files and (stage := draft.finished(inputs)) and are_intact(draft.new, stage["entries"]):
        logger.info("the edges were sorted by an interrupted run, and are not read again")
        for warning in stage["warnings"]:
            logger.warning(warning)
    else:
        draft.clear()
        arrays = edge_arrays(batches, ends, weight, nodes, ids, request.drop_unknown)
        with recording() as warnings:
            stage = _write_adjacency(arrays, len(ids), weight is not None, draft)
        stage |= {"rows": edges.rows, "warnings": warnings}
        if are_files:
            draft.keep(inputs, stage)
    del batches
    entries = stage["entries"] | _write_ids(ids, bool(nodes.separator), draft.new)
    entries |= write_arrays(draft.new, {name: getattr(graph, name) for name in ("y", *MASKS)})
    graph = graph.derive(
        adjacency=open_matrix(draft.new, "adjacency", entries, (len(ids), len(ids))),
        node_ids=mapped(draft.new / "node_ids.npy"),
        self_loops=stage["self_loops"],
    )
    del ids
    report(graph, used, top.frame.columns, stage["rows"])

    encoding = request.encoding(nodes, graph, used, taken)
    if isinstance(encoding.encoders[0], Structure):
        if BYTES_A_NODE * len(nodes) > budget:
            raise InputError(
                f"memory is {memory!r}, but the graph has no features, and structural ones take "
                f"{BYTES_A_NODE * len(nodes) / 2**30:,.2f} GiB to compute"
            )
        encoded = encoding.encode(graph, nodes)
        written, encoding = write_arrays(draft.new, {"x": encoded.x}), encoded.encoding
    else:
        written, encoding = write_features(nodes, encoding, graph, draft)
    shape = (len(nodes), sum(encoder.width for encoder in encoding.encoders))
    graph = graph.derive(x=np.broadcast_to(np.float32(0), shape), encoding=encoding)
    write_manifest(draft.new, entries | written, graph)
    for file in draft.new.glob("*.npy"):  # an interrupted run may have begun `x` in another form
        if file.stem not in entries | written:
            file.unlink()


def _node_table(
    given: Any, request: Request, work: Path, size: int
) -> tuple[ShardedTable, list[Shard]]:
    dialect, heading = request.dialect, node_heading(request.dialect, request.node_names())
    name, shards = find_shards(given, "nodes") if are_paths(given) else ("nodes", [])
    if not shards:
        nodes = ShardedTable.spilled(name, [load(given, name, dialect, heading)], work, size)
    elif shards[0].is_parquet:
        nodes = ShardedTable.of_parquet(
            name, parquet_pieces(shards, "nodes"), dialect.decimal, size
        )
    else:
        batches = text_batches(shards, "nodes", dialect, heading, size)
        nodes = ShardedTable.spilled(name, batches, work, size)
    checked_nodes(nodes)
    return nodes, shards


def _require_budget(memory: Memory, count: int) -> None:
    if memory is not None and parse_bytes(memory) < VECTOR_BYTES * count:
        raise InputError(
            f"memory is {memory!r}, but {count:,} nodes need "
            f"{VECTOR_BYTES * count / 2**20:,.1f} MiB for their ids, labels and masks alone"
        )


def _with_feature_file(nodes: ShardedTable, ids: pl.Series, request: Request) -> ShardedTable:
    if request.selection.file is None:
        return nodes
    path, order = Path(request.selection.file), request.selection.order
    if path.suffix.lower() == ".npy":
        return replace(nodes, matrix=FeatureFile.open(path, ids, order))
    return cast(ShardedTable, with_feature_file(nodes, ids, path, order))


def _identity(shards: list[Shard], options: object) -> str:
    files = [(s.path.resolve(), s.path.stat().st_size, s.path.stat().st_mtime_ns) for s in shards]
    return hashlib.sha256(repr((__version__, files, options)).encode()).hexdigest()


def _write_adjacency(
    batches: Iterator[EdgeArrays], count: int, weighted: bool, draft: Draft
) -> dict[str, Any]:
    dtypes = {"sources": np.int32, "targets": np.int32} | (
        {"weights": np.float32} if weighted else {}
    )
    files = [GrowingArray(draft.work / f"{name}.npy", dtype) for name, dtype in dtypes.items()]
    looped = np.zeros(count, bool)
    for batch in batches:
        looped[batch[0][batch[0] == batch[1]]] = True
        for file, values in zip(files, batch, strict=False):
            file.append(np.asarray(values))
    for file in files:
        file.finish(durably=False)
    sources, targets, *weights = (mapped(file.path) for file in files)
    note_direction(sources, targets)
    workspace = Workspace(0, draft.work)
    try:
        with using(workspace):
            adjacency = undirected(sources, targets, weights[0] if weighted else None, count)
        for file in files:
            file.path.unlink()
        entries = write_arrays(draft.new, {"adjacency": adjacency})
    finally:
        workspace.close(succeeded=True)
    return {"entries": entries, "self_loops": bool(looped.all())}


def _write_ids(ids: pl.Series, from_text: bool, folder: Path) -> Entries:
    blocks = id_blocks(ids, from_text, BLOCK)
    first = next(blocks)
    file = GrowingArray(folder / "node_ids.npy", first.dtype)
    for block in chain([first], blocks):
        file.append(block)
    return {"node_ids": file.finish()}
