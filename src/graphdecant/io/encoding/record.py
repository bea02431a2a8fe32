"""An encoding that came as a record. Graphs of plain numbers pass without importing Polars."""

from dataclasses import replace

from graphdecant.data.graph import Graph
from graphdecant.io.decant import loads


def with_encoding(graph: Graph) -> Graph:
    """The graph with the `encoding` that its provenance records, if it records one."""
    if graph.provenance.encoding is None:
        return graph
    from graphdecant.io.encoding.encoding import Encoding

    encoding = Encoding.from_state(loads(graph.provenance.encoding)[1])
    return graph.derive(encoding=encoding, provenance=replace(graph.provenance, encoding=None))
