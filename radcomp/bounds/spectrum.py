"""What the Gram matrix says about the tails of ‖Σ εᵢxᵢ‖."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from radcomp.core.arrays import EPSILON, SMALLEST_SAFE, Array, row_norms

DIRECT = 1024
"""Up to this many rows the Gram matrix is formed if its off-diagonal part is small, to avoid cancellation."""
LARGEST_GRAM = 8192
"""Past this size in both n and d, eigenvalues cost too much."""
ROUNDED_UP = 1 + 1e-10
"""Covers the cancellation when the diagonal's part is subtracted from the whole."""
TIED = 1e-12
"""Eigenvalues within this share of the largest count as equal to it."""
BISECTIONS = 36
USUAL_ENTRIES = 24
"""So many entries of a table are worked out once, for all the bounds that ask."""
BELOW_POLE = 1 - 1e-12
"""The largest 2lλ that is tried, as the logarithm has a pole at 1."""

FIRST_POINT, POINT_RATIO = 1e-3, 1.1
"""The grid of t on which a Laplace transform is bounded begins here, over Q², and grows by this factor."""
LAST_POINT = math.pi**2 / 16
"""Up to this t, over the longest row's square, the longest rows are the likeliest to leave the cosine's first arch."""
GAUSSIAN_REACH = 1e4
"""For normal noise the grid ends here, over Q², which loses at most 10⁻⁴ of the mean."""
CLOSE = 0.005
"""A closed form for the mean is used if it seems to lose at most this share."""


def _chernoff(eigenvalues: Array, budgets: Array) -> Array:
    """The least over l of (budget − ½ Σ ln(1 − 2lλ)) / l. Every l is valid, so a coarse minimum is safe."""
    largest = float(eigenvalues.max())
    shares = eigenvalues / largest
    low, high = np.zeros(len(budgets)), np.full(len(budgets), BELOW_POLE)
    for _ in range(BISECTIONS):
        t = (low + high) / 2  # 2·l·largest
        products = t[:, None] * shares
        totals = budgets - np.log1p(-products).sum(1) / 2
        is_below = (products / (1 - products)).sum(1) / 2 < totals
        low, high = np.where(is_below, t, low), np.where(is_below, high, t)
    return 2 * largest * totals / t


def _leading(eigenvalues: Array, eigenvectors: Array) -> Array:
    """A leading eigenvector that, among ties, does not depend on the basis that LAPACK happens to give."""
    tied = eigenvectors[:, eigenvalues >= (1 - TIED) * eigenvalues[-1]]
    vector = tied @ (np.cos(np.arange(1.0, len(tied) + 1) ** 2) @ tied)
    return vector / np.linalg.norm(vector) if vector.any() else eigenvectors[:, -1]


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Moments of ‖Σ εᵢxᵢ‖², in units in which the longest row has length 1."""

    unit: float
    eigenvalues: Array
    """Of XᵀX, rising. Their sum is Q²."""
    diagonal: float
    """Σᵢ Kᵢᵢ² for the Gram matrix K."""
    off_diagonal: float
    """Σ Kᵢⱼ² over i ≠ j, never rounded down."""
    scores: Array | None = None
    """Each row's coordinate along the leading eigenvector, if that is known."""
    parts: tuple["Spectrum", ...] = ()
    """With ``scores``, the spectra of the rows along that vector and across it."""
    rounding: float = 0.0
    """The share of Q² by which an eigenvalue may be off."""

    @classmethod
    def parallel(cls, radius: float) -> "Spectrum":
        """One row of unknown direction. Repeated, it is the worst case for any rows that are no longer."""
        size = float(radius > 0)
        return cls(radius or 1.0, np.array([size]), size, 0.0)

    @classmethod
    def of(cls, x: Array) -> "Spectrum":
        n, d = x.shape
        norms = row_norms(x)
        unit = float(norms.max()) or 1.0
        squares = (norms / unit) ** 2
        diagonal = float((squares**2).sum())
        if min(n, d) > LARGEST_GRAM:  # as if all rows were parallel, which is the worst case
            return cls(unit, np.array([squares.sum()]), diagonal, float(squares.sum()) ** 2)
        if unit < SMALLEST_SAFE:
            return replace(cls.of(x / unit), unit=unit)
        small = (x @ x.T if n <= d else x.T @ x) / unit**2
        off_diagonal = float((small**2).sum()) * ROUNDED_UP - diagonal
        if n <= d or (n <= DIRECT and off_diagonal < diagonal):
            gram = small if n <= d else x @ x.T / unit**2
            off_diagonal = float(((gram - np.diag(gram.diagonal())) ** 2).sum())
        eigenvalues, eigenvectors = np.linalg.eigh(small)
        eigenvalues = np.maximum(eigenvalues, 0)
        top = _leading(eigenvalues, eigenvectors)
        scores = math.sqrt(eigenvalues[-1]) * top if n <= d else x @ top / unit

        def part(own: Array, squares: Array) -> Spectrum:
            diagonal = float((squares**2).sum())
            rest = max(float((own**2).sum()) - diagonal, 0.0)
            return cls(1.0, own, diagonal, rest + TIED * float(eigenvalues[-1]) ** 2)

        parts = part(eigenvalues[-1:], scores**2), part(eigenvalues[:-1], np.maximum(squares - scores**2, 0))
        return cls(unit, eigenvalues, diagonal, off_diagonal, scores, parts, 4 * max(n, d) * EPSILON)

    def repeated(self, times: float) -> "Spectrum":
        return replace(
            self,
            eigenvalues=times * self.eigenvalues,
            diagonal=times * self.diagonal,
            off_diagonal=times**2 * self.off_diagonal + times * (times - 1) * self.diagonal,
            parts=tuple(part.repeated(times) for part in self.parts),
        )

    @cached_property
    def _first_squares(self) -> Array:
        return _chernoff(self.eigenvalues, np.arange(USUAL_ENTRIES) * math.log(2))

    def tail_norms(self, count: int, *, gaussian: bool) -> Array:
        """eₖ for k < ``count``: a bound on the root mean square of the top 2⁻ᵏ of the law of ‖Σ εᵢxᵢ‖."""
        mean, k = float(self.eigenvalues.sum()), np.arange(count)
        if not mean:
            return np.zeros(count)
        variance = 2 * (self.off_diagonal + (self.diagonal if gaussian else 0))  # the square of a sign does not vary
        with np.errstate(over="ignore", invalid="ignore"):
            by_moments = np.fmin(2.0**k * mean, mean + np.sqrt(variance * (2.0**k - 1)))
        squares = self._first_squares if count <= USUAL_ENTRIES else _chernoff(self.eigenvalues, k * math.log(2))
        return self.unit * np.sqrt(np.fmin(by_moments, squares[:count]))

    def _mean_from_laplace(self, last: float, *, gaussian: bool) -> float:
        """A lower bound on E‖Σ εᵢxᵢ‖, from upper bounds on E exp(−t‖Σ εᵢxᵢ‖²) for t up to ``last``."""
        total = float(self.eigenvalues.sum())
        t = np.exp(np.arange(math.log(FIRST_POINT / total), math.log(last), math.log(POINT_RATIO)))
        eigenvalues = np.maximum(self.eigenvalues - self.rounding * total, 0)
        gains = -np.expm1(-np.log1p(2 * np.outer(t, eigenvalues)).sum(1) / 2)
        if not gaussian:
            gains -= total * ROUNDED_UP * np.exp(-LAST_POINT / t)
        gains, roots = np.maximum.accumulate(np.r_[0, gains]), np.sqrt(np.r_[0, t])
        return 2 / math.sqrt(math.pi) * float((np.diff(gains) / (roots[1:] + roots[:-1])).sum()) / ROUNDED_UP

    def close_mean(self) -> float | None:
        """A lower bound on E‖Σ εᵢxᵢ‖, if it is within CLOSE of the mean under normal noise, as it is for many rows."""
        if self.scores is None or not (total := float(self.eigenvalues.sum())):
            return None
        mean = self._mean_from_laplace(LAST_POINT, gaussian=False)
        is_close = mean >= (1 - CLOSE) * self._mean_from_laplace(GAUSSIAN_REACH / total, gaussian=True)
        return self.unit * mean if is_close and self.diagonal <= 4 * CLOSE * total**2 else None
