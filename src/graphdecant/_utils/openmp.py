"""torch's thread count for one thread. `torch.set_num_threads` also sets that of later threads."""

import ctypes
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import _GeneratorContextManager, contextmanager
from contextvars import ContextVar
from functools import cache

from threadpoolctl import ThreadpoolController

from graphdecant._utils import IMPORTING_PROCESS
from graphdecant._utils.container import cpu_quota

_callers_threads: ContextVar[int] = ContextVar("threads", default=0)


def num_threads() -> int:
    """The cores that the caller allows: as many as torch uses outside `single_threaded`."""
    torch = sys.modules.get("torch")
    count = _callers_threads.get() or (torch.get_num_threads() if torch else allowed_threads())
    return int(min(count, cpu_quota()))


def allowed_threads() -> int:
    """What OpenMP would take: OMP_NUM_THREADS, or else every core that the process may use."""
    given = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return int(min((given.isdecimal() and int(given)) or cores, cpu_quota()))


def limit_polars() -> None:
    """Hold Polars to OMP_NUM_THREADS. It reads only a variable of its own, once, on import."""
    if os.environ.get("OMP_NUM_THREADS") and "polars" not in sys.modules:
        os.environ.setdefault("POLARS_MAX_THREADS", str(allowed_threads()))


def is_forked() -> bool:
    """Whether this process is a fork, in which OpenMP would wait for its parent's threads."""
    is_child = multiprocessing.parent_process() is not None
    by_fork = is_child and multiprocessing.get_start_method(allow_none=True) == "fork"
    return by_fork or os.getpid() != IMPORTING_PROCESS


def single_threaded() -> _GeneratorContextManager[None]:
    """Inside, torch's operations on this thread take one core. Also a decorator.

    It suits the small steps between blockwise passes: OpenMP's threads spin for a while after each
    step, which would slow the next pass down.
    """
    return limited_threads(1)


@contextmanager
def limited_threads(count: int) -> Iterator[None]:
    torch = sys.modules.get("torch")
    # The first question also initialises the thread, which would otherwise undo the limit.
    if torch is None or torch.get_num_threads() <= count:
        yield
        return
    openmp, set_mkl_threads = _runtimes(torch._C.__file__)
    token, mkl_threads = _callers_threads.set(num_threads()), set_mkl_threads(count)
    try:
        with openmp.limit(limits=count):
            yield
    finally:
        set_mkl_threads(mkl_threads)
        _callers_threads.reset(token)


@cache
def _runtimes(torch_library: str) -> tuple[ThreadpoolController, Callable[[int], int]]:
    """OpenMP, and the setter of the MKL that some builds link into torch. Both act on a thread."""
    setter = getattr(ctypes.CDLL(torch_library), "MKL_Set_Num_Threads_Local", lambda count: 0)
    return ThreadpoolController().select(user_api="openmp"), setter
