"""What a search is given to try."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.models.base import Architecture
from graphdecant.models.custom import Adapter, Custom, as_architecture
from graphdecant.models.training_data import TrainingData
from graphdecant.reports.text import shortened

NETWORKS = ("gcn", "sage", "gat", "gin", "deep", "mlp")
RELATIONAL_NETWORKS = ("rgcn", "metapath")
GRID = {"learning_rate": (0.005, 0.02), "weight_decay": (1e-5, 1e-3), "dropout": (0.0, 0.5)}
TRAINING = ("learning_rate", "weight_decay", "epochs", "patience")
MAX_CANDIDATES = 2000


@dataclass(frozen=True, eq=False)
class Candidate:
    """Candidates of one `family` are the same network under other settings.

    One that could not even be made has an `error` and no architecture.
    """

    name: str
    architecture: Architecture | None
    family: str = ""
    error: str | None = None

    @classmethod
    def of(cls, name: str, architecture: Architecture, data: TrainingData) -> Candidate:
        if not isinstance(architecture, Custom):
            return cls(name, architecture, architecture.describe()["name"])
        try:
            return cls(name, architecture, _family(built(architecture, data)))
        except Exception as error:
            return cls(name, architecture, architecture.name, explained(error))

    @property
    def settings(self) -> str:
        """Those that were given, with the keywords of a `partial`."""
        architecture = self.architecture
        if architecture is None:
            return ""
        own = [one for one in fields(architecture) if one.name != "factory"]
        given = {f.name: v for f in own if (v := getattr(architecture, f.name)) != f.default}
        given |= getattr(getattr(architecture, "factory", None), "keywords", {})
        given["learning_rate"] = architecture.learning_rate
        return ", ".join(f"{key}={_spelt(value)}" for key, value in sorted(given.items()))


def built(architecture: Custom, data: TrainingData) -> Adapter:
    """The user's module, untrained."""
    sizes = data.graph.num_features, data.target.num_outputs
    network = architecture.with_defaults(data).build(*sizes, np.random.default_rng(data.seed))
    assert isinstance(network, Adapter)
    return network


def _family(network: Adapter) -> str:
    """Its class with its kinds of layer, since one class often builds several architectures."""
    from torch_geometric.nn import MessagePassing

    layers = {type(one).__name__ for one in network.modules() if isinstance(one, MessagePassing)}
    return type(network.module).__name__ + f" ({', '.join(sorted(layers))})" * bool(layers)


def _spelt(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else shortened(value, 40)


def explained(error: Exception) -> str:
    """One line for the table."""
    text = " ".join(str(error).split())
    kind = [] if isinstance(error, InputError) else [type(error).__name__]
    return shortened(": ".join(filter(None, [*kind, text])), 300)


def as_candidate(given: Any) -> Architecture:
    """What `train` takes as its model, or a dict of such a "model" and its settings."""
    if not isinstance(given, Mapping):
        return as_architecture(given)
    if "model" not in given:
        raise InputError("a dict of settings needs a 'model', such as {'model': 'gcn', ...}")
    settings = dict(given)
    model = settings.pop("model")
    if callable(model) and not (isinstance(model, type) and issubclass(model, Architecture)):
        keywords = {key: settings.pop(key) for key in list(settings) if key not in TRAINING}
        model = partial(model, **keywords) if keywords else model
    architecture = as_architecture(model)
    known = [one.name for one in fields(architecture)]
    if unknown := [key for key in settings if key not in known]:
        raise InputError(f"{architecture.name} has no setting {unknown[0]!r}; it has {known}")
    return replace(architecture, **settings)


def architectures(candidates: Any) -> dict[str, Architecture]:
    """All are checked before any work starts."""
    if not isinstance(candidates, Mapping) or not candidates:
        raise InputError(
            f"candidates is {shortened(repr(candidates), 60)}; expected a dict such as "
            "{'small': 'gcn', 'mine': factory}, or a function of an Optuna trial"
        )
    check_count(len(candidates))
    found = {}
    for name, given in candidates.items():
        if not isinstance(name, str):
            raise InputError(f"candidates has the name {name!r}; expected text")
        try:
            found[name] = as_candidate(given)
        except InputError as error:
            raise InputError(f"candidate {name!r}: {error}") from error
    return found


def check_count(count: int) -> None:
    if count > MAX_CANDIDATES:
        raise InputError(f"there are {count:,} candidates; the limit is {MAX_CANDIDATES:,}")


def grid(networks: Sequence[str], settings: Mapping[str, Sequence[Any]]) -> dict[str, Architecture]:
    """Each built-in network under each combination of those `settings` that it has."""
    found: dict[str, Architecture] = {}
    unused = set(settings)
    for network in networks:
        known = {one.name for one in fields(Architecture.resolve(network))}
        own = {key: values for key, values in settings.items() if key in known}
        unused -= known
        check_count(len(found) + np.prod(list(map(len, own.values())), dtype=object))
        for values in product(*own.values()):
            chosen = dict(zip(own, values, strict=True))
            varied = (f"{k}={json.dumps(v)}" for k, v in chosen.items() if len(own[k]) > 1)
            found[" ".join([network, *varied])] = Architecture.resolve(network, chosen)
    if unused:
        raise InputError(f"none of {', '.join(networks)} has the setting {min(unused)!r}")
    return found


class DefaultGrid(dict[str, Architecture]):
    """The built-in networks under `GRID` and those settings, until the graph says which suit it."""

    def __init__(self, settings: Mapping[str, Sequence[Any]] | None = None) -> None:
        super().__init__(grid(NETWORKS + RELATIONAL_NETWORKS, {**GRID, **(settings or {})}))

    def suiting(self, graph: Graph) -> dict[str, Architecture]:
        return {
            name: one for name, one in self.items() if graph.is_relational or one.name in NETWORKS
        }


def draw_all(
    draw: Callable[[Any], Any],
    trials: int,
    sampler: Any,
    data: TrainingData,
    score: Callable[[Candidate], float | None],
) -> None:
    """Let Optuna draw candidates, each in the light of what `score` said of the earlier ones."""
    import optuna

    if sampler is None:
        # The first round ranks only roughly, so half of the trials do not listen to it.
        random = max(trials // 2, 10)
        sampler = optuna.samplers.TPESampler(seed=data.seed % 2**32, n_startup_trials=random)
    study, states = (
        optuna.create_study(direction="maximize", sampler=sampler),
        optuna.trial.TrialState,
    )
    scores: dict[str, float | None] = {}
    for _ in range(trials):
        trial = study.ask()
        name = f"trial {trial.number}"
        try:
            candidate = Candidate.of(name, as_candidate(draw(trial)), data)
        except optuna.TrialPruned:
            study.tell(trial, state=states.PRUNED)
            continue
        except Exception as error:
            candidate = Candidate(name, None, error=explained(error))
        if (drawn := repr(trial.params)) not in scores:
            scores[drawn] = score(candidate)
        study.tell(trial, scores[drawn], states.FAIL if scores[drawn] is None else states.COMPLETE)
