"""A column's cells as text, booleans or lists, whatever type they were stored in."""

import numpy as np
import polars as pl

from graphdecant._utils.errors import InputError

MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "-", "–", "?", "."]
"""Lower-case spellings of a missing number, date or boolean. In a category they are levels."""

TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], 1.0) | dict.fromkeys(
    ["false", "f", "no", "n", "0", "0.0"], 0.0
)


def text(cells: pl.Series) -> pl.Series:
    """Strings without padding, null where empty. Whole floats are written as integers."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
        raise InputError(
            f"column {cells.name!r} holds {cells.dtype} values, which cannot be read as text: "
            "convert it or leave it out with `exclude`"
        )
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    stripped = cells.cast(pl.String).str.strip_chars()
    return nulled(stripped, stripped == "")


def filled(cells: pl.Series) -> pl.Series:
    """`text`, with null for each spelling of a missing value."""
    strings = text(cells)
    return nulled(strings, strings.str.to_lowercase().is_in(MISSING))


def nulled(cells: pl.Series, where: pl.Series) -> pl.Series:
    if not where.any():
        return cells
    return pl.select(pl.when(~where).then(cells).alias(cells.name)).to_series()


def distinct(cells: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """A column's different cells, and each row's place among them, so that each is parsed once."""
    if cells.dtype.is_integer() and not cells.has_nulls() and cells.dtype != pl.Int128:
        values = cells.unique().sort()
        found = values.to_numpy().searchsorted(cells.to_numpy())
        return text(values).extend_constant(None, 1), found
    if cells.dtype != pl.String:
        cells = text(cells)
    values = cells.unique().drop_nulls()
    places = cells.cast(pl.Enum(values)).to_physical().cast(pl.Int32).fill_null(len(values))
    return values.extend_constant(None, 1), places.to_numpy()


def booleans(cells: pl.Series) -> pl.Series:
    """1.0 or 0.0; null where the cell is neither."""
    if cells.dtype == pl.Boolean:
        return cells.cast(pl.Float64)
    values, places = distinct(cells)
    words = text(values).str.to_lowercase()
    return words.replace_strict(TRUTH, default=None, return_dtype=pl.Float64).gather(places)


def unwrapped(strings: pl.Series) -> pl.Series:
    """Without the types that Python prints around values, as in "np.float64(0.5)"."""
    if not strings.str.contains("(", literal=True).any():
        return strings
    strings = strings.str.replace(r"^POINT ?\(", "(")
    strings = strings.str.replace_all(r",\s*(?:dtype|device|shape|grad_fn)=.*\)", ")")
    return strings.str.replace_all(
        r"\b(?:(?:np|numpy)\.\w+|array|tensor|Decimal)\('?([^()']*)'?\)", "$1"
    )


def as_json(cells: pl.Series) -> pl.Series:
    """Lists or records as text."""
    wrapped = cells.to_frame("v").to_struct(cells.name).struct.json_encode()
    return wrapped.str.strip_prefix('{"v":').str.strip_suffix("}").replace("null", None)


def lists(cells: pl.Series, spaces_separate: bool) -> pl.Series:
    """Lists, from lists or from text such as "[1, 2]", "{a,b}" and "a|b"."""
    if isinstance(cells.dtype, pl.Array):
        return cells.arr.to_list()
    if isinstance(cells.dtype, pl.List):
        return cells
    strings = unwrapped(filled(cells))
    if spaces_separate:
        strings = strings.str.replace_many(["None", "null"], ["nan", "nan"])
        return strings.str.extract_all(r"""[^\s,;|\[\](){}"']+""")
    return strings.str.extract_all(r"""[^\s,;|\[\]{}"'](?:[^,;|\[\]{}"]*[^\s,;|\[\]{}"'])?""")
