"""What each column of a node table is, judged by its type, its cells and its name."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from graphdecant._utils.errors import InputError
from graphdecant.io.encoding.base import Encoder
from graphdecant.io.encoding.discrete import FEW_LEVELS, Levels, Words
from graphdecant.io.encoding.numeric import Matrix, Scalar, Vector, list_lengths
from graphdecant.io.notices import logger
from graphdecant.io.tables.cells import filled, lists, unwrapped
from graphdecant.io.tables.numbers import SERIAL_DATE, days, hours, quantities, readings
from graphdecant.io.tables.side_files import FEATURE_FILE
from graphdecant.io.tables.table import SAVED_INDEXES, Table, plain_name

SCALAR_KINDS = ("number", "amount", "boolean", "date", "date-dmy", "date-mdy", "time")
KINDS = (*SCALAR_KINDS, "category", "tags", "text", "vector")
SAMPLE_CELLS = 2000

_SPREADSHEET_ERROR = r"^(?:#[\p{Lu}¡¿][\p{Lu}\d/_ .]*[!?]?|#{3,}|Err:\d{3})$"
_ROW_NUMBER = re.compile(r"unnamed:?_\d+|index|level_0|_*(?:index_level_\d|null_dask_index)_*|")
_CODE = re.compile(
    r"(?:.+_)?(?:id|code|zip|zipcode|postcode|phone|telephone|ssn)(?:_(?:no|number))?"
)
_DATE = re.compile(r"(?:.+_)?(?:date(?:_.+)?|dob|birthday|created|joined|expires|\w+ed_(?:at|on))")
_NAME = re.compile(
    r"(?:(?:full|display|first|last|given|family|sur|user|screen|nick|real|person|customer|client"
    r"|contact|member|employee|patient|student|author|account|node)_?)?name|label|handle|login"
)
_PROSE = re.compile(r"title|text|desc|product|item|job|role|position|headline|topic|tag|keyword")
_PERSON = r"^(?:\p{Lu}[\p{L}.'’-]*,? )(?:[\p{L}.'’-]+ ){0,2}\p{Lu}[\p{L}.'’-]*$"
_NUMBERED = re.compile(r"(?:x|f|v|dim|emb|feat|feature|embedding)?_?\d+")
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_ITEM = rf"""['"]?(?:{_NUMBER}|nan|NaN|None|null|-?inf|\.\.\.)['"]?"""
_NUMBER_LIST = rf"^[\[({{]*\s*(?:{_ITEM}(?:[\s,;|]+|[\])}}]*$))*[\])}}]*$"


@dataclass(frozen=True)
class Selection:
    """Where the features come from: `read`'s options of the same or similar names."""

    features: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    kinds: Mapping[str, str] = field(default_factory=dict)
    is_shared: bool = False
    """Whether the table holds other kinds of node too, so that some columns are not for these."""


class _Useless(Exception):
    """A column says nothing about a node, for the reason given."""


def fit_encoders(table: Table, selection: Selection, taken: Collection[str]) -> list[Encoder]:
    """An encoder for each feature column."""
    kinds = {table.require(name, "kinds"): kind for name, kind in selection.kinds.items()}
    for column, kind in kinds.items():
        if kind not in KINDS:
            raise InputError(f"the kind of {column!r} is {kind!r}; choose from {', '.join(KINDS)}")
    encoders = []
    for column in _feature_columns(table, selection, taken):
        if selection.is_shared and not any(map(_is_filled, table.parts(column))):
            continue
        try:
            encoder = _fit(table, column, kinds.get(column))
            if not encoder.width:
                raise _Useless(
                    "no two cells share a word" if encoder.kind == "text" else "it is empty"
                )
            encoders.append(encoder)
        except _Useless as reason:
            logger.warning(f"{column}: left out, as {reason}; `kinds` overrides this")
    if table.matrix is not None:
        encoders.append(Matrix(None, FEATURE_FILE, table.matrix.shape[1]))
    return encoders


def _feature_columns(table: Table, selection: Selection, taken: Collection[str]) -> list[str]:
    excluded = {table.require(name, "exclude") for name in selection.exclude}
    if selection.features is None:
        chosen = [column for column in table.frame.columns if column not in taken]
    else:
        chosen = [table.require(name, "features") for name in selection.features]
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


@dataclass(frozen=True)
class _Survey:
    """A column's cells as text.

    Attributes:
        count: the cells that are not null.
        distinct: the different values among them.
        sample: the values with the lowest hashes, which any order or batches of rows give.
        are_codes: no value has a separator or a fraction; looked into only for a code's name.
    """

    count: int
    distinct: int
    sample: pl.Series
    are_codes: bool

    @classmethod
    def of(cls, table: Table, column: str, is_code: bool) -> _Survey:
        count, hashes, sample = 0, [], pl.Series(column, dtype=pl.String)
        for cells in table.parts(column):
            values = filled(cells.unique()).drop_nulls()
            count += cells.count()
            hashes.append(values.hash().to_numpy())
            values = pl.concat([sample, values]).unique()
            sample = values.gather(values.hash().arg_sort().head(SAMPLE_CELLS))
            is_code = is_code and not values.str.contains(r"[\s,;|]|\.\d*[1-9]").any()
        return cls(count, pl.Series(np.concatenate(hashes)).n_unique(), sample, is_code)


def _kind(table: Table, column: str) -> str:
    dtype, name = table.dtypes[column], plain_name(re.sub(r"(?<=[a-z])(?=I[dD]$)", "_", column))
    first = next(filter(_has_values, table.parts(column)), None)
    if first is None:
        raise _Useless("it is empty")
    if isinstance(dtype, pl.List | pl.Array):
        items = (lists(cells, spaces_separate=True) for cells in table.parts(column))
        return _list_kind(items, list_lengths(table, column))
    if dtype in (pl.Boolean, pl.Date, pl.Datetime, pl.Duration):
        return {pl.Boolean: "boolean", pl.Duration: "number"}.get(type(dtype), "date")
    if dtype in (pl.Categorical, pl.Enum):
        return "category"
    is_code = bool(_CODE.fullmatch(name) or _ROW_NUMBER.fullmatch(name))
    if not is_code and (dtype.is_numeric() or _plain_numbers(table, first)):
        return "date" if _DATE.fullmatch(name) and _are_serial_dates(table, column) else "number"
    survey = _Survey.of(table, column, is_code)
    if not survey.distinct:
        raise _Useless("it is empty")
    # Row numbers may start again in each part of a table, and give away the order of the labels.
    restarts = column in SAVED_INDEXES or (survey.are_codes and survey.distinct > FEW_LEVELS)
    if _ROW_NUMBER.fullmatch(name) and (survey.distinct == len(table) or restarts):
        raise _Useless("it only numbers the rows")
    kind = _level_kind(survey) if survey.are_codes else _text_kind(table, column, survey)
    if kind in ("text", "category") and _are_names(name, survey):
        raise _Useless("it holds names")
    return kind


def _are_serial_dates(table: Table, column: str) -> bool:
    return all(
        filled(cells.unique()).str.contains(SERIAL_DATE).all() for cells in table.parts(column)
    )


def _are_names(name: str, survey: _Survey) -> bool:
    """Whether a column only says what its nodes are called."""
    varied = survey.distinct > max(survey.count / 2, FEW_LEVELS)
    if _NAME.fullmatch(name):
        short = survey.sample.str.count_matches(r"\S+").to_numpy().mean() < 4
        # First names repeat, but so do the levels of a category that is called "name".
        many = survey.distinct > FEW_LEVELS and name not in ("name", "label")
        return short and (varied or many or survey.distinct == survey.count)
    return (
        varied
        and not _PROSE.search(name)
        and survey.sample.str.contains(_PERSON).to_numpy().mean() > 0.9
    )


def _is_filled(cells: pl.Series) -> bool:
    return _has_values(filled(cells.unique()) if cells.dtype == pl.String else cells)


def _has_values(cells: pl.Series) -> bool:
    return bool(cells.count()) and not (cells.dtype.is_float() and cells.is_nan().all())


def _plain_numbers(table: Table, first: pl.Series) -> bool:
    """Whether all cells are numbers, and not codes with leading zeros.

    The column's `first` part spares loading the whole of one that holds prose.
    """
    if first.dtype != pl.String:
        return False
    if first.head(SAMPLE_CELLS).drop_nulls().cast(pl.Float64, strict=False).has_nulls():
        return False
    cells, values = table.columns[first.name], table.floats(first.name)
    if values is None or values.is_nan().all():
        return False
    if (values.head(SAMPLE_CELLS).fill_nan(None) % 1 != 0).any():  # codes are whole
        return True
    return not _are_padded(cells)


def _are_padded(digits: pl.Series) -> bool:
    """Whether leading zeros mark these as codes: they give all one length, or are no rarity."""
    padded = digits.filter(digits.str.starts_with("0")).str.contains(r"^0\d").sum()
    return padded > 0 and (
        padded > len(digits) / 20 or digits.str.len_bytes().drop_nulls().n_unique() == 1
    )


def _text_kind(table: Table, column: str, survey: _Survey) -> str:
    sample = unwrapped(survey.sample)
    words = set(sample.str.to_lowercase())
    if words <= {"true", "false", "yes", "no"} or words in ({"t", "f"}, {"y", "n"}):
        return "boolean"
    if _are_padded(sample) and sample.str.contains(r"^\d+$").all():
        return _level_kind(survey)
    numbers = max(found.count() for found in readings(sample).values())
    numeric = numbers / len(sample)
    if numbers and numbers + sample.str.contains(_SPREADSHEET_ERROR).sum() == len(sample):
        return "number"
    if kind := _date_kind(table, column, sample):
        return kind
    # "5m" alone may be metres or millions.
    timed = sample.str.contains(r":|[dhm] ?\d").any()
    if timed and survey.distinct > FEW_LEVELS and not hours(sample).has_nulls():
        return "time"
    listed = sample.str.contains(r"(?s)^[\[{].*[\]}]$").all()
    if sample.str.contains(_NUMBER_LIST).all() and (listed or numeric < 0.5):
        if sample.str.contains("...", literal=True).any():
            raise InputError(
                f"{table.name}: column {column!r} holds lists that were cut short with '...' when "
                f"they were printed: write them whole, or give `exclude={[column]}`"
            )
        spaced_code = not listed and not sample.str.contains(r"[,;|.]").any()  # such as a phone's
        if not spaced_code or sample.str.count_matches(" ").to_numpy().min() > 3:
            items = lists(sample, spaces_separate=True)
            return _list_kind([items], Counter(items.list.len()))
    if (numeric > 0.5 and survey.distinct > 5) or _are_quantities(sample, numbers):
        return "number"  # whose encoder names the first cell that is not one
    if numeric >= 0.5:
        logger.warning(f"{column}: mixes numbers with text, so it is not read as a number")
    length = sample.str.count_matches(r"\p{Han}|[^\s\p{Han}]+").to_numpy().mean()
    if listed or sample.str.contains(r"\w[|;]\w").sum() > len(sample) / 3:
        return "tags"
    half = survey.count / 2
    if length >= 4 and survey.distinct > min(half, FEW_LEVELS):
        return "text"
    varied = survey.distinct > max(half, FEW_LEVELS)
    return "text" if varied and length > 1.2 else _level_kind(survey)


def _are_quantities(sample: pl.Series, plain: int) -> bool:
    """Whether the cells are numbers with a unit, as "87 kg" is and the seat "12A" is not."""
    number, unit = quantities(sample)
    units = set(unit.drop_nulls())
    if not units or unit.count() + plain < 0.9 * len(sample):
        return False
    if len(units) == 1 and not unit.has_nulls():
        return len(sample) > 5 or sample.str.contains(r"[ .,]").all()
    lettered = all(len(each) == 1 for each in units) and not units <= set("kmb")
    most_units = 10 if number.str.contains(r"[.,]").any() else 0 if lettered else 4
    return len(units) <= most_units and len(sample) > 10


def _level_kind(survey: _Survey) -> str:
    if survey.distinct > max(0.9 * survey.count, FEW_LEVELS):
        raise _Useless("nearly every node has its own value")
    return "category"


def _list_kind(parts: Iterable[pl.Series], lengths: Counter[int]) -> str:
    """Numbers make a vector, unless they are integers in lists of varying length."""
    counts = [count for length, count in lengths.items() if length]
    usual = max(counts, default=0) > 0.9 * sum(counts)
    unchecked = 1000
    for items in parts:
        values = items.explode(empty_as_null=False).drop_nulls()
        if values.dtype.is_nested():
            raise InputError(f"column {items.name!r} holds nested lists: flatten or `exclude` it")
        if values.dtype == pl.Boolean:
            return "vector"
        if values.head(unchecked).cast(pl.String).cast(pl.Float64, strict=False).has_nulls():
            return "tags"
        unchecked = max(unchecked - len(values), 0)
        if usual and not unchecked:
            return "vector"
        if not usual and not (values.cast(pl.Float64, strict=False) % 1 == 0).all():
            return "vector"
    if not counts:
        raise _Useless("it is empty")
    return "vector" if usual else "tags"


def _date_kind(table: Table, column: str, sample: pl.Series) -> str | None:
    dated = sample.str.contains(
        r"^(?:\d{4}[-./]\d|\d\d?[-./ ]\w{1,9}[-./ ]\d\d|\w{3,9} \d\d?, \d{4})"
    ) | sample.str.contains(SERIAL_DATE)
    if dated.sum() < 0.9 * len(sample):
        return None
    found = {kind: days(sample, kind) for kind in ("date", "date-dmy", "date-mdy")}
    best = min(found, key=lambda kind: found[kind].null_count())
    if found[best].null_count() > 0.1 * len(sample):
        return None
    day_first, month_first = found["date-dmy"], found["date-mdy"]
    if day_first.null_count() == month_first.null_count() and (day_first != month_first).any():
        cells = table.columns[column]
        raise table.refuse(
            cells,
            days(cells, "date-dmy") != days(cells, "date-mdy"),
            f"the day or the month may come first: give `kinds={ {cells.name: 'date-dmy'} }` "
            "or date-mdy",
        )
    return best
