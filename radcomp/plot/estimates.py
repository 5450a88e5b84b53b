"""Plots of one estimate: its draws, how it settled, and a function that attains one of its values."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from radcomp.classes.fnn import FNN
from radcomp.classes.kernel import Kernel
from radcomp.classes.linear import Linear
from radcomp.classes.projection import Projection
from radcomp.core.arrays import Array
from radcomp.core.document import number, percent
from radcomp.core.errors import InputError, check_count
from radcomp.models.model import Model
from radcomp.plot import style
from radcomp.plot.style import BLUE, INK, ORANGE, SKY
from radcomp.problem.witness import multiplied, take
from radcomp.runs.bracket import Bracket

FEWEST_BINS = 5
MOST_BINS = 40
ROUNDING = 1e-9
"""Values that differ by less than this share are drawn as one."""
CHECKPOINTS = 24
"""The numbers of draws at which the lower limit is computed, each time afresh."""
CURVE_POINTS = 1000
"""The most points of the running mean, which keeps a vector file small."""
GRID = 120
"""The points along each side at which a witness is evaluated."""


def check_result(est: Any) -> None:
    if not isinstance(est, Bracket):
        raise InputError(f"est is a {type(est).__name__}; give what rc.estimate or rc.load returns.")


def level(est: Bracket) -> str:
    return "no sampling error" if est.exhaustive else f"{percent(est.confidence)} confidence"


def _bin_edges(values: Array) -> Array:
    low, high = float(values.min()), float(values.max())
    margin = 0.0 if high - low > ROUNDING * abs(high) else 0.05 * (abs(high) or 1)
    bins = min(max(math.isqrt(len(values)), FEWEST_BINS), MOST_BINS)
    return np.linspace(low - margin, high + margin, bins + 1)


def draws(est: Any, *, ax: Axes | None = None) -> Axes:
    """A histogram of the draws' values, less f₀'s correlation, with their mean and its bracket.

    Args:
        est: What ``rc.estimate`` or ``rc.load`` returns.
        ax: Where to draw; by default, on a new figure.

    Returns:
        The matplotlib axes.

    Example:
        ```python
        est = rc.estimate(rc.Linear(), rc.synthetic("spherical", 64, 2))
        rc.plot.draws(est).figure.savefig("draws.png")
        ```
    """
    check_result(est)
    job = est._record.job
    excess = est._record.draws.excess
    ax = style.prepared(ax)
    edges = _bin_edges(excess)
    label = "suprema of the draws" if est.exact else "best values found"
    ax.hist(excess, edges.tolist(), color=SKY, edgecolor="white", linewidth=0.5, label=label)
    label = f"{style.estimate_label(exact=est.exact)}: {number(est.estimate)}"
    ax.axvline(est.estimate, color=INK, linewidth=2, label=label)
    ax.axvline(est.lower, color=INK, linestyle="--", linewidth=1, label=f"lower limit: {number(est.lower)}")
    in_view = est.upper <= edges[-1] + 2 * (edges[-1] - edges[0])
    if in_view:
        ax.axvline(est.upper, color=INK, linestyle=":", linewidth=1.3, label=f"upper end: {number(est.upper)}")
    left, right = ax.get_xlim()
    beyond = f"\n(it ends at {number(est.upper)})" if math.isfinite(est.upper) else "\n(open above)"
    label = f"bracket, {level(est)}" + ("" if in_view else beyond)
    ax.axvspan(est.lower, min(est.upper, right), color=ORANGE, alpha=0.25, linewidth=0, zorder=1.5, label=label)
    across = "absolute correlation" if job.absolute else "correlation"
    across += " with the Gaussian noise" if job.gaussian else " with the signs"
    if est._record.draws.baselines.any():
        across += ", less that of $f_0$"
    ax.set(xlim=(left, right), xlabel=across, ylabel="draws")
    ax.xaxis.set_major_locator(style.round_ticks())
    ax.yaxis.set_major_locator(style.round_ticks(integer=True))
    style.title(ax, repr(est.function_class))
    style.legend(ax)
    return style.finished(ax)


def running(est: Any, *, ax: Axes | None = None) -> Axes:
    """The mean of the first k draws, and the lower limit that those draws alone would have given.

    Args:
        est: What ``rc.estimate`` or ``rc.load`` returns. Its signs must not be enumerated.
        ax: Where to draw; by default, on a new figure.

    Returns:
        The matplotlib axes.
    """
    check_result(est)
    if est.exhaustive:
        raise InputError(
            "these draws are all the sign vectors in a fixed order, so the first few are no random sample; "
            "use rc.plot.draws, or estimate with exhaustive=False."
        )
    ax = style.prepared(ax)
    counts = np.arange(1, est.draws + 1)
    means = np.cumsum(est._record.draws.excess) / counts
    stops = np.unique(np.geomspace(1, est.draws, CHECKPOINTS).round().astype(int))
    shorter = (replace(est._record, draws=est._record.draws.taken(slice(k))) for k in stops[:-1])
    limits = [*(Bracket(record).lower for record in shorter), est.lower]
    shown = np.union1d(stops, np.geomspace(1, est.draws, CURVE_POINTS).round().astype(int))
    single = "o" if est.draws == 1 else ""
    ax.plot(shown, means[shown - 1], f"{single}-", color=BLUE, lw=2, label=style.estimate_label(exact=est.exact))
    ax.plot(stops, limits, f"{single}--", color=BLUE, lw=1.3, label=f"lower limit, {level(est)}")
    ax.fill_between(
        shown, np.interp(np.log(shown), np.log(stops), limits), means[shown - 1], color=BLUE, alpha=0.12, lw=0
    )
    if est.upper <= 4 * means.max():
        ax.axhline(est.upper, color=ORANGE, linestyle="-.", label=f"upper end of the bracket, all {est.draws} draws")
    ax.set(xscale="log", xlabel="draws", ylabel=est._record.job.measure)
    style.log_ticks(ax.xaxis)
    if est.draws < 10:
        ax.set_xticks(counts)
    style.title(ax, repr(est.function_class))
    style.legend(ax)
    return style.finished(ax)


def _outputs(est: Bracket, i: int, points: Array) -> Array:
    """The witness of draw ``i`` at points that need not be in the sample."""
    cls = est.function_class
    weights = take(est._record.draws.weights, i)
    if isinstance(cls, Kernel) and cls.kernel != "precomputed":
        x = est.sample(i)
        return np.concatenate([cls._gram(line, x) @ weights["alpha"] for line in np.array_split(points, GRID)])
    if not isinstance(cls, Linear | FNN | Projection | Model):
        raise InputError(
            f"{cls!r} has no values away from its sample, so there is nothing to draw over the plane; "
            "use Linear, FNN, Projection, Model (after rc.load, with model=), or a Kernel that is not precomputed."
        )
    if isinstance(cls, Model) and cls._sign_shape(points)[1:] != cls._sign_shape(est.x)[1:]:
        raise InputError("the model's number of outputs changes with the number of rows; make it map each row alone.")
    problem = cls._problem(points)
    return problem.network(problem.fixed | multiplied(weights), problem.inputs)


def witness(est: Any, i: int = 0, *, target: int = 0, ax: Axes | None = None) -> Axes:
    """For data in the plane, the function that attains ``est.values[i]``, under the points with their signs.

    Args:
        est: An estimate on data of shape (n, 2).
        i: The number of the draw.
        target: Which output to draw, for a class that has several.
        ax: Where to draw; by default, on a new figure.

    Returns:
        The matplotlib axes.

    Example:
        ```python
        est = rc.estimate(rc.FNN((8,)), rc.synthetic("spherical", 32, 2))
        rc.plot.witness(est, 3)
        ```
    """
    check_result(est)
    i = est._record.draws.number(i)
    x = est.sample(i)
    if x.shape[1:] != (2,):
        raise InputError(f"x has shape {x.shape}, but a witness is drawn over the plane; use data of shape (n, 2).")
    signs = est.signs(i).reshape(len(x), -1)
    target = check_count("target", target, 0, most=signs.shape[1] - 1)
    spans = np.ptp(x.astype(float), axis=0)
    stand_in = spans.max() or np.abs(x).max() or 1  # for an axis along which the points do not differ
    margins = 0.12 * np.where(spans > 0, spans, stand_in)
    across, up = np.linspace(x.min(0) - margins, x.max(0) + margins, GRID).T
    points = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    heights = np.ma.masked_invalid(_outputs(est, i, points).reshape(GRID, GRID, -1)[..., target])

    ax = style.prepared(ax, grid=False, size=(5.0, 4.4))
    reach = float(np.abs(heights.filled(0)).max()) or 1.0
    # An even number of levels puts 0 inside the middle band, where a ReLU is flat.
    filled = ax.contourf(across, up, heights, np.linspace(-reach, reach, 22), cmap="PuOr_r")
    filled.set(edgecolor="face", gid="witness")
    label = f"witness f(x), target {target}" if signs.shape[1] > 1 else "witness f(x)"
    bar = style.colour_bar(ax, filled, label, ticks=style.round_ticks(symmetric=True))
    size = float(np.clip(3000 / len(x), 6, 42))
    for side, fill, marker, edge, width in (("positive", "white", "^", INK, 0.8), ("negative", INK, "v", "white", 0.5)):
        own = x[(signs[:, target] > 0) == (side == "positive")]
        ax.scatter(own[:, 0], own[:, 1], size, fill, marker=marker, edgecolors=edge, lw=width, label=f"{side} sign")
    ax.set(xlabel="$x_1$", ylabel="$x_2$")
    if 1 / 3 < margins[0] / margins[1] < 3:
        ax.set_aspect("equal")
    found = "the supremum" if est._record.draws.exact[i] else "the best found"
    style.title(ax, f"Draw {i}: correlation {number(est.values[i])}, {found}")
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2, frameon=False, fontsize=8)
    return style.finished(ax, bar)
