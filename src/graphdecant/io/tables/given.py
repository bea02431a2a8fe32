"""The tables that `nodes` and `edges` stand for, and the options that are meant for each."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from graphdecant._utils.errors import InputError
from graphdecant.data.relations import MAX_EDGE_SETS, MAX_KINDS
from graphdecant.io.notices import examples
from graphdecant.io.options import EDGE_COLUMNS, NODE_COLUMNS, Options, as_list
from graphdecant.io.tables.names import file_words
from graphdecant.io.tables.table import Table, is_position, plain_name


class Given(NamedTuple):
    """The files or frames of one table.

    Attributes:
        name: the kind or the relation, if the user named it.
        kinds: those of an edge's two ends, likewise.
    """

    parts: Any
    name: str | None = None
    kinds: tuple[str, str] | None = None

    @property
    def words(self) -> list[str]:
        """Of the name of its first file."""
        first = as_list(self.parts)[0]
        return file_words(first) if isinstance(first, str | os.PathLike) else []


def listed(tables: Any, what: str, peek: Callable[[Any], Table]) -> list[Given]:
    """A dict's values, or a list's items grouped into tables. A list may hold dicts too."""
    items = [] if tables is None else as_list(tables)
    if isinstance(tables, list | tuple | Mapping) and not tables:
        raise InputError(f"{what} is an empty {type(tables).__name__}")
    named: dict[Any, list[Any]] = {}
    for item in items:
        for key, parts in item.items() if isinstance(item, Mapping) else ():
            named.setdefault(key, []).extend(as_list(parts))
    others = [item for item in items if not isinstance(item, Mapping)]
    _require_few(len(named), what)
    found = [_named(key, parts, what) for key, parts in named.items()]
    return found + ([Given(others[0])] if len(others) == 1 else _grouped(others, what, peek))


def _require_few(count: int, what: str) -> None:
    if count > (limit := MAX_KINDS if what == "nodes" else MAX_EDGE_SETS):
        raise InputError(
            f"{what} has over {limit} different tables, which is the limit; a dict names the "
            "files of each"
        )


def _named(key: Any, parts: list[Any], what: str) -> Given:
    names = key.split(":") if isinstance(key, str) else as_list(key)
    lengths = (1,) if what == "nodes" else (1, 3)
    if len(names) not in lengths or not all(isinstance(n, str) and n for n in names):
        expected = "a kind's name" if what == "nodes" else "a name, or (kind, name, kind)"
        raise InputError(f"{what} has the key {key!r}; expected {expected}, with no colon in it")
    if not parts:
        raise InputError(f"{what} has no table for {key!r}")
    ends = (names[0], names[2]) if names[1:] else None
    return Given(parts if parts[1:] else parts[0], names[len(names) // 2], ends)


def _grouped(items: list[Any], what: str, peek: Callable[[Any], Table]) -> list[Given]:
    groups: list[Given] = []
    heads: dict[int, Table] = {}

    def is_part(new: Given, group: Given) -> bool:
        """jan.csv and feb.csv are parts of one table, and follows.csv and blocks.csv are not."""
        own, theirs = set(new.words), set(group.words)
        are_files = all(isinstance(given.parts[0], str | os.PathLike) for given in (new, group))
        if are_files and (own == theirs or not own or not theirs):
            return True
        for item in (new.parts[0], group.parts[0]):
            if id(item) not in heads:
                heads[id(item)] = peek(item)
        head, first = heads[id(new.parts[0])], heads[id(group.parts[0])]
        names = [set(map(plain_name, table.frame.columns)) for table in (head, first)]
        if names[0] != names[1] and not (head.is_nameless and len(names[0]) == len(names[1])):
            return False
        if not are_files or own & theirs:
            return True
        return what == "nodes" and set(head.frame[:, 0]).isdisjoint(first.frame[:, 0])

    for item in items:
        new = Given([item])
        if group := next((group for group in reversed(groups) if is_part(new, group)), None):
            group.parts.append(item)
        else:
            groups.append(new)
            _require_few(len(groups), what)
    return groups


class Sharing:
    """Gives each of several tables the options that name its columns, as "age" or "user.age"."""

    def __init__(self, options: Options, what: str) -> None:
        self.options, self.what, self.is_shared = options, what, False
        self.fields = NODE_COLUMNS if what == "nodes" else EDGE_COLUMNS
        self.unused = {(field, n) for field in self.fields for n in options.names(field) if n}

    def of(self, table: Table, aliases: Sequence[str]) -> Options:
        changes: dict[str, Any] = {}
        for field in self.fields:
            if (value := getattr(self.options, field)) is None:
                continue
            columns = {n: self._column(n, table, aliases) for n in self.options.names(field)}
            columns = {name: own for name, own in columns.items() if own is not None}
            self.unused -= {(field, name) for name in columns}
            found = list(columns.values())
            if field == "kinds":
                changes[field] = {own: value[name] for name, own in columns.items()}
            elif field in ("features", "exclude") or (field == "label" and found[1:]):
                changes[field] = found
            elif found[1:]:
                raise InputError(f"{table.name}: `{field}` names {examples(found)}; give one")
            else:  # what names a column of another table leaves this one none by default
                is_absent = not found and field == "label"
                changes[field] = "" if is_absent else next(iter(found), None)
        return replace(self.options, **changes)

    def _column(self, name: str, table: Table, aliases: Sequence[str]) -> str | None:
        owner, _, column = name.partition(".")
        if not name or name.lower().endswith(".npz") or table.find(name):
            return name
        if column and plain_name(owner) in map(plain_name, aliases):
            return column
        return name if not self.is_shared or is_position(name) else None

    def check(self, besides: Collection[str | None] = ()) -> None:
        """Every name must have been meant for some table."""
        if unused := [pair for pair in self.unused if pair[1] not in besides]:
            field, name = min(unused)
            raise InputError(f"no table of {self.what} has a column {name!r} (`{field}`)")
