"""Results go to standard output; progress, notices and errors go to standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

import click

if TYPE_CHECKING:
    from radcomp.core.document import Document

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object in place of the table.")


def notice(message: str) -> None:
    from radcomp.core.document import printable

    click.echo(printable(message), err=True)


def fail(message: str, code: int = 2) -> NoReturn:
    notice(f"Error: {message}")
    sys.exit(code)


def print_json(entries: dict[str, Any]) -> None:
    from radcomp.storage.archive import to_json

    click.echo(to_json(entries))


def print_document(document: "Document") -> None:
    from rich.console import Console

    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")  # a legacy encoding has no Λ or √
    if sys.stdout.isatty():
        document.show(Console())
    else:
        click.echo(document.text())


@contextmanager
def progress_bar(unit: str) -> Iterator[Callable[[int, int], None]]:
    """A function to call with (done, total). The bar is drawn only on a terminal."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(unit, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
