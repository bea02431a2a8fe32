"""The graphs that a method learns from, in the form in which its model will see later ones."""

from graphdecant._ops.tensors import auto_format
from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.data.provenance import Provenance
from graphdecant.preprocessing.edge_weights import relative_weights
from graphdecant.preprocessing.scaling import Scaling


def scale_inputs(train: Graph, validation: Graph, kind: str) -> tuple[Scaling, Graph, Graph]:
    """A scaling fitted to `train`, and both graphs with scaled features and relative weights.

    Features that are scaled already stay as they are. The graphs lose their encoding and
    provenance, which no method needs.
    """
    if train.is_scaled:
        if kind not in ("auto", "none"):
            raise InputError(f"scaling is {kind!r}, but the graph's features are already scaled")
        kind = "none"
    elif validation is not train and train.encoding is not None:
        # Positions among nodes that have yet to arrive would be learned as zeros.
        encoding = train.encoding.anchored_in(train.node_ids)
        train, validation = encoding.conform(train), encoding.conform(validation)
    scaling = Scaling.fit(train.x, kind)

    def scaled(graph: Graph) -> Graph:
        x = auto_format(scaling.apply(graph.x))
        return relative_weights(graph).derive(x=x, encoding=None, provenance=Provenance())

    first = scaled(train)
    return scaling, first, first if validation is train else scaled(validation)
