"""The one path from node tables and edge tables to a graph, in memory or on the disk."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from graphdecant._ops.blocks import row_blocks
from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.data.times import as_time
from graphdecant.io.encoding.base import Encoder
from graphdecant.io.encoding.encoding import Encoding
from graphdecant.io.encoding.infer import Selection, fit_encoders
from graphdecant.io.encoding.source import KindTables
from graphdecant.io.encoding.structure import fit_structure
from graphdecant.io.export_state import ExportState
from graphdecant.io.options import Options, Tables, leaves
from graphdecant.io.tables import report
from graphdecant.io.tables.edges import EdgeTable, edge_arrays, edge_tables
from graphdecant.io.tables.given import Sharing
from graphdecant.io.tables.header import Expected
from graphdecant.io.tables.kinds import Nodes, settle_kinds
from graphdecant.io.tables.linking import Listing, Rows, fit_roles, linked
from graphdecant.io.tables.nodes import NodeTable, node_tables
from graphdecant.io.tables.roles import Roles
from graphdecant.io.tables.source import Source
from graphdecant.io.tables.storage import Linked, Storage
from graphdecant.io.tables.table import Table
from graphdecant.io.tables.times import cut_in_seconds

_CUTS = ("val_from", "test_from")


def assemble(tables: Tables, options: Options, storage: Storage) -> Graph:
    """An export is read in the layout that it was written in, and gets its state back."""
    export = None
    if not (options.exclude or options.kinds or options.feature_file) and options.features is None:
        export = ExportState.find(tables.nodes if tables.network is None else tables.network)
    if tables.network is not None and options.directed is None:
        options = replace(options, directed=tables.network.is_directed())
    like: Encoding | None = export.layout(options.fitted) if export else options.fitted
    if export and like and like.roles.edge_time and options.edge_time is None:
        time = like.roles.edge_time
        options = replace(options, edge_time=time, kinds={time: "number"})
    elif not export:
        cuts = {name: cut_in_seconds(getattr(options, name), name) for name in _CUTS}
        options = replace(options, **cuts)

    def first_edges() -> Table:
        return Source(leaves(tables.edges)[0], Expected("edges", (), True), options, 0).peek()

    sharing = Sharing(options, "nodes"), Sharing(options, "edges")
    listed = node_tables(tables.nodes, sharing[0], like, storage, first_edges)
    kinds = [kind for one in listed for kind in one.kinds]
    edges = edge_tables(tables.edges, sharing[1], like.edge_roles if like else [], storage, kinds)
    if not listed and (wanted := options.names("label", "node_type", "node_time")) and any(wanted):
        option = "label" if options.label else "node_type" if options.node_type else "node_time"
        raise InputError(
            f"`{option}={getattr(options, option)!r}` needs a node table: give `nodes`"
        )
    times = {one.roles.edge_time for one in edges}
    if listed:
        sharing[0].check(besides=times)
    sharing[1].check()
    nodes = settle_kinds(listed, edges, like, options, storage)
    graph = nodes.graph(export or options.like, storage)
    if options.feature_file is not None:
        main, path = nodes.main, Path(options.feature_file).expanduser()
        main.table = storage.with_feature_file(main.table, main.ids, path, options.feature_order)

    kept: list[Rows] = []
    link = partial(_link, graph, nodes, edges, options, storage, kept)
    sources = [source for one in listed for source in one.sources] + [one.source for one in edges]
    key = (
        replace(options, like=None, label=None),
        [one.roles for one in listed],
        [one.roles for one in edges],
    )
    graph, facts = storage.linked(graph, link, sources, (key, bool(options.like), nodes.names))
    graph = graph.derive(self_loops=facts["self_loops"])
    graph = graph.derive(node_time=nodes.times(graph))
    if options.splits_by_time:
        graph = graph.split_by_time(options.val_from, options.test_from)
    edge_roles = [Roles(**own) for own in facts["roles"]]
    report.nodes(graph, nodes)
    report.edges(graph, edges, edge_roles, facts["rows"])
    encoding = _layout(nodes, edge_roles, _again(edges, options), bool(export))
    listing = Listing(kept, graph.adjacency.indices) if kept else None
    by_kind = nodes.tables_by_kind()
    encoders = like.encoders if like else _fit(nodes, by_kind, graph, times)
    whole = nodes.main.table
    del nodes, listed, kinds, edges, link, sources  # room for the features
    graph = storage.encode(replace(encoding, encoders=encoders, listing=listing), graph, by_kind)
    if export is None:
        return graph
    graph = export.restore(graph, whole)
    return options.fitted.conform(graph) if options.fitted else graph


def _link(
    graph: Graph,
    nodes: Nodes,
    edges: Sequence[EdgeTable],
    options: Options,
    storage: Storage,
    kept: list[Rows],
) -> Linked:
    """Adds to `kept` the rows from which a fitted model might want other relations."""
    cuts = [as_time(getattr(options, name), name) for name in _CUTS]
    cut, tables = float(np.nanmin([*cuts, np.inf])), []
    looped = np.zeros(graph.num_nodes, bool)
    for one in edges:
        arrays = storage.edge_arrays(edge_arrays(one, nodes.kinds, nodes.tables))
        rows = Rows(one.roles, arrays, one.types)
        if one.saved is None:
            rows = replace(rows, roles=fit_roles(rows, graph, cut, nodes.orders, storage))
        elif one.roles.edge_bins and not one.saved.edge_bins:
            raise InputError("`edge_bins` was given, but the fitted edges had no bins")
        else:
            rows = replace(rows, roles=replace(one.roles, signed=rows.is_signed))
        tables.append(rows)
        sources, targets = arrays["sources"], arrays["targets"]
        for block in row_blocks(len(sources), 1):
            looped[sources[block][sources[block] == targets[block]]] = True
    # What was fitted on arrays drops any direction that it does not want.
    graph = linked(graph, tables, storage, bool(options.like and not options.fitted))
    is_settled = tables[0].roles.oriented == ["to"] and len(tables[0].arrays) == 2
    if storage.keeps_rows and not (len(tables) == 1 and is_settled):
        kept += tables
    counts = [one.source.rows for one in edges]
    roles = [vars(rows.roles) for rows in tables]
    return graph, {"rows": counts, "self_loops": bool(looped.all()), "roles": roles}


def _again(edges: Sequence[EdgeTable], options: Options) -> Source | None:
    """Reads the one edge table anew, if it has other columns for `export` to keep."""
    one, source = edges[0], edges[0].source
    if edges[1:] or one.top.frame.width <= 2 + bool(one.roles.weight):
        return None
    return Source(source.given, source.expected, replace(options, like=None), source.batch_bytes)


def _layout(nodes: Nodes, edges: list[Roles], again: Source | None, is_export: bool) -> Encoding:
    """An encoding that has yet to get its encoders."""
    roles = edges[0].with_nodes_of(nodes.main.roles)
    if len(nodes.names) == len(edges) == 1:
        return Encoding([], roles, is_export=is_export, edge_rows=again)
    layout = [*(one.roles for one in nodes.tables if one.sources), *edges]
    if len(nodes.names) > 1:
        roles = replace(roles, id=None)
    return Encoding([], roles, is_export=is_export, layout=layout)


def _fit(nodes: Nodes, tables: KindTables, graph: Graph, times: set[Any]) -> list[Encoder]:
    """Each kind's encoders, fitted on what was there before any split by time."""
    is_early = None
    if graph.cuts is not None and graph.node_time is not None:
        is_early = ~(graph.node_time >= graph.cuts[0])
    encoders: list[Encoder] = []
    structure = None
    for code, name in enumerate(nodes.names):
        kind = name if len(nodes.names) > 1 else None
        one, own = nodes.table_of(name), []
        if one is not None:
            table = tables[kind]
            if is_early is not None and 0 < (early := is_early[graph.kinds == code]).mean() < 1:
                table = table.take(np.flatnonzero(early))
            own = fit_encoders(table, _selection(one, table, times), one.taken)
        if not own:
            structure = structure or fit_structure(graph)
            own = structure(name)
        encoders += [replace(encoder, node_kind=kind) for encoder in own]
    return encoders


def _selection(one: NodeTable, table: Table, times: set[Any]) -> Selection:
    options = one.options
    kinds = {
        n: kind for n, kind in (options.kinds or {}).items() if table.find(n) or n not in times
    }
    return Selection(options.features, options.exclude or (), kinds, one.codes is not None)
