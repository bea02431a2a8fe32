"""The folder from which an interrupted search resumes."""

import hashlib
import json
import os
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from graphdecant._blockwise.shipping import digest
from graphdecant._utils.errors import InputError
from graphdecant._utils.version import __version__
from graphdecant.data.graph import Graph
from graphdecant.io.atomic import replacing
from graphdecant.models.base import Architecture
from graphdecant.models.custom import Custom
from graphdecant.models.sampled import FANOUTS, Sampler
from graphdecant.pipeline.load import load
from graphdecant.pipeline.model import Model
from graphdecant.pipeline.train import TrainingRun
from graphdecant.reports.search.candidates import Candidate, built
from graphdecant.reports.search.policy import Run

IDENTITY = "search.json"


class Checkpoint:
    """A file for each run, named after what was trained and not after what the user called it.

    So candidates may be added, renamed or edited between two calls. Another graph is refused.
    """

    def __init__(self, folder: str | os.PathLike[str], real: TrainingRun) -> None:
        self.folder, self.data = Path(folder).expanduser(), real.data
        self._keys: dict[Candidate, str | None] = {}
        assert real.data.validation is not None
        graphs = dict.fromkeys([real.data.graph, real.data.validation])
        identity = {
            "graphdecant version": __version__,
            "seed": real.data.seed,
            "metric": real.data.target.metric,
            "setting of inductive": real.inductive,
            "graph or scaling": _hash(
                list(map(_digests, graphs)),
                real.classes.tolist(),
                real.data.target.state(),
                real.preparation.mark_condensed(real.data.graph).provenance.scaling,
                real.preparation.encoding and list(real.preparation.encoding.encoders),
            ),
        }
        if not (self.folder / IDENTITY).exists():
            self._start(identity)
        saved = _read(self.folder / IDENTITY)
        for name, value in identity.items():
            if saved.get(name) != value:
                raise InputError(
                    f"checkpoint {self.folder} is from a search with another {name}; "
                    "delete it or give another path"
                )
        rng = np.random.default_rng(0)
        self._probe = Sampler(self.data.graph).sample(self.data.train_idx[:16], FANOUTS[-1], rng)

    def _start(self, identity: dict[str, object]) -> None:
        folder = self.folder
        is_empty = folder.is_dir() and not any(folder.glob("[!.]*"))
        if not (is_empty or (not folder.exists() and folder.parent.is_dir())):
            raise InputError(
                f"checkpoint is {folder}; expected the folder of an earlier search, an empty one, "
                "or a new name in a folder that exists"
            )
        folder.mkdir(exist_ok=True)
        _write(folder / IDENTITY, identity)

    def _path(self, round_name: str, candidate: Candidate, suffix: str) -> Path | None:
        if candidate not in self._keys:
            self._keys[candidate] = self._key(candidate.architecture)
        key = self._keys[candidate]
        return None if key is None else self.folder / f"{round_name}-{key}{suffix}"

    def _key(self, architecture: Architecture | None) -> str | None:
        """A user's module is known by what it computes, which no edit of its code can hide from."""
        if architecture is None:
            return None
        described = type(architecture).__qualname__, architecture.describe()
        if not isinstance(architecture, Custom):
            return _hash(described)
        try:
            network = built(architecture, self.data)
            batch = network.prepare(self._probe.graph, self._probe.seeds, torch.device("cpu"))
            outputs = [network.train(on)(batch, np.random.default_rng(0)) for on in (True, False)]
            weights = list(network.parameters())
            arrays = [part.detach().numpy() for part in (*outputs, *weights)]
        except Exception:  # it is tied to its own graph, or broken: it trains again
            return None
        trainable = [weight.requires_grad for weight in weights]
        return _hash(described, repr(network), trainable, [digest(a.reshape(-1)) for a in arrays])

    def read(self, round_name: str, candidate: Candidate) -> Run | None:
        path = self._path(round_name, candidate, ".json")
        return Run(**_read(path)) if path and path.exists() else None

    def read_model(self, round_name: str, candidate: Candidate) -> Model | None:
        path, architecture = self._path(round_name, candidate, ".decant"), candidate.architecture
        if not path or not path.exists():
            return None
        model = load(path, model=architecture if isinstance(architecture, Custom) else None)
        assert isinstance(model, Model)
        return model

    def write(self, round_name: str, candidate: Candidate, run: Run, model: Model | None) -> None:
        """A failure is not kept: its cause, such as a full memory, may be gone next time."""
        path = self._path(round_name, candidate, ".json")
        if path and not run.error:
            if model:
                model.save(path.with_suffix(".decant"))
            _write(path, asdict(run))


def _read(path: Path) -> dict:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"checkpoint file {path} is damaged: delete it") from error


def _write(path: Path, content: object) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(content))


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _digests(graph: Graph) -> list[object]:
    arrays = [graph.y, graph.y_soft, graph.train_mask, graph.val_mask, graph.kinds]
    for matrix in (graph.x, *graph.relations.values()):
        if isinstance(matrix, np.ndarray):
            arrays.append(matrix)
        else:
            arrays += [matrix.data, matrix.indices, matrix.indptr]
    names = graph.x.shape, graph.self_loops, graph.kind_names, list(graph.relations)
    return [names, *(digest(array) for array in arrays if array is not None)]
