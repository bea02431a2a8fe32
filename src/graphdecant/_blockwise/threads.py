"""One job a thread, each on a single core: NumPy, SciPy and torch then all run side by side."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from contextvars import Context
from functools import lru_cache
from typing import Any, TypeVar

from graphdecant._utils.openmp import num_threads, single_threaded

Item = TypeVar("Item")
Value = TypeVar("Value")

MAX_THREADS = 16
"""More would only queue for the interpreter lock."""
_NAME = "graphdecant"


def thread_map(
    job: Callable[[Item], Value], items: Sequence[Item], device: Any = None
) -> list[Value]:
    """`job` of each item, in order and without gradients, on as many threads as torch uses.

    Work on a GPU stays on this thread, so that one block is live there at a time: that of a GPU
    `device`, or whatever the first item shows to use one.
    """
    count = min(num_threads(), MAX_THREADS)

    def run(item: Item) -> Value:
        with ExitStack() as stack:
            if torch := sys.modules.get("torch"):  # converting tables does without it
                from graphdecant._utils.torch_state import float32_default

                stack.enter_context(torch.no_grad())
                stack.enter_context(float32_default())
            return Context().run(job, item)  # a job's own passes stay in memory

    is_nested = threading.current_thread().name.startswith(_NAME)
    if min(count, len(items)) < 2 or is_nested or getattr(device, "type", "cpu") != "cpu":
        return [run(item) for item in items]
    waiting = deque(enumerate(items))
    values: dict[int, Value] = {}
    if (before := _gpu_allocations()) is not None:
        values[0] = run(waiting.popleft()[1])
        if _gpu_allocations() != before:
            return [values[0], *map(run, items[1:])]

    @single_threaded()
    def drain() -> None:
        """One task a thread, so that the caller wakes once and not for every item."""
        try:
            while True:
                try:
                    index, item = waiting.popleft()
                except IndexError:
                    return
                values[index] = run(item)
        finally:
            waiting.clear()  # after an error, the other threads stop too

    tasks = [_pool(count, os.getpid()).submit(drain) for _ in range(min(count, len(items)))]
    try:
        wait(tasks)
    finally:
        waiting.clear()  # as they do after Ctrl-C
    for task in tasks:
        task.result()
    return [values[index] for index in range(len(items))]


def _gpu_allocations() -> int | None:
    """How often torch has taken GPU memory; None if it has not touched a GPU."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return None
    statistics = map(torch.cuda.memory_stats, range(torch.cuda.device_count()))
    return sum(one.get("allocation.all.allocated", 0) for one in statistics)


@lru_cache(maxsize=1)
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """Kept between passes, one for each `process`, because a fork leaves the threads behind."""
    return ThreadPoolExecutor(count, _NAME)
