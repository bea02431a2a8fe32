"""Open a `.decant` file as whatever it holds."""

import os

from graphdecant._utils.errors import InputError
from graphdecant.elu.graph import EluGraph
from graphdecant.io.decant import read_state
from graphdecant.models.custom import Custom, Factory
from graphdecant.pipeline.model import Model
from graphdecant.pipeline.result import Result


def load(
    path: str | os.PathLike[str], *, model: Factory | Custom | None = None
) -> Result | Model | EluGraph:
    """The condensed result, trained model or ELU graph that `save` wrote to `path`.

    Args:
        model: for a model of your own module, what `train` was given. A file holds no code.
    """
    kind, state = read_state(path)
    if kind == "model":
        return Model.from_state(state, model)
    if kind not in ("result", "elu-graph"):
        raise InputError(f"{path} holds a {kind}, not a condensed result or a model")
    if model is not None:
        raise InputError(f"{path} holds a {kind}, not a model; leave model out")
    return Result.from_state(state) if kind == "result" else EluGraph.from_state(state)
