"""A node table's labels and splits."""

import re
from collections import Counter
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np
import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant.data.graph import MASKS
from graphdecant.io.limits import MAX_CLASSES
from graphdecant.io.notices import examples, logger
from graphdecant.io.tables.cells import MISSING, booleans, distinct, filled, text
from graphdecant.io.tables.table import Table

SPLIT_WORDS = {
    **dict.fromkeys(["train", "training", "tr"], 0),
    **dict.fromkeys(["val", "valid", "validation", "va", "dev"], 1),
    **dict.fromkeys(["test", "testing", "te"], 2),
}


NOT_KNOWN = {
    *MISSING,
    *("unknown", "unk", "unlabelled", "unlabeled", "unclassified", "unassigned", "unspecified"),
    *(
        "undefined",
        "undetermined",
        "unset",
        "missing",
        "blank",
        "empty",
        "nil",
        "tbd",
        "n.a",
        "-1",
    ),
    *("not known", "not available", "not applicable", "not labelled", "not labeled", "not set"),
    *("not specified", "no label", "no data", "--", "---", "—", "??", "???"),
}
"""Spellings of a label that is not known, in lower case and without brackets."""

_REGIONS = {"EU", "EMEA", "APAC", "LATAM", "SA", "AS", "AF", "OC", "ROW", "US"}
_DEGREES = {"low", "mild", "minor", "slight", "some", "partial", "moderate", "severe", "weak"}


def labels(
    nodes: Table, column: str, unknown: Sequence[str] | None, classes: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Class numbers with -1 for unknown, and their names unless the labels are those numbers.

    Args:
        unknown: the labels that mean "not known", in place of the usual ones.
        classes: those of a fitted model, which stay classes however they are spelt.
    """
    cells = nodes.columns[column]
    if cells.dtype.is_nested():
        raise InputError(
            f"{nodes.name}: column {column!r} holds lists, but a node has one class: "
            "give `task='multilabel'`"
        )
    values, places = distinct(cells)
    strings = text(values)
    if cells.dtype == pl.Boolean:
        strings = strings.str.to_titlecase()
    if (count := strings.drop_nulls().n_unique()) > MAX_CLASSES:
        raise InputError(
            f"{nodes.name}: column {column!r} has {count:,} different labels, "
            f"above the limit of {MAX_CLASSES:,} classes; is it the right `label`?"
        )
    written = strings.to_list()
    counts: Counter[str] = Counter()
    for name, count in zip(written, np.bincount(places, minlength=len(written)), strict=True):
        counts.update({name: count} if name is not None and count else {})
    fitted = None if classes is None else set(map(str, classes.tolist()))
    absent = _absent(set(counts), unknown, fitted)
    present = counts.keys() - absent
    if absent:
        logger.info(f"{column}: {examples(sorted(absent), 6)} read as not known")
    if absent and len(set(map(_plain, present))) == 1 and unknown is None and fitted is None:
        raise InputError(
            f"{nodes.name}: column {column!r} has only the class {examples(present)}, as "
            f"{examples(sorted(absent))} means not known; to make that a class, give "
            "`unknown_labels=['']`"
        )
    # A column of integers with gaps leaves pandas as "2.0".
    if all(re.fullmatch(r"0|[1-9]\d{0,17}", _plain(name)) for name in present):
        numbers = [int(_plain(name)) if name in present else -1 for name in written]
        return np.array(numbers, np.int64)[places], None
    spelling: dict[str, str] = {}
    for name in [*sorted(fitted or ()), *sorted(present, key=lambda name: (-counts[name], name))]:
        spelling.setdefault(folded(name), _plain(name))
    merged = {name: spelling[folded(name)] for name in present}
    names = sorted(set(merged.values()))
    if len(names) < len(present):
        twins = sorted(name for name in present if merged[name] != name)
        logger.info(f"{column}: {examples(twins)} read as {examples(map(merged.get, twins))}")
    code = {name: place for place, name in enumerate(names)}
    numbers = [code[merged[name]] if name in present else -1 for name in written]
    return np.array(numbers, np.int64)[places], np.array(names, str)


def _plain(name: str) -> str:
    return re.sub(r"^\+?(-?\d+)(?:[.,]0+)?$", r"\1", name)


def folded(name: str) -> str:
    """What counts of a label's spelling. Letter case does only in a single letter."""
    return _plain(normalize("NFKC", name.casefold().removesuffix(".") if name[1:] else name))


def _absent(names: set[str], unknown: Sequence[str] | None, fitted: set[str] | None) -> set[str]:
    """The labels that mean "not known". Some of those words are classes in the right company."""
    if unknown is not None:
        return {name for name in names if folded(name) in set(map(folded, unknown))}
    word = {name: re.sub(r"[\s_]+", " ", folded(name.strip("()[]<>"))).strip() for name in names}
    found = {name for name in names if word[name] in NOT_KNOWN}
    if fitted is not None:
        return {name for name in found if folded(name) not in set(map(folded, fitted))}
    others = {word[name] for name in names - found}
    codes = [name for name in names - found if name.isalpha()]
    is_class = {
        "-1": others == {"1"} or any(re.fullmatch(r"-\d+", name) for name in others),
        "-": "+" in others,
        "none": not _DEGREES.isdisjoint(others) or (len(others) == 1 and bool(codes)),
        # North America or Namibia
        "na": "NA" in found
        and (not _REGIONS.isdisjoint(codes) or sum(len(c) == 2 and c.isupper() for c in codes) > 2),
    }
    return {name for name in found if not is_class.get(word[name]) or name == "na"}


def split_masks(nodes: Table, column: str) -> dict[str, np.ndarray | None]:
    """The masks of a column of words. If none says train, the other labelled nodes do."""
    words = text(nodes.columns[column])
    parts = words.str.to_lowercase().replace_strict(SPLIT_WORDS, default=-1, return_dtype=pl.Int8)
    unknown = ~words.str.to_lowercase().is_in(list(NOT_KNOWN - {"-1"})).fill_null(True) & (
        parts < 0
    )
    if unknown.any():
        raise nodes.refuse(words, unknown, "a split is train, val, test or empty (or `exclude` it)")
    masks = {mask: (parts == part).to_numpy() for part, mask in enumerate(MASKS)}
    return {mask: chosen if chosen.any() else None for mask, chosen in masks.items()}


def boolean_mask(nodes: Table, column: str) -> np.ndarray:
    cells = nodes.columns[column]
    values = booleans(cells)
    unknown = values.is_null() & filled(cells).is_not_null()
    if unknown.any():
        raise nodes.refuse(cells, unknown, "a mask is true or false")
    return values.fill_null(0).to_numpy() > 0
