"""The steps of `assemble` on the disk, for tables that are never whole in memory."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from graphdecant._blockwise.files import mapped
from graphdecant._blockwise.workspace import Memory, Workspace, parse_bytes, using
from graphdecant._utils.errors import InputError
from graphdecant._utils.types import Features
from graphdecant._utils.version import __version__
from graphdecant.data.graph import MASKS, Graph
from graphdecant.io.encoding.encoding import Encoding
from graphdecant.io.encoding.source import KindTables
from graphdecant.io.encoding.structure import BYTES_A_NODE
from graphdecant.io.folder import Draft
from graphdecant.io.notices import logger, recording
from graphdecant.io.npy import GrowingArray
from graphdecant.io.shards.features import FeatureFile, write_features, write_kinds
from graphdecant.io.shards.nodes import ShardedTable
from graphdecant.io.stored import (
    Entries,
    are_intact,
    open_edges,
    open_features,
    write_arrays,
    write_edges,
    write_manifest,
)
from graphdecant.io.tables.ids import BLOCK, id_blocks
from graphdecant.io.tables.source import Source
from graphdecant.io.tables.storage import Arrays, Linked, Storage
from graphdecant.io.tables.table import Table

BATCH_BYTES = 1 << 24
"""Larger batches are no faster."""
BATCHES_IN_BUDGET = 64
VECTOR_BYTES = 250
"""What a node takes in memory: its id, its slots in the index of ids, its label and one cell."""


class DiskStorage(Storage):
    """Fills a draft's `new` folder, a column or a batch at a time."""

    keeps_rows = False

    def __init__(self, draft: Draft, memory: Memory) -> None:
        self.draft, self.memory = draft, memory
        self.budget = np.inf if memory is None else parse_bytes(memory)
        self.batch_bytes = int(min(BATCH_BYTES, self.budget / BATCHES_IN_BUDGET))
        self.entries: Entries = {}
        self.count, self.numbers = 0, count()

    def node_table(self, source: Source) -> Table:
        nodes = ShardedTable.of(source, self._scratch("nodes").with_suffix(".arrow"))
        self.count += len(nodes)
        self._require(VECTOR_BYTES, f"{self.count:,} nodes need")
        return nodes

    def held(self, table: Table) -> Table:
        return ShardedTable.of_frame(table, self.batch_bytes)

    def edge_arrays(self, batches: Iterable[Arrays]) -> Arrays:
        files: dict[str, GrowingArray] = {}
        for batch in batches:
            for name, values in batch.items():
                if name not in files:
                    files[name] = GrowingArray(self._scratch("edges"), values.dtype)
                files[name].append(values)
        for file in files.values():
            file.finish(durably=False)
        return {name: mapped(file.path) for name, file in files.items()}

    def _scratch(self, stem: str) -> Path:
        return self.draft.work / f"{stem}-{next(self.numbers)}.npy"

    def linked(
        self, graph: Graph, link: Callable[[], Linked], sources: list[Source], key: object
    ) -> Linked:
        """An interrupted run on the same files has left the edges behind."""
        draft, are_files = self.draft, all(source.shards for source in sources)
        self.count = graph.num_nodes
        self._require(VECTOR_BYTES, f"{self.count:,} nodes need")
        shards = [shard for source in sources for shard in source.shards]
        files = [
            (s.path.resolve(), s.sheet, s.path.stat().st_size, s.path.stat().st_mtime_ns)
            for s in shards
        ]
        inputs = hashlib.sha256(repr((__version__, files, key)).encode()).hexdigest()
        facts = are_files and draft.finished(inputs)
        if facts and are_intact(draft.new, facts["entries"]):
            logger.info("the edges were sorted by an interrupted run, and are not read again")
            for warning in facts["warnings"]:
                logger.warning(warning)
        else:
            draft.clear()
            facts = self._write_edges(link)
            for file in draft.work.glob("edges-*.npy"):
                file.unlink()
            if are_files:
                draft.keep(inputs, facts)
        self.entries |= facts["entries"]
        return open_edges(draft.new, self.entries, facts["edges"], graph), facts

    def _write_edges(self, link: Callable[[], Linked]) -> dict[str, Any]:
        """No scratch file is mapped after this, as Windows could not delete it."""
        workspace = Workspace(0, self.draft.work)
        try:
            with using(workspace), recording() as warnings:
                graph, facts = link()
            entries, edges = write_edges(self.draft.new, graph)
            del graph
        finally:
            workspace.close(succeeded=True)
        return facts | {"entries": entries, "edges": edges, "warnings": warnings}

    def node_ids(self, ids: pl.Series, from_text: bool) -> np.ndarray:
        blocks = id_blocks(ids, from_text, BLOCK)
        first = next(blocks)
        file = GrowingArray(self._scratch("ids"), first.dtype)
        for block in chain([first], blocks):
            file.append(block)
        file.finish(durably=False)
        return mapped(file.path)

    def with_feature_file(self, nodes: Table, ids: pl.Series, path: Path, order: Any) -> Table:
        if path.suffix.lower() == ".npy":
            return replace(nodes, matrix=FeatureFile.open(path, ids, order))
        return super().with_feature_file(nodes, ids, path, order)

    def encode(self, encoding: Encoding, graph: Graph, tables: KindTables) -> Graph:
        if encoding.has_structure:
            self._require(BYTES_A_NODE, "some nodes have no features, and structural ones take")
        if encoding.is_structural:
            graph = encoding.encode(graph, tables)
            self.entries |= write_arrays(self.draft.new, {"x": graph.x})
            return graph
        has_kinds = bool(encoding.kind_names)

        def encode(part: Encoding, table: ShardedTable, graph: Graph) -> tuple[Features, Encoding]:
            work = self._scratch("features").with_suffix("")
            work.mkdir()
            folder = work if has_kinds else self.draft.new
            written, part = write_features(table, part, graph, folder, work)
            self.entries |= {} if has_kinds else written
            return open_features(folder, written, (len(table), part.width)), part

        blocks, encoding = encoding.blocks(graph, tables, encode)
        if not has_kinds:
            return encoding.on(graph, blocks[0])
        written = write_kinds(blocks, encoding.kind_codes(graph), self.draft.new)
        self.entries |= written
        shape = graph.num_nodes, encoding.width
        return encoding.on(graph, open_features(self.draft.new, written, shape))

    def finish(self, graph: Graph) -> None:
        for file in self.draft.new.glob("*.npy"):
            if file.stem not in self.entries:  # an interrupted run may have begun another `x`
                file.unlink()
        arrays = {name: getattr(graph, name) for name in ("y", "node_ids", *MASKS)}
        self.entries |= write_arrays(self.draft.new, arrays)
        write_manifest(self.draft.new, self.entries, graph)

    def _require(self, bytes_a_node: int, what: str) -> None:
        if (needed := bytes_a_node * self.count) > self.budget:
            raise InputError(f"memory is {self.memory!r}, but {what} {needed / 2**20:,.1f} MiB")
