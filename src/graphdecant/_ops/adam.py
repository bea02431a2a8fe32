"""Adam on a state that can be saved."""

from typing import Any

import torch
from torch.optim.adam import adam


class Adam:
    """Tensors that torch's fused Adam moves. Its own class would import the compiler, for seconds.

    `state` holds "values", their two moments and their step counts, and is updated in place.
    """

    def __init__(self, state: dict[str, Any], device: torch.device) -> None:
        # Arrays from a file are copied, so that they are aligned as in a run that never stopped.
        self.state = {
            name: [p if torch.is_tensor(p) else torch.tensor(p, device=device) for p in parts]
            for name, parts in state.items()
        }
        self.values: list[torch.Tensor] = self.state["values"]

    @classmethod
    def of(cls, values: list[Any], device: torch.device) -> "Adam":
        """A fresh optimiser over float32 copies of arrays or tensors."""
        start = [
            torch.as_tensor(value, dtype=torch.float32, device=device).clone(
                memory_format=torch.contiguous_format
            )
            for value in values
        ]
        moments = {name: [torch.zeros_like(v) for v in start] for name in ("means", "squares")}
        return cls({"values": start, **moments, "steps": [v.new_zeros(1) for v in start]}, device)

    def tracked(self) -> list[torch.Tensor]:
        """Views of the values that autograd follows."""
        return [value.detach().requires_grad_() for value in self.values]

    def step(self, gradients: Any, learning_rate: float, weight_decay: float = 0.0) -> None:
        adam(
            self.values,
            [gradient.contiguous() for gradient in gradients],
            self.state["means"],
            self.state["squares"],
            [],
            self.state["steps"],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=weight_decay,
            eps=1e-8,
            maximize=False,
        )
