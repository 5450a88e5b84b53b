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
def _suprema(source: Source, draws: int, sup_norm: bool) -> tuple[Array, Array]:
    """Each draw's supremum (draws, 1), and those of the half for it and for its negation (draws, 2).

    For the ℓ2 norm, the last column of the rows holds their scores.
    """
    parts = []
    for sums in source.fresh_sums(draws):
        if sup_norm:
            sides = np.maximum(np.stack([sums.max(1), -sums.min(1)], 1), 0)
            parts.append((sides + sides.max(1, keepdims=True)) / 2)
        else:
            lengths = row_norms(sums[:, :-1])
            parts.append(np.stack([lengths, np.sqrt(np.maximum(lengths**2 - sums[:, -1] ** 2, 0))], 1))
    halves = np.concatenate(parts)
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


@lru_cache(maxsize=1)
def _source(sample: Sample, sup_norm: bool) -> Source:
    """The rows to simulate on, at unit scale. Under Gaussian noise, the root of XᵀX gives the same law from fewer."""
    x, scores = sample.x, sample.spectrum.scores
    assert x is not None
    assert scores is not None
    assert sample.simulation is not None
    rows = x / sample.spectrum.unit
    if sup_norm:  # turn the columns so that the leading eigenvector is positive
        top = scores @ rows
        rows = np.where(top < -NEGLIGIBLE * np.abs(top).max(), -rows, rows)
    else:
        rows = np.column_stack([rows, scores])
    if sample.gaussian and len(rows) > rows.shape[1]:
        _, lengths, directions = np.linalg.svd(rows, full_matrices=False)
        rows = directions.T * lengths @ directions
    return Source.of(rows, sample.copies, sample.gaussian, sample.simulation.seed)


def linear_tails(sample: Sample, count: int, power: int, *, sup_norm: bool = False) -> Tails:
    """The tables' first ``count`` entries: of plain means for a ``power`` of 1, and of root mean squares for 2."""
    if sample.simulation is None or sample.x is None or sample.spectrum.scores is None:
        return closed_tails(sample, count, sup_norm=sup_norm)
    closed = closed_tails(sample, max(count, CAPPED_AT + 1), sup_norm=sup_norm)
    cap, closed = float(closed.whole[CAPPED_AT]), Tails(*(table[:count] for table in closed))
    draws = min(MOST_DRAWS, WORK // (sample.n * max(sample.x.shape[1], NARROWEST)))
    if draws < FEWEST_DRAWS or not cap:
        return closed
    source = _source(sample, sup_norm)
    pilot, entries = draws // PILOT_SHARE, min(count, SIMULATED_ENTRIES)
    level = math.log(2 * entries / sample.simulation.take(SHARE))
    scaled = [(values * (sample.spectrum.unit / cap)) ** power for values in _suprema(source, pilot + draws, sup_norm)]
    return closed.least(Tails(*(cap * _limits(values, pilot, entries, level) ** (1 / power) for values in scaled)))
