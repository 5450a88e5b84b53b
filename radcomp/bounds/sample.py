"""What bounds need to know of the data. Without data, each quantity takes its worst value for n and R."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from radcomp.bounds.simulation import Simulation
from radcomp.bounds.spectrum import Spectrum
from radcomp.core.arrays import Array, l2_norm, row_norms


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of ``x``, each taken ``copies`` times; with no ``x``, that many unknown rows of norm ≤ ``radius``."""

    radius: float
    x: Array | None = None
    copies: int = 1
    gaussian: bool = False
    simulation: Simulation | None = None
    """With one, rules may use random numbers, and what they give is a confidence limit and no longer proved."""

    @property
    def n(self) -> int:
        return self.copies * (1 if self.x is None else len(self.x))

    def repeated(self, times: int) -> "Sample":
        return replace(self, copies=self.copies * times)

    @cached_property
    def with_ones(self) -> "Sample":
        """The rows (1, xᵢ)."""
        x = None if self.x is None else np.insert(self.x, 0, 1, axis=1)
        return replace(self, radius=math.hypot(self.radius, 1), x=x)

    @cached_property
    def norms(self) -> Array:
        """For each distinct example, the norm of its row or of its longest token."""
        return np.array([self.radius]) if self.x is None else row_norms(self.x).reshape(len(self.x), -1).max(1)

    @cached_property
    def sup_norms(self) -> Array:
        """For each distinct row, the size of its largest entry."""
        return self.norms if self.x is None else np.maximum(self.x.max(1), -self.x.min(1))

    @cached_property
    def column_norms(self) -> Array:
        assert self.x is not None
        return math.sqrt(self.copies) * row_norms(self.x.T)

    @cached_property
    def spectrum(self) -> Spectrum:
        return (Spectrum.parallel(self.radius) if self.x is None else Spectrum.of(self.x)).repeated(float(self.copies))

    def l2(self, values: Array) -> float:
        """The ℓ2 norm over all n examples of a non-negative quantity that is given for each distinct one."""
        return math.sqrt(self.copies) * l2_norm(values)
