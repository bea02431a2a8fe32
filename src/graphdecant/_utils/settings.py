"""Checks of a method's settings, for the `__post_init__` of its frozen dataclass."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

from graphdecant._utils.errors import InputError


def require_counts(method: Any, *fields: str, least: int = 1) -> None:
    wanted = f"a whole number from {least}"
    _require(method, fields, wanted, Integral, int, lambda value: value >= least)


def require_numbers(method: Any, *fields: str, most: float = math.inf) -> None:
    wanted = "a number from 0" + (f" to {most}" if most < math.inf else "")
    _require(
        method, fields, wanted, Real, float, lambda value: 0 <= value <= most and value < math.inf
    )


def require_flags(method: Any, *fields: str) -> None:
    _require(method, fields, "true or false", bool, bool, lambda value: True)


def _require(
    method: Any, fields: tuple[str, ...], wanted: str, kind: type, plain: type, holds: Callable
) -> None:
    """None passes where the field's type allows it."""
    for field in fields:
        value = getattr(method, field)
        if value is None and "None" in str(method.__dataclass_fields__[field].type):
            continue
        fits = isinstance(value, kind) and isinstance(value, bool) == (kind is bool)
        if not fits or not holds(value):
            raise InputError(f"{field} is {value!r}; expected {wanted}")
        object.__setattr__(method, field, plain(value))  # NumPy's scalars are not JSON
