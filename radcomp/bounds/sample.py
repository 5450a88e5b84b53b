"""What bounds need to know of the data. Without data, each quantity takes its worst value for n and R."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from radcomp.core.arrays import SMALLEST_SAFE, Array, l2_norm, row_norms

DIRECT = 1024
"""Up to this many rows the Gram matrix is formed, which gives its off-diagonal part with no cancellation."""
LARGEST_GRAM = 8192
"""Past this size in both n and d, eigenvalues cost too much."""
ROUNDED_UP = 1 + 1e-10
"""Covers the cancellation when the diagonal's part is subtracted from the whole."""


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Moments of ‖Σ εᵢxᵢ‖², in units in which the longest row has length 1."""

    unit: float
    eigenvalues: Array
    """Of XᵀX. Their sum is Q²."""
    diagonal: float
    """Σᵢ Kᵢᵢ² for the Gram matrix K."""
    off_diagonal: float
    """Σ Kᵢⱼ² over i ≠ j, never rounded down."""

    @classmethod
    def of(cls, x: Array) -> "Spectrum":
        n, d = x.shape
        norms = row_norms(x)
        unit = float(norms.max()) or 1.0
        total = float(((norms / unit) ** 2).sum())
        diagonal = float(((norms / unit) ** 4).sum())
        if min(n, d) > LARGEST_GRAM:  # as if all rows were parallel, which is the worst case
            return cls(unit, np.array([total]), diagonal, total**2)
        if unit < SMALLEST_SAFE:
            return replace(cls.of(x / unit), unit=unit)
        small = (x @ x.T if n <= d else x.T @ x) / unit**2
        if n <= max(DIRECT, d):
            gram = small if n <= d else x @ x.T / unit**2
            off_diagonal = float(((gram - np.diag(gram.diagonal())) ** 2).sum())
        else:
            off_diagonal = float((small**2).sum()) * ROUNDED_UP - diagonal
        return cls(unit, np.maximum(np.linalg.eigvalsh(small), 0), diagonal, off_diagonal)

    def repeated(self, times: float) -> "Spectrum":
        off_diagonal = times**2 * self.off_diagonal + times * (times - 1) * self.diagonal
        return Spectrum(self.unit, times * self.eigenvalues, times * self.diagonal, off_diagonal)


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of ``x``, each taken ``copies`` times; with no ``x``, that many unknown rows of norm ≤ ``radius``."""

    radius: float
    x: Array | None = None
    copies: int = 1
    gaussian: bool = False

    @property
    def n(self) -> int:
        return self.copies * (1 if self.x is None else len(self.x))

    def repeated(self, times: int) -> "Sample":
        return replace(self, copies=self.copies * times)

    @cached_property
    def norms(self) -> Array:
        """For each distinct example, the norm of its row or of its longest token."""
        return np.array([self.radius]) if self.x is None else row_norms(self.x).reshape(len(self.x), -1).max(1)

    @cached_property
    def spectrum(self) -> Spectrum:
        return Spectrum.of(np.array([[self.radius]]) if self.x is None else self.x).repeated(float(self.copies))

    def l2(self, values: Array) -> float:
        """The ℓ2 norm over all n examples of a non-negative quantity that is given for each distinct one."""
        return math.sqrt(self.copies) * l2_norm(values)
