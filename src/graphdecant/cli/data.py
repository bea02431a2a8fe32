"""The options that say where a graph is and how to read it. Every command takes the same ones."""

import dataclasses
import glob
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import graphdecant as gd
from graphdecant._utils.errors import InputError

DATA_HELP = (
    "A graph file or folder, or a standard data set's name. For tables, use --nodes and --edges."
)
_TABLE = "CSV, text, Parquet or Excel; a file, a folder or a quoted pattern. Repeatable."
DataPath = Annotated[str | None, typer.Argument(metavar="DATA", help=DATA_HELP)]


def data_option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="Data")


def _column(what: str) -> Any:
    return data_option("COLUMN", f"The column {what}.")


@dataclass(frozen=True)
class Data:
    nodes: Annotated[
        list[str] | None,
        data_option("[KIND=]FILE", f"A node table: {_TABLE}"),
    ] = None
    edges: Annotated[
        list[str] | None,
        data_option("[NAME=]FILE", "An edge table, likewise. NAME may be KIND:NAME:KIND."),
    ] = None
    id: Annotated[list[str] | None, _column("of node ids")] = None
    label: Annotated[
        list[str] | None,
        data_option("COLUMN", "The column to predict. Repeat it for tags in columns of 0 and 1."),
    ] = None
    task: Annotated[
        str | None,
        data_option("NAME", "classification, regression or multilabel, if the labels do not tell."),
    ] = None
    unknown_labels: Annotated[
        list[str] | None,
        data_option("LABEL", "A label that means not known, in place of the usual. Repeatable."),
    ] = None
    source: Annotated[list[str] | None, _column("of an edge's first node")] = None
    target: Annotated[list[str] | None, _column("of an edge's second node")] = None
    weight: Annotated[list[str] | None, _column("of edge weights, which may be signed")] = None
    directed: Annotated[
        bool | None,
        data_option(
            "",
            "Whether edges have a direction. By default it is used if it helps.",
            "--directed/--undirected",
        ),
    ] = None
    node_type: Annotated[list[str] | None, _column("of each node's kind")] = None
    edge_type: Annotated[list[str] | None, _column("of each edge's type")] = None
    edge_bins: Annotated[list[str] | None, _column("of amounts whose quartiles are types")] = None
    node_time: Annotated[list[str] | None, _column("of each node's date or time")] = None
    edge_time: Annotated[list[str] | None, _column("of each edge's date or time")] = None
    val_from: Annotated[
        str | None, data_option("DATE", "Split by time, and validate on the nodes from this date.")
    ] = None
    test_from: Annotated[
        str | None, data_option("DATE", "Split by time, and test on the nodes from this date.")
    ] = None
    split: Annotated[
        str | None,
        data_option(
            "COLUMN", "A column of train, val and test, an npz of masks, or a split's number."
        ),
    ] = None
    features: Annotated[
        list[str] | None, data_option("COLUMN", "Use only these feature columns. Repeatable.")
    ] = None
    exclude: Annotated[
        list[str] | None, data_option("COLUMN", "Leave this column out. Repeatable.")
    ] = None
    kind: Annotated[
        list[str] | None,
        data_option(
            "COLUMN=KIND", "Read a column as number, category, text and so on. Repeatable."
        ),
    ] = None
    feature_file: Annotated[
        Path | None, data_option("FILE", "Features in a .npy, .npz or JSON file.")
    ] = None
    feature_order: Annotated[
        str | None, data_option("rows|ids", "What the feature file's rows follow.")
    ] = None
    separator: Annotated[
        str | None, data_option("CHARACTER", "What stands between a table's fields.")
    ] = None
    decimal: Annotated[str | None, data_option("CHARACTER", "The decimal mark.")] = None
    header: Annotated[
        bool | None, data_option("", "Whether tables name their columns.", "--header/--no-header")
    ] = None
    encoding: Annotated[
        str | None, data_option("NAME", "The encoding of text that is not UTF-8, such as cp1252.")
    ] = None
    repeated_edges: Annotated[
        str | None, data_option("max|sum", "What the rows for one pair of nodes give as a weight.")
    ] = None
    drop_unknown_edges: Annotated[
        bool, data_option("", "Drop edges to unlisted nodes.", "--drop-unknown-edges")
    ] = False
    review: Annotated[
        list[str] | None,
        data_option("FILE", "An audit's table with a reviewer's marks. Repeatable."),
    ] = None
    format: Annotated[
        str | None, data_option("NAME", "DATA's format, if its name does not tell.")
    ] = None
    cache: Annotated[
        Path | None, data_option("FOLDER", "Where standard data sets are downloaded.")
    ] = None

    @property
    def has_tables(self) -> bool:
        return bool(self.nodes or self.edges)

    def files(self, *others: str | Path | None) -> list[Path]:
        """Everything that the command reads."""
        from graphdecant.io.locate import paths_read

        tables = [_named(table)[1] for table in (*(self.nodes or ()), *(self.edges or ()))]
        named: list[Any] = [*tables, *(self.review or ()), self.feature_file, self.split]
        for other in others:
            named += paths_read(other, self.format) or [*filter(None, [other])]
        return [Path(path).expanduser() for path in named if path]

    def read(self, path: str | None, like: "gd.Result | gd.Model | None" = None) -> "gd.Graph":
        graph = gd.read(path, like=like, **self.options(path))
        return gd.apply_review(graph, self.review) if self.review else graph

    def split_like(self, result: "gd.Result | None") -> "Data":
        """Tables without a split of their own get the result's dates, as they get its columns."""
        if not (result and self.has_tables) or self.split or self.val_from or self.test_from:
            return self
        return dataclasses.replace(self, **result.info.get("split_by_time", {}))

    def options(self, path: str | None) -> dict[str, Any]:
        """What was given, as `read` and `convert` take it."""
        if path is None and not self.has_tables:
            raise InputError("no data: give a graph file, or --nodes FILE and --edges FILE")
        if is_decant(path):
            raise InputError(f"{path} is a saved result or model, but a graph is needed here")
        given = {name: value for name, value in vars(self).items() if value not in (None, [])}
        given.pop("review", None)
        for option in given.keys() & {"nodes", "edges"}:
            tables = map(_named, given[option])
            given[option] = [{name: table} if name else table for name, table in tables]
        if "kind" in given:
            given["kinds"] = assignments(given.pop("kind"), "--kind", "COLUMN=KIND", last=True)
        return given

    def refuse_unused(self) -> None:
        """For a run that reads no graph: an option about one is a mistake."""
        for field in dataclasses.fields(self):
            if getattr(self, field.name) not in (field.default, []):
                raise InputError(
                    f"--{field.name.replace('_', '-')} was given, but no graph to read"
                )

    def result_and_path(
        self, first: str | None, second: str | None
    ) -> tuple["gd.Result | None", str | None]:
        """Sort out the arguments [RESULT] [DATA], either of which may be absent."""
        if first is not None and (is_decant(first) or second is not None):
            return load_as(first, gd.Result), second
        return None, first


def _named(table: str) -> tuple[str | None, str]:
    """The two parts of NAME=FILE, unless it is a path such as split=train/*.csv."""
    name, _, path = table.partition("=")
    is_path = Path(table).exists() or next(glob.iglob(table, recursive=True), None)  # noqa: PTH207
    return (
        (name, path) if path and re.fullmatch(r"[^/\\]+", name) and not is_path else (None, table)
    )


def is_decant(path: str | Path | None) -> bool:
    return str(path).lower().endswith(".decant")


def load_as(path: str | Path, kind: type) -> Any:
    """A `.decant` file that must hold a `Result` or a `Model`."""
    loaded = gd.load(path)
    if isinstance(loaded, kind):
        return loaded
    if isinstance(loaded, gd.Result):
        raise InputError(
            f"{path} holds a condensed graph: make a model of it with graphdecant train"
        )
    raise InputError(
        f"{path} is not what graphdecant {'train' if kind is gd.Model else 'condense'} writes"
    )


def assignments(pairs: list[str], option: str, form: str, *, last: bool = False) -> dict[str, str]:
    """KEY=VALUE arguments, split at the first equals sign or at the `last`."""
    split = [pair.rpartition("=") if last else pair.partition("=") for pair in pairs]
    for pair, parts in zip(pairs, split, strict=True):
        if not all(parts):
            raise InputError(f"{option} is {pair!r}; expected {form}")
    return {key: value for key, _, value in split}
