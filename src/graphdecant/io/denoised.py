"""Denoised edges that a stored graph keeps in its folder, each set under the hash of its inputs."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import scipy.sparse as sp

from graphdecant._blockwise.scratch import SPARE_BYTES
from graphdecant._utils.errors import InputError
from graphdecant.io.folder import DENOISED, SUFFIX, building
from graphdecant.io.notices import logger
from graphdecant.io.stored import open_matrix, write_arrays

MAX_KEPT = 2
"""`train` reads the nodes in the order of their ids, and `predict` in that of their rows."""
_ENTRIES = "arrays.json"


def find_edges(graph_folder: Path, key: str, num_nodes: int) -> sp.csr_array | None:
    """Mapped and checked as a stored graph's arrays are. None if they are absent or damaged."""
    folder = graph_folder / DENOISED / f"{key}{SUFFIX}"
    try:
        entries = json.loads((folder / _ENTRIES).read_bytes())
        adjacency = open_matrix(folder, "adjacency", entries, (num_nodes, num_nodes))
    except Exception:  # whatever is wrong with them, they can be computed again
        return None
    logger.info(f"the denoised edges are taken from {folder.parent}")
    return adjacency


def keep_edges(graph_folder: Path, key: str, adjacency: sp.csr_array) -> None:
    """In place of the oldest. Nothing is kept if the folder is read-only or the disk is short."""
    home = graph_folder / DENOISED
    folder, size = home / f"{key}{SUFFIX}", adjacency.data.nbytes + adjacency.indices.nbytes
    with suppress(OSError, InputError):
        if shutil.disk_usage(graph_folder).free < 10 * size + SPARE_BYTES:
            return
        home.mkdir(mode=0o700, exist_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        others = sorted(home.glob(f"*{SUFFIX}*"), key=lambda path: -path.stat().st_mtime_ns)
        for old in others[MAX_KEPT - 1 :]:  # the drafts of killed runs too
            shutil.rmtree(old, ignore_errors=True)
        with building(folder) as draft:
            draft.clear()
            entries = write_arrays(draft.new, {"adjacency": adjacency})
            (draft.new / _ENTRIES).write_text(json.dumps(entries))
        logger.info(f"the denoised edges are kept for later runs in {home}, which may be deleted")
