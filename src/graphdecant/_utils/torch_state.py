"""Shields a call from the caller's torch settings, by changes that only its own thread sees."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from graphdecant._utils.openmp import is_forked, limited_threads, num_threads

_FLOAT_FACTORIES = {torch.empty, torch.eye, torch.ones, torch.rand, torch.randn, torch.zeros}


@contextmanager
def default_torch_state() -> Iterator[None]:
    """float32 on the CPU by default, gradients on, no autocast. Also a decorator."""
    with ExitStack() as stack:
        stack.enter_context(float32_default())
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(device, enabled=False))
        if torch.get_default_device().type != "cpu":  # only then, as it slows every operation
            stack.enter_context(torch.device("cpu"))
        # torch counts the host's cores, however few of them a container may use.
        stack.enter_context(limited_threads(1 if is_forked() else num_threads()))
        yield


def float32_default() -> AbstractContextManager[Any]:
    """As if the default dtype, which belongs to the whole process, were float32 on this thread."""
    return nullcontext() if torch.get_default_dtype() == torch.float32 else _Float32Default()


class _Float32Default(TorchFunctionMode):
    """Repeats in float32 each operation that took its result's dtype from the default."""

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs, default = kwargs or {}, torch.get_default_dtype()
        in_float32 = kwargs | {"dtype": torch.float32}
        if func in _FLOAT_FACTORIES and kwargs.get("dtype") is None:
            return func(*args, **in_float32)  # at once, as a draw cannot be repeated
        result = func(*args, **kwargs)
        if not torch.is_tensor(result) or result.dtype != default:
            return result
        dtypes = list(_dtypes([*args, *kwargs.values()]))
        is_cast = func in (torch.Tensor.double, torch.Tensor.half, torch.Tensor.bfloat16)
        if is_cast or any("float" in dtype for dtype in dtypes):
            return result
        if func in (torch.arange, torch.as_tensor, torch.full, torch.linspace, torch.tensor):
            return func(*args, **in_float32)
        if func in (torch.where, torch.normal):
            return result.float()
        # What is left promotes integers, as a division does.
        return func(*(arg.float() if torch.is_tensor(arg) else arg for arg in args), **kwargs)


def _dtypes(values: Any) -> Iterator[str]:
    """The names of the dtypes among nested arguments, and of those that tensors or arrays have."""
    for value in values:
        if isinstance(value, list | tuple):
            yield from _dtypes(value)
        elif isinstance(value, torch.dtype) or hasattr(value, "dtype"):
            yield str(getattr(value, "dtype", value))
