"""Tables of the tails of the linear class's supremum, in closed form or simulated. The recursion starts from them."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from radcomp.bounds.sample import Sample
from radcomp.bounds.simulation import CAPPED_AT, Source, mean_limit, stake_for
from radcomp.core.arrays import Array, row_norms

SIMULATED_ENTRIES = 8
"""The entries of a table that are simulated. Beyond the top 2⁻⁷, too few draws fall in the tail."""
MOST_DRAWS, FEWEST_DRAWS, PILOT_SHARE = 16384, 1024, 8
"""The range of the number of simulated draws. A pilot of one more for every PILOT_SHARE picks thresholds and stakes."""
WORK, NARROWEST = 2**32, 64
"""The most multiplications for one sample. Making a sign costs about as much as NARROWEST of them."""
SHARE = 0.1
"""The tables' share of the probability of a miss. It enters through a logarithm, so a little is enough."""
NEGLIGIBLE = 1e-9
SLOPES = np.geomspace(0.02, 2, 33)
"""The grid of l for the sup norm's moment bound, over the best l for equal columns."""
REFINEMENTS = 4
MOST_ROUNDED = 8192
"""Rows are rounded for up to so many signs. Their norm then changes by less than 0.1%."""
WHOLE_FLOATS, FINEST = 2**24, 2.0**-100
"""float32 holds every whole number up to the first, and every such multiple of the second."""


class Tails(NamedTuple):
    """Entry k bounds the root (or plain) mean of the top 2⁻ᵏ of the law of a supremum."""

    whole: Array
    """The table for the supremum over the whole class."""
    half: Array
    """The table for the supremum over some half of the class, which holds 0 and one of f and −f."""

    def least(self, other: "Tails") -> "Tails":
        """The lesser of two pairs of tables, entry by entry. ``other`` may be shorter."""
        pairs = zip(self, other, strict=True)
        return Tails(*(np.concatenate([np.minimum(a[: len(b)], b), a[len(b) :]]) for a, b in pairs))


def one_sided(table: Array) -> Array:
    """From the tails of |ξ| for a symmetric ξ, those of its positive part."""
    return np.concatenate([table[:1] / math.sqrt(2), table[:-1]])


def largest_entry(columns: Array, count: int) -> Array:
    """The least over l of arccosh(2ᵏ Σⱼ exp(l²cⱼ²/2))/l, which bounds the tails of ‖Σ εᵢxᵢ‖_∞. Every l is valid."""
    longest = float(columns.max())
    if not longest:
        return np.zeros(count)
    squares, table = (columns / longest) ** 2, []
    for budget in np.arange(count) * math.log(2):
        slopes = SLOPES * math.sqrt(2 * (budget + math.log(2 * len(squares))))
        for _ in range(REFINEMENTS):
            logs = budget + slopes**2 / 2 + np.log(np.exp(np.outer(slopes**2 / 2, squares - 1)).sum(1))
            values = (logs + np.log1p(np.sqrt(-np.expm1(-2 * logs)))) / slopes
            best = int(values.argmin())
            slopes = np.linspace(slopes[max(best - 1, 0)], slopes[min(best + 1, len(slopes) - 1)], 9)
        table.append(values[best])
    return longest * np.array(table)


def closed_tails(sample: Sample, count: int, *, sup_norm: bool = False) -> Tails:
    """Closed-form tables of root means, and so of plain ones. The half lies on a side of the leading eigenvector."""
    spectrum = sample.spectrum
    whole = spectrum.tail_norms(count, gaussian=sample.gaussian)
    if sup_norm and sample.x is not None:
        whole = np.minimum(whole, largest_entry(sample.column_norms, count))
    if sup_norm or not spectrum.parts:
        return Tails(whole, whole)
    along, across = (part.tail_norms(count, gaussian=sample.gaussian) for part in spectrum.parts)
    return Tails(whole, np.minimum(whole, spectrum.unit * np.hypot(across, one_sided(along))))


@lru_cache(maxsize=4)
def _suprema(source: Source, draws: int, leading: tuple[float, ...] | None) -> tuple[Array, Array]:
    """Each draw's supremum (draws, 1), and those of the half for it and for its negation (draws, 2).

    For the ℓ2 norm, ``leading`` is the unit vector that decides the half. For the sup norm it is None.
    """

    def reduce(sums: Array) -> Array:
        if leading is None:
            sides = np.maximum(np.stack([sums.max(1), -sums.min(1)], 1), 0)
            return (sides + sides.max(1, keepdims=True)) / 2
        lengths = row_norms(sums)
        return np.stack([lengths, np.sqrt(np.maximum(lengths**2 - (sums @ np.array(leading)) ** 2, 0))], 1)

    halves = source.of_fresh_sums(reduce, draws)
    return halves.max(1, keepdims=True), halves


def _limits(values: Array, pilot: int, count: int, level: float) -> Array:
    """Limits on the means of the top 2⁻ᵏ of ``values``, which are in units of their cap. A row is one draw."""
    capped = np.minimum(values, 1).T.copy()
    thresholds = [0.0, *np.quantile(capped[:, :pilot], 1 - 0.5 ** np.arange(1, count))]
    table = np.full(count, np.inf)
    for k, threshold in enumerate(thresholds):
        excess = np.maximum(capped - threshold, 0).mean(0)
        guess, fresh = float(excess[:pilot].mean()), excess[pilot:]
        room = 1 - threshold - guess
        if room > NEGLIGIBLE:
            stake = stake_for(float(excess[:pilot].std()), room, len(fresh), level)
            table[k] = threshold + 2**k * (mean_limit(fresh, guess, room, stake, level) + 0.5**CAPPED_AT)
    return table


def on_a_grid(rows: Array, copies: int) -> Array:
    """The rows in float32, rounded so that every partial sum of them, with any signs, is exact."""
    steps = np.maximum(copies * np.abs(rows).sum(0) / (WHOLE_FLOATS - copies * len(rows)), FINEST)
    steps = np.ldexp(1.0, np.frexp(steps)[1])
    return (np.round(rows / steps) * steps).astype(np.float32)


@lru_cache(maxsize=1)
def _source(sample: Sample, sup_norm: bool) -> tuple[Source, tuple[float, ...] | None, float]:
    """The rows to simulate on, at unit scale; their leading eigenvector; and the norm of what rounding took off."""
    x, scores, simulation = sample.x, sample.spectrum.scores, sample.simulation
    assert x is not None
    assert scores is not None
    assert simulation is not None
    rows, lost = x / sample.spectrum.unit, 0.0
    top = scores @ rows
    if sup_norm:  # turn the columns so that the leading eigenvector is positive
        rows = np.where(top < -NEGLIGIBLE * np.abs(top).max(), -rows, rows)
    if sample.gaussian:  # the root of XᵀX gives the same law from fewer rows
        wider = rows if sup_norm else np.column_stack([rows, scores])
        if len(wider) > wider.shape[1]:
            _, lengths, directions = np.linalg.svd(wider, full_matrices=False)
            rows = (directions.T * lengths @ directions)[:, : rows.shape[1]]
    elif simulation.rounds and sample.n <= MOST_ROUNDED:
        exact, rows = rows, on_a_grid(rows, sample.copies)
        lost = sample.spectrum.unit * sample.l2(np.abs(exact - rows))
    leading = None if sup_norm else tuple(top / np.linalg.norm(top))
    return Source.of(rows, sample.copies, sample.gaussian, simulation.seed), leading, lost


def linear_tails(sample: Sample, count: int, power: int, *, sup_norm: bool = False) -> Tails:
    """The tables' first ``count`` entries: of plain means for a ``power`` of 1, and of root mean squares for 2."""
    if sample.simulation is None or sample.x is None or sample.spectrum.scores is None:
        return closed_tails(sample, count, sup_norm=sup_norm)
    closed = closed_tails(sample, max(count, CAPPED_AT + 1), sup_norm=sup_norm)
    cap, closed = float(closed.whole[CAPPED_AT]), Tails(*(table[:count] for table in closed))
    draws = min(MOST_DRAWS, WORK // (sample.n * max(sample.x.shape[1], NARROWEST)))
    if draws < FEWEST_DRAWS or not cap:
        return closed
    source, leading, lost = _source(sample, sup_norm)
    pilot, entries = draws // PILOT_SHARE, min(count, SIMULATED_ENTRIES)
    level, cap = math.log(2 * entries / sample.simulation.take(SHARE)), cap + 2 ** (CAPPED_AT / 2) * lost
    scaled = [(values * (sample.spectrum.unit / cap)) ** power for values in _suprema(source, pilot + draws, leading)]
    tables = (cap * _limits(values, pilot, entries, level) ** (1 / power) for values in scaled)
    return closed.least(Tails(*(table + 2 ** (np.arange(entries) / 2) * lost for table in tables)))
