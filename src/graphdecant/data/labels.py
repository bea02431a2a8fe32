"""What users pass as `y`, in the one stored form of its task.

Classes are int64 with -1 for unknown. Numbers are float64 with NaN for unknown. Tags are a float32
matrix of 0 and 1, with a row of NaN for unknown. So the array itself says what the task is.
"""

import logging
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from graphdecant._utils.errors import InputError
from graphdecant.data import checks
from graphdecant.data.metrics import TASK_METRICS

MANY_VALUES = 100
"""More whole numbers than this are as likely to be a count or a price as classes."""

TASK_KEY = "graphdecant_task"

Labels = tuple[np.ndarray, np.ndarray | None]
"""The stored form, and the names of its classes or tags unless those are their numbers."""


def task_of(y: np.ndarray) -> str:
    return (
        "multilabel" if y.ndim == 2 else "regression" if y.dtype.kind == "f" else "classification"
    )


def stated_task(y: np.ndarray) -> dict[str, str]:
    """An entry for a PyG `Data` or a file, unless the labels are plainly a few classes."""
    is_plain = task_of(y) == "classification" and y.max() < MANY_VALUES
    return {} if is_plain else {TASK_KEY: task_of(y)}


def is_known(y: np.ndarray) -> np.ndarray:
    return y >= 0 if y.dtype.kind != "f" else ~np.isnan(y if y.ndim == 1 else y[:, 0])


def only(y: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """`y` on the nodes of the mask, and unknown elsewhere."""
    return np.where(
        mask if y.ndim == 1 else mask[:, None], y, np.nan if y.dtype.kind == "f" else -1
    )


def check_task(task: str | None) -> None:
    if task not in (None, *TASK_METRICS):
        raise InputError(f"task is {task!r}; choose from {', '.join(TASK_METRICS)}")


def ambiguous(what: str, count: int) -> str:
    return (
        f"{what} has {count:,} different whole numbers: give `task='regression'` if they measure "
        "something, or `task='classification'` if they are classes"
    )


def labels(value: Any, class_names: Any, num_nodes: int, task: str | None) -> Labels:
    check_task(task)
    names = None if class_names is None else np.array(class_names)
    if names is not None:
        checks.require_distinct(names, "class_names")
    if value is None:
        shape = (
            (num_nodes, 1 if names is None else len(names)) if task == "multilabel" else num_nodes
        )
        value = np.full(shape, -1 if task in (None, "classification") else np.nan)
    if _lists_tags(value, task):
        value, names = tag_matrix(value, names)
        task = task or "multilabel"
    given = _array(value)
    found = task or inferred_task(given)
    if found == "multilabel":
        return _tags(given, names, num_nodes), names
    if given.ndim == 2 and given.shape[1] > 1 and found == "classification":
        given = _from_one_hot(given, num_nodes)
    given = checks.vector(given, "y", num_nodes, "node")
    if found == "regression":
        if names is not None:
            raise InputError("class_names goes with classes or tags, but y holds measurements")
        return _numbers(given), None
    if given.dtype.kind == "f" and checks.to_array(value, "y").dtype.kind == "O":
        given = np.where(np.isnan(given), -1, given)  # None among whole numbers
    y, names = _classes(given, names)
    if task is None and names is None and y.max() >= MANY_VALUES:
        _check_many_classes(np.unique(y[y >= 0]))
    return y, names


def inferred_task(value: Any, usual: str = "classification") -> str:
    """The task that the values show. Where they fit two, the `usual` one if it is among those."""
    if _lists_tags(value, usual):
        return "multilabel"
    given = _array(value)
    if given.dtype.kind not in "biuf":
        return "classification"
    if given.ndim == 2 and given.shape[1] > 1:
        are_tags = usual == "multilabel" or ((given > 0).sum(1) > 1).any()
        return "multilabel" if are_tags else "classification"
    is_fractional = given.dtype.kind == "f" and (np.abs(np.modf(given)[0]) > 0).any()
    return "regression" if is_fractional or usual == "regression" else "classification"


def _array(value: Any) -> np.ndarray:
    given = checks.to_array(value, "y")
    given = given.toarray() if sp.issparse(given) else given
    if given.dtype.kind == "U" and isinstance(value, list | tuple):
        given = np.array(value, object)  # or a NaN among text would become "nan"
    if given.dtype.kind != "O":
        return given
    cells = given.ravel()
    blank = "" if any(isinstance(cell, str) for cell in cells) else np.nan
    return np.reshape([cell if checks.is_value(cell) else blank for cell in cells], given.shape)


def _classes(given: np.ndarray, names: np.ndarray | None) -> Labels:
    if given.dtype.kind in "UST":
        names, y = np.unique(np.array(given.tolist(), dtype=str), return_inverse=True)
        return (y - 1, names[1:]) if names[0] == "" else (y, names)
    otherwise = "; for measurements, give `task='regression'`"
    y = checks.integers(given, "y", f"a class number, or -1 for unknown{otherwise}").copy()
    highest = np.iinfo(np.int64).max if names is None else len(names) - 1
    outside = (y < -1) | (y > highest)
    if outside.any():
        node = int(np.argmax(outside))
        expected = "a class number from 0" if names is None else f"0 to {highest} (class_names)"
        raise InputError(
            f"y has {y[node]} at node {node}; expected {expected}, or -1 for unknown{otherwise}"
        )
    return y, names


def _check_many_classes(numbers: np.ndarray) -> None:
    """Class numbers count up from 0 or 1, and leave none out."""
    if len(numbers) <= MANY_VALUES:
        return
    if numbers[-1] > len(numbers):
        raise InputError(ambiguous("y", len(numbers)))
    logging.getLogger("graphdecant").warning(f"taken for classes: {ambiguous('y', len(numbers))}")


def _from_one_hot(given: np.ndarray, num_nodes: int) -> np.ndarray:
    marks = np.nan_to_num(_tags(given, None, num_nodes))
    counts = marks.sum(1).astype(int)
    if counts.max() > 1:
        node = int(np.argmax(counts > 1))
        raise InputError(
            f"y has {counts[node]} labels at node {node}, but a node has one class: "
            "give `task='multilabel'`"
        )
    return np.where(counts > 0, marks.argmax(1), -1)


def _numbers(given: np.ndarray) -> np.ndarray:
    if given.dtype.kind not in "biuf":
        raise InputError(f"y must hold numbers for a regression; got {given[:1].tolist()[0]!r}")
    y = np.array(given, np.float64)
    if (beyond := np.abs(y) > 1e150).any():  # their squares must be finite too
        node = int(np.argmax(beyond))
        raise InputError(
            f"y has {y[node]} at node {node}; expected a finite number, or NaN for unknown"
        )
    return y


def _tags(given: np.ndarray, names: np.ndarray | None, num_nodes: int) -> np.ndarray:
    if (
        given.ndim != 2
        or len(given) != num_nodes
        or not given.size
        or given.dtype.kind not in "biuf"
    ):
        raise InputError(
            f"y must have one value for each node, or be a 0/1 matrix of {num_nodes} nodes × tags; "
            f"got shape {given.shape} of {given.dtype}"
        )
    if names is not None and len(names) != given.shape[1]:
        raise InputError(f"class_names has {len(names)} names, but y has {given.shape[1]} columns")
    y = np.array(given, np.float32, order="C")
    y[(np.isnan(y) | (y == -1)).all(1)] = np.nan
    wrong = (y != 0) & (y != 1) & ~np.isnan(y).all(1, keepdims=True)
    if wrong.any():
        node, column = np.argwhere(wrong)[0]
        raise InputError(
            f"y has {y[node, column]:g} at node {node}, column {column}; a matrix holds tags as 0 "
            "and 1, with a whole row of NaN for unknown, and a regression has one number a node"
        )
    return y


def _lists_tags(value: Any, task: str | None) -> bool:
    """Whether the rows are sets or lists of names, and not those of a matrix."""
    if not isinstance(value, list | tuple) and getattr(value, "dtype", None) != np.dtype(object):
        return False
    rows = [row for row in value if isinstance(row, list | tuple | set | frozenset | np.ndarray)]
    if any(isinstance(row, set | frozenset) for row in rows):
        return True
    are_names = any(isinstance(tag, str) for row in rows for tag in row)
    is_ragged = len(set(map(len, rows))) > 1
    return (
        (are_names or is_ragged) if task == "multilabel" else are_names and max(map(len, rows)) > 1
    )


def tag_matrix(rows: Sequence[Collection[Any] | None], first: np.ndarray | None) -> Labels:
    """From each node's tags, or None for unknown. The columns begin with the tags `first`."""
    sets = [
        {row} if isinstance(row, str) else set(map(str, row)) if np.iterable(row) else None
        for row in rows
    ]
    names = [] if first is None else list(map(str, first.tolist()))
    names += sorted(set().union(*filter(None, sets)) - set(names))
    if not names:
        raise InputError("no node has any tag, so there is nothing to predict")
    column = {name: place for place, name in enumerate(names)}
    y = np.zeros((len(sets), len(names)), np.float32)
    for row, tags in zip(y, sets, strict=True):
        row[slice(None) if tags is None else [column[tag] for tag in tags]] = (
            np.nan if tags is None else 1
        )
    return y, np.array(names)


def soft_labels(value: Any, y: np.ndarray, classes: np.ndarray) -> np.ndarray | None:
    """A probability of each class or tag for each node."""
    if value is None or task_of(y) == "classification":
        return checks.soft_labels(value, len(y), classes, is_known(y))
    if task_of(y) == "regression":
        raise InputError("y_soft goes with classes or tags; a regression has y alone")
    soft = np.array(checks.to_array(value, "y_soft"), np.float32)
    if soft.shape != y.shape or not ((soft >= 0) & (soft <= 1)).all():
        raise InputError(f"y_soft must be probabilities of shape {y.shape}, as y has")
    return soft


def class_numbers(y: np.ndarray) -> np.ndarray:
    """The distinct values in `y` other than -1, in order; or the numbers of a matrix's columns."""
    if y.dtype.kind == "f":
        return np.arange(y.shape[1] if y.ndim == 2 else 0)
    if y.max(initial=0) < len(y):  # the usual case, which needs no sort
        return np.flatnonzero(np.bincount(y + 1)[1:])
    return np.unique(y[y >= 0])


def recoded(y: np.ndarray, names: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """`y`, whose `class_numbers` stand for `names`, in positions or columns of `classes`."""
    position = {str(label): code for code, label in enumerate(classes.tolist())}
    own = [position.get(str(label), -1) for label in names.tolist()]
    if task_of(y) == "multilabel":
        tags = np.zeros((len(y), len(classes) + 1), np.float32)  # the last is for -1
        tags[:, own] = y
        return only(tags[:, :-1], is_known(y))
    numbers = class_numbers(y)
    if numbers.max(initial=0) >= len(y):
        return np.array([-1, *own], np.int64)[numbers.searchsorted(y, "right")]
    table = np.full(numbers.max(initial=0) + 2, -1)  # the last is for -1
    table[numbers] = own
    return table[y]
