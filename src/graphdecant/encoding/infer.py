"""What each column of a node table is, judged by its type, its cells and its name."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from graphdecant.encoding.base import Encoder
from graphdecant.encoding.discrete import Levels, Words
from graphdecant.encoding.numeric import Matrix, Scalar, Vector
from graphdecant.errors import InputError
from graphdecant.io.notices import logger
from graphdecant.io.tables.cells import filled, lists
from graphdecant.io.tables.numbers import days, readings
from graphdecant.io.tables.side_files import FEATURE_FILE
from graphdecant.io.tables.table import Table, plain_name

SCALAR_KINDS = ("number", "amount", "boolean", "date", "date-dmy", "date-mdy")
KINDS = (*SCALAR_KINDS, "category", "tags", "text", "vector")
SAMPLE_CELLS = 2000
FEW_LEVELS = 20

_ROW_NUMBER = re.compile(r"unnamed:?_\d+|index|_*index_level_0_*|")
_CODE = re.compile(r"(?:.+_)?(?:id|code|zip|zipcode|postcode)")
_NUMBERED = re.compile(r"(?:x|f|v|dim|emb|feat|feature|embedding)?_?\d+")
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_NUMBER_LIST = rf"^[\[({{]?\s*(?:(?:{_NUMBER}|nan|NaN)(?:[\s,;|]+|[\])}}]?$))*[\])}}]?$"


@dataclass(frozen=True)
class Selection:
    """Where the features come from: `read`'s options of the same or similar names."""

    features: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    kinds: Mapping[str, str] = field(default_factory=dict)
    file: str | os.PathLike[str] | None = None
    order: str | None = None


class _Useless(Exception):
    """A column says nothing about a node, for the reason given."""


def fit_encoders(table: Table, selection: Selection, taken: Collection[str]) -> list[Encoder]:
    """An encoder for each feature column."""
    kinds = {table.require(name, "--kind"): kind for name, kind in selection.kinds.items()}
    for column, kind in kinds.items():
        if kind not in KINDS:
            raise InputError(f"the kind of {column!r} is {kind!r}; choose from {', '.join(KINDS)}")
    encoders = []
    for column in _feature_columns(table, selection, taken):
        try:
            encoder = _fit(table, column, kinds.get(column))
            if not encoder.width:
                raise _Useless(
                    "no two cells share a word" if encoder.kind == "text" else "it is empty"
                )
            encoders.append(encoder)
        except _Useless as reason:
            logger.warning(f"{column}: left out, as {reason}; --kind overrides this")
    if table.matrix is not None:
        encoders.append(Matrix(None, FEATURE_FILE, table.matrix.shape[1]))
    return encoders


def _feature_columns(table: Table, selection: Selection, taken: Collection[str]) -> list[str]:
    excluded = {table.require(name, "--exclude") for name in selection.exclude}
    if selection.features is None:
        chosen = [column for column in table.frame.columns if column not in taken]
    else:
        chosen = [table.require(name, "--features") for name in selection.features]
        chosen += filter(None, [table.find(FEATURE_FILE)])
    for column in chosen:
        if column in taken:
            raise InputError(f"{column!r} is the id, label or split, so it cannot be a feature")
    return [column for column in dict.fromkeys(chosen) if column not in excluded]


def _fit(table: Table, column: str, given_kind: str | None) -> Encoder:
    kind = given_kind or _kind(table, column)
    if kind in SCALAR_KINDS:
        # Columns such as x0, x1, ... were engineered already.
        raw = kind == "number" and not given_kind and not _NUMBERED.fullmatch(plain_name(column))
        return Scalar.fit(table, column, kind, may_be_amount=raw)
    if kind == "vector":
        return Vector.fit(table, column)
    return Words.fit(table, column) if kind == "text" else Levels.fit(table, column, kind)


def _kind(table: Table, column: str) -> str:
    cells, name = table.columns[column], plain_name(re.sub(r"(?<=[a-z])(?=I[dD]$)", "_", column))
    if not cells.count() or (cells.dtype.is_float() and cells.is_nan().all()):
        raise _Useless("it is empty")
    if isinstance(cells.dtype, pl.List | pl.Array):
        return _list_kind(lists(cells, spaces_separate=True))
    if cells.dtype in (pl.Boolean, pl.Date, pl.Datetime, pl.Duration):
        return {pl.Boolean: "boolean", pl.Duration: "number"}.get(type(cells.dtype), "date")
    if cells.dtype in (pl.Categorical, pl.Enum):
        return "category"
    is_code = _CODE.fullmatch(name) or _ROW_NUMBER.fullmatch(name)
    if cells.dtype.is_numeric() and not is_code:
        return "number"
    if not is_code and _plain_numbers(table, column):
        return "number"
    values = filled(cells.unique()).drop_nulls().unique()
    if not len(values):
        raise _Useless("it is empty")
    if _ROW_NUMBER.fullmatch(name) and len(values) == len(cells):
        raise _Useless("it only numbers the rows")
    if is_code and not values.str.contains(r"[\s,;|]|\.\d*[1-9]").any():
        return _level_kind(cells, values)
    return _text_kind(table, cells, values)


def _plain_numbers(table: Table, column: str) -> bool:
    """Whether all cells are numbers, and none has the leading zero of a code."""
    cells, values = table.columns[column], table.floats(column)
    if values is None or values.is_nan().all():
        return False
    if (values.head(SAMPLE_CELLS).fill_nan(None) % 1 != 0).any():  # codes are whole
        return True
    padded = cells.str.starts_with("0") & (values >= 1)
    return not padded.any()


def _text_kind(table: Table, cells: pl.Series, values: pl.Series) -> str:
    """The kind of a column of strings, whose different `values` are given."""
    # The values with the lowest hashes: the same sample for any order of rows.
    sample = values.gather(values.hash().arg_sort().head(SAMPLE_CELLS))
    words = set(sample.str.to_lowercase())
    if words <= {"true", "false", "yes", "no"} or words in ({"t", "f"}, {"y", "n"}):
        return "boolean"
    if sample.str.contains(r"^0\d+$").any() and sample.str.contains(r"^\d+$").all():
        return _level_kind(cells, values)
    numeric = max(found.count() / len(sample) for found in readings(sample).values())
    if numeric == 1:
        return "number"
    if kind := _date_kind(table, cells, sample):
        return kind
    listed = sample.str.contains(r"(?s)^[\[{].*[\]}]$").all()
    if sample.str.contains(_NUMBER_LIST).all() and (listed or numeric < 0.5):
        spaced_code = not listed and not sample.str.contains(r"[,;|.]").any()  # such as a phone's
        if not spaced_code or sample.str.count_matches(" ").to_numpy().min() > 3:
            return _list_kind(lists(sample, spaces_separate=True))
    if numeric > 0.5 and len(values) > 5:
        return "number"  # whose encoder names the first cell that is not one
    if numeric >= 0.5:
        logger.warning(f"{cells.name}: mixes numbers with text, so it is not read as a number")
    length = sample.str.count_matches(r"\p{Han}|[^\s\p{Han}]+").to_numpy().mean()
    if listed or sample.str.contains(r"\w[|;]\w").sum() > len(sample) / 3:
        return "tags"
    half = cells.count() / 2
    if length >= 4 and len(values) > min(half, FEW_LEVELS):
        return "text"
    varied = len(values) > max(half, FEW_LEVELS)
    return "text" if varied and length > 1.2 else _level_kind(cells, values)


def _level_kind(cells: pl.Series, values: pl.Series) -> str:
    if len(values) > max(0.9 * cells.count(), FEW_LEVELS):
        raise _Useless("nearly every node has its own value")
    return "category"


def _list_kind(items: pl.Series) -> str:
    """Numbers make a vector, unless they are integers in lists of varying length."""
    values = items.explode(empty_as_null=False).drop_nulls()
    if values.dtype.is_nested():
        raise InputError(f"column {items.name!r} holds nested lists: flatten it or --exclude it")
    if values.dtype == pl.Boolean:
        return "vector"
    if values.cast(pl.String).head(1000).cast(pl.Float64, strict=False).has_nulls():
        return "tags"
    lengths = items.list.len()
    lengths = lengths.filter(lengths > 0)
    if not len(lengths):
        raise _Useless("it is empty")
    usual = (lengths == lengths.mode()[0]).sum() > 0.9 * len(lengths)
    whole = (values.cast(pl.Float64, strict=False) % 1 == 0).all()
    return "tags" if whole and not usual else "vector"


def _date_kind(table: Table, cells: pl.Series, sample: pl.Series) -> str | None:
    dated = sample.str.contains(
        r"^(?:\d{4}[-./]\d|\d\d?[-./ ]\w{1,9}[-./ ]\d\d|\w{3,9} \d\d?, \d{4})"
    )
    if dated.sum() < 0.9 * len(sample):
        return None
    found = {kind: days(sample, kind) for kind in ("date", "date-dmy", "date-mdy")}
    best = min(found, key=lambda kind: found[kind].null_count())
    if found[best].null_count() > 0.1 * len(sample):
        return None
    day_first, month_first = found["date-dmy"], found["date-mdy"]
    if day_first.null_count() == month_first.null_count() and (day_first != month_first).any():
        raise table.refuse(
            cells,
            days(cells, "date-dmy") != days(cells, "date-mdy"),
            f"the day or the month may come first: give --kind '{cells.name}=date-dmy' or date-mdy",
        )
    return best
