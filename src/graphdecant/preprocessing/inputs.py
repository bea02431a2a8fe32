"""The graphs that a method learns from, in the form in which its model will see later ones."""

from graphdecant._ops.tensors import auto_format
from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.data.provenance import Provenance
from graphdecant.preprocessing.by_kind import KindScaling, fit_scaling
from graphdecant.preprocessing.edge_weights import relative_weights
from graphdecant.preprocessing.scaling import Scaling


def scale_inputs(
    train: Graph, validation: Graph, kind: str, merge: bool = False
) -> tuple[Scaling | KindScaling, Graph, Graph]:
    """A scaling fitted to `train`, and both graphs with scaled features and relative weights.

    Features that are scaled already stay as they are. The graphs lose their encoding, times and
    provenance, which no method needs.
    """
    if train.is_scaled:
        if kind not in ("auto", "none"):
            raise InputError(f"scaling is {kind!r}, but the graph's features are already scaled")
        kind = "none"
    elif (validation is not train or train.cuts) and train.encoding is not None:
        # Positions among nodes that have yet to arrive would be learned as zeros.
        encoding = train.encoding.anchored_in(train.node_ids)
        first = encoding.conform(train)
        train, validation = first, first if validation is train else encoding.conform(validation)
    if merge:
        first = train.merged()
        train, validation = first, first if validation is train else validation.merged()
    columns = train.kind_columns if len(train.kind_names) > 1 else None
    scaling = fit_scaling(train.derive(_kind_columns=columns), kind)

    def scaled(graph: Graph) -> Graph:
        x = auto_format(scaling.scale(graph))
        bare = dict.fromkeys(("encoding", "node_time", "timeline", "cuts"))
        graph = relative_weights(graph if graph.is_relational else graph.merged())
        return graph.derive(
            x=x,
            provenance=Provenance(review=graph.provenance.review),
            _kind_columns=columns,
            **bare,
        )

    first = scaled(train)
    return scaling, first, first if validation is train else scaled(validation)
