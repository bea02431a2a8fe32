"""What every command shares: option groups, --json, progress bars, messages and one-line errors."""

import dataclasses
import functools
import json
import logging
import signal
import textwrap
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TimeElapsedColumn

from graphdecant._utils.errors import InputError
from graphdecant.cli.flags import with_flags
from graphdecant.progress import showing
from graphdecant.reports.text import Table, printable

AsJson = Annotated[
    bool, typer.Option("--json", metavar="", help="Print one JSON object, for scripts.")
]


class Outcome(NamedTuple):
    """What a command did, as JSON for scripts and as paragraphs and tables for people."""

    facts: dict[str, Any]
    text: Sequence[str | Table]

    def wrote(self, *paths: Path | None) -> "Outcome":
        names = [str(path) for path in paths if path]
        last = [f"Wrote {', '.join(names)}."] if names else []
        return Outcome(self.facts | {"outputs": names}, [*self.text, *last])


def as_command(job: Callable[..., Outcome]) -> Callable[..., None]:
    """`job` as Typer wants it. A parameter that is a dataclass becomes one option a field."""
    own = signature(job).parameters
    groups: dict[str, Any] = {
        name: own[name].annotation for name in own if dataclasses.is_dataclass(own[name].annotation)
    }
    parameters: list[Parameter] = []
    for name in own:
        parameters += signature(groups[name]).parameters.values() if name in groups else [own[name]]
    parameters += [Parameter("as_json", Parameter.KEYWORD_ONLY, default=False, annotation=AsJson)]

    options = {parameter.name for parameter in parameters if _is_option(parameter)}
    spelt = functools.partial(with_flags, options=options)

    @functools.wraps(job)
    def command(as_json: bool, **given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{f.name: given.pop(f.name) for f in dataclasses.fields(group)})
        _run(functools.partial(job, **given), job.__name__, as_json, spelt)

    flat = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in parameters]
    vars(command)["__signature__"] = signature(job).replace(parameters=flat)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return command


def _is_option(parameter: Parameter) -> bool:
    return isinstance(parameter.annotation.__metadata__[0], typer.models.OptionInfo)


def _run(job: Callable[[], Outcome], name: str, as_json: bool, spelt: Callable[[str], str]) -> None:
    stderr = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    try:
        with _stopping_cleanly(), _messages(stderr, spelt) as messages, _progress(stderr, name):
            outcome = job()
    except (InputError, OSError, MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not _is_out_of_memory(error):
            raise
        stderr.print(f"error: {printable(spelt(_explained(error)))}", style="red")
        raise typer.Exit(1) from error
    except _Terminated:
        raise typer.Exit(128 + signal.SIGTERM) from None
    if as_json:
        typer.echo(json.dumps(outcome.facts | {"messages": messages}))
        return
    stdout = Console()
    for block in outcome.text:
        if isinstance(block, Table):
            typer.echo(f"\n{block}\n")
        elif stdout.is_terminal:
            width = min(stdout.width, 100)
            typer.echo(
                textwrap.fill(
                    printable(block), width, break_on_hyphens=False, break_long_words=False
                )
            )
        else:
            typer.echo(printable(block))


class _Terminated(KeyboardInterrupt):
    pass


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """SIGTERM, which job schedulers send, unwinds the command as Ctrl-C does."""

    def terminate(*_: object) -> None:
        raise _Terminated

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _is_out_of_memory(error: RuntimeError) -> bool:
    """By the words of torch's allocators: that of the CPU has no error class of its own."""
    return any(words in str(error) for words in ("out of memory", "DefaultCPUAllocator"))


def _explained(error: Exception) -> str:
    if isinstance(error, RuntimeError) and "CUDA" in str(error):
        return "the GPU ran out of memory: free it, or run with `device='cpu'`"
    if isinstance(error, MemoryError | RuntimeError):
        return f"this machine ran out of memory. {error}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)


@contextmanager
def _messages(console: Console, spelt: Callable[[str], str]) -> Iterator[list[str]]:
    """Print what the library logs, such as what it made of each column, and collect it."""
    messages: list[str] = []

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            warns = record.levelno >= logging.WARNING
            messages.append(f"{'note: ' * warns}{spelt(record.getMessage())}")
            console.print(printable(messages[-1]), style="yellow" if warns else "dim")

    logger, handler = logging.getLogger("graphdecant"), Handler()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield messages
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def _progress(console: Console, name: str) -> Iterator[None]:
    """On a terminal, a spinner for the command and a bar for each loop while it runs."""
    if not console.is_terminal:
        yield
        return
    columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    bars = Progress(
        SpinnerColumn(), "{task.description}", *columns, console=console, transient=True
    )

    def display(items: Sequence[Any], description: str) -> Iterator[Any]:
        task = bars.add_task(description, total=len(items))
        try:
            for item in items:
                yield item
                bars.advance(task)
        finally:
            bars.remove_task(task)

    with bars, showing(display):
        bars.add_task(f"graphdecant {name}", total=None)
        yield
