"""What is done to a graph before a network sees it."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from graphdecant._ops.tensors import resolve_device
from graphdecant._utils.errors import InputError
from graphdecant._utils.torch_state import default_torch_state
from graphdecant._utils.types import State
from graphdecant.data.graph import Graph
from graphdecant.data.provenance import Provenance
from graphdecant.data.relations import NODE
from graphdecant.data.review import recall, remember, restore
from graphdecant.data.schema import Schema
from graphdecant.denoisers.base import Denoiser, unweighted
from graphdecant.io.decant import dumps, loads
from graphdecant.io.encoding.record import with_encoding
from graphdecant.pipeline.reuse import denoised
from graphdecant.preprocessing.by_kind import KindScaling, scaling_from_state
from graphdecant.preprocessing.edge_weights import relative_weights
from graphdecant.preprocessing.scaling import Scaling
from graphdecant.preprocessing.shift import Shift, numbered
from graphdecant.preprocessing.statistics import (
    Statistics,
    fit_statistics,
    shifts_in,
    statistics_from_state,
    statistics_state,
)
from graphdecant.preprocessing.task import Task, require_graph

if TYPE_CHECKING:
    from graphdecant.io.encoding.encoding import Encoding

MAX_NAMED_SHIFTS = 3

logger = logging.getLogger("graphdecant")


@dataclass(frozen=True, eq=False)
class Preparation:
    """The fitted table encoding, scaling and denoiser. Results and models both carry one.

    Attributes:
        statistics: what new features are compared with, by kind if there are several. Files of
            version 1 have none.
        relative_weights: False in files of version 1, which took edge weights in their own unit.
        sources: where the fitted graph was read from. They are not saved.
        label_prior: of a condensed graph, the true "rates" of the labels, and the calibration of
            its "soft_labels". It is here so that it stays with that graph through any export.
        schema: the kinds and relations that every graph is brought into.
        paths: of a condensed graph, those through the relations that its teacher read.
        review: the fitted graph's settled edges, under hashes of the ids.
    """

    encoding: Encoding | None
    scaling: Scaling | KindScaling
    denoiser: Denoiser | None = None
    denoiser_state: State = field(default_factory=dict)
    statistics: Statistics | None = None
    relative_weights: bool = False
    sources: tuple[Any, ...] = ()
    label_prior: State | None = None
    schema: Schema = field(default_factory=Schema)
    paths: list[list[int]] | None = None
    review: State | None = None

    def __post_init__(self) -> None:
        # A graph's encoding holds the user's table, which must not live on in a result.
        object.__setattr__(self, "encoding", self.encoding and self.encoding.fitted())

    @classmethod
    def fit(
        cls, graph: Graph, task: Task, denoiser: Denoiser | None = None, state: State | None = None
    ) -> Preparation:
        """What takes a raw graph to the form of `task`, which was built from `graph`."""
        schema = Schema.of(task.graph, task.ignored).stated()
        # PyG's layers go by these names. A table's column of one type says too little to keep.
        is_named = graph.kind_names != (NODE,) or (graph.edge_type_names and not graph.encoding)
        if schema.is_plain and is_named and len(graph.relations) == len(graph.kind_names) == 1:
            schema = Schema.named(graph).stated()
        if len(graph.kind_names) > 1:
            kinds = np.unique(graph.kinds[graph.train_mask & graph.labelled])
            schema = replace(schema, labelled_kinds=tuple(graph.kind_names[k] for k in kinds))
        if graph.is_scaled:
            earlier = cls.of(graph)
            earlier = replace(earlier, review=remember(graph) or earlier.review)
            if denoiser:
                return replace(
                    earlier, denoiser=denoiser, denoiser_state=state or {}, schema=schema
                )
            return earlier if earlier.denoiser else replace(earlier, schema=schema)
        encoding, statistics = with_encoding(graph).encoding, None
        rows = np.argsort(graph.node_ids, kind="stable")
        if task.graph.num_nodes < graph.num_nodes:
            rows = rows[graph.node_ids.searchsorted(task.graph.node_ids, sorter=rows)]
            encoding = (
                graph.encoding.anchored_in(task.graph.node_ids) if graph.encoding else encoding
            )
        if encoding is None or not encoding.is_structural:
            statistics = fit_statistics(graph, rows, task.scaling, encoding)
        fitted = encoding, task.scaling, denoiser, state or {}, statistics
        return cls(*fitted, True, graph.provenance.sources, schema=schema, review=remember(graph))

    @classmethod
    def of(cls, graph: Graph) -> Preparation:
        """The preparation that a scaled graph went through."""
        own = graph.provenance
        state: State = {"encoding": None, "denoiser": None, "denoiser_state": {}}
        for record in filter(None, (own.scaling, own.denoiser)):
            state |= loads(record)[1]
        encoding = with_encoding(graph).encoding
        return replace(cls.from_state(state), encoding=encoding, sources=own.sources)

    def encode(self, graph: Graph) -> Graph:
        """The graph with the feature columns that were fitted."""
        require_graph(graph)
        graph = with_encoding(graph)
        if self.encoding is not None:
            return self.encoding.conform(graph)
        if graph.encoding is not None and not graph.encoding.can_stand_for_numbers:
            raise InputError(
                "this was fitted on plain numbers, but the graph's features were encoded from a "
                "table's columns; if they are the same features, pass graph.replace(x=graph.x)"
            )
        return graph

    @default_torch_state()
    def apply(
        self,
        graph: Graph,
        *,
        weighted: bool = True,
        recalibrate: bool = False,
        allow_shift: bool = False,
        device: str | torch.device = "cpu",
    ) -> Graph:
        """The graph scaled and denoised, where it is not yet, and marked as such."""
        target = resolve_device(device)
        if recalibrate and self.denoiser is None:
            raise InputError("recalibrate needs a denoiser, and this was made without one")
        require_graph(graph)
        scaled = self.schema.conform(self.scaled(recall(graph, self.review), allow_shift))
        if self.relative_weights:
            scaled = relative_weights(scaled)
        if self.denoiser is None or _is_record(scaled.provenance.denoiser, self._records[1]):
            return scaled if weighted else self.schema.conform(unweighted(scaled))
        bare, state = scaled.derive(encoding=None, provenance=Provenance()), self.denoiser_state
        if recalibrate:
            state = self.denoiser.recalibrated(state, bare, target)
        if weighted:
            clean = denoised(self.denoiser, state, bare, target, graph.provenance.sources)
        else:
            clean = self.denoiser.apply_unweighted(state, bare, target)
        provenance = replace(scaled.provenance, denoiser=self._records[1])
        clean = restore(clean, scaled)
        if self.schema.has_names_only:
            clean = self.schema.conform(clean)
        return clean.derive(encoding=scaled.encoding, provenance=provenance)

    def scaled(self, graph: Graph, allow_shift: bool) -> Graph:
        """The graph with the fitted features, and its edges as they were."""
        require_graph(graph)
        graph = with_encoding(graph)
        if record := graph.provenance.scaling:
            earlier = scaling_from_state(loads(record)[1]["scaling"])
            if _same_scaling(earlier, Scaling.fit(graph.x, "none")):
                graph = graph.derive(provenance=replace(graph.provenance, scaling=None))
            elif _same_scaling(earlier, self.scaling) and _same_columns(
                graph.encoding, self.encoding
            ):
                return graph
            else:
                raise InputError(
                    "this graph's features were already scaled by another result, which cannot be "
                    "undone: give the graph as it was read, before transform"
                )
        graph = self.schema.conform_nodes(self.encode(graph))
        x = self.scaling.scale(graph)
        self._check_shift(graph, allow_shift)
        encoding = self.encoding or (graph.encoding and graph.encoding.fitted())
        provenance = replace(graph.provenance, scaling=self._records[0])
        return graph.derive(x=x, encoding=encoding, provenance=provenance)

    def _check_shift(self, graph: Graph, allow_shift: bool) -> None:
        """Refuse features that are grossly unlike the fitted ones, and report other shifts."""
        shifts = [
            Shift(True, f"each {name!r} edge is listed both ways, and the fitted had a direction")
            for name in self.schema.listed_both_ways(graph)
        ]
        if self.encoding and graph.encoding:
            shifts += self.encoding.shifts(graph.encoding)
        if self.statistics:
            named = self.encoding or graph.encoding
            are_matched = bool(self.encoding and graph.encoding)
            describe = named.features if named else numbered
            shifts += shifts_in(graph, self.statistics, describe, are_matched)
        gross = [shift.message for shift in shifts if shift.is_gross]
        messages = gross or [shift.message for shift in shifts]
        others = len(messages) - MAX_NAMED_SHIFTS
        found = "; ".join(messages[:MAX_NAMED_SHIFTS] + [f"and {others:,} more"] * (others > 0))
        if gross and not allow_shift:
            raise InputError(
                f"this graph is unlike the fitted one: {found}. Correct the data, or go on with "
                "`allow_shift=True`"
            )
        if found:
            logger.warning(f"this graph differs from the fitted one: {found}")

    def mark_condensed(self, graph: Graph) -> Graph:
        """A graph that was condensed from prepared ones, with the provenance that says so."""
        if graph.is_relational or self.schema.has_names_only:
            graph = self.schema.conform(graph)
        provenance = Provenance(None, *self._records, is_condensed=True, sources=self.sources)
        return graph.derive(encoding=self.encoding, provenance=provenance)

    @cached_property
    def _records(self) -> tuple[bytes, bytes]:
        """The scaling and the denoiser, as a graph's provenance holds them."""
        state = self.state()
        del state["encoding"]
        denoiser = {name: state.pop(name) for name in ("denoiser", "denoiser_state")}
        return dumps("scaling", state), dumps("denoiser", denoiser)

    def state(self) -> State:
        return {
            "encoding": self.encoding and self.encoding.state(),
            "scaling": self.scaling.state(),
            "statistics": self.statistics and statistics_state(self.statistics),
            "relative_weights": self.relative_weights,
            "label_prior": self.label_prior,
            "denoiser": self.denoiser and self.denoiser.describe(),
            "denoiser_state": self.denoiser_state,
            "schema": self.schema.state(),
            "paths": self.paths,
            "review": self.review,
        }

    @classmethod
    def from_state(cls, state: State) -> Preparation:
        saved, statistics = state["denoiser"], state.get("statistics")
        encoding = None
        if state["encoding"] is not None:
            from graphdecant.io.encoding.encoding import Encoding

            encoding = Encoding.from_state(state["encoding"])
        return cls(
            encoding,
            scaling_from_state(state["scaling"]),
            saved and Denoiser.resolve(saved["name"], saved["settings"]),
            state["denoiser_state"],
            statistics and statistics_from_state(statistics),
            state.get("relative_weights", False),
            label_prior=state.get("label_prior"),
            schema=Schema.from_state(state["schema"]) if "schema" in state else Schema(),
            paths=state.get("paths"),
            review=state.get("review"),
        )


def needed_denoiser(graph: Graph, denoiser: Denoiser | None) -> Denoiser | None:
    """The denoiser to fit: none for a graph that `transform` gave, whose own is kept instead."""
    earlier = Preparation.of(graph).denoiser if graph.is_scaled else None
    if earlier and denoiser and denoiser.name not in (earlier.name, "posterior"):
        raise InputError(
            f"denoiser is {denoiser.name!r}, but the graph's edges were already denoised by "
            f"{earlier.name!r}: give the graph as it was read, before transform"
        )
    return None if earlier else denoiser


def _is_record(found: bytes | None, own: bytes) -> bool:
    """Whether they hold the same, even if another version wrote the one that was found."""
    return found is not None and (found == own or dumps(*loads(found)) == own)


def _same_scaling(first: Scaling | KindScaling, second: Scaling | KindScaling) -> bool:
    return dumps("scaling", first.state()) == dumps("scaling", second.state())


def _same_columns(first: Encoding | None, second: Encoding | None) -> bool:
    return not (first and second) or list(first.encoders) == list(second.encoders)
