"""Open a `.decant` file as whatever it holds."""

import os

from graphdecant._utils.errors import InputError
from graphdecant.elu.graph import EluGraph
from graphdecant.io.decant import read_state
from graphdecant.pipeline.model import Model
from graphdecant.pipeline.result import Result

_KINDS: dict[str, type[Result | Model | EluGraph]] = {
    "result": Result,
    "model": Model,
    "elu-graph": EluGraph,
}


def load(path: str | os.PathLike[str]) -> Result | Model | EluGraph:
    """The condensed result, trained model or ELU graph that `save` wrote to `path`."""
    kind, state = read_state(path)
    if not isinstance(kind, str) or kind not in _KINDS:
        raise InputError(f"{path} holds a {kind}, not a condensed result or a model")
    return _KINDS[kind].from_state(state)
