"""What a path holds, by its suffix or by the names of the files in it."""

import os
from contextlib import suppress
from pathlib import Path

from graphdecant._utils.errors import InputError
from graphdecant.io.files import reading
from graphdecant.io.folder import MANIFEST, SUFFIX, draft_path
from graphdecant.io.notices import examples
from graphdecant.io.tables import workbook

FILE_FORMATS = ("npz", "graphml", "gexf", "gml", "mtx", "mat", "pt")
FORMATS = (*FILE_FORMATS, "ogb", "graphsaint", "planetoid", "tables", "graph")

_MARKERS = {
    "graphsaint": ("adj_full.npz",),
    "ogb": ("raw/edge.csv.gz", "raw/data.npz"),
    "planetoid": ("ind.*.graph", "raw/ind.*.graph"),
}
_TABLE_PAIRS = (("*.content", "*.cites"), ("*node*", "*edge*"), ("*node*", "*relationship*"))
_UNPICKLED = ("planetoid", "pt")


def locate(path: Path, format: str | None) -> tuple[str, Path]:
    """The format, and the file or folder to hand to its reader."""
    if format is not None and format not in FORMATS:
        raise InputError(f"format is {format!r}; choose from {', '.join(FORMATS)}")
    if not path.exists() and draft_path(path).exists():
        raise InputError(f"{path} is unfinished: run the command that writes it again")
    if not path.exists():
        with suppress(InputError):  # it is no table's name
            if all(table.is_file() for table in _exported_pair(path)):
                return "tables", path
        raise InputError(f"{path}: no such file or folder, and not the name of a standard data set")
    if format is not None:
        return format, path
    format, path = _in_folder(path) if path.is_dir() else (_by_suffix(path) or "tables", path)
    if format in _UNPICKLED:
        raise InputError(f"{path} holds pickles: if you trust them, give `format={format!r}`")
    if path.suffix.lower() == ".decant":
        raise InputError(f"{path} is a result or a model, not a graph's data: open it with load")
    return format, path


def table_pair(path: Path) -> tuple[Path | None, Path]:
    """The node and the edge table in a folder. A file is an edge table, unless it has sheets."""
    if not path.exists():
        return _exported_pair(path)
    if not path.is_dir():
        with reading(path, "a workbook"):
            has_both = path.suffix.lower() in workbook.SUFFIXES and workbook.table_sheets(path)[1:]
        return path if has_both else None, path
    for patterns in _TABLE_PAIRS:
        nodes, edges = (list(path.glob(pattern)) for pattern in patterns)
        if len(nodes) == len(edges) == 1 and nodes != edges:
            return nodes[0], edges[0]
    files = sorted(file.name for file in path.iterdir())
    raise InputError(
        f"cannot tell which files in {path} to read ({examples(files, 6) or 'it is empty'}): "
        "name one, or give `nodes` and `edges`"
    )


def _exported_pair(path: Path) -> tuple[Path, Path]:
    """The tables that `export` writes when it is given this name."""
    from graphdecant.io.write_table import sibling

    return sibling(path, "nodes"), sibling(path, "edges")


def paths_read(data: object, format: str | None) -> list[Path]:
    """The files or the folder that stand for `data`; none if it is no path, or cannot be read."""
    if isinstance(data, str | os.PathLike):
        with suppress(InputError):
            format, path = locate(Path(data).expanduser(), format)
            return list(filter(None, table_pair(path))) if format == "tables" else [path]
    return []


def _by_suffix(path: Path) -> str | None:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix[1:]
    return suffix if suffix in FILE_FORMATS else None


def _in_folder(folder: Path) -> tuple[str, Path]:
    if folder.suffix.lower() == SUFFIX or (folder / MANIFEST).exists():
        return "graph", folder
    for format, patterns in _MARKERS.items():
        if any(next(folder.glob(pattern), None) for pattern in patterns):
            return format, folder
    graphs = [(suffix, file) for file in folder.iterdir() if (suffix := _by_suffix(file))]
    return graphs[0] if len(graphs) == 1 else ("tables", folder)
