"""NetworkX graphs, GraphML, GEXF and GML as a node table and an edge table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import networkx as nx
import polars as pl

from graphdecant.io.files import reading
from graphdecant.io.notices import logger
from graphdecant.io.tables.table import Table

NODE_KEY = "id"


def read_network(path: Path, format: str) -> nx.Graph:
    with reading(path, format.upper()):
        if format != "gexf":
            return nx.read_graphml(path) if format == "graphml" else nx.read_gml(path, label="id")
        network = nx.read_gexf(path)
    # GEXF says how to draw each node, and under which "label", which may yet hold its class.
    shown = [attributes.get("label") for _, attributes in network.nodes(data=True)]
    are_names = len(set(shown)) == len(shown) or not any(shown)
    for _, attributes in network.nodes(data=True):
        for key in ("viz", "spells", *["label"] * are_names):
            attributes.pop(key, None)
    return network


def network_tables(network: nx.Graph, name: str, id: str | None) -> tuple[Table, Table, str]:
    """The two tables, with a column for each attribute, and the name of the id column."""
    attributes = _columns([values for _, values in network.nodes(data=True)], network, "node")
    keys = _series(NODE_KEY, list(network), as_ids=True)
    if NODE_KEY in attributes:
        keys = keys.alias("node key")
    nodes = Table(pl.DataFrame({keys.name: keys} | attributes), name)
    if id is not None and (column := nodes.require(id, "id")) != keys.name:
        nodes, keys = Table(nodes.frame.drop(keys.name), name), nodes.frame[column]
    row = {node: place for place, node in enumerate(network)}
    links = list(network.edges(data=True))
    columns = _columns([link[2] for link in links], network, "edge")
    if "weight" in columns and columns["weight"].dtype.is_numeric():
        columns["weight"] = columns["weight"].fill_null(1)  # NetworkX's own rule
    for side, end in enumerate(("source", "target")):
        columns[end] = keys.gather(pl.Series([row[link[side]] for link in links], dtype=pl.Int64))
    return nodes, Table(pl.DataFrame(columns), name), keys.name


def _columns(rows: Sequence[dict[Any, Any]], network: nx.Graph, what: str) -> dict[str, pl.Series]:
    defaults = network.graph.get(f"{what}_default", {})
    columns = {}
    for key in dict.fromkeys([*defaults, *(key for row in rows for key in row)]):
        values = [row.get(key, defaults.get(key)) for row in rows]
        if any(isinstance(value, dict) for value in values):
            logger.warning(f"{key}: left out, as it holds dictionaries")
        else:
            columns[str(key)] = _series(str(key), values)
    return columns


def _series(name: str, values: list[Any], as_ids: bool = False) -> pl.Series:
    values = [value.tolist() if hasattr(value, "tolist") else value for value in values]
    kinds = {type(value) for value in values} - {type(None)}
    if kinds and kinds <= {list, tuple, set, frozenset} and not as_ids:
        lists = [None if value is None else list(value) for value in values]
        items = _series(name, [item for value in lists for item in value or ()])
        return pl.Series(name, lists, pl.List(items.dtype), strict=False)
    if kinds == {int} and all(abs(value or 0) < 2**63 for value in values):
        return pl.Series(name, values, pl.Int64)
    if kinds == {bool} and not as_ids:
        return pl.Series(name, values, pl.Boolean)
    if float in kinds and kinds <= {int, float} and not as_ids:
        return pl.Series(name, values, pl.Float64, strict=False)
    return pl.Series(name, [None if value is None else str(value) for value in values], pl.String)
