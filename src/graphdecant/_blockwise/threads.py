"""One job a thread, each on a single core: NumPy, SciPy and torch then all run side by side."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from contextvars import Context, ContextVar
from functools import lru_cache
from types import ModuleType
from typing import Any, TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")

MAX_THREADS = 16
"""More would only queue for the interpreter lock."""
_NAME = "graphdecant"
_lent: ContextVar[int] = ContextVar("threads", default=0)


def thread_map(
    job: Callable[[Item], Value], items: Sequence[Item], device: Any = None
) -> list[Value]:
    """`job` of each item, in order and without gradients, on as many threads as torch uses.

    Work on a GPU `device` stays on this thread.
    """
    torch = sys.modules.get("torch")
    count = _lent.get() or (torch.get_num_threads() if torch else os.cpu_count() or 1)
    if getattr(device, "type", "cpu") != "cpu":
        count = 1

    def run(item: Item) -> Value:
        with torch.no_grad() if torch else nullcontext():
            return Context().run(job, item)  # a job's own passes stay in memory

    if min(count, len(items)) < 2 or threading.current_thread().name.startswith(_NAME):
        return [run(item) for item in items]
    waiting = deque(enumerate(items))
    values: dict[int, Value] = {}

    def drain() -> None:
        """One task a thread, so that the caller wakes once and not for every item."""
        try:
            while True:
                try:
                    place, item = waiting.popleft()
                except IndexError:
                    return
                values[place] = run(item)
        finally:
            waiting.clear()  # after an error, the other threads stop too

    pool = _pool(count, torch, os.getpid())
    tasks = [pool.submit(drain) for _ in range(min(count, MAX_THREADS, len(items)))]
    try:
        wait(tasks)
    finally:
        waiting.clear()  # as they do after Ctrl-C
    for task in tasks:
        task.result()
    return [values[place] for place in range(len(items))]


@contextmanager
def mostly_passes() -> Iterator[None]:
    """Inside, the small steps between passes take one core.

    torch's own threads spin for a while after each step, which would slow the next pass down.
    """
    torch = sys.modules["torch"]
    count = torch.get_num_threads()
    if count == 1:
        yield
        return
    _pool(count, torch, os.getpid())
    token = _lent.set(count)
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(count)
        _lent.reset(token)


@lru_cache(maxsize=1)
def _pool(count: int, torch: ModuleType | None, process: int) -> ThreadPoolExecutor:
    """Kept between passes. `process` is in the key because a fork leaves the threads behind."""
    size = min(count, MAX_THREADS)
    pool, everyone = ThreadPoolExecutor(size, _NAME), threading.Barrier(size)

    def take_one_core(_: int) -> None:
        assert torch is not None
        torch.get_num_threads()  # or a thread's first use of torch would undo the next line
        torch.set_num_threads(1)
        everyone.wait()

    if torch:
        list(pool.map(take_one_core, range(size)))
        torch.set_num_threads(count)  # the last setting is also the default of new threads
    return pool
