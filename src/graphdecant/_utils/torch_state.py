"""Shields a call from the caller's torch settings, and leaves them as they were."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

_lock = threading.Lock()
_found_dtypes: list[torch.dtype] = []
"""One for each call at work. The default type is the whole process's, so the last restores it."""


@contextmanager
def default_torch_state() -> Iterator[None]:
    """float32 on the CPU by default, gradients on, no autocast. Also a decorator."""
    with ExitStack() as stack:
        stack.enter_context(_float32())
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(device, enabled=False))
        if torch.get_default_device().type != "cpu":  # only then, as it slows every operation
            stack.enter_context(torch.device("cpu"))
        yield


@contextmanager
def _float32() -> Iterator[None]:
    with _lock:
        _found_dtypes.append(torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        with _lock:
            torch.set_default_dtype(_found_dtypes.pop())
