"""How to read a graph: the options that `read` and `convert` share, and that `read` explains."""

import codecs
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphdecant._utils.errors import InputError
from graphdecant.data.labels import check_task

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_CHOICES = {
    "decimal": (None, ".", ","),
    "feature_order": (None, "rows", "ids"),
    "repeated_edges": (None, "max", "sum"),
}
NODE_COLUMNS = ("id", "label", "split", "node_type", "node_time", "features", "exclude", "kinds")
EDGE_COLUMNS = ("source", "target", "weight", "edge_type", "edge_time", "edge_bins")


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def leaves(tables: Any) -> list[Any]:
    """The paths and frames in any nest of lists and dicts."""
    if not isinstance(tables, Mapping | list | tuple):
        return [tables]
    items = tables.values() if isinstance(tables, Mapping) else tables
    return [leaf for item in items for leaf in leaves(item)]


class Tables(NamedTuple):
    """Files or frames, as given, and the NetworkX graph that they were made from, if any."""

    nodes: Any
    edges: Any
    network: Any = None


@dataclass
class Options:
    id: Any = None
    label: Any = None
    task: str | None = None
    unknown_labels: Sequence[str] | None = None
    source: Any = None
    target: Any = None
    weight: Any = None
    directed: bool | None = None
    node_type: Any = None
    edge_type: Any = None
    edge_bins: Any = None
    node_time: Any = None
    edge_time: Any = None
    val_from: Any = None
    test_from: Any = None
    split: str | None = None
    features: Sequence[str] | None = None
    exclude: Sequence[str] | None = None
    kinds: Mapping[str, str] | None = None
    feature_file: str | os.PathLike[str] | None = None
    feature_order: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str | None = None
    drop_unknown_edges: bool = False
    repeated_edges: str | None = None
    format: str | None = None
    cache: str | os.PathLike[str] | None = None
    like: Any = None

    def __post_init__(self) -> None:
        """A position or a path becomes a string, and a lone name a list."""
        check_task(self.task)
        for name in ("id", "label", "node_type", "node_time", *EDGE_COLUMNS):
            if (value := getattr(self, name)) is not None:
                given = [value] if np.isscalar(value) else list(value)
                if not all(isinstance(column, str | int | np.integer) for column in given):
                    raise InputError(f"{name} names columns; got a {type(value).__name__}")
                columns = list(dict.fromkeys(map(str, given)))
                setattr(self, name, columns if len(columns) > 1 else next(iter(columns), None))
        if self.split is not None:
            self.split = str(self.split)
            if self.splits_by_time:
                raise InputError("give either `split` or `val_from` and `test_from`, not both")
        if self.directed not in (None, True, False):
            raise InputError(f"directed is {self.directed!r}; expected True or False")
        for name in ("unknown_labels", "features", "exclude"):
            if (value := getattr(self, name)) is not None:
                setattr(
                    self, name, list(map(str, [value] if isinstance(value, str | int) else value))
                )
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"{name} is {value!r}; expected {choices[1]!r} or {choices[2]!r}")
        self.separator = _SEPARATOR_NAMES.get(self.separator or "", self.separator)
        if self.separator is not None and len(self.separator.encode()) != 1:
            raise InputError(
                f"separator is {self.separator!r}; expected one character, 'tab' or 'space'"
            )
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError as error:
            raise InputError(
                f"encoding is {self.encoding!r}; expected one such as 'cp1252' or 'utf-16'"
            ) from error
        if self.like is not None and not hasattr(self.like, "preparation"):
            raise InputError(f"like must be a result or a model; got {type(self.like).__name__}")

    @property
    def fitted(self) -> Any:
        """The `Encoding` to use; None to fit one to the tables."""
        return self.like and self.like.preparation.encoding

    @property
    def splits_by_time(self) -> bool:
        return self.val_from is not None or self.test_from is not None

    def names(self, *fields: str) -> list[str]:
        """The columns that these options name."""
        values = (getattr(self, field) for field in fields)
        return [n for own in values for n in ([own] if isinstance(own, str) else own or ())]

    def paths(self, nodes: Any, edges: Any) -> list[Path]:
        """The files, folders and patterns that the tables and these options name."""
        masks = self.split if str(self.split).lower().endswith(".npz") else None
        named = leaves([nodes, edges, self.feature_file, masks])
        return [Path(path).expanduser() for path in named if isinstance(path, str | os.PathLike)]

    def refuse(self, names: Sequence[str], reason: str) -> None:
        """None of these options may have been given."""
        for name in names:
            if getattr(self, name) not in (None, (), {}, "") + ([],) * (name != "features"):
                raise InputError(f"`{name}` {reason}")
