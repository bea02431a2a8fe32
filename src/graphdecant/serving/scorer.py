"""What `Model.prepare` returns."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from graphdecant._blockwise.workspace import Memory, Scratch, open_workspace
from graphdecant._utils.errors import InputError
from graphdecant._utils.torch_state import default_torch_state
from graphdecant.data.graph import Graph
from graphdecant.models.custom import Adapter
from graphdecant.serving.additions import Reader
from graphdecant.serving.engine import Engine
from graphdecant.serving.explanation import Explainer, Explanation
from graphdecant.serving.growth import Addition, grown
from graphdecant.serving.index import GrowingIndex
from graphdecant.serving.served import Served


class Scorer:
    """A model with one graph, which may grow (docs/serving.md). Any thread may call it.

    A node is named by its id; among several kinds, by (kind, id) unless only one of those
    that had labels has that id.
    """

    @default_torch_state()
    def __init__(
        self,
        model: Served,
        graph: Graph,
        allow_shift: bool = False,
        memory: Memory = None,
        scratch: Scratch = None,
        hops: int | None = None,
    ) -> None:
        if hops is not None and not isinstance(model.network, Adapter):
            raise InputError("hops is for your own module: a built-in network knows its own")
        if hops is not None:
            _require_count("hops", hops, 0)
        self.model, self._lock, self._additions = model, threading.Lock(), list[Addition]()
        self._budget = partial(open_workspace, graph, memory, scratch, may_resume=False)
        with self._budget():
            given = _conformed(model, graph)
            self._given, self._index = given, GrowingIndex(given)
            self._is_answered = model.readout.answers_for(given)
            self._engine_for = partial(
                Engine, model, index=self._index, budget=self._budget, hops=hops
            )
            self._kept: Engine | None = self._engine_for(given, allow_shift=allow_shift)

    def __repr__(self) -> str:
        return f"Scorer(model={self.model!r}, nodes={self.num_nodes})"

    def __contains__(self, node: Any) -> bool:
        with self._lock:
            return bool(self._index.matches(node))

    @property
    def num_nodes(self) -> int:
        with self._lock:
            return len(self._index)

    @property
    def classes(self) -> np.ndarray:
        return self.model.classes

    @property
    @default_torch_state()
    def graph(self) -> Graph:
        """The graph with all that was added, in the model's columns and relations. It is a copy."""
        with self._lock, self._budget():
            return grown(self._given, self._additions)

    def predict(self, nodes: Any) -> np.ndarray:
        """Those rows of the model's `predict`. A single id counts as a list of one."""
        return self.model.readout.decisions(self._scores(nodes))

    def predict_proba(self, nodes: Any) -> np.ndarray:
        """Those rows of the model's `predict_proba`. A single id counts as a list of one."""
        self.model.readout.require_probabilities()
        return self._scores(nodes)

    @default_torch_state()
    def add(
        self, nodes: Any = None, edges: Any = None, *, allow_shift: bool = False, **options: Any
    ) -> None:
        """Take in new nodes, and edges between any nodes. If this fails, nothing has changed.

        Args:
            nodes, edges: tables with the columns that the model was fitted on, as `read` takes
                them, or as a dict of columns or a list of records. For a graph made from arrays:
                rows of `x`, whose ids are the next row numbers, and 2 × E ids; or dicts of "x",
                "node_ids" and "node_type", and of "edge_index", "edge_weight" and "edge_type".
            allow_shift: go on even if the features are grossly unlike the fitted ones.
            options: `read`'s id, source, target, separator, decimal, header, encoding,
                feature_file and feature_order.
        """
        if self._given.is_scaled or self._given.is_denoised:
            raise InputError(
                "raw rows cannot join a graph that transform has given: prepare the graph as it "
                "was read"
            )
        with self._lock:
            index, count = self._index, len(self._index)
            addition = Reader(self.model, self._given, index).read(
                nodes, edges, allow_shift, options
            )
            if addition is None:
                return
            # An engine that an error interrupts is dropped, and made again from the additions.
            engine, self._kept, done = self._kept, None, len(self._additions)
            try:
                self._additions.append(addition)
                for part in addition.nodes:
                    index.extend(part)
                if engine is not None and engine.add(addition):
                    self._kept = engine
                del engine
                self._engine()
            except BaseException:
                self._kept = None
                del self._additions[done:]
                index.truncate(count)
                raise

    @default_torch_state()
    def explain(self, node: Any, top: int = 5, *, label: Any = None) -> Explanation:
        """The `top` columns and neighbours without which the node's prediction moves most.

        Args:
            label: the class or tag whose probability is explained; by default the predicted class,
                or the likeliest tag.
        """
        _require_count("top", top, 1)
        with self._lock:
            rows = self._rows([node])
            scores = self._scores_at(rows)
            explainer = Explainer(self.model, self._engine(), rows, scores, label)
        return explainer.explanation(self.model.preparation.encoding or self._given.encoding, top)

    def _engine(self) -> Engine:
        if self._kept is None:
            with self._budget():
                graph = grown(self._given, self._additions)
                self._kept = self._engine_for(graph, allow_shift=True)
        return self._kept

    @default_torch_state()
    def _scores(self, nodes: Any) -> np.ndarray:
        with self._lock:
            is_pair = isinstance(nodes, tuple) and len(nodes) == 2 and len(self._index.names) > 1
            is_one = isinstance(nodes, str) or not isinstance(nodes, Iterable)
            is_one |= getattr(nodes, "ndim", 1) == 0 or (is_pair and nodes[0] in self._index.names)
            return self._scores_at(self._rows([nodes] if is_one else nodes))

    def _rows(self, nodes: Iterable[Any]) -> np.ndarray:
        return self._index.asked_rows(nodes, self._is_answered)

    def _scores_at(self, rows: np.ndarray) -> np.ndarray:
        outputs = self._engine().outputs[rows]
        if not (is_finite := np.isfinite(outputs.numpy()).all(1)).all():
            raise not_finite(self._index.shown(rows[~is_finite][:1])[0])
        return self.model.readout.scores(outputs)


def _require_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} is {value!r}; expected a whole number from {least}")


def _conformed(model: Served, graph: Graph) -> Graph:
    """In the fitted columns and relations. Kinds stay even if the model merges them."""
    graph = graph if graph.is_scaled else model.preparation.encode(graph)
    if model.preparation.schema.is_plain and len(graph.kind_names) > 1:
        return graph.derive(_edge_sets=None)
    return model.preparation.schema.conform(graph)


def not_finite(node: Any) -> InputError:
    return InputError(
        f"the output for node {node} is not finite: x has values near it that are far beyond "
        "those trained on"
    )
