"""Gradient-boosted trees, by LightGBM, on the loss of any target."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any

import numpy as np
import torch

from graphdecant._utils.openmp import is_forked, num_threads
from graphdecant._utils.types import State
from graphdecant.data.target import Target
from graphdecant.models.auto.examples import Examples

MAX_ROUNDS = 400
MIN_ROUNDS = 40
MAX_WORK = 1.5e9
"""The cells that all trees together may read: about five seconds."""
TREE_WORK = 100_000
ROW_WORK = 20
"""What a tree costs however few its rows, and a row however few its columns."""
MIN_ROWS = 20_000
ROUNDS_BEFORE_ROWS = 150
"""Rows beyond `MIN_ROWS` are left out until this many rounds are row_limit_for."""
PATIENCE = 20
THREADED_CELLS = 1_000_000
"""On a smaller table, threads mostly wait for each other."""
GRID = 2**-14
"""Of a column's spread. Sums in another order differ in their last bit, and trees split on that."""
LEAST_SPREAD = 1e-6


class Trees:
    """`text` is LightGBM's own model format, as bytes. Each column is rounded to its `steps`."""

    def __init__(self, text: np.ndarray, start: torch.Tensor, steps: np.ndarray | None) -> None:
        self.text, self.start, self.steps = text, start, steps

    def __reduce__(self) -> tuple[Any, ...]:
        return Trees, (self.text, self.start, self.steps)

    def state(self) -> State:
        return {"text": self.text, "start": self.start, "steps": self.steps}

    @classmethod
    def from_state(cls, state: State) -> Trees:
        return cls(state["text"], torch.tensor(state["start"]), state.get("steps"))

    @cached_property
    def _booster(self) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=self.text.tobytes().decode())

    def __call__(self, rows: torch.Tensor) -> torch.Tensor:
        # Passes bring their own threads.
        raw = self._booster.predict(_rounded(rows, self.steps), raw_score=True, num_threads=1)
        return _outputs(raw, self.start)


def trees_a_round(target: Target) -> int:
    """Of two classes, only the difference of the logits counts."""
    return 1 if (target.task, target.num_outputs) == ("classification", 2) else target.num_outputs


def row_limit_for(rows: int, width: int, target: Target) -> tuple[int, int]:
    """The rows and the rounds that stay within `MAX_WORK`."""
    work, row_work = MAX_WORK / trees_a_round(target), _tried_columns(width) + ROW_WORK
    rows = min(rows, max(MIN_ROWS, int(work / ROUNDS_BEFORE_ROWS / row_work)))
    return rows, min(MAX_ROUNDS, int(work / (rows * row_work + TREE_WORK)))


def _tried_columns(width: int) -> float:
    return min(width, 2.5 * width**0.5)


def fit_trees(
    training: Examples, validation: Examples, target: Target, rounds: int, seed: int
) -> tuple[Trees, int] | None:
    """The trees up to the least validation loss, and their rounds. None if nothing can be split."""
    import lightgbm

    wanted, weight = target.columns(training.y), target.sample_weight(training.y)[:, None]
    start = target.inverse_link((wanted * weight).mean(0, keepdim=True))[0]
    grown = trees_a_round(target)

    def objective(raw: np.ndarray, _: Any) -> tuple[np.ndarray, ...]:
        outputs = _outputs(raw, start)
        found = target.gradients(outputs, wanted), target.curvatures(outputs, wanted)
        parts = (part[:, -grown:] * weight for part in found)
        return tuple(part.numpy().reshape(raw.shape) for part in parts)

    def loss(raw: np.ndarray, _: Any) -> tuple[str, float, bool]:
        return "loss", float(target.loss(_outputs(raw, start), validation.y)), False

    count, width = training.rows.shape
    settings = {
        "objective": "none",
        "num_class": grown,
        "metric": "None",
        "learning_rate": float(np.clip(20 / rounds, 0.06, 0.25)),
        "num_leaves": int(np.clip(count**0.5 / 4, 4, 63)),
        "min_data_in_leaf": int(np.clip(count // 20, 2, 20)),
        "feature_fraction": _tried_columns(width) / width,
        "lambda_l2": 5.0,
        "extra_trees": True,
        "max_bin": 63,
        "seed": seed % 2**31,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1 if count * width < THREADED_CELLS or is_forked() else num_threads(),
        "verbosity": -1,
    }
    spreads = training.rows[:: count // MIN_ROWS + 1].numpy().std(0, dtype=np.float64)
    steps = (GRID * 2 ** np.log2(spreads.clip(LEAST_SPREAD)).round()).astype(np.float32)
    table = lightgbm.Dataset(
        _rounded(training.rows, steps), np.zeros(count), params=dict(settings)
    ).construct()
    if not any(map(table.feature_num_bin, range(width))):
        return None
    held_out = table.create_valid(_rounded(validation.rows, steps), np.zeros(len(validation.y)))
    stop = lightgbm.early_stopping(PATIENCE, verbose=False)
    settings["objective"] = objective
    booster = lightgbm.train(settings, table, rounds, [held_out], feval=loss, callbacks=[stop])
    # The columns' ranges are single nodes' values, and the settings name the machine's threads.
    text = "".join(booster.model_to_string().partition("end of trees")[:2])
    text = re.sub("(?m)^feature_infos=.*$", "feature_infos=" + "none " * width, text)
    trees = Trees(np.frombuffer(f"{text}\n".encode(), np.uint8), start, steps)
    return trees, booster.best_iteration


def _rounded(rows: torch.Tensor, steps: np.ndarray | None) -> np.ndarray:
    """In units of the steps."""
    return (rows if steps is None else (rows / torch.tensor(steps)).round_()).numpy()


def _outputs(raw: np.ndarray, start: torch.Tensor) -> torch.Tensor:
    sums = torch.from_numpy(raw).float().reshape(len(raw), -1)
    return torch.nn.functional.pad(sums, (len(start) - sums.shape[1], 0)) + start
