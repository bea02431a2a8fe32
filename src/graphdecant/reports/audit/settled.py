"""Findings that a review has answered are findings no longer."""

from dataclasses import replace

import numpy as np

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.sorting import packed
from graphdecant.data.relations import EdgeSet
from graphdecant.data.review import Pairs
from graphdecant.reports.audit.edge_reasons import CONFIRMED
from graphdecant.reports.audit.edges import EdgeFindings
from graphdecant.reports.audit.listing import edge_places


def without_settled(found: EdgeFindings, one: EdgeSet, pairs: Pairs) -> EdgeFindings:
    """A confirmed edge has full trust, and a settled pair is never missing."""
    if not len(pairs.rows):
        return found
    places, trust, reasons = edge_places(one, *pairs[:2]), found.trust, found.reasons

    def confirmed(block: slice) -> tuple[np.ndarray, np.ndarray]:
        is_own = np.isin(np.arange(block.start, block.stop), places)
        return np.where(is_own, 1.0, trust[block]), np.where(is_own, CONFIRMED, reasons[block])

    new = map_blocks(confirmed, row_blocks(len(trust), 8))
    is_open = ~np.isin(packed(*found.missing.astype(np.int64).T), packed(*pairs[:2]))
    missing, scores = found.missing[is_open], found.missing_scores[is_open]
    return replace(found, trust=new[0], reasons=new[1], missing=missing, missing_scores=scores)
