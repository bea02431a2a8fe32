"""The file from which an interrupted condensation resumes."""

import json
import os
from pathlib import Path

import numpy as np

from graphdecant._blockwise.shipping import digest
from graphdecant._utils.errors import InputError
from graphdecant._utils.types import State
from graphdecant._utils.version import __version__
from graphdecant.condensers.base import Condenser
from graphdecant.data.graph import Graph
from graphdecant.denoisers.base import Denoiser
from graphdecant.io.decant import read_state, write_state
from graphdecant.pipeline.allocation import Allocation
from graphdecant.preprocessing.task import Task

KIND = "checkpoint"


class CheckpointFile:
    """One run's progress. It neither resumes from nor overwrites the file of anything else."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        task: Task,
        allocation: Allocation,
        condenser: Condenser,
        denoiser: Denoiser | None,
    ) -> None:
        self.path, self.task = Path(path), task
        identity = {
            "graphdecant version": __version__,
            "method": condenser.describe(),
            "denoiser": denoiser and denoiser.describe(),
            "seed": task.seed,
            "metric": task.metric,
            "setting of inductive": bool(task.inductive),
            "graph or scaling": [_digest(task.graph), _digest(task.validation)],
            "size or budget": [allocation.size, allocation.budget],
        }
        self.identity = {name: json.dumps(value) for name, value in identity.items()}

    def read(self) -> State | None:
        """The progress so far; None if there is no file yet."""
        if not self.path.exists():
            return None
        kind, saved = read_state(self.path)
        if kind != KIND:
            raise InputError(f"checkpoint {self.path} holds a {kind}; give another path")
        for name, value in self.identity.items():
            if saved["identity"].get(name) != value:
                raise InputError(
                    f"checkpoint {self.path} is from a run with another {name}; "
                    "delete it or give another path"
                )
        for text in saved["notes"]:
            self.task.note(text)
        return saved["run"]

    def write(self, run: State) -> None:
        write_state(
            self.path, KIND, {"identity": self.identity, "notes": self.task.notes, "run": run}
        )


def _digest(graph: Graph) -> list[str]:
    arrays = [graph.y, graph.train_mask, graph.val_mask, np.array(graph.x.shape)]
    if review := graph.provenance.review:
        arrays += [np.frombuffer(part.tobytes(), np.uint8) for part in vars(review).values()]
    arrays.append(graph.kinds)
    for matrix in (*graph.relations.values(), graph.x):
        if isinstance(matrix, np.ndarray):
            arrays.append(matrix)
        else:
            arrays += [matrix.data, matrix.indices, matrix.indptr]
    return [digest(array) for array in arrays]
