"""Seeded draws for code that takes no generator, such as PyG's and a user's modules."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _pop_mode, _push_mode


class local_rng(TorchDispatchMode):
    """Inside, this thread draws from generators of its own, which other threads neither see nor
    disturb. On the CPU the draws are those that follow `torch.manual_seed(seed)`."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seed = seed
        self._generators: dict[torch.device, torch.Generator] = {}

    def __enter__(self) -> None:
        # The base class also sets flags of the whole process, which overlapping threads leave set.
        _push_mode(self)

    def __exit__(self, *error: object) -> None:
        _pop_mode()

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded not in func.tags or kwargs.get("generator"):
            return func(*args, **kwargs)
        device = kwargs.get("device") or next(filter(torch.is_tensor, args), torch.empty(0)).device
        if device not in self._generators:
            self._generators[device] = torch.Generator(device).manual_seed(self.seed)
        generator, operator = self._generators[device], func.overloadpacket
        # A GPU's dropout takes no generator.
        if operator is torch.ops.aten.native_dropout and args[2] is not False and args[1] < 1:
            x, p, _ = args
            mask = torch.empty_like(x, dtype=torch.bool).bernoulli_(1 - p, generator=generator)
            return x * mask / (1 - p), mask
        schemas = (getattr(operator, name)._schema for name in operator.overloads())
        if any(argument.name == "generator" for schema in schemas for argument in schema.arguments):
            return operator(*args, **kwargs | {"generator": generator})
        return func(*args, **kwargs)
