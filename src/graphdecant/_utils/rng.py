"""Seeded draws for code that takes no generator, such as PyG's and a user's modules."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional, init
from torch.overrides import TorchFunctionMode

_TAKE_A_GENERATOR = {
    *(torch.bernoulli, torch.multinomial, torch.normal, torch.poisson),
    *(torch.rand, torch.randint, torch.randn, torch.randperm),
    *(torch.Tensor.bernoulli, torch.Tensor.bernoulli_, torch.Tensor.exponential_),
    *(torch.Tensor.multinomial, torch.Tensor.normal_, torch.Tensor.random_, torch.Tensor.uniform_),
    *(init.kaiming_uniform_, init.normal_, init.uniform_),
}
_FILLS = {torch.rand_like: torch.Tensor.uniform_, torch.randn_like: torch.Tensor.normal_}


class local_rng(TorchFunctionMode):
    """Inside, this thread draws what it would after `torch.manual_seed(seed)`, from generators of
    its own. Other threads neither see nor disturb the draws."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seed = seed
        self._generators: dict[torch.device, torch.Generator] = {}

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is functional.dropout:
            return self._dropout(*args, **kwargs)
        if func in _FILLS:
            func, args, kwargs = _FILLS[func], (torch.empty_like(*args, **kwargs),), {}
        if func in _TAKE_A_GENERATOR and kwargs.get("generator") is None:
            given = (value.device for value in (*args, *kwargs.values()) if torch.is_tensor(value))
            device = torch.device(kwargs.get("device") or next(given, "cpu"))
            kwargs = kwargs | {"generator": self._generator(device)}
        return func(*args, **kwargs)

    def _generator(self, device: torch.device) -> torch.Generator:
        if device not in self._generators:
            self._generators[device] = torch.Generator(device).manual_seed(self.seed)
        return self._generators[device]

    def _dropout(self, x: torch.Tensor, p: float, training: bool, inplace: bool) -> torch.Tensor:
        if not training or not 0 < p < 1:
            return functional.dropout(x, p, training, inplace)
        mask = torch.empty_like(x).bernoulli_(1 - p, generator=self._generator(x.device))
        return (x.mul_ if inplace else x.mul)(mask.div_(1 - p))
