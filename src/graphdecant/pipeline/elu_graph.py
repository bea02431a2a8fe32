"""The ELU graph that a trained ELU-GCN gives a graph."""

from graphdecant._ops.tensors import CPU
from graphdecant._utils.errors import InputError
from graphdecant._utils.torch_state import default_torch_state
from graphdecant.data.graph import Graph
from graphdecant.elu.graph import EluGraph
from graphdecant.elu.model import EluGCNNetwork, require_room
from graphdecant.pipeline.model import Model
from graphdecant.preprocessing.task import require_graph


@default_torch_state()
def elu_graph(model: Model, graph: Graph) -> EluGraph:
    """The ELU graph among `graph`'s nodes, from its training labels and the model's teacher."""
    network = getattr(model, "network", None)
    if not isinstance(network, EluGCNNetwork):
        given = repr(network.config.name) if network else f"a {type(model).__name__}"
        raise InputError(f"model is {given}; only an 'elu-gcn' model has an ELU graph")
    require_graph(graph)
    require_room(graph, len(model.classes))
    prepared = model.preparation.apply(graph)
    codes = graph.codes(model.classes)
    if not (codes[graph.train_mask] >= 0).any():
        raise InputError("an ELU graph needs labels: train_mask selects none that the model knows")
    return network.learn_graph(prepared.derive(y=codes), CPU)
