"""Condense a large, noisy graph into a tiny clean one that trains any graph neural network."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphdecant.elu.influence import label_influence
    from graphdecant.elu.model import elu_graph
    from graphdecant.errors import InputError
    from graphdecant.graph import Graph
    from graphdecant.io.convert import convert
    from graphdecant.io.export import export
    from graphdecant.io.read import read
    from graphdecant.loading import load
    from graphdecant.models.model import Model
    from graphdecant.models.train import train
    from graphdecant.noise import perturb
    from graphdecant.pipeline.condense import condense
    from graphdecant.pipeline.result import Result
    from graphdecant.reports.audit import audit
    from graphdecant.reports.evaluate import evaluate

__version__ = "0.1.0"

# Imported on first use, so that `graphdecant --help` never waits for torch.
_HOMES = {
    "Graph": "graph",
    "InputError": "errors",
    "Model": "models.model",
    "Result": "pipeline.result",
    "audit": "reports.audit",
    "condense": "pipeline.condense",
    "convert": "io.convert",
    "elu_graph": "elu.model",
    "evaluate": "reports.evaluate",
    "export": "io.export",
    "label_influence": "elu.influence",
    "load": "loading",
    "perturb": "noise",
    "read": "io.read",
    "train": "models.train",
}

__all__ = [
    "Graph",
    "InputError",
    "Model",
    "Result",
    "audit",
    "condense",
    "convert",
    "elu_graph",
    "evaluate",
    "export",
    "label_influence",
    "load",
    "perturb",
    "read",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'graphdecant' has no attribute {name!r}")
    return getattr(import_module(f"graphdecant.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
