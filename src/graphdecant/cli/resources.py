"""The options that say how much memory a command may take, and where its passes run."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

import graphdecant as gd
from graphdecant._utils.errors import InputError

CONNECT_SECONDS = 5

Read = TypeVar("Read", "gd.Graph", "gd.Graph | None")

logger = logging.getLogger("graphdecant")


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Scale")


@dataclass(frozen=True)
class Resources:
    memory: Annotated[
        str | None, _option("SIZE", "A budget such as 4GiB. Large arrays beyond it go to disk.")
    ] = None
    scratch: Annotated[
        Path | None,
        _option(
            "FOLDER",
            "Keep finished passes here, so that the same command resumes. "
            "For a stored graph, OUTPUT.scratch by default.",
        ),
    ] = None
    scheduler: Annotated[
        str | None, _option("ADDRESS", "Run the passes on this Dask scheduler's workers.")
    ] = None

    @contextmanager
    def working_on(
        self, read: Callable[[], Read], output: Path | None, device: str
    ) -> Iterator[Read]:
        """Check the options, read the graph, and govern all the passes inside the block."""
        from graphdecant._blockwise.files import location
        from graphdecant._blockwise.scratch import NAME
        from graphdecant._blockwise.workspace import open_workspace, parse_bytes

        if self.memory is not None:
            parse_bytes(self.memory)
        with nullcontext() if self.scheduler is None else _connect(self.scheduler) as client:
            graph, scratch = read(), self.scratch
            is_stored = graph is not None and location(graph.adjacency.indptr) is not None
            # A GPU's passes stay on the GPU, so there would be nothing to resume from.
            if scratch is None and output and is_stored and device.startswith("cpu"):
                scratch = output.with_name(f"{output.name}.scratch")
            try:
                with open_workspace(graph, self.memory, scratch, client, device):
                    yield graph
            except BaseException:
                if scratch and any((scratch.expanduser() / NAME).glob("*.npy")):
                    logger.warning(
                        f"the work so far is in {scratch}: run the same command again to "
                        f"resume, or delete {scratch / NAME} to free the space"
                    )
                raise
            if scratch and not self.scratch:  # an interrupted run may have made it
                with suppress(OSError):
                    scratch.rmdir()


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask: pip install 'dask[distributed]'") from error
    if not address.strip():  # Dask would take this for the wish to start a cluster
        raise InputError("--scheduler is empty; expected an address such as tcp://HOST:8786")
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler is {address!r}, but no Dask scheduler answers there"
        ) from error
