"""What the bounds on attention need to know of sequences, in units in which the longest token has length 1."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from radcomp.bounds.sample import Sample
from radcomp.core.arrays import Array, row_norms


@dataclass(frozen=True, eq=False)
class Tokens:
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
