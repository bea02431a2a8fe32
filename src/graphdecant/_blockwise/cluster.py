"""The blocks of a pass as tasks of a Dask cluster."""

import pickle
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from graphdecant._utils.errors import InputError
from graphdecant.progress import track

TASKS_PER_THREAD = 3
"""Enough to even out the load. Each task maps its inputs anew, so more cost more."""
WORKER_WAIT = 60
WORKER_BYTES = 450e6
"""The libraries and a block at work."""
PAUSE_SHARE = 0.8
"""Of its memory limit, at which a worker stops by default."""
NO_LIMIT = (
    "Dask counts mapped files against a worker's memory_limit, although the system frees them at "
    "will: start the workers with memory_limit=0 (dask worker --memory-limit 0)"
)


def check_client(client: Any, mapped_bytes: float) -> None:
    if not all(hasattr(client, name) for name in ("map", "nthreads", "wait_for_workers")):
        raise InputError(f"client must be a dask.distributed.Client, not {type(client).__name__}")
    try:
        client.wait_for_workers(1, timeout=WORKER_WAIT)
    except TimeoutError as error:
        raise InputError(f"no worker joined the Dask cluster in {WORKER_WAIT} s") from error
    limits = client.run(_memory_limit).values()
    needed = (WORKER_BYTES + mapped_bytes) / PAUSE_SHARE
    if (least := min(filter(None, limits), default=needed)) < needed:
        raise InputError(
            f"a Dask worker may use {least / 1e9:.2f} GB, but this graph needs about "
            f"{needed / 1e9:.2f} GB on each. {NO_LIMIT}"
        )


def _memory_limit(dask_worker: Any) -> int | None:
    return dask_worker.memory_manager.memory_limit


def on_cluster(client: Any, job: bytes, blocks: Sequence[slice]) -> list[Any]:
    """The lists that the pickled `job` gives for runs of consecutive blocks, joined. A task only
    writes its own rows, so Dask may run it again when a worker dies."""
    from distributed import KilledWorker

    count = min(len(blocks), TASKS_PER_THREAD * max(sum(client.nthreads().values()), 1))
    bounds = [place * len(blocks) // count for place in range(count + 1)]
    groups = [blocks[start:stop] for start, stop in pairwise(bounds)]
    tasks = client.map(_run, groups, [job] * count, pure=False)
    try:
        return [item for task in track(tasks, "Pass") for item in task.result()]
    except KilledWorker as error:
        raise InputError(f"the Dask workers kept dying, perhaps for memory. {NO_LIMIT}") from error
    finally:
        client.cancel([task for task in tasks if not task.done()])


def _run(blocks: Sequence[slice], job: bytes) -> list[Any]:
    return pickle.loads(job)(blocks)
