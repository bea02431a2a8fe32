"""Numba's compiler, for the irregular loops that no library has."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Callable], Callable]:
    """`njit`, with the machine code kept on disk wherever Numba finds a folder to write to."""

    def decorate(function: Callable) -> Callable:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # neither the install nor the user's cache is writable
            return njit(**options)(function)

    return decorate
