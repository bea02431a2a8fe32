"""The loop in which a condenser and a denoiser take turns."""

from dataclasses import dataclass

import numpy as np

from graphdecant.condensers.base import Condenser
from graphdecant.denoisers.base import Denoiser
from graphdecant.graph import Graph
from graphdecant.io.decant import State
from graphdecant.progress import track
from graphdecant.task import Task


@dataclass(frozen=True)
class Checkpoint:
    """A condensed graph with the denoiser state that goes with it."""

    graph: Graph
    denoiser_state: State


def alternate(
    task: Task, labels: np.ndarray, condenser: Condenser, denoiser: Denoiser | None
) -> Checkpoint:
    """Warm up the denoiser, then condense, denoising the original graph again at intervals."""
    denoiser_state = denoiser.warm_up(task) if denoiser else {}
    clean = denoiser.clean_task(denoiser_state, task) if denoiser else task
    period = denoiser.update_every() if denoiser else None
    state = condenser.start(clean, labels)
    for step in track(range(1, condenser.steps(clean) + 1), "Condensing"):
        state = condenser.step(state, clean)
        if denoiser and period and step % period == 0:
            denoiser_state = denoiser.update(denoiser_state, task, condenser.snapshot(state, clean))
            clean = denoiser.clean_task(denoiser_state, task)
    return Checkpoint(condenser.snapshot(state, clean), denoiser_state)
