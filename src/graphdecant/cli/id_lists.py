"""The nodes that `predict --ids` names."""

import os
from pathlib import Path

import numpy as np

from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.io.files import reading
from graphdecant.io.options import Options
from graphdecant.io.tables.ids import filled_ids
from graphdecant.io.tables.roles import ID_NAMES
from graphdecant.io.tables.storage import Storage
from graphdecant.io.tables.table import Table
from graphdecant.pipeline.model import Model
from graphdecant.reports.predictions import labelled_id_column
from graphdecant.serving.index import GrowingIndex

_TABLES = {".csv", ".tsv", ".parquet", ".xlsx", ".gz"}


def id_files(ids: str | None) -> list[Path]:
    path = Path(ids or "").expanduser()
    # Unlike `Path.exists`, this takes a list that is too long for a file's name.
    return [path] if ids and os.path.exists(path) else []  # noqa: PTH110


def listed_rows(ids: str, graph: Graph, model: Model) -> np.ndarray:
    """In the list's order."""
    index, files = GrowingIndex(graph), id_files(ids)
    if files and files[0].suffix.lower() in _TABLES:
        listed = _from_table(files[0], [labelled_id_column(graph, model), *ID_NAMES], index)
    elif files:
        with reading(files[0], "a list of ids"):
            listed = files[0].read_text(encoding="utf-8-sig").splitlines()
    elif Path(ids).suffix.lower() in {*_TABLES, ".txt"} and not index.matches(ids):
        raise InputError(f"--ids: there is no file {ids}")
    else:
        listed = [ids] if index.matches(ids) else ids.split(",")
    if not (listed := [own.strip() for own in listed if own.strip()]):
        raise InputError(f"--ids: {ids!r} holds no id")
    try:
        return index.asked_rows(listed, model.readout.answers_for(graph))
    except InputError as error:
        raise InputError(f"--ids: {error}") from None


def _from_table(path: Path, names: list[str], index: GrowingIndex) -> list[str]:
    """The column that is named like the graph's ids, or the only one, with or without a header."""
    storage = Storage()

    def read(header: bool | None) -> Table:
        return storage.node_table(storage.source(path, "nodes", names, Options(header=header)))

    table = read(None)
    column = table.first_of(names)
    if column is None and table.frame.width > 1:
        raise InputError(f"--ids: {path} has several columns, but none is named {names[0]!r}")
    if column is None and not table.is_nameless and index.matches(table.frame.columns[0]):
        table = read(False)
    return filled_ids(table, column or table.frame.columns[0]).cast(str).to_list()
