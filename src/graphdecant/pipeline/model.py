"""What `train` returns."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._blockwise.workspace import Memory, Scratch, open_workspace
from graphdecant._ops.sparse import product_blocks
from graphdecant._ops.tensors import resolve_device
from graphdecant._utils.errors import InputError
from graphdecant._utils.torch_state import default_torch_state
from graphdecant._utils.types import State
from graphdecant.data.graph import Graph
from graphdecant.data.holdout import Holdout
from graphdecant.data.target import Classification, Target
from graphdecant.io.atomic import check_outputs
from graphdecant.io.decant import write_state
from graphdecant.models.base import Architecture
from graphdecant.models.custom import SETTINGS, Adapter, Custom, Factory
from graphdecant.models.migration import migrated
from graphdecant.models.network import Network
from graphdecant.pipeline.decision import DecisionRule, Readout, threshold_for, wanted_figure
from graphdecant.pipeline.preparation import Preparation
from graphdecant.preprocessing.task import require_graph
from graphdecant.serving.scorer import Scorer, not_finite


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained model. It predicts on any graph with the same feature columns.

    Attributes:
        network: the trained `nn.Module`, on the CPU. The user's own one is `network.module`.
        classes: the user's own labels or tags, in the order of `predict_proba`'s columns.
        preparation: the encoding, scaling and denoising that prediction applies by itself.
        info: JSON on the run: "model", "settings", "trained_on", "task", "inductive", "seed",
            "epoch", the calibration's "temperature" and "offsets", the "decision" rule,
            "validation" ("metric", "score", "nodes") and "notes" to be read.
        target: what the network's outputs stand for.
        weighted: the `weighted` of `transform` under which the network learned.
    """

    network: Network
    classes: np.ndarray
    preparation: Preparation
    info: dict[str, Any]
    target: Target
    weighted: bool = True

    def __repr__(self) -> str:
        return f"Model(architecture={self.architecture!r}, classes={self.classes!r})"

    @property
    def architecture(self) -> Architecture:
        return self.network.config

    @property
    def task(self) -> str:
        return self.target.task

    @property
    def decision_rule(self) -> DecisionRule:
        """What `predict` makes of `predict_proba`'s rows."""
        return DecisionRule(**self.info.get("decision", {}))

    @property
    def readout(self) -> Readout:
        """From the network's outputs to probabilities and predictions."""
        info, rule = self.info, self.decision_rule
        kinds = self.preparation.schema.labelled_kinds
        return Readout(
            self.target, self.classes, info["temperature"], info.get("offsets"), rule, kinds
        )

    @property
    def weights(self) -> dict[str, np.ndarray]:
        return {name: weight.numpy() for name, weight in self.network.weights().items()}

    def predict(
        self,
        graph: Graph,
        recalibrate: bool = False,
        *,
        allow_shift: bool = False,
        device: str | torch.device = "cpu",
        memory: Memory = None,
        scratch: Scratch = None,
        client: Any = None,
    ) -> np.ndarray:
        """Each node's class, its number, or its tags as a 0/1 row over `classes`.

        Only the graph's features and edges are read. Nodes of a kind that had no labels get -1,
        "", NaN or no tags.

        Args:
            recalibrate: estimate the share of random edges again on this graph, without labels.
            allow_shift: predict even if the features are grossly unlike the fitted ones.
            memory, scratch, client: as for `condense`.
        """
        require_graph(graph)
        with open_workspace(graph, memory, scratch, client, device):
            return self._predicted(graph, recalibrate, allow_shift, device, self.readout.decisions)

    def predict_proba(
        self,
        graph: Graph,
        recalibrate: bool = False,
        *,
        allow_shift: bool = False,
        device: str | torch.device = "cpu",
        memory: Memory = None,
        scratch: Scratch = None,
        client: Any = None,
    ) -> np.ndarray:
        """Nodes × `classes`, calibrated on the validation nodes; NaN for kinds without labels.

        Beyond the budget, the array is read-only and mapped from a file, which goes when it does.
        """
        self.readout.require_probabilities()
        require_graph(graph)
        with open_workspace(graph, memory, scratch, client, device):
            return self._predicted(graph, recalibrate, allow_shift, device, lambda rows: rows)

    def prepare(
        self,
        graph: Graph,
        *,
        hops: int | None = None,
        allow_shift: bool = False,
        memory: Memory = None,
        scratch: Scratch = None,
    ) -> Scorer:
        """A scorer for single nodes of this graph, which takes new nodes and edges too.

        It costs about one `predict`, on the CPU.

        Args:
            hops: the message-passing layers of your own module, which then runs on just that
                neighbourhood after an addition.
            allow_shift, memory, scratch: as for `predict`.
        """
        require_graph(graph)
        return Scorer(self, graph, allow_shift, memory, scratch, hops)

    def with_threshold(
        self,
        graph: Graph | None = None,
        *,
        threshold: float | None = None,
        precision: float | None = None,
        recall: float | None = None,
        share: float | None = None,
        positive: Any = None,
        **options: Any,
    ) -> Model:
        """The same probabilities under another decision rule, set by one of four figures.

        Args:
            threshold: the probability from which `positive` is predicted. It needs no graph.
            precision: predict it as often as keeps this precision on the graph's validation nodes.
            recall: predict it as seldom as reaches this recall there.
            share: predict it for this share of all the graph's nodes. It needs no labels.
            positive: the class or tag. By default the rarer of two classes, or every tag.
            options: those of `predict_proba`.
        """
        self.readout.require_probabilities()
        figure, wanted = wanted_figure(
            threshold=threshold, precision=precision, recall=recall, share=share
        )
        rule, columns = self.decision_rule, self._positive_columns(positive)
        found = dict.fromkeys(columns, wanted)
        if figure != "threshold":
            require_graph(graph)
            assert graph is not None
            scores = self.predict_proba(graph, **options)
            answered = np.flatnonzero(~np.isnan(scores[:, 0])), None
            nodes, y = answered if figure == "share" else self._validation(graph)
            for k in columns:
                ranked = scores[nodes, k]
                truth = ranked > 0 if y is None else y == k if y.ndim == 1 else y[:, k] > 0
                found[k] = threshold_for(figure, wanted, ranked, truth) if truth.any() else np.inf
            if np.isinf(list(found.values())).all():
                raise InputError(
                    f"{figure} is {wanted}, which no threshold reaches on the {len(ranked):,} "
                    f"validation nodes, of which {truth.sum():,} are {self.classes[k].item()!r}"
                )
        notes = self.info["notes"]
        if self.task == "classification":
            rule = rule.with_thresholds(list(found.values()), columns[0])
        else:
            kept = enumerate(rule.thresholds or ())  # no probability reaches 2, which JSON can hold
            rule = rule.with_thresholds([min(found.get(k, old), 2.0) for k, old in kept], None)
            if missed := [self.classes[k].item() for k in columns if np.isinf(found[k])]:
                notes = [
                    *notes,
                    f"These tags cannot reach that {figure}, and are never given: {missed}.",
                ]
        return replace(self, info=self.info | {"decision": vars(rule), "notes": notes})

    def _positive_columns(self, positive: Any) -> list[int]:
        names = list(map(str, self.classes.tolist()))
        if positive is not None and str(positive) in names:
            return [names.index(str(positive))]
        if positive is None and self.task == "multilabel":
            return list(range(len(names)))
        if positive is None and len(names) == 2:
            earlier = self.decision_rule.positive
            return [1 if earlier is None else earlier]
        raise InputError(
            f"positive is {positive!r}; name the class that the threshold is for: "
            + ", ".join(names[:10] + ["..."] * (len(names) > 10))
        )

    def _validation(self, graph: Graph) -> tuple[np.ndarray, np.ndarray]:
        """The nodes that validate, which `train` cuts in the same way, and their labels."""
        if not (graph.labelled & ~graph.test_mask).any():
            raise InputError("`precision` and `recall` need validation labels; `share` needs none")
        y = self.target.encode(graph, self.classes)
        if not (graph.val_mask & self.target.known(y)).any():
            graph = Holdout.fit(graph).apply(graph)
        nodes = np.flatnonzero(graph.val_mask & self.target.known(y))
        return nodes, y[nodes]

    @default_torch_state()
    def _predicted(
        self,
        graph: Graph,
        recalibrate: bool,
        allow_shift: bool,
        device: str | torch.device,
        finish: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """`finish` of each block of the scores."""
        prepared = self.preparation.apply(
            graph,
            weighted=self.weighted,
            recalibrate=recalibrate,
            allow_shift=allow_shift,
            device=device,
        )
        target = resolve_device(device)
        network = self.network if target.type == "cpu" else copy.deepcopy(self.network).to(target)
        logits, readout = network.predict(prepared, target), self.readout
        is_answered = readout.answers_for(graph)[graph.kinds]
        del prepared

        def decided(block: slice) -> tuple[np.ndarray, np.ndarray]:
            is_finite, is_own = logits[block].abs().amax(1).isfinite().cpu(), is_answered[block]
            scores = readout.scores(logits[block])
            scores[~is_own] = np.nan
            return finish(scores), is_finite.numpy() | ~is_own

        found, is_finite = map_blocks(decided, product_blocks(logits, 1))
        if not is_finite.all():
            raise not_finite(graph.node_ids[is_finite.argmin()])
        return found

    @default_torch_state()
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.decant` file, atomically, but not over a file that the graph was read from."""
        check_outputs([path], self.preparation.sources)
        state = {
            "weights": self.weights,
            "module": self.network.state() if isinstance(self.network, Adapter) else None,
            "in_channels": self.network.in_channels,
            "weighted": self.weighted,
            "classes": self.classes,
            "target": self.target.state(),
            "preparation": self.preparation.state(),
            "info": self.info,
        }
        write_state(path, "model", state)

    @classmethod
    @default_torch_state()
    def from_state(cls, state: State, factory: Factory | Custom | None = None) -> Model:
        """`factory` builds the user's own module again, if the network was one."""
        state = migrated(state)
        info, module, classes = state["info"], state["module"], state["classes"]
        if module is None:
            if factory is not None:
                raise InputError(f"the file holds a built-in {info['model']!r}; leave model out")
            architecture = Architecture.resolve(info["model"], info["settings"])
        elif factory is None:
            raise InputError(
                f"the file holds the weights of a {module['class']}, but no code: hand back what "
                "built it for train, as in load(path, model=...)"
            )
        else:
            factory = factory.factory if isinstance(factory, Custom) else factory
            architecture = Custom(factory, **{name: info["settings"][name] for name in SETTINGS})
        saved = state.get("target")  # version 1 knew only classes
        target = Target.from_state(saved) if saved else Classification(len(classes))
        rng = np.random.default_rng(info["seed"])  # what a module draws but does not save recurs
        network = architecture.build(state["in_channels"], target.num_outputs, rng)
        network.load_weights({name: torch.tensor(w) for name, w in state["weights"].items()})
        network.eval().requires_grad_(False)
        if isinstance(network, Adapter):
            network.check(module)
        preparation = Preparation.from_state(state["preparation"])
        return cls(network, classes, preparation, info, target, state["weighted"])
