"""The look that all plots share. It is set on each axes, never on matplotlib's global state."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from radcomp.core.document import printable

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, PURPLE, SKY, RED = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"
INK, GREY = "#222222", "#888888"
COLOURS = (BLUE, ORANGE, GREEN, PURPLE, INK, SKY, GREY)
"""Red is left out, because it marks what is refuted."""
DASHES: tuple[Any, ...] = ("--", "-.", ":", (0, (7, 2)), (0, (4, 1.5, 1, 1.5, 1, 1.5)), (0, (2, 1)))
MARKERS = "osD^vPh"
SIZE = (7.6, 3.8)


def plain(value: Any) -> str:
    """A name or a value as a label in which ``$`` starts no formula."""
    return printable(f"{value:.6g}" if isinstance(value, float) else str(value)).replace("$", r"\$")


def blank() -> Axes:
    """Axes on a figure that pyplot does not know of, which needs no display and is freed like any object."""
    return Figure(figsize=SIZE, layout="constrained").add_subplot()


def prepared(ax: Axes | None, *, grid: bool = True, size: tuple[float, float] = SIZE) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=size, layout="constrained").add_subplot()
    ax.tick_params(labelsize=9)
    if grid:
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(color="0.92", linewidth=0.6)
        ax.set_axisbelow(True)
    return ax


def title(ax: Axes, text: str) -> None:
    lines = textwrap.wrap(printable(text), 64, max_lines=3, placeholder=" …")
    ax.set_title("\n".join(map(plain, lines)), loc="left", fontsize=10)


def round_ticks(**options: Any) -> ticker.Locator:
    return ticker.MaxNLocator(8, steps=[1, 2, 5, 10], **options)


def log_ticks(axis: Axis) -> None:
    """Plain numbers on a log axis, about as many whether it spans a tenth of a decade or ten decades."""
    low, high = sorted(axis.get_view_interval())
    decades = math.log10(high) - math.log10(low)
    steps = (1.0,) if decades > 3.5 else (1.0, 2.0, 5.0)
    axis.set_major_locator(ticker.LogLocator(subs=steps, numticks=10) if decades > 1 else round_ticks())
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())


def legend(ax: Axes, entries: Sequence[tuple[Any, str]] | None = None) -> None:
    """Beside the axes, where it can cover no data. No label begins with a user's text, so none is hidden by "_"."""
    handles, labels = zip(*entries, strict=True) if entries else ax.get_legend_handles_labels()
    ax.legend(handles, labels, loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False, fontsize=8, handlelength=3)


def bound_label(name: str, *, proved: bool) -> str:
    claim = "published claim" if name.startswith("zhang2025/") else "unproved claim"
    return f"{'proved bound' if proved else claim}: {plain(name)}"


def estimate_label(*, exact: bool) -> str:
    return "estimate (exact suprema)" if exact else "lower estimate (search)"
