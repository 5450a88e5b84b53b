"""A sweep's estimates and bounds as lines against one setting."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from radcomp.core.arrays import Array
from radcomp.core.document import percent
from radcomp.core.errors import InputError
from radcomp.plot import style
from radcomp.plot.columns import check_names, chosen, estimates, flags, is_proved, levels, numbers, settings, under_test
from radcomp.plot.style import COLOURS, DASHES, GREY, INK, MARKERS, RED
from radcomp.plot.text import plain, typeset

COINCIDENT = 0.02
MOST_TICKS, TICK_CHARACTERS = 9, 36
GAPS_IN_SPAN = 14
"""Each value gets a tick of its own if no two are closer than the span over this, where their labels would touch."""
MOST_LEVEL_CHARACTERS = 40
"""Names that are longer than this in all are slanted."""
MOST_LINES_NAMED = 9
"""Of more lines than these, the legend names an evenly spaced few."""
REFUTED: dict[str, Any] = {"marker": "x", "markersize": 7, "markeredgewidth": 1.8, "zorder": 5}
STRETCH: dict[str, Any] = {"color": RED, "linewidth": 7, "alpha": 0.25, "solid_capstyle": "round"}

Entry = tuple[Artist | tuple[Artist, ...], str]
"""A line of the legend."""


def _positions(ax: Axes, column: pd.Series) -> Array:
    """Set up the horizontal axis for a setting, and give each row's position on it."""
    values, places, numeric = levels(column)
    ax.set_xlabel(plain(column.name))
    if not numeric:
        ax.set_xticks(range(len(values)), map(plain, values))
        ax.tick_params("x", labelrotation=30 if sum(map(len, values)) > MOST_LEVEL_CHARACTERS else 0)
        return places
    log = values[0] > 0 and column.name != "depth"
    ax.set_xscale("log" if log else "linear")
    spaced = np.log(values) if log else np.array(values)
    labels = [plain(v) if isinstance(v, int) else f"{v:.3g}" for v in values]
    fits = len(values) * max(map(len, labels)) <= TICK_CHARACTERS * (1 if style.is_narrow(ax) else 1.5)
    if fits and len(values) <= MOST_TICKS and (np.diff(spaced) > np.ptp(spaced) / GAPS_IN_SPAN).all():
        ax.set_xticks(values, labels)
        ax.xaxis.set_minor_locator(ticker.NullLocator())
    elif log:
        ax.set_xlim(values[0] / 1.1, values[-1] * 1.1)
        style.log_ticks(ax.xaxis)
    elif column.dtype.kind != "f":
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    return np.array(values)[places]


def _groups(frame: pd.DataFrame, others: list[str]) -> list[tuple[str, Array]]:
    """The label and the rows of each line: one for each combination of the other settings."""
    held = {name: levels(frame[name]) for name in others}
    keys = [tuple(level.places[row] for level in held.values()) for row in range(len(frame))]
    groups = []
    for key in sorted(set(keys)):
        words = [f"{plain(name)} = {plain(held[name].values[i])}" for name, i in zip(held, key, strict=True)]
        groups.append((", ".join(words), np.flatnonzero([other == key for other in keys])))
    return groups


def _bracket(ax: Axes, x: Array, rows: pd.DataFrame, colour: Any, alpha: float, *, joined: bool) -> None:
    """Where no upper end is known, the band stops at the estimate and arrows show that it is open above."""
    lower, mean, upper = numbers(rows, "lower"), estimates(rows), numbers(rows, "upper")
    top = np.where(np.isnan(upper), mean, upper)
    if joined:
        ax.fill_between(x, lower, top, color=colour, alpha=alpha, linewidth=0)
    else:
        ax.vlines(x, lower, top, color=colour, alpha=alpha, linewidth=14)
    for place in zip(x[np.isnan(upper)], mean[np.isnan(upper)], strict=True):
        arrow = {"arrowstyle": "<-", "color": colour, "linewidth": 0.7, "alpha": 0.6}
        ax.annotate("", place, (0, 18), textcoords="offset points", arrowprops=arrow)


def _bound(ax: Axes, x: Array, rows: pd.DataFrame, name: str, look: dict[str, Any], cross: Any) -> None:
    """Where lines share a bound, the colour of a ``cross`` tells which of them refutes it."""
    values = numbers(rows, f"bound:{name}")
    proved = flags(rows, f"proved:{name}")
    ax.plot(x, values, markerfacecolor="white", gid=f"bound:{name}", **look)
    marks: dict[str, Any] = look | {"linestyle": "none"}
    ax.plot(x[proved], values[proved], **marks)
    refuted = flags(rows, f"refuted:{name}")
    if refuted.any():
        if look["linestyle"] != "none":
            ax.plot(x, np.where(refuted, values, np.nan), **STRETCH)
        ax.plot(x[refuted], values[refuted], linestyle="none", gid="refuted", color=cross, **REFUTED)


def _bound_entry(frame: pd.DataFrame, name: str, look: dict[str, Any]) -> tuple[Line2D, str]:
    proved = is_proved(frame, name)
    label = style.bound_label(name, proved=proved)
    if not proved and flags(frame, f"proved:{name}").any():
        label += "\n(proved at the filled marks)"
    handle = Line2D([], [], markerfacecolor=look["color"] if proved else "white", **look)
    return handle, label


def _is_open_above(frame: pd.DataFrame) -> bool:
    return bool(np.isnan(numbers(frame, "upper")).any())


def _bracket_label(frame: pd.DataFrame) -> str:
    label = "bracket"
    if "confidence" in frame.attrs:
        label += f", {percent(frame.attrs['confidence'])} confidence"
    if _is_open_above(frame):
        label += "\n(open above at the arrows)"
    return label


def _bound_look(i: int, *, several: bool, joined: bool) -> dict[str, Any]:
    """The first colour and marker are the estimate's. Among ``several`` lines, colours tell those apart instead."""
    return {
        "color": GREY if several else COLOURS[1 + i % (len(COLOURS) - 1)],
        "linestyle": DASHES[i % len(DASHES)] if joined else "none",
        "marker": "<>pd"[i % 4] if several else MARKERS[1 + i % (len(MARKERS) - 1)],
        "markersize": 3.5 if joined else 5,
        "linewidth": 1.3,
    }


class Chart:
    """One line for each group of rows, with its bracket and the bounds that are named."""

    def __init__(
        self, ax: Axes, frame: pd.DataFrame, over: str, groups: list[tuple[str, Array]], names: list[str]
    ) -> None:
        self.ax = ax
        self.frame = frame
        self.groups = groups
        self.names = names
        self.several = len(groups) > 1
        self.joined = levels(frame[over]).numeric
        """Whether the points lie on a number line, so that lines may join them."""
        self.positions = _positions(ax, frame[over])
        self.colours = (
            COLOURS if len(groups) <= len(COLOURS) else colormaps["viridis"](np.linspace(0, 0.9, len(groups)))
        )
        self.looks = {name: _bound_look(i, several=self.several, joined=self.joined) for i, name in enumerate(names)}
        self._widen_the_covered()

    def _widen_the_covered(self) -> None:
        """A bound that later lines would hide, the estimate's included, is drawn wider, and shows around them."""
        curves = [*(numbers(self.frame, f"bound:{name}") for name in self.names), estimates(self.frame)]
        for i, look in enumerate(self.looks.values()):
            covers = sum(
                np.allclose(curves[i], later, rtol=COINCIDENT, atol=0, equal_nan=True) for later in curves[i + 1 :]
            )
            look |= {"linewidth": look["linewidth"] + 2 * covers, "markersize": look["markersize"] + 3.5 * covers}

    def draw_line(self, i: int) -> Entry:
        label, index = self.groups[i]
        index = index[np.argsort(self.positions[index], kind="stable")]
        rows = self.frame.iloc[index]
        colour = self.colours[i]
        x = self.positions[index]
        if not self.joined:
            x = x + 0.6 * ((i + 0.5) / len(self.groups) - 0.5)  # side by side, around their tick
        _bracket(self.ax, x, rows, colour, 0.12 if self.several else 0.18, joined=self.joined and len(x) > 1)
        for name, look in self.looks.items():
            if self.several and self.joined:
                look = look | {"color": colour}
            _bound(self.ax, x, rows, name, look, colour if self.several else RED)
        marker = MARKERS[i % len(MARKERS)]
        if self.joined:
            marker += "-"
        (line,) = self.ax.plot(x, estimates(rows), marker, color=colour, lw=2, ms=5, zorder=4, gid="estimate")
        kind = style.estimate_label(exact=bool(flags(rows, "exact").all()))
        if self.frame.attrs.get("searched"):
            kind += f":\n{self.frame.attrs['searched']}"
        return line, f"{kind},\n{label}" if self.several else kind

    def legend_entries(self, lines: list[Entry]) -> list[Entry]:
        named = np.linspace(0, len(lines) - 1, MOST_LINES_NAMED).round()
        entries = [entry for i, entry in enumerate(lines) if i in named]
        band = Patch(color=GREY if self.several else self.colours[0], alpha=0.2, linewidth=0)
        entries.append((band, _bracket_label(self.frame)))
        highest_first = sorted(self.names, key=lambda name: -np.nanmean(numbers(self.frame, f"bound:{name}")))
        entries += [_bound_entry(self.frame, name, self.looks[name]) for name in highest_first]
        if any(flags(self.frame, f"refuted:{name}").any() for name in self.names):
            cross: dict[str, Any] = REFUTED | {"linestyle": "none", "color": GREY if self.several else RED}
            mark = (Line2D([], [], **STRETCH), Line2D([], [], **cross))
            entries.append((mark, "refuted: below the lower limit"))
        return entries

    def scale_axes(self) -> None:
        self.ax.margins(y=0.14 if _is_open_above(self.frame) else 0.05)
        if not self.joined:
            self.ax.set_xlim(-0.5, self.positions.max() + 0.5)
        drawn = [estimates(self.frame), *(numbers(self.frame, f"bound:{name}") for name in self.names)]
        if not any((values <= 0).any() for values in drawn):
            self.ax.set_yscale("log")
            style.log_ticks(self.ax.yaxis)


def _setting_across(frame: pd.DataFrame, over: str | None, varied: list[str]) -> str:
    if over is None and not varied:
        raise InputError("no setting varies in this table; name the one to plot against, as in over='n'.")
    over = varied[0] if over is None else over
    check_names("setting", [over], [name for name in frame if ":" not in str(name) or name in varied])
    return over


def _fixed_point(ax: Axes, frame: pd.DataFrame) -> list[Entry]:
    """The diagonal, and on it the limits on the fixed point, as far as the axes reach."""
    point, r, limits = frame.attrs["fixed_point"], np.sort(numbers(frame, "r")), (ax.get_xlim(), ax.get_ylim())
    ends = [point["lower"], point["upper"]]
    (line,) = ax.plot(r, r, color=GREY, linewidth=0.8)
    shown = np.clip(ends, *limits[0])
    (stretch,) = ax.plot(
        shown, shown, color=INK, linewidth=4, alpha=0.35, solid_capstyle="butt", gid="fixed point limits"
    )
    (star,) = ax.plot(*[point["estimate"]] * 2, "*", color=INK, markersize=10, zorder=6, gid="fixed point")
    ax.set(xlim=limits[0], ylim=limits[1])
    marks = stretch if np.isnan(point["estimate"]) else (stretch, star)
    return [(line, "complexity = r"), (marks, "fixed point: {:.3g} to {:.3g}".format(*ends))]


def _drawn(
    frame: pd.DataFrame, over: str | None, bounds: str | Sequence[str] | None, ax: Axes | None, label: str
) -> Axes:
    varied = settings(frame)
    over = _setting_across(frame, over, varied)
    repeats = frame[over].astype(str).duplicated().any()
    others = [name for name in varied if name != over] if repeats else []
    groups = _groups(frame, others)
    names = under_test(frame) if bounds is None and len(groups) > 1 else chosen(frame, bounds)

    ax = style.prepared(ax)
    chart = Chart(ax, frame, over, groups, names)
    lines = [chart.draw_line(i) for i in range(len(groups))]
    chart.scale_axes()
    ax.set_ylabel(label)
    style.title(ax, frame.attrs.get("title", ""))
    fixed_point = _fixed_point(ax, frame) if over == "r" and "fixed_point" in frame.attrs else []
    style.legend(ax, chart.legend_entries(lines) + fixed_point)
    return style.finished(ax)


def sweep(
    frame: pd.DataFrame,
    over: str | None = None,
    bounds: str | Sequence[str] | None = None,
    *,
    ax: Axes | None = None,
    math: bool = False,
) -> Axes:
    """The estimate, its bracket and the bounds against one setting, with a line for each value of the others.

    Args:
        frame: What ``rc.sweep`` returns, some of its rows, or its CSV file read back with pandas.
        over: The setting on the horizontal axis, by default the first that varies.
        bounds: The names of the bounds to draw. By default the published ones, the claims and the best of the
            project's own; with several lines only the paper's bounds and the claims.
        ax: Where to draw; by default, on a new figure.
        math: Typeset the settings as their symbols, and any ``$…$`` in your own names as mathematics.

    Returns:
        The matplotlib axes.

    Example:
        ```python
        frame = rc.sweep(rc.Linear(), "spherical", {"n": [64, 256, 1024]})
        rc.plot.sweep(frame).figure.savefig("growth.png")
        ```
    """
    with typeset(math):
        return _drawn(frame, over, bounds, ax, frame.attrs.get("measure", "Rademacher complexity"))


def ratio(
    frame: pd.DataFrame,
    over: str | None = None,
    bounds: str | Sequence[str] | None = None,
    *,
    ax: Axes | None = None,
    math: bool = False,
) -> Axes:
    """Each bound ÷ the estimate against one setting. A search can only make this ratio too large.

    Args:
        frame: As for ``sweep``.
        over: The setting on the horizontal axis, by default the first that varies.
        bounds: The names of the bounds to draw, as for ``sweep``.
        ax: Where to draw; by default, on a new figure.
        math: Typeset the labels, as for ``sweep``.

    Returns:
        The matplotlib axes.

    Example:
        ```python
        rc.plot.ratio(rc.sweep(rc.Linear(), "spherical", {"d": [1, 4, 16]}))
        ```
    """
    settings(frame)
    means, shares = estimates(frame), frame.copy()
    for name in frame:
        if name in ("mean", "estimate", "lower", "upper") or str(name).startswith("bound:"):
            shares[name] = numbers(frame, name) / np.where(means > 0, means, np.nan)
    shares.attrs.pop("fixed_point", None)
    with typeset(math):
        return _drawn(shares, over, bounds, ax, "bound ÷ estimate")
