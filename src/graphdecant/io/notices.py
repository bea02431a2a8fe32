"""What readers tell the user: INFO for what was made of the input, WARNING for what was lost."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from graphdecant._ops.blocks import row_blocks

logger = logging.getLogger("graphdecant.io")

DIRECTION_SAMPLE = 100_000


def described_target(task: str, num_classes: int) -> str:
    if task == "regression":
        return "a numeric target"
    return counted(num_classes, "tag" if task == "multilabel" else "class")


def examples(values: Iterable[object], most: int = 3) -> str:
    """The first few values, short enough for a one-line message."""
    shown = [repr(value) for _, value in zip(range(most + 1), values, strict=False)]
    short = [text if len(text) <= 60 else text[:57] + "..." for text in shown[:most]]
    return ", ".join(short + ["..."] * (len(shown) > most))


def counted(count: int, noun: str) -> str:
    """For example "1 class" or "1,200 classes"."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


@contextmanager
def recording() -> Iterator[list[str]]:
    """Collect the warnings inside the block, which are logged as always."""
    warnings: list[str] = []

    def record(entry: logging.LogRecord) -> bool:
        warnings.extend([entry.getMessage()] * (entry.levelno >= logging.WARNING))
        return True

    logger.addFilter(record)
    try:
        yield warnings
    finally:
        logger.removeFilter(record)


def note_direction(sources: np.ndarray, targets: np.ndarray, declared: bool = False) -> None:
    """Warn if some edges are listed both ways and others one way, or the input says so itself."""
    if declared or _partly_reciprocal(sources, targets):
        logger.warning("the edges look directed; direction is discarded")


def _partly_reciprocal(sources: np.ndarray, targets: np.ndarray) -> bool:
    if len(sources) > DIRECTION_SAMPLE:
        # Sampling by a ^ b takes an edge and its reverse together.
        low_bits = (1 << (len(sources) // DIRECTION_SAMPLE).bit_length()) - 1
        sample = np.concatenate(
            [
                block.start + np.flatnonzero((sources[block] ^ targets[block]) & low_bits == 1)
                for block in row_blocks(len(sources), 1)
            ]
        )
        sources, targets = sources[sample], targets[sample]
    apart = sources != targets
    sources, targets = sources[apart].astype(np.int64), targets[apart].astype(np.int64)
    forward, backward = sources << 32 | targets, targets << 32 | sources
    directed, either_way = _distinct(forward), _distinct(np.minimum(forward, backward))
    return 1.005 * either_way < directed < 2 * either_way


def _distinct(keys: np.ndarray) -> int:
    return int(np.count_nonzero(np.diff(np.sort(keys), prepend=-1)))
