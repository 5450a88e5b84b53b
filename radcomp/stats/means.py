"""Limits on the true mean of scores in [0, 1]: Clopper-Pearson's, that from a KL divergence, and joint ones.

The theorems that the docstrings name are proved in docs/proofs/mean-limits.md.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import betainc, betaincinv, rel_entr

from radcomp.core.arrays import Array
from radcomp.stats.intervals import bisected

KL_BISECTIONS = 40
WIDENING = 0.05
"""The binomial limits use Bonferroni's level to the power 1 + WIDENING, which makes them about that much wider."""
SUMS, BERNSTEIN, EACH_SIDE, EACH_INPUT = 0.1, 0.15, 0.27, 0.07
"""Shares of the δ that WIDENING saves: two union bounds; then the simulated bound's two sides and three inputs."""
BISECTIONS = 45
Complexity = Callable[[float], float]
"""From a δ to an upper limit on the Rademacher complexity of the columns on this sample."""


def lower_limits(counts: Array, n: int, level: float) -> Array:
    """Exact binomial limits on probabilities. Each is too high with probability at most ``level``."""
    return np.where(counts > 0, betaincinv(np.maximum(counts, 1), n - counts + 1, level), 0.0)


def upper_limits(counts: Array, n: int, level: float) -> Array:
    """Each is too low with probability at most ``level``."""
    return 1 - lower_limits(n - counts, n, level)


def kl_inverse(p: Any, budget: Any) -> Array:
    """The largest p′ with kl(p‖p′) ≤ ``budget``, rounded up."""
    return bisected(lambda q: ~(rel_entr(p, q) + rel_entr(1 - p, 1 - q) > budget), p, 1.0, KL_BISECTIONS)[1]


def _tail(k: Array, n: int, p: Array) -> Array:
    """P(T ≥ k) for whole numbers k, where T is binomial with n trials and probability p."""
    return np.where((k > 0) & (k <= n), betainc(np.maximum(k, 1), np.maximum(n - k + 1, 1), p), k <= 0)


def _excess(sums: Array, n: int, p: Array) -> Array:
    """E max(T − s, 0) for each s in ``sums``, where T is binomial with n trials and probability p."""
    whole = np.floor(sums)
    return np.maximum(n * p * _tail(whole, n - 1, p) - sums * _tail(whole + 1, n, p), 0)


def binomial_limits(ones: Array, sums: Array, n: int, level: float, sum_level: float) -> Array:
    """Lower limits on the means of columns of n scores, each too high with probability ≤ ``level + sum_level``.

    This is Theorem M1: the Clopper-Pearson limit from the number of ``ones``, or one from the column's sum if higher.
    """
    limits = np.nan_to_num(lower_limits(ones, n, level))  # SciPy can fail at a tiny level, and 0 is always a limit
    is_fractional = sums > ones  # elsewhere the sum cannot improve on the count
    sums = sums[is_fractional]

    def is_rejected(p: Array) -> Array:
        discounted = sums - np.minimum(_excess(sums, n, p), sum_level * n) / sum_level
        return _tail(np.ceil(discounted), n, p) <= level

    limits[is_fractional], _ = bisected(is_rejected, limits[is_fractional], sums / n, BISECTIONS)
    return limits


def bernstein_distances(deviations: Array, n: int, level: float) -> Array | float:
    """Theorem M2, Maurer and Pontil's (2009): a mean is off by more on a given side with probability ≤ ``level``."""
    log = math.log(2 / level)
    return deviations * math.sqrt(2 * log / n) + 7 * log / (3 * (n - 1)) if n > 1 else math.inf


def simulated_distance(complexity: Complexity, deviations: Array, n: int, delta: float) -> float:
    """Theorem M3: one distance for all columns, by McDiarmid's or Bousquet's inequality around twice the complexity."""
    paid, level = -math.log(EACH_INPUT * delta), -math.log(EACH_SIDE * delta)
    on_sample = 2 * n * complexity(EACH_INPUT * delta)
    expected = (on_sample + paid + math.sqrt(paid**2 + 2 * paid * on_sample)) / n  # twice the expected complexity
    variance = (float(deviations.max()) + math.sqrt(2 * paid / max(n - 1, 1))) ** 2
    bousquet = math.sqrt(2 * level * (variance + 2 * expected) / n) + level / (3 * n)
    return expected + min(math.sqrt(level / (2 * n)), bousquet)


def distances(values: Array, complexity: Complexity, delta: float) -> tuple[Array, float]:
    """The union bound's distances below and above each mean, of shape (2, m), and the simulated bound's one distance.

    All of them hold together with probability 1 − ``delta``, by Theorem M4.
    """
    n, m = values.shape
    bonferroni = delta / (2 * m)
    level = bonferroni ** (1 + WIDENING)
    saved = bonferroni - level
    ones, sums = np.stack([(values == 1).sum(0), (values == 0).sum(0)]), values.sum(0)
    sums = np.stack([sums, n - sums])  # an upper limit for x is a lower limit for 1 − x
    binomial = sums / n - binomial_limits(ones, sums, n, level, SUMS * saved)
    deviations = values.std(0, ddof=1) if n > 1 else np.ones(m)
    union = np.minimum(binomial, bernstein_distances(deviations, n, BERNSTEIN * saved))
    return union, simulated_distance(complexity, deviations, n, 2 * m * saved)
