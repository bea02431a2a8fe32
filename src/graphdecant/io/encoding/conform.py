"""How a graph that was read in one way is brought into the columns and relations of another."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from graphdecant._blockwise.run import map_blocks, map_csr_blocks
from graphdecant._ops.adjacency import matrix_blocks, row_slice
from graphdecant._ops.blocks import row_blocks
from graphdecant._utils.errors import InputError
from graphdecant._utils.types import Features
from graphdecant.data.graph import Graph
from graphdecant.io.encoding.base import Encoder
from graphdecant.io.encoding.numeric import Scalar
from graphdecant.io.tables.roles import Roles, require_fitted_signs
from graphdecant.io.tables.table import plain_name

if TYPE_CHECKING:
    from graphdecant.io.encoding.encoding import Encoding


def conformed(fitted: Encoding, graph: Graph) -> Graph:
    """The graph with the features and relations of the `fitted` encoding, whichever it had."""
    if graph.encoding is None or graph.is_scaled:
        return graph
    graph, given = _relinked(fitted, graph), graph
    own: Encoding = graph.encoding
    if list(own.encoders) == list(fitted.encoders) and (graph is given or not fitted.has_structure):
        return graph
    if fitted.has_structure and _without_structure(own) == _without_structure(fitted):
        return restructured(fitted, graph)
    if source := own.source_of(graph):
        return fitted.encode(graph, source.tables)
    if own.source is None:
        return _rearranged(fitted, graph, own)
    raise InputError(
        "this graph's ids or features were changed after it was read, so its columns cannot "
        "be matched to the fitted ones: read it with `like=result`"
    )


def restructured(fitted: Encoding, graph: Graph) -> Graph:
    """With structural features from its edges. Its others are in the `fitted` encoding already."""
    own: Encoding = graph.encoding
    columns, source = own.kind_slices(), own.source_of(graph)
    counts = {one.name: count for one, count in zip(own.encoders, own.blank, strict=False)}

    def kept(part: Encoding, rows: np.ndarray, graph: Graph) -> tuple[Features, Encoding]:
        kind = part.encoders[0].node_kind
        blank = [counts.get(encoder.name, 0) for encoder in part.encoders]
        count = own.kind_rows.get(str(kind), own.rows)
        part = replace(part, has_gaps=own.has_gaps, rows=count, blank=blank)
        return graph.x[:, columns[kind]][rows], part

    graph = fitted.joined(graph, *fitted.blocks(graph, None, kept))
    source = source and replace(source, nodes=source.nodes.derive(x=graph.x))
    return graph.derive(encoding=replace(graph.encoding, source=source))


def _without_structure(encoding: Encoding) -> list[Encoder]:
    return [encoder for encoder in encoding.encoders if encoder.kind != "structure"]


def _relinked(fitted: Encoding, graph: Graph) -> Graph:
    """The fitted bins, names and directions count, not those that its own rows suggested."""
    own: Encoding = graph.encoding
    require_fitted_signs(own.edge_roles, fitted.edge_roles)
    relinked = own.listing and own.listing.relinked(graph, fitted.edge_roles)
    if relinked is graph:
        return graph
    if relinked is not None:
        layout = replace(own, roles=fitted.roles, layout=fitted.layout, listing=None)
        return relinked.derive(encoding=layout)
    if graph.directed and any(a.swaps_ends_of(b) for a, b in _same_tables(fitted, own)):
        graph = _turned(graph)
    known, found = ([one.bins for one in e.edge_roles if one.edge_bins] for e in (fitted, own))
    lacks_bins = bool(known) != bool(found) or any(bins not in known for bins in found)
    is_stated = all(one.directed for one in fitted.edge_roles)
    is_lost = is_stated and not graph.directed and own.roles.directed is None
    if own.roles.source and fitted.roles.source and (is_lost or lacks_bins):
        raise InputError(
            f"this graph's edges lack the fitted {'direction' if is_lost else 'bins'}: read "
            "or convert its tables again with `like=model`"
        )
    return graph


def _same_tables(first: Encoding, second: Encoding) -> list[tuple[Roles, Roles]]:
    return [(a, b) for a in first.edge_roles for b in second.edge_roles if a.relation == b.relation]


def _turned(graph: Graph) -> Graph:
    """For a graph whose table had the fitted columns of sources and targets in the other order."""
    own: Encoding = graph.encoding
    if own.layout:
        raise InputError(
            "this graph's sources are the fitted targets: read or convert its tables again with "
            "`like=model`"
        )
    sets = [replace(one, incoming=one.outgoing, outgoing=one.incoming) for one in graph.edge_sets]
    rows = graph.timeline
    return graph.derive(
        _edge_sets=tuple(sets),
        timeline=rows and replace(rows, sources=rows.targets, targets=rows.sources),
        encoding=replace(own, roles=own.roles.turned(), listing=None, edge_rows=None),
    )


def _rearranged(fitted: Encoding, graph: Graph, own: Encoding) -> Graph:
    """A graph without its table may still have the fitted features, in any order."""

    def effect(encoder: Encoder) -> Encoder:
        encoder = replace(encoder, column=encoder.column and plain_name(encoder.column))
        if isinstance(encoder, Scalar):
            return replace(encoder, decimal=None, median=encoder.median * own.has_gaps)
        return encoder

    found = list(map(effect, own.encoders))
    places = {encoder.name: place for place, encoder in enumerate(found)}
    wanted = _without_structure(fitted)
    chosen = [places.get(effect(encoder).name, 0) for encoder in wanted]
    for place, encoder in zip(chosen, wanted, strict=True):
        if found[place] != effect(encoder):
            raise InputError(
                "this graph's features are not encoded as the fitted ones were, first in "
                f"{encoder.name!r}, and it no longer has its table: read or "
                "convert the table again with `like=model`"
            )
    x, starts = graph.x, own.starts()
    if chosen and chosen != list(range(len(found))):
        x = _columns(x, np.concatenate([np.arange(*starts[k : k + 2]) for k in chosen]))
    blank = [own.blank[place] for place in chosen if own.blank]
    encoding = replace(own, encoders=wanted or own.encoders, blank=blank)
    if fitted.has_structure:
        return restructured(fitted, graph.derive(x=x, encoding=encoding))
    return encoding.on(graph, x)


def _columns(x: Features, columns: np.ndarray) -> Features:
    if isinstance(x, np.ndarray):
        return map_blocks(lambda block: x[block].take(columns, 1), row_blocks(*x.shape))
    return map_csr_blocks(lambda b: row_slice(x, b)[:, columns].sorted_indices(), matrix_blocks(x))
