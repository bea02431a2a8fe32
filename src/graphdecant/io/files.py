"""One error for a file that is missing, or that a library cannot parse."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from graphdecant._utils.errors import InputError


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Turn whatever a parser raises on a damaged `path` into an `InputError`."""
    if not path.exists():
        raise InputError(f"{path}: no such file")
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:  # each parser has its own types, and few document them
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        raise InputError(f"cannot read {path} as {what}: {cause}") from error
