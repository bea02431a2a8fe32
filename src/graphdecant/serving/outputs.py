"""A network's outputs on every node. Stale ones come from its own code, run on a cut."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from graphdecant._ops.blocks import uneven_blocks
from graphdecant._ops.tensors import CPU
from graphdecant.data.graph import Graph
from graphdecant.models.auto.ensemble import Ensemble
from graphdecant.models.auto.walker import Walker
from graphdecant.models.custom import Adapter
from graphdecant.models.network import Network
from graphdecant.serving.stale import Change, LazyRows
from graphdecant.serving.view import GraphView
from graphdecant.serving.walks import CutWalker, KeepingWalker, Walks

Budget = Callable[[], AbstractContextManager[None]]
"""Opens the workspace for passes over the whole graph."""


class NetworkOutputs:
    def __init__(self, network: Network, clean: Graph, view: GraphView, budget: Budget) -> None:
        self.network, self.view, self.budget = network, view, budget
        self.rows = LazyRows(network.predict(clean, CPU), self._reach(network))

    @staticmethod
    def _reach(network: Network) -> int:
        return network.hops - (not network.reads_degrees) if network.hops else -1

    @cached_property
    def hops(self) -> int | None:
        return self.network.hops

    def __getitem__(self, rows: np.ndarray) -> torch.Tensor:
        return self.rows.get(rows, self._refresh)

    def expire(self, change: Change) -> bool:
        """False if these outputs cannot follow the change."""
        self.rows.expire(change)
        if self.hops is None:
            self.rows.is_stale.values[:] = True
        return True

    def _refresh(self, rows: np.ndarray) -> None:
        cut = None
        if self.hops is not None:
            cut = self.view.cut(rows, self.hops, self.network.reads_degrees and self.hops > 0)
        if cut is not None:
            self.rows.store(rows, outputs_on(self.network, cut.graph, cut.places))
            return
        with self.budget():
            self.rows.store(slice(None), self.network.predict(self.view.whole(), CPU))


class EnsembleOutputs:
    def __init__(self, network: Ensemble, clean: Graph, view: GraphView, budget: Budget) -> None:
        self.network, self.view, self.walks = network, view, Walks(view)
        self.members = [NetworkOutputs(one, clean, view, budget) for one in network.networks]
        outputs = [member.rows.table.tensor for member in self.members]
        every = np.arange(clean.num_nodes)
        found = blended(network, every, KeepingWalker(clean, self.walks), outputs)
        self.hops = max([1, self.walks.hops, *(member.hops or 0 for member in self.members)])
        self.rows = LazyRows(found, self.hops)

    def __getitem__(self, rows: np.ndarray) -> torch.Tensor:
        return self.rows.get(rows, self._refresh)

    def expire(self, change: Change) -> bool:
        self.rows.expire(change)
        return all([*(member.expire(change) for member in self.members), self.walks.expire(change)])

    def _refresh(self, rows: np.ndarray) -> None:
        outputs = [member[rows] for member in self.members]
        for block in uneven_blocks(8 * self.view.degrees(rows)):
            cut = self.view.cut(rows[block], 1)
            assert cut is not None
            own, walker = [part[block] for part in outputs], CutWalker(cut, self.walks)
            self.rows.store(rows[block], blended(self.network, cut.places, walker, own))


def blended(
    network: Ensemble, nodes: np.ndarray, walker: Walker, outputs: list[torch.Tensor]
) -> torch.Tensor:
    with torch.no_grad():
        return network(network.batch(walker.graph, nodes, walker, outputs, CPU))


def outputs_on(network: Network, cut: Graph, places: np.ndarray) -> torch.Tensor:
    if isinstance(network, Adapter):  # PyG's layers read a list of edges, from either end
        sets = []
        for one in cut.edge_sets:
            incoming = one.incoming.maximum(one.outgoing.T).tocsr()
            outgoing = incoming if one.is_symmetric else incoming.T.tocsr()
            sets.append(replace(one, incoming=incoming, outgoing=outgoing))
        cut = cut.with_edge_sets(sets)
    return network.predict(cut, CPU, places)
