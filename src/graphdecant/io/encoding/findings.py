"""What the user is told about a table's columns: what each became, and which have gone blank."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from graphdecant.io.encoding.base import Encoder
from graphdecant.io.encoding.structure import Structure
from graphdecant.io.notices import counted
from graphdecant.preprocessing.shift import ENOUGH, FEW, Shift

if TYPE_CHECKING:
    from graphdecant.io.encoding.encoding import Encoding

LONG_RUN = 20


def summary_lines(encoders: Sequence[Encoder], remarks: Sequence[str]) -> list[str]:
    """One line a column, or one for a long run of like columns."""
    lines = []
    pairs = zip(encoders, remarks, strict=True)
    for (summary, remark), group in groupby(pairs, lambda pair: (pair[0].summary(), pair[1])):
        run = [encoder for encoder, _ in group]
        for part in [run] if len(run) > LONG_RUN else [[encoder] for encoder in run]:
            name = part[0].name
            if len(part) > 1:
                name += f" to {part[-1].column} ({len(part):,} columns)"
            width = sum(encoder.width for encoder in part)
            what = ", ".join(filter(None, (summary, remark)))
            lines.append(f"{name}: {what} -> {counted(width, 'feature')}")
    return lines


def blank_columns(fitted: Encoding, new: Encoding) -> Iterator[Shift]:
    for encoder, before, now in zip(fitted.encoders, fitted.blank, new.blank, strict=False):
        rows, new_rows = (
            own.kind_rows.get(str(encoder.node_kind), own.rows) for own in (fitted, new)
        )
        share = before / max(rows, 1)
        if isinstance(encoder, Structure) and now:
            whose = f" of kind {encoder.node_kind!r}" if encoder.node_kind else ""
            problem = f"the features{whose} are positions among the fitted graph's nodes"
            problem += ", and this graph has hardly any of their ids"
            yield Shift(fitted.is_structural, problem)
        elif now >= FEW and now / new_rows > share + 0.3:
            # The blank rows may be one kind of node, if the fitted table had as many.
            is_gross = now == new_rows >= ENOUGH and (share < 0.02 or now > 1.2 * before)
            found = f"blank in {now:,} of {new_rows:,} rows, against {share:.0%}"
            yield Shift(is_gross, f"column {encoder.name!r} is {found} when fitted")
