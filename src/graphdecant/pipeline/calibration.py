"""Making a network's outputs true to the labels' rates, whatever it was trained under."""

from typing import Any

import numpy as np
import torch

from graphdecant._ops.adjacency import to_undirected
from graphdecant._ops.calibration import fit_affine, fit_temperature
from graphdecant._utils.types import State
from graphdecant.data.graph import Graph
from graphdecant.data.metrics import RANKING, SCORERS
from graphdecant.data.target import Classification, Regression, Target
from graphdecant.models.trainer import Fitted
from graphdecant.models.training_data import TrainingData
from graphdecant.pipeline.decision import DecisionRule, default_rule

TOLERATED_MISS = 0.01
SCALING_STEPS, MAX_OFFSET = 20, 3.0
FEW_NODES = 200
"""With fewer validation nodes, only a miss well beyond their sampling error is corrected."""


def label_rates(target: Target, train: np.ndarray, validation: np.ndarray | None) -> np.ndarray:
    """Of each class or tag in the graph, from known labels.

    Training labels are often drawn evenly. They count only where validation does not gainsay them.
    """
    rates = _shares(target, train)
    if validation is None or _lacks_a_class(target, validation):
        return rates
    own, weight = _shares(target, validation), len(train) / (len(train) + len(validation))
    pooled = own + weight * (rates - own)
    return pooled if _could_give(pooled, own, len(validation) / weight) else own


def _shares(target: Target, y: np.ndarray) -> np.ndarray:
    """What is absent gets half a node."""
    counts = y.sum(0, dtype=float) if y.ndim == 2 else np.bincount(y, minlength=target.num_outputs)
    return (counts / len(y)).clip(0.5 / (len(y) + 1), 1 - 0.5 / (len(y) + 1))


def _could_give(rates: np.ndarray, found: np.ndarray, count: float) -> bool:
    """Whether a sample of `count` nodes could differ so much by chance (chi-squared)."""
    squares = count * np.square(found - rates) / (rates * (1 - rates))
    return bool(squares.mean() < 1 + 6 / len(rates) ** 0.5 + 8 / len(rates))


def _lacks_a_class(target: Target, y: np.ndarray) -> bool:
    """Whether these labels have only one of several classes, and so say nothing of their rates."""
    return target.task == "classification" and target.num_outputs > 1 and not target.can_rank(y)


def calibrate(
    fitted: Fitted,
    data: TrainingData,
    classes: np.ndarray,
    prior: dict[str, Any],
) -> dict[str, Any]:
    """A model's "temperature", "offsets", "decision", "validation" and "notes".

    Args:
        fitted: with its outputs on the validation nodes, if there are any.
        prior: the `label_prior` of a condensed graph, or empty.
    """
    target, rates, outputs = data.target, _rates(data, prior), fitted.logits
    temperature, offsets, validation = 1.0, None, None
    if isinstance(target, Classification) and rates is not None:
        soft = prior.get("soft_labels") or {"rates": rates, "temperature": 1.0}
        temperature = soft["temperature"]
        offsets = _expected_offsets(data, target, rates, np.array(soft["rates"]))
    if outputs is not None:
        outputs, y = outputs.detach().cpu(), data.y_val.cpu()
        if not _lacks_a_class(target, y.numpy()):
            expected = None if offsets is None else offsets * temperature
            temperature, offsets = _fit(outputs, y, target, rates, expected)
        outputs = outputs / temperature + (0 if offsets is None else offsets)
        validation = y.numpy(), target.link(outputs).numpy()
    sample, predictions = (prior.get("soft_labels") or {}).get("sample"), validation
    if outputs is None and sample and rates is not None:
        sampled = fitted.network.predict(_sample_graph(sample), data.device).cpu() / temperature
        wanted = target.inverse_link(sampled.new_tensor(rates[None]))[0]
        wanted += sampled.new_tensor(sample["drift"])
        start = 0 if offsets is None else offsets
        offsets = start + _matching_offsets(sampled + start, target, wanted)
        if target.task == "multilabel" or target.metric in RANKING:  # their rules read no labels
            predictions = np.zeros(0), target.link(sampled + offsets).numpy()
    rule = DecisionRule() if rates is None else default_rule(target, rates, predictions)
    found = {
        "temperature": temperature,
        "offsets": offsets.tolist() if offsets is not None and offsets.any() else None,
        "decision": vars(rule),
    }
    if validation is None:
        note = "There were no validation nodes: the last epoch was kept and is not calibrated"
        note += " beyond the classes' rates." if found["offsets"] else "."
        return found | {"validation": None, "notes": [note]}
    truth, scores = validation
    notes = []
    if isinstance(target, Regression):
        truth, scores = target.decode(truth), target.decode(scores)
    else:
        notes = _never_predicted(truth, rule(scores), classes, target.metric)
        if target.metric not in RANKING:
            scores = rule(scores)
    if _lacks_a_class(target, truth):
        absent = ", no ".join(map(repr, np.delete(classes, truth[0])[:3].tolist()))
        notes.append(f"Validation has no {absent}: its score says little, and calibrates nothing.")
    score = SCORERS[target.metric](truth, scores)
    summary = {"metric": target.metric, "score": score, "nodes": len(truth)}
    return found | {"validation": summary, "notes": notes}


def _sample_graph(sample: State) -> Graph:
    """With noise outside the basis, where a network keeps some of its random start."""
    basis, coordinates = sample["basis"], sample["coordinates"]
    noise = np.random.default_rng(0).standard_normal((len(coordinates), len(basis)), np.float32)
    noise *= sample["spread"]
    x = (coordinates - noise @ basis) @ basis.T + noise + sample["mean"]
    sources, targets = sample["edges"].astype(int)
    adjacency = to_undirected(sources, targets, sample["weights"], len(x))
    return Graph(None, x).derive(adjacency=adjacency, self_loops=sample["self_loops"])


def _matching_offsets(outputs: torch.Tensor, target: Target, wanted: torch.Tensor) -> torch.Tensor:
    """Under which the mean prediction is what the outputs `wanted` stand for."""
    wanted = target.inverse_link(target.link(wanted[None]))[0]
    offsets = torch.zeros_like(wanted)
    for _ in range(SCALING_STEPS):
        offsets += wanted - target.inverse_link(target.link(outputs + offsets).mean(0)[None])[0]
    # Where a network is sure of nearly every node, a miss is the sample's, and no offset mends it.
    return offsets.clamp(-MAX_OFFSET, MAX_OFFSET)


def _rates(data: TrainingData, prior: dict[str, Any]) -> np.ndarray | None:
    target, held_out = data.target, data.validation
    if target.task == "regression":
        return None
    y = None if held_out is None else held_out.y[held_out.val_mask]
    if not data.condensed:
        return label_rates(target, data.graph.y[data.train_idx], y)
    rates = np.array(prior["rates"]) if prior else None
    if y is not None and not _lacks_a_class(target, y):
        own = _shares(target, y)
        return rates if rates is not None and _could_give(rates, own, len(y)) else own
    if rates is None and target.task == "multilabel":
        return _shares(target, data.y_train.cpu().numpy())
    return rates


def _expected_offsets(
    data: TrainingData, target: Classification, rates: np.ndarray, taught: np.ndarray
) -> torch.Tensor:
    """The true log rates, less those that the training labels and their weights taught."""
    y = data.y_train.cpu()
    # Soft labels teach their teacher's rates, whichever nodes were kept. Hard ones teach their own.
    if y.ndim == 1 or (y.amax(1) == 1).all():
        taught = target.columns(y).mean(0).numpy().clip(1e-6)
    offsets = np.log(rates / taught / target.class_weight(y).numpy())
    return torch.tensor(offsets - offsets.mean(), dtype=torch.float32).round(decimals=4)


def _fit(
    outputs: torch.Tensor,
    y: torch.Tensor,
    target: Target,
    rates: np.ndarray | None,
    expected: torch.Tensor | None,
) -> tuple[float, torch.Tensor | None]:
    """The temperature, and offsets unless the mean predictions are right without."""
    truth, temperature, start = target.columns(y), 1.0, outputs.new_zeros(target.num_outputs)
    if expected is not None and rates is not None:
        temperature = fit_temperature(outputs, y)
        weights = outputs.new_tensor(rates / _shares(target, y.numpy()))[y]
        residuals = truth - target.link(outputs / temperature)
        error = 2 * residuals.std(0, correction=0) / len(y) ** 0.5 + 1 / (len(y) + 2)
        allowed = 1.5 * error if len(y) < FEW_NODES else error.clamp(max=TOLERATED_MISS)
        if ((weights @ residuals / weights.sum()).abs() <= allowed).all():
            return temperature, None
        temperature, start = fit_temperature(outputs + expected, y), expected
    shift = 0 * start
    if rates is not None:
        # As in Platt scaling, n nodes vouch for a label only with about (n + 1) / (n + 2).
        truth = truth.lerp(truth.mean(0), 2 / (len(y) + 2))
        # Bayes' rule leads from the sample's own rates to the graph's.
        both = target.inverse_link(
            outputs.new_tensor(np.array([rates, _shares(target, y.numpy())]))
        )
        shift = both[0] - both[1]
    factor, offsets = fit_affine(
        (outputs + start) / temperature, lambda scaled: target.losses(scaled - shift, truth).sum()
    )
    if rates is None and target.score(outputs * factor + offsets, y) < target.score(outputs, y):
        return 1.0, None  # least squares need not serve the mean absolute error
    return temperature / factor, offsets + start * factor / temperature


def _never_predicted(
    y: np.ndarray, decided: np.ndarray, classes: np.ndarray, metric: str
) -> list[str]:
    if y.ndim == 2:
        missed, found = classes[~y.any(0)], "tags never occur on validation, and are not scored"
    else:
        missed, found = (
            classes[np.setdiff1d(y, decided)],
            "classes are never predicted on validation",
        )
    if not len(missed):
        return []
    named = ", ".join(map(repr, missed[:10].tolist())) + (", ..." if len(missed) > 10 else "")
    advice = "; metric 'balanced-accuracy' favours small classes" * (metric == "accuracy")
    return [f"{len(missed)} of {len(classes)} {found}: {named}{advice}."]
