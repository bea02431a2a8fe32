"""Processor time, which other jobs on the machine disturb less than wall time."""

import time


def timed(work):
    """What `work()` returns, and the processor seconds that it took."""
    start = time.process_time()
    return work(), time.process_time() - start
