"""Condense a large, noisy graph into a tiny clean one that trains any graph neural network."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from graphdecant._utils.version import __version__ as __version__

if TYPE_CHECKING:
    from graphdecant._utils.errors import InputError
    from graphdecant.data.graph import Graph
    from graphdecant.elu.influence import label_influence
    from graphdecant.io.convert import convert
    from graphdecant.io.export import export
    from graphdecant.io.read import read
    from graphdecant.pipeline.condense import condense
    from graphdecant.pipeline.elu_graph import elu_graph
    from graphdecant.pipeline.load import load
    from graphdecant.pipeline.model import Model
    from graphdecant.pipeline.result import Result
    from graphdecant.pipeline.review import apply_review
    from graphdecant.pipeline.train import train
    from graphdecant.reports.audit.findings import audit
    from graphdecant.reports.evaluation.evaluate import evaluate
    from graphdecant.reports.search.run import search
    from graphdecant.serving.scorer import Scorer
    from graphdecant.synthetic.noise import perturb

# Imported on first use, so that `graphdecant --help` never waits for torch.
_HOMES = {
    "Graph": "data.graph",
    "InputError": "_utils.errors",
    "Model": "pipeline.model",
    "Result": "pipeline.result",
    "Scorer": "serving.scorer",
    "apply_review": "pipeline.review",
    "audit": "reports.audit.findings",
    "condense": "pipeline.condense",
    "convert": "io.convert",
    "elu_graph": "pipeline.elu_graph",
    "evaluate": "reports.evaluation.evaluate",
    "export": "io.export",
    "label_influence": "elu.influence",
    "load": "pipeline.load",
    "perturb": "synthetic.noise",
    "read": "io.read",
    "search": "reports.search.run",
    "train": "pipeline.train",
}

__all__ = [
    "Graph",
    "InputError",
    "Model",
    "Result",
    "Scorer",
    "apply_review",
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
    "search",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'graphdecant' has no attribute {name!r}")
    return getattr(import_module(f"graphdecant.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
