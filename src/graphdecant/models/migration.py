"""Models that version 0.1.0 stored, in today's form."""

import re

from graphdecant._utils.types import State
from graphdecant.models.base import Architecture

_LAYERS = [
    (r"\bfirst$", "lin1.weight"),
    (r"\bsecond$", "lin2.weight"),
    (r"\bfirst_bias$", "lin1.bias"),
    (r"\bsecond_bias$", "lin2.bias"),
    (r"^first_own$", "root1"),
    (r"^second_own$", "root2"),
    (r"^head$", "head.weight"),
    (r"^head_bias$", "head.bias"),
    (r"^(weight|bias)$", r"lin.\1"),
]
_ATTENTION = [(r"^lin(\d)", r"conv\1.lin"), (r"^first_", "conv1."), (r"^second_", "conv2.")]


def migrated(state: State) -> State:
    """A model's state with today's keys and names of weights."""
    if "in_channels" in state:
        return state
    name, weights, module = state["info"]["model"], state["weights"], None
    if name in Architecture.built_in:
        for pattern, new in _LAYERS + (_ATTENTION if name == "gat" else []):
            weights = {re.sub(pattern, new, key): value for key, value in weights.items()}
    else:  # a subclass of the user's, whose weights keep their names
        module = {"class": name, "fingerprint": None}
        settings = state["info"]["settings"] | {"schema": None}
        state = state | {"info": state["info"] | {"settings": settings}}
    return state | {
        "weights": weights,
        "module": module,
        "in_channels": len(state["preparation"]["scaling"]["factor"]),
        "weighted": name not in ("sage", "gat"),  # those learned on the hard edge set
    }
