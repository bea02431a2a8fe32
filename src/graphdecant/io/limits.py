"""Limits on what is read, checked before the memory is spent."""

from graphdecant._utils.container import available_memory
from graphdecant._utils.errors import InputError

MAX_CLASSES = 10_000
MAX_LEVELS = 100_000


def require_memory(needed: int, what: str) -> None:
    """Refuse to build `what` if it takes more bytes than the machine has available."""
    available = available_memory()
    if needed > available:
        raise InputError(
            f"{what} would take {needed / 2**30:,.1f} GiB, "
            f"but only {available / 2**30:,.1f} GiB of memory is available"
        )
