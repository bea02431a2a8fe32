"""Passes that are not worth resuming."""

from collections.abc import Iterator
from contextlib import contextmanager

from graphdecant.passes.workspace import Workspace, current, using


@contextmanager
def unkept() -> Iterator[None]:
    """Inside, a pass's files go when its result does. For loops, whose passes would fill a disk."""
    outer = current()
    if not outer.resumes:
        yield
        return
    inner = Workspace(outer.allowance, outer.path(""), outer.client)
    try:
        with using(inner):
            yield
    finally:
        inner.close(succeeded=True)
