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

    def simulating(self, simulation: Simulation) -> "Sample":
        """This sample with a simulation. What is known of the rows already is not worked out again."""
        sample = replace(self, simulation=simulation)
        vars(sample).update({name: known for name, known in vars(self).items() if name in ("norms", "spectrum")})
        return sample

    @property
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


@dataclass(frozen=True, eq=False)
class Tokens:
    """What the bounds on attention need to know of sequences, in units in which the longest token has length 1."""

    sample: Sample
    mask: Array | None = None

    @cached_property
    def unit(self) -> float:
        return float(self.sample.norms.max()) or 1.0

    @cached_property
    def longest(self) -> Array:
        """ρᵢ."""
        return self.sample.norms / self.unit

    @cached_property
    def real(self) -> Array:
        """(n, T): false for padding, which the class has replaced by the mean of the real tokens."""
        assert self.sample.x is not None
        return np.ones(self.sample.x.shape[:2], bool) if self.mask is None else self.mask

    @cached_property
    def means(self) -> Sample:
        """The sample of the mean tokens x̄ᵢ."""
        x = self.sample.x
        return replace(self.sample, radius=float(self.longest.max()), x=None if x is None else x.mean(1) / self.unit)

    @cached_property
    def offsets(self) -> Array:
        """(n, T, d): each token less its example's mean."""
        assert self.sample.x is not None
        assert self.means.x is not None
        offsets = self.sample.x / self.unit
        offsets -= self.means.x[:, None]
        offsets[~self.real] = 0
        return offsets

    @cached_property
    def spread(self) -> Array:
        """rᵢ, the largest distance of a token from its example's mean."""
        return 2 * self.longest if self.sample.x is None else row_norms(self.offsets).max(1)

    @cached_property
    def enclosing(self) -> Array:
        """The radius of some ball that holds an example's tokens."""
        return np.minimum(self.spread, self.longest)
