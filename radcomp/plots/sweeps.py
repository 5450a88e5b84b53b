"""Plots of a sweep's table. They need only its columns, so a table read back from CSV will do."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from radcomp.core.arrays import Array
from radcomp.core.document import percent
from radcomp.core.errors import InputError
from radcomp.plots import style
from radcomp.plots.style import COLOURS, DASHES, GREY, INK, MARKERS, RED, plain

MOST_TICKS = 9
REFUTED: dict[str, Any] = {"marker": "x", "markersize": 7, "markeredgewidth": 1.8, "zorder": 5}
STRETCH: dict[str, Any] = {"color": RED, "linewidth": 7, "alpha": 0.25, "solid_capstyle": "round"}


def _column(frame: pd.DataFrame, name: str) -> Array:
    """Numbers, with NaN for those that cannot be drawn."""
    values = frame[name].to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def _estimates(frame: pd.DataFrame) -> Array:
    """A table from release 0.1.0 has only the plain mean."""
    return _column(frame, "estimate" if "estimate" in frame else "mean")


def _flags(frame: pd.DataFrame, name: str) -> Array:
    return _column(frame, name) == 1


def _levels(column: pd.Series) -> tuple[list[Any], Array, bool]:
    """A setting's values in order, each row's place among them, and whether they lie on a number line."""
    if column.dtype.kind in "iuf" and np.isfinite(column).all():
        values, places = np.unique(column, return_inverse=True)
        return values.tolist(), places, True
    places, values = pd.factorize(np.array([f"{v:g}" if isinstance(v, float) else str(v) for v in column]))
    return values.tolist(), places, False


def settings(frame: pd.DataFrame) -> list[str]:
    """The settings that vary among these rows, which may be a selection from a sweep."""
    if not isinstance(frame, pd.DataFrame) or frame.empty or not {"mean", "lower", "upper", "exact"} <= set(frame):
        raise InputError("frame is not the table of a sweep; give one or more rows of what rc.sweep returns.")
    leading = [name for name in frame.columns[: list(frame).index("mean")] if not str(name).startswith("Unnamed: ")]
    return [name for name in frame.attrs.get("over", leading) if name in frame and len(_levels(frame[name])[0]) > 1]


def bound_names(frame: pd.DataFrame) -> list[str]:
    """The paper's come first, so that they keep their colour from one plot to the next."""
    columns = [name for name in frame if str(name).startswith("bound:")]
    columns.sort(key=lambda name: not name.startswith("bound:zhang2025/"))
    return [name.removeprefix("bound:") for name in columns if not np.isnan(_column(frame, name)).all()]


def under_test(frame: pd.DataFrame) -> list[str]:
    """The paper's bounds and every claim: what to show where there is no room for all."""
    return [
        name
        for name in bound_names(frame)
        if name.startswith("zhang2025/") or not _proved(frame, name) or _flags(frame, f"refuted:{name}").any()
    ]


def _proved(frame: pd.DataFrame, name: str) -> bool:
    return bool((_flags(frame, f"proved:{name}") | np.isnan(_column(frame, f"bound:{name}"))).all())


def _check_names(what: str, given: Sequence[str], known: Sequence[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise InputError(f"this sweep has no {what} {unknown[0]!r}; choose from {list(known)}.")


def _positions(ax: Axes, column: pd.Series) -> Array:
    """Set up the horizontal axis for a setting, and give each row's position on it."""
    values, places, numeric = _levels(column)
    ax.set_xlabel(plain(column.name))
    if not numeric:
        ax.set_xticks(range(len(values)), map(plain, values))
        ax.tick_params("x", labelrotation=30 if sum(map(len, values)) > 40 else 0)
        return places
    log = values[0] > 0 and column.name != "depth"
    ax.set_xscale("log" if log else "linear")
    spaced = np.log(values) if log else np.array(values)
    if len(values) <= MOST_TICKS and (np.diff(spaced) > np.ptp(spaced) / 14).all():
        ax.set_xticks(values, [plain(v) if isinstance(v, int) else f"{v:.3g}" for v in values])
        ax.xaxis.set_minor_locator(ticker.NullLocator())
    elif log:
        ax.set_xlim(values[0] / 1.1, values[-1] * 1.1)
        style.log_ticks(ax.xaxis)
    elif column.dtype.kind != "f":
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    return np.array(values)[places]


def _groups(frame: pd.DataFrame, others: list[str]) -> list[tuple[str, Array]]:
    """The label and the rows of each line: one for each combination of the other settings."""
    levels = [_levels(frame[name]) for name in others]
    keys = [tuple(places[row] for _, places, _ in levels) for row in range(len(frame))]
    return [
        (
            ", ".join(
                f"{plain(name)} = {plain(level[0][i])}" for name, level, i in zip(others, levels, key, strict=True)
            ),
            np.flatnonzero([other == key for other in keys]),
        )
        for key in sorted(set(keys))
    ]


def _bracket(ax: Axes, x: Array, rows: pd.DataFrame, colour: Any, alpha: float, *, joined: bool) -> None:
    """Where no upper end is known, the band stops at the estimate and arrows show that it is open above."""
    lower, mean, upper = _column(rows, "lower"), _estimates(rows), _column(rows, "upper")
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
    values, proved = _column(rows, f"bound:{name}"), _flags(rows, f"proved:{name}")
    ax.plot(x, values, markerfacecolor="white", gid=f"bound:{name}", **look)
    marks: dict[str, Any] = look | {"linestyle": "none"}
    ax.plot(x[proved], values[proved], **marks)
    if (refuted := _flags(rows, f"refuted:{name}")).any():
        if look["linestyle"] != "none":
            ax.plot(x, np.where(refuted, values, np.nan), **STRETCH)
        ax.plot(x[refuted], values[refuted], linestyle="none", gid="refuted", color=cross, **REFUTED)


def _bound_entry(frame: pd.DataFrame, name: str, look: dict[str, Any]) -> tuple[Line2D, str]:
    proved = _proved(frame, name)
    label = style.bound_label(name, proved=proved)
    partly = not proved and _flags(frame, f"proved:{name}").any()
    handle = Line2D([], [], markerfacecolor=look["color"] if proved else "white", **look)
    return handle, label + "\n(proved at the filled marks)" * bool(partly)


def _bracket_label(frame: pd.DataFrame) -> str:
    level = f", {percent(frame.attrs['confidence'])} confidence" if "confidence" in frame.attrs else ""
    return f"bracket{level}" + "\n(open above at the arrows)" * bool(np.isnan(_column(frame, "upper")).any())


def sweep(
    frame: pd.DataFrame, over: str | None = None, bounds: str | Sequence[str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """The estimate, its bracket and the bounds against one setting, with a line for each value of the others.

    Args:
        over: The setting on the horizontal axis, by default the first that varies.
        bounds: The names of the bounds to draw. By default all of them, or with several lines only the paper's
            bounds and the claims.
    """
    varied, known = settings(frame), bound_names(frame)
    if over is None and not varied:
        raise InputError("no setting varies in this table; name the one to plot against, as in over='n'.")
    over = varied[0] if over is None else over
    _check_names("setting", [over], [name for name in frame if ":" not in str(name) or name in varied])
    groups = _groups(
        frame, [name for name in varied if name != over] if frame[over].astype(str).duplicated().any() else []
    )
    several = len(groups) > 1
    if bounds is None:
        bounds = under_test(frame) if several else known
    names = [bounds] if isinstance(bounds, str) else list(bounds)
    _check_names("bound", names, known)

    ax = style.prepared(ax)
    positions, joined = _positions(ax, frame[over]), _levels(frame[over])[2]
    colours = COLOURS if len(groups) <= len(COLOURS) else colormaps["viridis"](np.linspace(0, 0.9, len(groups)))
    looks: dict[str, dict[str, Any]] = {
        name: {
            "color": GREY if several else COLOURS[1 + i % (len(COLOURS) - 1)],
            "linestyle": DASHES[i % len(DASHES)] if joined else "none",
            "marker": "<>pd"[i % 4] if several else MARKERS[1 + i % (len(MARKERS) - 1)],
            "markersize": 3.5 if joined else 5,
            "linewidth": 1.3,
        }
        for i, name in enumerate(names)
    }
    entries: list[tuple[Any, str]] = []
    for i, (label, index) in enumerate(groups):
        index = index[np.argsort(positions[index], kind="stable")]
        x, rows = positions[index], frame.iloc[index]
        x = x if joined else x + 0.6 * ((i + 0.5) / len(groups) - 0.5)
        _bracket(ax, x, rows, colours[i], 0.12 if several else 0.18, joined=joined and len(x) > 1)
        for name, look in looks.items():
            _bound(
                ax,
                x,
                rows,
                name,
                look | {"color": colours[i]} if several and joined else look,
                colours[i] if several else RED,
            )
        kind = style.estimate_label(exact=bool(_flags(rows, "exact").all()))
        marker = MARKERS[i % len(MARKERS)] + "-" * joined
        (line,) = ax.plot(x, _estimates(rows), marker, color=colours[i], lw=2, ms=5, zorder=4, gid="estimate")
        if i in np.linspace(0, len(groups) - 1, MOST_TICKS).round():
            entries.append((line, f"{kind},\n{label}" if several else kind))
    entries.append((Patch(color=GREY if several else colours[0], alpha=0.2, linewidth=0), _bracket_label(frame)))
    highest_first = sorted(names, key=lambda name: -np.nanmean(_column(frame, f"bound:{name}")))
    entries += [_bound_entry(frame, name, looks[name]) for name in highest_first]
    if any(_flags(frame, f"refuted:{name}").any() for name in names):
        cross: dict[str, Any] = REFUTED | {"linestyle": "none", "color": GREY if several else RED}
        mark = (
            Line2D([], [], **STRETCH),
            Line2D([], [], **cross),
        )
        entries.append((mark, "refuted: below the lower limit"))

    ax.margins(y=0.14 if np.isnan(_column(frame, "upper")).any() else 0.05)
    if not joined:
        ax.set_xlim(-0.5, positions.max() + 0.5)
    drawn = [_estimates(frame), *(_column(frame, f"bound:{name}") for name in names)]
    if not any((values <= 0).any() for values in drawn):
        ax.set_yscale("log")
        style.log_ticks(ax.yaxis)
    ax.set_ylabel("Rademacher complexity")
    style.title(ax, frame.attrs.get("title", ""))
    style.legend(ax, entries)
    return ax


def _compared(frame: pd.DataFrame, bound: str | None) -> tuple[Array, Array, str]:
    """A bound's values, where it is refuted, and what to call it."""
    if not (known := bound_names(frame)):
        raise InputError("this sweep has no bounds to compare with; give rc.sweep your own as bounds={...}.")
    proved = [name for name in known if _flags(frame, f"proved:{name}").any()]
    if bound is None and proved:
        values = [np.where(_flags(frame, f"proved:{n}"), _column(frame, f"bound:{n}"), np.nan) for n in proved]
        refuted = [_flags(frame, f"proved:{name}") & _flags(frame, f"refuted:{name}") for name in proved]
        return np.fmin.reduce(values), np.any(refuted, axis=0), "least proved bound"
    bound = known[0] if bound is None else bound
    _check_names("bound", [bound], known)
    label = style.bound_label(bound, proved=_proved(frame, bound))
    return _column(frame, f"bound:{bound}"), _flags(frame, f"refuted:{bound}"), label


def tightness(
    frame: pd.DataFrame, bound: str | None = None, *, over: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """A heat map of bound / estimate over two settings. A search can only make this ratio too large.

    Args:
        bound: The name of a bound, by default the least proved one at each point.
        over: The settings across and up, by default the first two that vary. A cell shows the least ratio over any
            others, and is marked if the bound is refuted at any of its points.
    """
    varied = settings(frame)
    pair = varied[:2] if over is None else [over] if isinstance(over, str) else list(over)
    if len(set(pair)) != 2 or len(pair) != 2:
        raise InputError(f"a heat map needs two settings, but there are {pair}; sweep two, or use rc.plot.sweep.")
    _check_names("setting", pair, list(frame))
    values, refuted, label = _compared(frame, bound)
    (xs, across, _), (ys, up, _) = (_levels(frame[name]) for name in pair)
    mean, ratios = _estimates(frame), np.full((len(ys), len(xs)), np.nan)
    np.fmin.at(ratios, (up, across), values / np.where(mean > 0, mean, np.nan))

    ax = style.prepared(ax, grid=False, size=(6.0, 4.0))
    positive = ratios[ratios > 0]
    norm = LogNorm(positive.min(initial=1.0), positive.max(initial=2.0), clip=True)
    shown = np.ma.masked_invalid(np.maximum(ratios, norm.vmin or 1))
    edges = np.arange(len(xs) + 1) - 0.5, np.arange(len(ys) + 1) - 0.5
    mesh = ax.pcolormesh(*edges, shown, norm=norm, cmap="cividis_r", edgecolors="white", linewidth=0.5)
    ax.set_facecolor("0.94")
    if max(ratios.shape) <= 12:
        for (j, i), ratio in np.ndenumerate(ratios):
            colour = "white" if ratio > 0 and norm(ratio) > 0.45 else INK
            text = "–" if np.isnan(ratio) else f"{float(f'{ratio:.3g}'):g}"
            ax.text(i, j, text, ha="center", va="center", fontsize=9, color=colour)
    frames: dict[str, Any] = {"fill": False, "edgecolor": RED, "linewidth": 2.2}
    for i, j in set(zip(across[refuted], up[refuted], strict=True)):
        ax.add_patch(Rectangle((i - 0.45, j - 0.44), 0.9, 0.88, gid="refuted", **frames))
    if refuted.any():
        place: dict[str, Any] = {"loc": "upper right", "bbox_to_anchor": (1, -0.09), "frameon": False, "fontsize": 8}
        ax.legend([Patch(**frames)], ["refuted"], **place)
    for axis, name, levels in ((ax.xaxis, pair[0], xs), (ax.yaxis, pair[1], ys)):
        step = -(-len(levels) // 12)
        axis.set_ticks(range(0, len(levels), step), [plain(level) for level in levels[::step]])
        axis.set_label_text(plain(name))
    bar = ax.figure.colorbar(mesh, ax=ax)
    bar.set_label(f"bound / {style.estimate_label(exact=bool(_flags(frame, 'exact').all()))}")
    bar.ax.tick_params(labelsize=9)
    style.log_ticks(bar.ax.yaxis)
    rest = ", ".join(plain(name) for name in varied if name not in pair)
    style.title(ax, frame.attrs.get("title", ""))
    heading = [ax.get_title("left"), label + f"; the least ratio over {rest}" * bool(rest)]
    ax.set_title("\n".join(filter(None, heading)), loc="left", fontsize=10)
    return ax
