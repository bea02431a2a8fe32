"""A small table of finished text, for a terminal or a page."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len


@dataclass(frozen=True)
class Table:
    """The first `text_columns` columns align left; the others hold numbers and align right.

    >>> print(Table(["class", "nodes"], [["cat", "7"], ["elephant", "1,200"]]))
    class     nodes
    cat           7
    elephant  1,200
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1

    def __str__(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

        def padded(column: int, cell: str) -> str:
            gap = " " * (widths[column] - cell_len(cell))
            return cell + gap if column < self.text_columns else gap + cell

        return "\n".join("  ".join(map(padded, range(len(line)), line)).rstrip() for line in lines)


def printable(text: str) -> str:
    """One line in which no character of a user's file can steer a terminal."""
    return "".join(c if c.isprintable() or c == "\xa0" else repr(c)[1:-1] for c in text)


def shortened(value: object, limit: int) -> str:
    """A user's id or label, cut so that it cannot swamp a page."""
    text = printable(str(value)[: limit + 1])
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
