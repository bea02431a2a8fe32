"""Which kind of node each end of an edge table names, by its column's name and then by its ids."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property

import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant.data.relations import EDGE, NODE
from graphdecant.io.notices import logger
from graphdecant.io.tables import names
from graphdecant.io.tables.edges import EdgeTable, Mentions
from graphdecant.io.tables.ids import all_ids, positions
from graphdecant.io.tables.nodes import Kind

CONTAINED = 0.95


class Ids(Enum):
    """What two sets of ids say about being of one kind."""

    SHARED = auto()
    """They have more in common than two numberings would."""
    SAME_RANGE = auto()
    DISJOINT = auto()
    OWN_NUMBERING = auto()
    """One counts from the other's first id, without gaps, and stops far short of its last."""
    UNCLEAR = auto()


def settle_ends(tables: Sequence[EdgeTable], kinds: list[Kind]) -> None:
    """Give each table its `kinds`. Those that no node table holds are appended to `kinds`."""
    unsettled = [_Ends(one, kinds, len(tables) == 1) for one in tables if not one.roles.source_type]
    # Tables whose columns are named after kinds make those known to the others.
    for ends in sorted(unsettled, key=lambda ends: (bool(ends.are_one), not all(ends.nouns))):
        ends.table.kinds = ends.kinds_named()


def _share(values: pl.Series, ids: pl.Series) -> float:
    return float((positions(ids, values)[0] >= 0).mean()) if len(values) and len(ids) else 0


def compare(values: pl.Series, ids: pl.Series) -> Ids:
    small, large = sorted((values, ids), key=len)
    if (share := _share(small, large)) < 0.01:
        return Ids.DISJOINT
    few, many = (own.cast(pl.Int64, strict=False) for own in (small, large))
    if few.has_nulls() or many.has_nulls():
        return Ids.SHARED
    (low, high), (first, last) = (
        (float(own.min()), float(own.max())) for own in (few.to_numpy(), many.to_numpy())
    )
    span = last - first + 1
    if share > 3 * len(many) / span:
        return Ids.SHARED
    slack = span * max(0.05, min(3 / len(few), 0.5))
    if abs(low - first) <= slack and abs(high - last) <= slack:
        return Ids.SAME_RANGE
    is_counted = abs(low - first) <= 1 and len(few) > 0.9 * (high - low + 1)
    return Ids.OWN_NUMBERING if is_counted and high < first + 0.8 * span else Ids.UNCLEAR


class _Ends:
    def __init__(self, table: EdgeTable, kinds: list[Kind], is_alone: bool) -> None:
        self.table, self.kinds, self.is_alone = table, kinds, is_alone
        self.columns = str(table.roles.source), str(table.roles.target)
        self.is_stated = table.given.kinds is not None
        self.nouns = list(table.given.kinds or map(names.noun, self.columns))
        if not any(self.nouns) and len(kinds) > 1:  # as in user_buys_item.csv
            words = [names.singular(word) for word in table.given.words]
            known = [word for word in words if self._named(word)]
            self.nouns = known if len(known) == 2 else self.nouns
        self.are_one = names.are_one_kind(*self.nouns)
        if self.is_stated or all("ID(" in column for column in self.columns):
            self.are_one = self.nouns[0] == self.nouns[1]

    @cached_property
    def values(self) -> list[pl.Series]:
        """The distinct ids in each column, which take a pass of their own."""
        mentions = Mentions(), Mentions()
        for batch in self.table.batches():
            for own, column in zip(mentions, self.columns, strict=True):
                own.add(batch, column)
        return [own.ids() for own in mentions]

    @property
    def listed(self) -> list[Kind]:
        return [kind for kind in self.kinds if kind.ids is not None]

    def _named(self, noun: str) -> Kind | None:
        exact = (kind for kind in self.kinds if kind.name == noun)
        plain = names.noun(noun) or noun
        alike = (k for k in self.kinds if plain and plain in (names.noun(k.name), *k.aliases))
        return next(exact, None) or next(alike, None)

    def kinds_named(self) -> tuple[Kind | None, Kind | None]:
        """None for an end whose ids may be of any kind, as no two kinds share an id."""
        self.named = [self._named(noun) for noun in self.nouns]
        found = self.named.copy()
        if found[0] is found[1] and self.are_one is False:
            found = [
                kind if kind and kind.name == n else None
                for kind, n in zip(found, self.nouns, strict=True)
            ]
        if self.are_one is None and not self.listed and not any(found):
            self.are_one = self._is_one(compare(*self.values), 1, self.nouns[0])
        noun = next((noun for noun in self.nouns if not names.is_role(noun)), "")
        if self.are_one and len(self.kinds) < 2:
            only = next(iter(self.kinds), None)
            is_other = only and names.are_one_kind(only.name, noun) is False and not self.is_alone
            found = [only if only and not is_other else self._new(noun or NODE)] * 2
        waiting = [side for side in (0, 1) if found[side] is None]
        if len(waiting) == 2 and not self.are_one and self.listed:
            waiting = self._best_first()
        for side in waiting:
            found[side] = self._by_ids(side, found[1 - side])
        for kind, stated in zip(found, self.table.given.kinds or (), strict=False):
            if kind and not kind.is_named:
                kind.name, kind.is_named = stated, True
        return found[0], found[1]

    def _new(self, name: str) -> Kind:
        self.kinds.append(Kind(name, is_named=self.is_stated))
        return self.kinds[-1]

    def _holds(self, kind: Kind, side: int, share: float = CONTAINED) -> bool:
        pair = self.values[side], kind.ids
        return _share(*pair[:: -1 if kind.is_partial else 1]) > share

    def _best_first(self) -> list[int]:
        """The end whose ids are most nearly those of a node table has the first claim to it."""

        def overlap(values: pl.Series, ids: pl.Series) -> float:
            shared = _share(values, ids) * len(values)
            return shared / (len(values) + len(ids) - shared)

        best = [max(overlap(own, kind.ids) for kind in self.listed) for own in self.values]
        only = self.listed[0]
        if self.are_one is False and len(self.listed) == 1 and not only.aliases:
            is_open = min(best) > 0.9 * max(best) or only.is_partial
            is_open &= all(self._holds(only, side, 0.5) for side in (0, 1))
            if is_open and compare(*self.values) is not Ids.DISJOINT:
                ways = [f"`nodes={ {noun: 'FILE'} }`" for noun in self.nouns]
                raise InputError(
                    f"the node table may list the ids of {self.columns[0]!r} or of "
                    f"{self.columns[1]!r} in {self.table.source.name}: give {' or '.join(ways)}"
                )
        return [0, 1] if best[0] >= best[1] else [1, 0]

    def _by_ids(self, side: int, other: Kind | None) -> Kind | None:
        noun = self.nouns[side]
        if other and self.are_one and (noun or names.is_relative(self.columns[side])):
            return other
        if names.is_role(noun) and not self.is_stated:
            return self._of_role(side, other)
        for kind in sorted(self.listed, key=lambda kind: kind is other):
            if self._is_of(kind, side, other):
                if not kind.aliases and not kind.is_named:
                    kind.name, kind.aliases = noun, [noun]
                return kind
        is_open = other and self.are_one is None and (other.ids is None or other.is_partial)
        if other and is_open and self._is_one(compare(*self.values), side, other.name):
            return other
        return self._new(noun)

    def _is_of(self, kind: Kind, side: int, other: Kind | None) -> bool:
        noun, name = self.nouns[side], next(iter(kind.aliases), "")
        if kind is other:
            if self.is_stated or kind.is_partial:
                return False
            if self._holds(kind, side) and compare(*self.values) is Ids.DISJOINT:
                is_shared = compare(self.values[side], kind.ids) is Ids.SHARED
                if is_shared or kind not in self.named:
                    return True  # one table lists both, under one numbering
            if self.are_one is False:
                return False
            return self._is_one(compare(self.values[side], kind.ids), side, kind.name)
        if not name or (names.is_person(noun) and names.is_person(name)):
            return self._holds(kind, side, 0.5) or (
                not name and len(self.listed) == 1 and not other
            )
        if (
            names.is_person(noun) != names.is_person(name)
            and names.are_one_kind(noun, name) is False
        ):
            return False
        evidence = compare(self.values[side], kind.ids)
        return self._holds(kind, side) and evidence in (Ids.SHARED, Ids.SAME_RANGE)

    def _is_one(self, evidence: Ids, side: int, kind: str) -> bool:
        """Whether a column whose name does not tell is of the other column's `kind`."""
        column, other = self.columns[side], self.columns[1 - side]
        one, two = self._stating(side, kind, kind), self._stating(side, self.nouns[side], kind)
        found = f"{self.table.source.name}: {column!r}"
        if evidence is Ids.SAME_RANGE:
            logger.warning(
                f"{found} has the same range of ids as {other!r}, so they are read as one kind of "
                f"node; if they are two, give {two}"
            )
        elif evidence is Ids.OWN_NUMBERING:
            logger.warning(
                f"{found} is numbered apart from {other!r}, so they are read as two kinds of "
                f"node; if they are one, give {one}"
            )
        elif evidence is Ids.UNCLEAR:
            raise InputError(
                f"{found} and {other!r} have ids in common, which may be the same nodes or not: "
                f"give {one} for one kind of node, or {two} for two"
            )
        if evidence is Ids.DISJOINT:  # nothing is merged either way
            return not all(map(names.is_id_name, self.columns))
        return evidence is not Ids.OWN_NUMBERING

    def _of_role(self, side: int, other: Kind | None) -> Kind | None:
        """The kind of a column such as target or follower_id."""
        noun, listed = self.nouns[side], self.listed
        people = [kind for kind in self.kinds if names.is_person(kind.name) and kind is not other]
        if noun and len(people) == 1:
            return people[0]
        if len(listed) == len(self.kinds) > 1:
            ids = all_ids([kind.ids for kind in listed])
            if ids.n_unique() == len(ids):
                return None
        fitting = [k for k in listed if self._holds(k, side) and (self.are_one or k is not other)]
        if fitting[1:]:
            spanned = (Ids.SHARED, Ids.SAME_RANGE)
            fitting = [
                k for k in fitting if compare(self.values[side], k.ids) in spanned
            ] or fitting
        if len(fitting) == 1:
            return fitting[0]
        if noun and not fitting:
            return self._new(noun)
        choices = [kind.name for kind in (fitting or self.kinds)[:2]]
        ways = (self._stating(side, name, other.name if other else name) for name in choices)
        raise InputError(
            f"{self.table.source.name}: which kind of node {self.columns[side]!r} names is not "
            f"clear from its name or its ids: give {' or '.join(ways)}"
        )

    def _stating(self, side: int, own: str, other: str) -> str:
        source, target = (other, own) if side else (own, other)
        name = self.table.given.name or "_".join(self.table.given.words) or EDGE
        return f"`edges={ {f'{source}:{name}:{target}': self.table.source.name} }`"
