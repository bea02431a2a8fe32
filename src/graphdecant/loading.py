"""Open a `.decant` file as whatever it holds."""

import os

from graphdecant.errors import InputError
from graphdecant.io.decant import read_state
from graphdecant.models.model import Model
from graphdecant.pipeline.result import Result


def load(path: str | os.PathLike[str]) -> Result | Model:
    """The condensed result or the trained model that `save` wrote to `path`."""
    kind, state = read_state(path)
    if kind == "result":
        return Result.from_state(state)
    if kind == "model":
        return Model.from_state(state)
    raise InputError(f"{path} holds a {kind}, not a condensed result or a model")
