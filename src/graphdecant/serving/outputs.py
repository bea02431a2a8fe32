"""A network's outputs on every node. Stale ones come from its own code, run on a cut."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np
import torch

from graphdecant._ops.blocks import uneven_blocks
from graphdecant._ops.tensors import CPU
from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.models.auto.ensemble import Ensemble
from graphdecant.models.auto.walker import Walker
from graphdecant.models.custom import Adapter
from graphdecant.models.network import Network
from graphdecant.serving.stale import Change, LazyRows
from graphdecant.serving.view import GraphView
from graphdecant.serving.walks import CutWalker, KeepingWalker, Walks

CHECKED = 8
"""On so many nodes a stated reach is put to the test."""
Budget = Callable[[], AbstractContextManager[None]]
"""Opens the workspace for passes over the whole graph."""


class NetworkOutputs:
    """`hops` is as for `Network.hops`."""

    def __init__(
        self,
        network: Network,
        clean: Graph,
        view: GraphView,
        budget: Budget,
        stated: int | None = None,
    ) -> None:
        """`stated`: the layers of a module whose reach is not known, by its user's word."""
        self.network, self.view, self.budget = network, view, budget
        is_stated = stated is not None and network.hops is None
        # One more, as layers may read the degrees of the farthest nodes.
        self.hops = stated and stated + 1 if is_stated else network.hops
        reach = self.hops - (not network.reads_degrees) if self.hops else -1
        self.rows = LazyRows(network.predict(clean, CPU), reach)
        if is_stated and not self._agrees_on_cuts():
            raise InputError(
                f"hops is {stated}, but the module's outputs depend on more than the nodes that "
                "near: give its number of message-passing layers, or leave `hops` out"
            )

    def _agrees_on_cuts(self) -> bool:
        assert self.hops is not None
        size = len(self.view)
        for node in np.random.default_rng(0).choice(size, (min(CHECKED, size), 1), replace=False):
            cut = self.view.cut(node, self.hops, self.hops > 0, limit=sys.maxsize)
            assert cut is not None
            try:
                found = outputs_on(self.network, cut.graph, cut.places)
            except (RuntimeError, IndexError):  # it is tied to its graph, as by node embeddings
                return False
            if not np.allclose(found, self.rows.table.values[node], rtol=1e-4, atol=1e-4):
                return False
        return True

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
