"""The columns that paired tests cannot rule out as the best, for scores in [0, 1].

The theorems that the docstrings name are proved in docs/proofs/mean-limits.md.
"""

import math

import numpy as np
from scipy.special import betainc

from radcomp.core.arrays import Array

SIGN_TEST, BETTING = 0.8, 0.2
"""The shares of each comparison's level that the sign test and the betting test get."""
MOST_RIVALS = 256
"""A column is compared with this many of the highest means, so that time grows linearly with the columns."""
RIVALS_TESTED = 8
"""The p-values are computed only for the rivals with the highest paired z-scores against a column."""
COLUMNS_AT_ONCE = 512
HIGHEST_ODDS = 16


def sign_test(wins: Array, losses: Array) -> Array:
    """Theorem M5: the one-sided p-value of the exact sign test, which on 0/1 scores is McNemar's."""
    return np.where(wins > 0, betainc(np.maximum(wins, 1), losses + 1, 0.5), 1.0)


def betting_test(gains: Array, squares: Array, n: int) -> Array:
    """Theorem M6: a p-value against a mean of at most 0, from the sum and the sum of squares of n numbers ≥ −1.

    The best stake λ has the odds λ/(1 − λ) = gains/squares. The odds tried are halved down to 1/√n.
    """
    odds = HIGHEST_ODDS / 2.0 ** np.arange(1 + math.floor(math.log2(HIGHEST_ODDS * math.sqrt(n))))
    log_wealth = np.full(gains.shape, -np.inf)
    for stake in odds / (1 + odds):
        log_wealth = np.logaddexp(log_wealth, stake * gains + (stake + math.log1p(-stake)) * squares)
    return np.exp(np.minimum(math.log(len(odds)) - log_wealth, 0))


def contenders(values: Array, delta: float) -> Array:
    """Theorem M7: whether no rival beats each column. A best column is False with probability at most ``delta``."""
    n, m = values.shape
    level = delta / max(m - 1, 1)
    sums, squares = values.sum(0), np.einsum("ij,ij->j", values, values)
    leaders = np.argsort(-sums, kind="stable")[:MOST_RIVALS]
    rivals, tested = values[:, leaders], min(RIVALS_TESTED, m)
    perfect = np.floor(rivals)
    ones = perfect.sum(0)
    stands = np.ones(m, bool)
    for start in range(0, m, COLUMNS_AT_ONCE):
        columns = slice(start, start + COLUMNS_AT_ONCE)
        block = values[:, columns].T
        gains = sums[leaders] - sums[columns, None]  # a row for each column, and a column for each rival
        squared_gaps = np.maximum(squares[leaders] + squares[columns, None] - 2 * block @ rivals, 0)
        wins = (block == 0) @ perfect  # rows where the rival has 1 and the column 0
        losses = np.count_nonzero(block, axis=1)[:, None] - ones + wins  # the rival is below 1 and the column above 0
        z = gains / np.sqrt(np.maximum(squared_gaps, np.finfo(float).tiny))
        pairs = np.arange(len(block))[:, None], np.argpartition(z, -tested)[:, -tested:]
        is_beaten = sign_test(wins[pairs], losses[pairs]) <= SIGN_TEST * level
        is_beaten |= betting_test(gains[pairs], squared_gaps[pairs], n) <= BETTING * level
        stands[columns] = ~(is_beaten & (gains[pairs] > 0)).any(1)
    return stands
