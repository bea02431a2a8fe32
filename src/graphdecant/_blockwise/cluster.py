"""The blocks of a pass as tasks of a Dask cluster."""

import pickle
from collections.abc import Sequence
from typing import Any

from graphdecant._blockwise.threads import thread_map
from graphdecant._utils.errors import InputError
from graphdecant.progress import track

TASKS_PER_THREAD = 3
"""Enough to even out the load. Each task maps its inputs anew, so more cost more."""
WORKER_WAIT = 60


def check_client(client: Any) -> None:
    if not all(hasattr(client, name) for name in ("map", "nthreads", "wait_for_workers")):
        raise InputError(f"client must be a dask.distributed.Client, not {type(client).__name__}")
    try:
        client.wait_for_workers(1, timeout=WORKER_WAIT)
    except TimeoutError as error:
        raise InputError(f"no worker joined the Dask cluster in {WORKER_WAIT} s") from error


def on_cluster(client: Any, job: bytes, blocks: Sequence[slice]) -> None:
    """Run the pickled `job` on each block. A task only writes its own rows, so Dask may run it
    again when a worker dies."""
    count = min(len(blocks), TASKS_PER_THREAD * max(sum(client.nthreads().values()), 1))
    groups = [blocks[first::count] for first in range(count)]
    tasks = client.map(_run, groups, [job] * count, pure=False)
    try:
        for task in track(tasks, "Pass"):
            task.result()
    except BaseException:
        client.cancel(tasks)
        raise


def _run(blocks: Sequence[slice], job: bytes) -> None:
    work = pickle.loads(job)
    for block in blocks:
        thread_map(work, [block])
