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


class Tables(NamedTuple):
    """Files or frames, as given, and the NetworkX graph that they were made from, if any."""

    nodes: Any
    edges: Any
    network: Any = None


@dataclass
class Options:
    id: str | None = None
    label: Any = None
    task: str | None = None
    unknown_labels: Sequence[str] | None = None
    source: str | None = None
    target: str | None = None
    weight: str | None = None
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
        if self.label is not None:
            given = [self.label] if np.isscalar(self.label) else list(self.label)
            columns = list(dict.fromkeys(map(str, given)))
            self.label = columns if len(columns) > 1 else next(iter(columns), None)
        for name in ("id", "source", "target", "weight", "split"):
            if (value := getattr(self, name)) is not None:
                setattr(self, name, str(value))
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

    def paths(self, nodes: Any, edges: Any) -> list[Path]:
        """The files, folders and patterns that the tables and these options name."""
        listed = [own if isinstance(own, list | tuple) else [own] for own in (nodes, edges)]
        masks = self.split if str(self.split).lower().endswith(".npz") else None
        named = (*listed[0], *listed[1], self.feature_file, masks)
        return [Path(path).expanduser() for path in named if isinstance(path, str | os.PathLike)]

    def refuse(self, names: Sequence[str], reason: str) -> None:
        """None of these options may have been given."""
        for name in names:
            if getattr(self, name) not in (None, (), {}, "") + ([],) * (name != "features"):
                raise InputError(f"`{name}` {reason}")
