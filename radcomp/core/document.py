"""A report as plain data, and its rendering for a terminal and a notebook. Every string stays text."""

import html
import io
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # rich is slow to import, and a program that only computes never needs it
    from rich.console import Console
    from rich.text import Text

TEXT_WIDTH = 110
"""The columns of a report as a string, which has no terminal to ask."""


class Alert(str):
    """A string to show with emphasis."""


class Heading(str):
    """A string that opens a section."""


class Table(NamedTuple):
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]


class Fact(NamedTuple):
    """A quantity that decides a result, for its table."""

    symbol: str
    value: float
    meaning: str


def verdict(*, refuted: bool, proved: bool) -> str:
    if refuted:
        return Alert("refuted")
    return "proved" if proved else "not refuted"


def number(value: float) -> str:
    return f"{value:.4g}" if math.isfinite(value) else "–"


def ratio(top: float, bottom: float) -> str:
    return number(top / bottom if bottom > 0 else math.nan)


def percent(share: float) -> str:
    return f"{100 * share:.6g}%"


def printable(text: str) -> str:
    """``text`` with control characters spelled out, so that a name from a file cannot steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _styled(text: str) -> "Text":
    from rich.text import Text

    return Text(printable(text), {Alert: "bold red", Heading: "bold"}.get(type(text), ""))


def _tagged(tag: str, text: str) -> str:
    content = html.escape(printable(text))
    if isinstance(text, Alert | Heading):
        content = f"<strong>{content}</strong>"
    return f'<{tag} style="text-align:left">{content}</{tag}>'


@dataclass(frozen=True)
class Document:
    title: str
    parts: Sequence[Table | str]

    def show(self, console: "Console") -> None:
        import rich.box
        import rich.table

        console.print(_styled(Heading(self.title)))
        for part, before in zip(self.parts, [self.title, *self.parts], strict=False):
            if isinstance(part, Table | Heading) or isinstance(before, Table):
                console.print()
            if not isinstance(part, Table):
                console.print(_styled(part))
                continue
            table = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
            for header, *cells in zip(part.headers, *part.rows, strict=True):
                is_prose = any(" " in cell for cell in cells)
                table.add_column(_styled(header), no_wrap=not is_prose and " " not in header, overflow="fold")
            for row in part.rows:
                table.add_row(*map(_styled, row))
            console.print(table)

    def text(self) -> str:
        from rich.console import Console

        buffer = io.StringIO()
        self.show(Console(file=buffer, width=TEXT_WIDTH, color_system=None, force_jupyter=False))
        return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())

    def html(self) -> str:
        pieces = [_tagged("p", Heading(self.title))]
        for part in self.parts:
            if isinstance(part, Table):
                rows = [[_tagged("th", cell) for cell in part.headers]]
                rows += [[_tagged("td", cell) for cell in row] for row in part.rows]
                pieces.append("<table>" + "".join(f"<tr>{''.join(row)}</tr>" for row in rows) + "</table>")
            else:
                pieces.append(_tagged("p", part))
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(pieces)}</div>'


class Displayed(ABC):
    """A result that shows itself as its document, in a terminal and in a notebook."""

    @abstractmethod
    def _document(self) -> Document: ...

    def __repr__(self) -> str:
        return self._document().text()

    def _repr_html_(self) -> str:
        return self._document().html()
