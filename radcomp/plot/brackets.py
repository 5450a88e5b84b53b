"""One result at a glance: its bracket, and each bound on a row below it."""

import math
from typing import Any

from matplotlib.axes import Axes

from radcomp.bounds.rules import worth_showing
from radcomp.core.document import number
from radcomp.plot import style
from radcomp.plot.estimates import check_result, level
from radcomp.plot.style import BLUE, INK, RED
from radcomp.plot.text import plain

WIDE = 5
"""The axis is logarithmic if its largest value is this many times the least."""
MARKS: dict[str, dict[str, Any]] = {
    "proved bound": {"marker": "s", "color": INK},
    "claim, not refuted": {"marker": "s", "color": INK, "markerfacecolor": "white"},
    "refuted: below the lower limit": {"marker": "X", "color": RED},
}


def bracket(est: Any, *, ax: Axes | None = None) -> Axes:
    """The estimate within its bracket, beside the bounds that its table lists. ``est.plot()`` does the same.

    Args:
        est: What ``rc.estimate`` or ``rc.load`` returns.
        ax: Where to draw; by default, on a new figure.

    Returns:
        The matplotlib axes.

    Example:
        ```python
        est = rc.estimate(rc.Linear(), rc.synthetic("spherical", 64, 8))
        rc.plot.bracket(est).figure.savefig("bracket.png")
        ```
    """
    check_result(est)
    bounds = [bound for bound in worth_showing(est.bounds) if math.isfinite(bound.value)]
    values = [value for value in (est.lower, est.estimate, est.upper, *(b.value for b in bounds)) if value < math.inf]
    ax = style.prepared(ax, size=(style.SIZE[0], 1.7 + 0.35 * max(len(bounds), 2)))
    least, most = min(values), max(values)
    if is_log := 0 < WIDE * least < most:
        ax.set(xscale="log", xlim=(least / (most / least) ** 0.08, most * (most / least) ** 0.16))
    else:
        margin = (most - least) or abs(most) or 1.0
        ax.set_xlim(least - 0.12 * margin, most + 0.2 * margin)
    end = min(est.upper, ax.get_xlim()[1])
    span = f"{number(est.lower)} to {number(est.upper)}" if end == est.upper else f"at least {number(est.lower)}"
    ax.axvspan(est.lower, end, color=BLUE, alpha=0.15, linewidth=0, label=f"bracket, {level(est)}:\n{span}")
    ax.plot([est.lower, end], [0, 0], color=BLUE, marker="|", markersize=12, markevery=1 if end == est.upper else [0])
    ax.plot(est.estimate, 0, "o", color=BLUE, label=style.estimate_label(exact=est.exact))
    unlabelled = {kind: kind for kind in MARKS}
    for row, bound in enumerate(bounds, 1):
        kind = list(MARKS)[2 if bound.refuted else 0 if bound.proved else 1]
        ax.plot(bound.value, row, linestyle="", label=unlabelled.pop(kind, None), **MARKS[kind])
        ax.annotate(number(bound.value), (bound.value, row), (7, 0), textcoords="offset points", va="center", size=8)
    ax.annotate(number(est.estimate), (est.estimate, 0), (0, 8), textcoords="offset points", ha="center", size=8)
    ax.set_yticks(range(len(bounds) + 1), ["estimate", *(plain(bound.name) for bound in bounds)])
    ax.set(ylim=(len(bounds) + 0.6, -0.9), xlabel=est._record.job.measure)
    if is_log:
        style.log_ticks(ax.xaxis)
    else:
        ax.xaxis.set_major_locator(style.round_ticks(5))
    style.title(ax, repr(est.function_class))
    style.legend(ax)
    return style.finished(ax)
