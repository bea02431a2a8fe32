"""Numbers and dates as people write them. Where two readings differ, nothing is guessed."""

import polars as pl

from graphdecant.io.tables.cells import filled, nulled, unwrapped
from graphdecant.io.tables.table import Table

_MARKS = {".": (r"\.", ","), ",": (",", r"\.")}
_FULL_WIDTH = {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789.,+-%"}
_SECONDS_A_DAY = 86_400
SERIAL_1970 = 25_569
"""The number under which spreadsheets keep 1 January 1970."""
SERIAL_DATE = r"^[1-7]\d{4}(?:\.\d+)?$"
"""A spreadsheet's number for a day from 1927 to 2119."""
_UNIT = r"[\p{L}°µ][\p{L}°²³/.]{0,11}(?:[23]| \p{Ll}{1,8})?"
_AMOUNT = r"[+−-]?\p{Sc}?(?:\d{1,3}(?: \d{3})+)?[\d.,]*\d|\d{1,3}(?: \d{3})+"
_CURRENCY = "USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|INR|BRL|SEK|NOK|DKK|PLN|[~≈]"
_QUANTITY = rf"^(?:({_CURRENCY}) ?({_AMOUNT})|({_AMOUNT})\s?({_UNIT}|/10*|/5))$"
_DURATIONS = (
    r"^(?:(\d+) days?,? )?(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?$",
    r"^(?:(\d+) ?d ?)?(?:(\d+) ?h ?)?(?:(\d+) ?m(?:in)? ?)?(?:(\d+) ?s)?$",
)
_TIMES = ("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S%.f%#z")
_DAYS = {
    "date": ("%Y-%m-%d", "%d-%b-%y", "%d-%b-%Y", "%d %B %Y", "%B %d, %Y"),
    "date-dmy": ("%d-%m-%y", "%d-%m-%Y"),
    "date-mdy": ("%m-%d-%y", "%m-%d-%Y"),
}


def readings(cells: pl.Series) -> dict[str, pl.Series]:
    """The numbers in a column under a decimal point and under a decimal comma."""
    strings = unwrapped(filled(cells)).str.replace_many(_FULL_WIDTH)
    strings = strings.str.replace_all(r"[\p{Sc}]\s*|\s*\p{Sc}$|^'", "").str.replace("−", "-")
    strings = strings.str.replace(r"^\((.*)\)$|^(.*\d)-$", "-$1$2").str.replace(r"\s*%$", "e-2")
    found = {}
    for mark, (point, group) in _MARKS.items():
        grouped = rf"[1-9]\d{{0,2}}(?:(?:{group}\d{{2}})*{group}\d{{3}}|[\s'’]\d{{3}})+"
        fits = strings.str.contains(rf"^[+-]?(?:{grouped}|\d*)(?:{point}\d*)?(?:[eE][+-]?\d+)?$")
        bare = strings.str.replace_all(rf"{group}|[\s'’]", "").str.replace(point, ".")
        values = pl.when(fits).then(bare.cast(pl.Float64, strict=False))
        found[mark] = pl.select(values.alias(cells.name)).to_series()
    return found


def quantities(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The number's text and the unit of cells such as "87 kg" or "EUR 9.50"; null for others."""
    parts = filled(cells).str.extract_groups(_QUANTITY).struct.unnest()
    unit = parts["4"].fill_null(parts["1"]).str.to_lowercase()
    unit = unit.str.replace(r"^(?:st|nd|rd)$", "th").str.replace(r"^(\w{2,}?)s?\.?$", "$1")
    return parts["3"].fill_null(parts["2"]), unit


def numbers(
    table: Table, column: str, habit: str | None = None, unit: str | None = None
) -> pl.Series:
    """A column as float64, null where missing.

    `habit` settles a decimal mark that nothing does. `unit` may be written beside the numbers.
    """
    cells = table.columns[column]
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_milliseconds() / 1000
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        values = cells.cast(pl.Float64)
    elif unit:
        number, units = quantities(cells)
        bare = number.zip_with(units.eq_missing(unit), cells.cast(pl.String)).alias(cells.name)
        values = _written(table, bare, habit)
    else:
        plain = _plain(table, cells)
        values = _written(table, cells, habit) if plain is None else plain
    if abs(values.dot(values) or 0) < 9e76:  # false for NaN too, and far quicker than a search
        return values
    values = values.fill_nan(None)
    huge = values.abs() > 3e38
    if huge.any():
        raise table.refuse(cells, huge, "a number must be finite and below 3e38")
    return values


def _plain(table: Table, cells: pl.Series) -> pl.Series | None:
    """The fast way, for a column that a program wrote."""
    point_may_group = table.decimal == "," or (table.decimal is None and table.separator == ";")
    if point_may_group and cells.dtype == pl.String and cells.str.contains(".", literal=True).any():
        return None
    return table.floats(cells.name)


def _written(table: Table, cells: pl.Series, habit: str | None) -> pl.Series:
    found, present = readings(cells), filled(cells).is_not_null()
    marks = [table.decimal] if table.decimal else list(found)
    marks.sort(key=lambda mark: found[mark].null_count())
    best, other = found[marks[0]], found[marks[-1]]
    unread = present & best.is_null()
    if unread.any():
        raise table.refuse(
            cells,
            unread,
            f"that is not a number like the others: correct it, or for a feature give "
            f"`kinds={{{cells.name!r}: 'category'}}`"
            + " or another `decimal`"
            * bool(table.decimal),
        )
    differs = best != other
    if other.null_count() > best.null_count() or not differs.any():
        return best
    mark = decimal_mark(table) or habit
    if mark is None and table.separator != ";" and not filled(cells).str.contains(",").any():
        mark = "."
    if mark is None:
        raise table.refuse(
            cells, differs, "its mark may set off decimals or thousands: give `decimal`, . or ,"
        )
    return found[mark]


def marks_giving(table: Table, column: str, values: pl.Series) -> set[str]:
    """The decimal marks under which a column reads as the `values` that `numbers` gave."""
    cells = table.columns[column]
    if cells.dtype != pl.String or table.decimal:
        return set(_MARKS)
    if _plain(table, cells) is not None:
        return {"."} if cells.str.contains(".", literal=True).any() else set(_MARKS)
    return {mark for mark, found in readings(cells).items() if found.eq_missing(values).all()}


def _marks_in_use(table: Table) -> frozenset[str]:
    marks: set[str] = set()
    for column in (column for column, dtype in table.dtypes.items() if dtype == pl.String):
        fitting = set(_MARKS)
        for cells in table.parts(column):
            short = cells.filter(cells.str.contains(r"^[^A-Za-z]{0,20}[.,]\d[^A-Za-z]{0,20}$"))
            if len(short):
                fitting -= {m for m, v in readings(short.unique()).items() if v.has_nulls()}
        marks.update(fitting if len(fitting) == 1 else [])
    return frozenset(marks)


def decimal_mark(table: Table) -> str | None:
    """The decimal mark that was given, or that the table's unmistakable numbers agree on."""
    if table.decimal:
        return table.decimal
    marks = table.cached("decimal marks", lambda: _marks_in_use(table))
    return next(iter(marks)) if len(marks) == 1 else None


def days(cells: pl.Series, kind: str) -> pl.Series:
    """Days since 1970, null where the cell is no date. Any kind reads year-first dates."""
    if cells.dtype in (pl.Date, pl.Datetime):
        return cells.dt.epoch("s") / _SECONDS_A_DAY
    strings = filled(cells).str.replace(r"^(\d+)[./](\d+)[./](\d+)", "${1}-${2}-${3}")
    strings = strings.str.replace(r"(\d)T(\d)", "${1} ${2}").str.replace(r"(?:Z| UTC)$", "")
    strings = strings.str.replace(r"^(\d{4}-\d\d)$", "${1}-01")
    year_first = strings.str.contains(r"^\d{4}-")
    seconds = pl.Series(cells.name, dtype=pl.Int64).extend_constant(None, len(cells))
    for day in dict.fromkeys(_DAYS["date"] + _DAYS[kind]):
        for time in _TIMES:
            waiting = seconds.is_null() & (year_first == day.startswith("%Y"))
            if waiting.any():
                stamps = strings.str.to_datetime(day + time, strict=False, time_zone="UTC")
                seconds = stamps.dt.epoch("s").zip_with(waiting.fill_null(False), seconds)
    serial = nulled(strings, ~strings.str.contains(SERIAL_DATE)).cast(pl.Float64, strict=False)
    return (seconds / _SECONDS_A_DAY).fill_null(serial - SERIAL_1970)


def hours(cells: pl.Series) -> pl.Series:
    """Times of day or durations, such as "09:30", "2 days 03:00:00" or "1h 5m"; else null."""
    found = pl.Series(dtype=pl.Float64).extend_constant(None, len(cells))
    for pattern in _DURATIONS:
        parts = filled(cells).str.extract_groups(pattern).struct.unnest().cast(pl.Float64)
        total = parts.fill_null(0).to_numpy() @ [24, 1, 1 / 60, 1 / 3600]
        found = found.fill_null(nulled(pl.Series(total), parts.max_horizontal().is_null()))
    return found
