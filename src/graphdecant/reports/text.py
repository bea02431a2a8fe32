"""A small table of finished text, for a terminal or a page."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len


@dataclass(frozen=True)
class Table:
    """The first `text_columns` and the last `note_columns` hold text; the others hold numbers.

    >>> print(Table(["class", "nodes"], [["cat", "7"], ["elephant", "1,200"]]))
    class     nodes
    cat           7
    elephant  1,200
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    note_columns: int = 0

    def is_text(self, column: int) -> bool:
        return not self.text_columns <= column < len(self.header) - self.note_columns

    def __str__(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

        def padded(column: int, cell: str) -> str:
            gap = " " * (widths[column] - cell_len(cell))
            return cell + gap if self.is_text(column) else gap + cell

        return "\n".join("  ".join(map(padded, range(len(line)), line)).rstrip() for line in lines)


def printable(text: str) -> str:
    """One line in which no character of a user's file can steer a terminal."""
    return "".join(c if c.isprintable() or c == "\xa0" else repr(c)[1:-1] for c in text)


def shortened(value: object, limit: int) -> str:
    """A user's id or label, cut so that it cannot swamp a page."""
    text = printable(str(value)[: limit + 1])
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
