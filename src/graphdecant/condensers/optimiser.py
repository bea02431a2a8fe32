"""Adam between the steps of a condenser, whose state holds only arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from graphdecant._ops.adam import Adam
from graphdecant._utils.types import State

_STORED_NAMES = {"step": "steps", "exp_avg": "means", "exp_avg_sq": "squares"}


def initial_state(values: Sequence[Any], device: torch.device) -> State:
    """float32 copies of `values`, with no history."""
    start = [torch.asarray(v, dtype=torch.float32, device=device, copy=True) for v in values]
    start = [value.contiguous() for value in start]
    moments = {name: [torch.zeros_like(value) for value in start] for name in ("means", "squares")}
    return {"values": start, **moments, "steps": [value.new_zeros(1) for value in start]}


def parameters(state: State, device: torch.device) -> list[torch.Tensor]:
    """The current values. A state that was read from a file gets tensors in place of its arrays."""
    for name, parts in state.items():
        # Copies, which are aligned as in a run that never stopped, and so round alike.
        state[name] = [p if torch.is_tensor(p) else torch.tensor(p, device=device) for p in parts]
    return state["values"]


def adam_step(
    state: State, loss: Callable[..., torch.Tensor], learning_rate: float, device: torch.device
) -> None:
    """Move `state`, in place, one step down `loss(*parameters)`."""
    tracked = [value.detach().requires_grad_() for value in parameters(state, device)]
    optimiser = Adam(tracked, learning_rate)
    for index, value in enumerate(tracked):
        optimiser.state[value] = {key: state[name][index] for key, name in _STORED_NAMES.items()}
    with torch.enable_grad():
        loss(*tracked).backward(inputs=tracked)
    optimiser.step()
