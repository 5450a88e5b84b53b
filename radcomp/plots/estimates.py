"""Plots of one estimate: its draws, how it settled, and a function that attains one of its values."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from radcomp.adapters.model import Model
from radcomp.classes.fnn import FNN
from radcomp.classes.kernel import Kernel
from radcomp.classes.linear import Linear
from radcomp.classes.projection import Projection
from radcomp.core.arrays import Array
from radcomp.core.document import number, percent
from radcomp.core.errors import InputError, check_count
from radcomp.core.witness import multiplied, take
from radcomp.plots import style
from radcomp.plots.style import BLUE, INK, ORANGE, SKY
from radcomp.results.result import Estimate

CHECKPOINTS = 24
GRID = 120


def _check(est: Any) -> None:
    if not isinstance(est, Estimate):
        raise InputError(f"est is a {type(est).__name__}; give what rc.estimate or rc.load returns.")


def _level(est: Estimate) -> str:
    return "no sampling error" if est.exhaustive else f"{percent(est.confidence)} confidence"


def draws(est: Estimate, *, ax: Axes | None = None) -> Axes:
    """A histogram of the draws' values, less f₀'s correlation, with their mean and its bracket."""
    _check(est)
    job, excess = est.record.job, est.record.draws.excess
    ax, low, high = style.prepared(ax), float(excess.min()), float(excess.max())
    margin = 0.0 if high - low > 1e-9 * abs(high) else 0.05 * (abs(high) or 1)
    edges = np.linspace(low - margin, high + margin, min(max(math.isqrt(est.draws), 5), 40) + 1)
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
    label = f"bracket, {_level(est)}" + ("" if in_view else beyond)
    ax.axvspan(est.lower, min(est.upper, right), color=ORANGE, alpha=0.25, linewidth=0, zorder=1.5, label=label)
    across = "absolute correlation" if job.absolute else "correlation"
    across += " with the Gaussian noise" if job.gaussian else " with the signs"
    if est.record.draws.baselines.any():
        across += ", less that of $f_0$"
    ax.set(xlim=(left, right), xlabel=across, ylabel="draws")
    ax.xaxis.set_major_locator(style.round_ticks())
    ax.yaxis.set_major_locator(style.round_ticks(integer=True))
    style.title(ax, repr(est.function_class))
    style.legend(ax)
    return ax


def running(est: Estimate, *, ax: Axes | None = None) -> Axes:
    """The mean of the first k draws, and the lower limit that those draws alone would have given."""
    _check(est)
    if est.exhaustive:
        raise InputError(
            "these draws are all the sign vectors in a fixed order, so the first few are no random sample; "
            "use rc.plot.draws, or estimate with exhaustive=False."
        )
    ax, counts = style.prepared(ax), np.arange(1, est.draws + 1)
    means = np.cumsum(est.record.draws.excess) / counts
    stops = np.unique(np.geomspace(1, est.draws, CHECKPOINTS).round().astype(int))
    shorter = (replace(est.record, draws=est.record.draws.taken(slice(k))) for k in stops[:-1])
    limits = [*(Estimate(record).lower for record in shorter), est.lower]
    shown = np.union1d(stops, np.geomspace(1, est.draws, 1000).round().astype(int))
    single = "o" if est.draws == 1 else ""
    ax.plot(shown, means[shown - 1], f"{single}-", color=BLUE, lw=2, label=style.estimate_label(exact=est.exact))
    ax.plot(stops, limits, f"{single}--", color=BLUE, lw=1.3, label=f"lower limit, {_level(est)}")
    ax.fill_between(
        shown, np.interp(np.log(shown), np.log(stops), limits), means[shown - 1], color=BLUE, alpha=0.12, lw=0
    )
    if est.upper <= 4 * means.max():
        ax.axhline(est.upper, color=ORANGE, linestyle="-.", label=f"upper end of the bracket, all {est.draws} draws")
    ax.set(xscale="log", xlabel="draws", ylabel=est.record.job.measure)
    style.log_ticks(ax.xaxis)
    if est.draws < 10:
        ax.set_xticks(counts)
    style.title(ax, repr(est.function_class))
    style.legend(ax)
    return ax


def _outputs(est: Estimate, i: int, points: Array) -> Array:
    """The witness of draw ``i`` at points that need not be in the sample."""
    cls, weights = est.function_class, take(est.record.draws.weights, i)
    if isinstance(cls, Kernel) and cls.kernel != "precomputed":
        parts = np.array_split(points, math.ceil(len(points) / 256))
        rows = [(est.x[s : s + 512], weights["alpha"][s : s + 512]) for s in range(0, len(est.x), 512)]
        return np.concatenate(
            [sum(alpha @ cls.gram(np.vstack([x, part]))[: len(x), len(x) :] for x, alpha in rows) for part in parts]
        )
    if not isinstance(cls, Linear | FNN | Projection | Model):
        raise InputError(
            f"{cls!r} has no values away from its sample, so there is nothing to draw over the plane; "
            "use Linear, FNN, Projection, Model (after rc.load, with model=), or a Kernel that is not precomputed."
        )
    if isinstance(cls, Model) and cls.sign_shape(points)[1:] != cls.sign_shape(est.x)[1:]:
        raise InputError("the model's number of outputs changes with the number of rows; make it map each row alone.")
    problem = cls.problem(points)
    return problem.network(problem.fixed | multiplied(weights), problem.inputs)


def witness(est: Estimate, i: int = 0, *, target: int = 0, ax: Axes | None = None) -> Axes:
    """For data in the plane, the function that attains ``est.values[i]``, under the points with their signs.

    Args:
        target: Which output to draw, for a class that has several.
    """
    _check(est)
    x, i = est.x, est.record.draws.number(i)
    if x.shape[1:] != (2,):
        raise InputError(f"x has shape {x.shape}, but a witness is drawn over the plane; use data of shape (n, 2).")
    signs = est.signs(i).reshape(len(x), -1)
    target = check_count("target", target, 0, most=signs.shape[1] - 1)
    spans = np.ptp(x.astype(float), axis=0)
    margins = 0.12 * np.where(spans > 0, spans, spans.max() or np.abs(x).max() or 1)
    across, up = np.linspace(x.min(0) - margins, x.max(0) + margins, GRID).T
    points = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    heights = np.ma.masked_invalid(_outputs(est, i, points).reshape(GRID, GRID, -1)[..., target])

    ax, reach = style.prepared(ax, grid=False, size=(5.0, 4.4)), float(np.abs(heights.filled(0)).max()) or 1.0
    # An even number of levels puts 0 inside the middle band, where a ReLU is flat.
    filled = ax.contourf(across, up, heights, np.linspace(-reach, reach, 22), cmap="PuOr_r", gid="witness")
    filled.set_edgecolor("face")
    bar = ax.figure.colorbar(filled, ax=ax, ticks=style.round_ticks(symmetric=True))
    bar.set_label("witness f(x)" + f", target {target}" * (signs.shape[1] > 1))
    bar.ax.tick_params(labelsize=9)
    size, plus = float(np.clip(3000 / len(x), 6, 42)), signs[:, target] > 0
    ax.scatter(
        x[plus, 0], x[plus, 1], s=size, c="white", marker="^", edgecolors=INK, linewidths=0.8, label="positive sign"
    )
    ax.scatter(
        x[~plus, 0], x[~plus, 1], s=size, c=INK, marker="v", edgecolors="white", linewidths=0.5, label="negative sign"
    )
    ax.set(xlabel="$x_1$", ylabel="$x_2$")
    if 1 / 3 < margins[0] / margins[1] < 3:
        ax.set_aspect("equal")
    found = "the supremum" if est.record.draws.exact[i] else "the best found"
    style.title(ax, f"Draw {i}: correlation {number(est.values[i])}, {found}")
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2, frameon=False, fontsize=8)
    return ax
