"""A workbook's sheets as CSV text, in which titles, headers and totals are found as ever."""

import csv
import io
import re
from pathlib import Path
from typing import IO, Any

from graphdecant._utils.errors import InputError
from graphdecant.io.notices import examples

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SHEET_NAMES = {"nodes": r"\b(?:nodes?|vertices)", "edges": r"\b(?:edge|link|relation)"}


def table_sheets(path: Path) -> list[str]:
    """The sheets that hold tables: notes have one column, and no name such as "nodes"."""
    with _opened(path) as book:
        return [
            name
            for name in book.sheet_names
            if len(book.sheet_names) == 1
            or re.search("|".join(_SHEET_NAMES.values()), name, re.IGNORECASE)
            or book.get_sheet_by_name(name, load_merged_cells=False).width > 1
        ]


def sheet_as_text(path: Path, sheet: str | None, what: str) -> IO[str]:
    """The given sheet, the only table, or the one that is named for `what` it holds."""
    with _opened(path) as book:
        names = book.sheet_names
    choices = names if sheet else table_sheets(path)
    wanted = f"^{re.escape(sheet)}$" if sheet else _SHEET_NAMES[what] if choices[1:] else ""
    found = [name for name in choices if re.search(wanted, name, re.IGNORECASE)]
    if len(found) != 1:
        raise InputError(
            f"{path} has the sheets {examples(names, 12)}: "
            f"name that of the {what}, as in `{what}='{path.name}#SHEET'`"
        )
    with _opened(path) as book:
        rows = book.get_sheet_by_name(found[0], load_merged_cells=False).to_python(
            skip_empty_area=False
        )
    margin = min((next(n for n, c in enumerate([*row, 0]) if c != "") for row in rows), default=0)
    text = io.StringIO(newline=None)
    csv.writer(text).writerows(map(_cell, row[margin:]) for row in rows)
    text.seek(0)
    return text


def _opened(path: Path) -> Any:
    from python_calamine import load_workbook

    return load_workbook(path)


def _cell(value: object) -> object:
    """A workbook has no integers. Those from 1e15 have lost digits, and so stay floats."""
    return (
        int(value) if isinstance(value, float) and value % 1 == 0 and abs(value) < 1e15 else value
    )
