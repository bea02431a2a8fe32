"""Progress of long loops. Silent until a caller, such as the command line, installs a display."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")
Display = Callable[[Sequence[Any], str], Iterable[Any]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def track(items: Sequence[Item], description: str) -> Iterable[Item]:
    """Iterate over `items`, through the installed display if there is one."""
    display = _display.get()
    return items if display is None else display(items, description)


@contextmanager
def showing(display: Display | None) -> Iterator[None]:
    """Send the loops inside the block through `display`, for example `rich.progress.track`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
