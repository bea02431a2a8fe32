"""Adam through torch's functional form.

The classes of `torch.optim` import torch's compiler, which takes longer than most fits here.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch.optim.adam import adam

_MOMENTS = ("exp_avg", "exp_avg_sq")


class Adam:
    """What is used of `torch.optim.Adam(fused=True)`, or with `decoupled` of `AdamW`."""

    def __init__(
        self,
        parameters: Iterable[Any],
        lr: float = 1e-3,
        weight_decay: float = 0.0,
        *,
        decoupled: bool = False,
    ) -> None:
        given = list(parameters)
        groups: list[Any] = given if given and isinstance(given[0], dict) else [{"params": given}]
        defaults: dict[str, Any] = {"lr": lr, "weight_decay": weight_decay}
        self.param_groups = [defaults | group for group in groups]
        self.state: dict[torch.Tensor, dict[str, torch.Tensor]] = {}
        self.decoupled = decoupled

    def zero_grad(self) -> None:
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            moving = [parameter for parameter in group["params"] if parameter.grad is not None]
            states = [self._state_of(parameter) for parameter in moving]
            means, squares, steps = ([s[name] for s in states] for name in (*_MOMENTS, "step"))
            adam(
                moving,
                [parameter.grad for parameter in moving],
                means,
                squares,
                [],
                steps,
                fused=True,
                decoupled_weight_decay=self.decoupled,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=group["lr"],
                weight_decay=group["weight_decay"],
                eps=1e-8,
                maximize=False,
            )

    def _state_of(self, parameter: torch.Tensor) -> dict[str, torch.Tensor]:
        if parameter not in self.state:
            self.state[parameter] = {name: torch.zeros_like(parameter) for name in _MOMENTS}
            self.state[parameter]["step"] = parameter.new_zeros((), dtype=torch.float32)
        return self.state[parameter]
