"""Which row of a text table, if any, names its columns."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

from graphdecant._utils.errors import InputError
from graphdecant.io.notices import examples, logger
from graphdecant.io.tables.table import UNNAMED, Table, is_position, plain_name

SEARCHED_ROWS = 20
SAMPLE_CELLS = 4000
USUAL, GIVEN = 1, 2

Row = list[str]
Validator = Callable[[Row, list[Row]], bool]
"""Whether a row is a header, given the rows below it."""

_NUMERIC = re.compile(r"[+-]?[\d.,]*\d[\d.,]*([eE][+-]?\d+)?")


def with_header(
    cells: Table, comment: Row, names: Mapping[str, int], header: bool | None, judge: Validator
) -> Table:
    """The table with its columns named. Without a header they are "0", "1" and so on.

    The header is the first row whose cells are among the expected `names`, each `GIVEN` or
    `USUAL`. If there is none, `header` or else `judge` says whether the first row is one.
    """
    top = cells.frame.head(max(SEARCHED_ROWS + 10, SAMPLE_CELLS // cells.frame.width))
    rows = [[(cell or "").strip() for cell in row] for row in top.rows()]
    expected = {plain_name(name): worth for name, worth in names.items() if not is_position(name)}
    place = None if header is False else _named_row(rows, expected)
    if place is None and header is not False and rows:
        titles = next((n for n, row in enumerate(rows) if not _is_title(row, rows[n + 1 :])), 0)
        if header or numbers_columns(rows[titles]) or judge(rows[titles], rows[titles + 1 :]):
            place = titles
    if place is None:
        named = header is not False and len(comment) == cells.frame.width
        usable = named and any(plain_name(cell) in expected for cell in comment)
        return _named(cells, comment) if usable else _without_empty_columns(cells, named=False)
    for row in rows[:place]:
        logger.info(f"{cells.name}: skipped {examples([' '.join(row).strip()])} above the header")
    below = place + 1
    numbers = cells.rows + below if isinstance(cells.rows, int) else cells.rows[below:]
    return _named(replace(cells, frame=cells.frame.slice(below), rows=numbers), rows[place])


def heads_numbers(row: Row, body: list[Row]) -> bool | None:
    """Whether `row` has words above columns of numbers; None if no column holds numbers."""
    numeric = [
        cell
        for place, cell in enumerate(row)
        if cell.casefold() not in ("", "na", "nan", "n/a", "null") and _numeric_column(body, place)
    ]
    return not all(map(_NUMERIC.fullmatch, numeric)) if numeric else None


def numbers_columns(row: Row) -> bool:
    """Whether `row` is the header that pandas gives an array: "", "0", "1", ..."""
    counts = len(row) > 2 and row[1:] == [str(place) for place in range(len(row) - 1)]
    return counts and (not row[0] or (len(row) > 4 and not _NUMERIC.fullmatch(row[0])))


def resembles(row: Row, body: list[Row]) -> bool:
    """Whether a cell of `row` differs from one below it only in its digits, as ids do."""
    masked = [[re.sub(r"\d+", "0", cell) for cell in cells] for cells in (row, *body)]
    return recurs(masked[0], masked[1:])


def recurs(row: Row, body: list[Row]) -> bool:
    """Whether a cell of `row` comes again below it, as data does and a name does not."""
    return not {cell for below in body for cell in below if cell}.isdisjoint(row)


def _numeric_column(body: list[Row], place: int) -> bool:
    filled = [row[place] for row in body[:SEARCHED_ROWS] if row[place]]
    return sum(bool(_NUMERIC.fullmatch(cell)) for cell in filled) > len(filled) / 2


def _is_title(row: Row, body: list[Row]) -> bool:
    """A spreadsheet pads its title with empty cells."""
    return bool(body) and len(row) > 1 and not any(row[1:]) and not _NUMERIC.fullmatch(row[0])


def _named_row(rows: list[Row], expected: Mapping[str, int]) -> int | None:
    """The first row with a name that the user gave, or two usual ones: one may be a node."""
    for place, row in enumerate(rows[:SEARCHED_ROWS]):
        below = rows[place + 1 :]
        evidence = sum(expected.get(name, 0) for name in set(map(plain_name, row)))
        if evidence >= GIVEN and not _is_title(row, below):
            return place
        if _is_data(row, below):
            break
    return None


def _is_data(row: Row, below: list[Row]) -> bool:
    """Whether a row settles that no header follows. A title's date must not."""
    return heads_numbers(row, below) is False and heads_numbers(below[0], below[1:]) is not True


def _named(cells: Table, row: Row) -> Table:
    names = [cell.strip() or f"{UNNAMED}{place}" for place, cell in enumerate(row)]
    if len(set(names)) < len(names):
        names = [f"{name} ({n})" if name in names[:n] else name for n, name in enumerate(names)]
    frame = cells.frame.rename(dict(zip(cells.frame.columns, names, strict=True)))
    return _without_empty_columns(replace(cells, frame=frame), named=True)


def _without_empty_columns(table: Table, named: bool) -> Table:
    """Drop the nameless, empty columns that trailing separators make."""
    frame = table.frame
    while frame.width > 1 and len(frame) and frame[:, -1].null_count() == len(frame):
        name = frame.columns[-1]
        if named and not name.startswith(UNNAMED):
            break
        frame = frame.drop(name)
    return replace(table, frame=frame)


def refuse_repeated_names(table: Table) -> None:
    """A second copy of the label column must not slip in as a feature."""
    for place, name in enumerate(table.frame.columns):
        original = name.removesuffix(f" ({place})")
        if original != name and table.find(original):
            raise InputError(f"{table.name} has two columns named {original!r}: rename one")
