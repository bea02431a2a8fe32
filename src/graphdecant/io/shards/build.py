"""The steps of `assemble` on the disk, for tables that are never whole in memory."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl

from graphdecant._blockwise.files import mapped
from graphdecant._blockwise.workspace import Memory, Workspace, parse_bytes, using
from graphdecant._utils.errors import InputError
from graphdecant._utils.version import __version__
from graphdecant.data.graph import MASKS, Graph
from graphdecant.io.encoding.encoding import Encoding
from graphdecant.io.encoding.structure import BYTES_A_NODE, Structure
from graphdecant.io.folder import Draft
from graphdecant.io.notices import logger, recording
from graphdecant.io.npy import GrowingArray
from graphdecant.io.shards.features import FeatureFile, write_features
from graphdecant.io.shards.nodes import ShardedTable
from graphdecant.io.stored import (
    Entries,
    are_intact,
    open_features,
    open_matrix,
    write_arrays,
    write_manifest,
)
from graphdecant.io.tables.assemble import Linked, Storage
from graphdecant.io.tables.edges import EdgeArrays
from graphdecant.io.tables.ids import BLOCK, id_blocks
from graphdecant.io.tables.source import Source
from graphdecant.io.tables.table import Table

BATCH_BYTES = 1 << 24
"""Larger batches are no faster."""
BATCHES_IN_BUDGET = 64
VECTOR_BYTES = 250
"""What a node takes in memory: its id, its slots in the index of ids, its label and one cell."""


class DiskStorage(Storage):
    """Fills a draft's `new` folder, a column or a batch at a time."""

    def __init__(self, draft: Draft, memory: Memory) -> None:
        self.draft, self.memory = draft, memory
        self.budget = np.inf if memory is None else parse_bytes(memory)
        self.batch_bytes = int(min(BATCH_BYTES, self.budget / BATCHES_IN_BUDGET))
        self.entries: Entries = {}

    def node_table(self, source: Source) -> Table:
        nodes = ShardedTable.of(source, self.draft.work)
        self.count = len(nodes)
        self._require(VECTOR_BYTES, f"{self.count:,} nodes need")
        return nodes

    def edge_arrays(self, batches: Iterator[EdgeArrays]) -> list[np.ndarray]:
        first = next(batches)
        paths = (self.draft.work / f"edges-{place}.npy" for place in range(len(first)))
        files = [GrowingArray(path, part.dtype) for path, part in zip(paths, first, strict=True)]
        for batch in chain([first], batches):
            for file, values in zip(files, batch, strict=True):
                file.append(values)
        for file in files:
            file.finish(durably=False)
        return [mapped(file.path) for file in files]

    def adjacency(self, link: Callable[[], Linked], sources: list[Source], key: object) -> Linked:
        """An interrupted run on the same files has left it behind."""
        draft, are_files = self.draft, all(source.shards for source in sources)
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
            workspace = Workspace(0, draft.work)
            try:
                with using(workspace), recording() as warnings:
                    adjacency, facts = link()
                for file in draft.work.glob("edges-*.npy"):
                    file.unlink()
                entries = write_arrays(draft.new, {"adjacency": adjacency})
            finally:
                workspace.close(succeeded=True)
            facts |= {"entries": entries, "warnings": warnings}
            if are_files:
                draft.keep(inputs, facts)
        self.entries |= facts["entries"]
        return open_matrix(draft.new, "adjacency", self.entries, (self.count, self.count)), facts

    def node_ids(self, ids: pl.Series, from_text: bool) -> np.ndarray:
        blocks = id_blocks(ids, from_text, BLOCK)
        first = next(blocks)
        file = GrowingArray(self.draft.new / "node_ids.npy", first.dtype)
        for block in chain([first], blocks):
            file.append(block)
        self.entries["node_ids"] = file.finish()
        return mapped(file.path)

    def with_feature_file(self, nodes: Table, ids: pl.Series, path: Path, order: Any) -> Table:
        if path.suffix.lower() == ".npy":
            return replace(nodes, matrix=FeatureFile.open(path, ids, order))
        return super().with_feature_file(nodes, ids, path, order)

    def encode(self, encoding: Encoding, graph: Graph, nodes: Table) -> Graph:
        if isinstance(encoding.encoders[0], Structure):
            self._require(BYTES_A_NODE, "there are no features, and structural ones take")
            graph = encoding.encode(graph, nodes)
            self.entries |= write_arrays(self.draft.new, {"x": graph.x})
            return graph
        written, encoding = write_features(cast(ShardedTable, nodes), encoding, graph, self.draft)
        self.entries |= written
        shape = (len(nodes), sum(encoder.width for encoder in encoding.encoders))
        x = open_features(self.draft.new, written, shape)
        return graph.derive(x=x, encoding=encoding)

    def finish(self, graph: Graph) -> None:
        folder = self.draft.new
        names = ["y", *MASKS]
        if graph.node_ids.dtype.str != self.entries["node_ids"]["dtype"]:  # as an export said
            names.append("node_ids")
        for file in folder.glob("*.npy"):  # an interrupted run may have begun `x` in another form
            if file.stem not in self.entries or file.stem in names:
                file.unlink()
        self.entries |= write_arrays(folder, {name: getattr(graph, name) for name in names})
        write_manifest(folder, self.entries, graph)

    def _require(self, bytes_a_node: int, what: str) -> None:
        if (needed := bytes_a_node * self.count) > self.budget:
            raise InputError(f"memory is {self.memory!r}, but {what} {needed / 2**20:,.1f} MiB")
