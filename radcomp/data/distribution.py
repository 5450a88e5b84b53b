"""A distribution of rows, which stands in place of the data for the complexity's mean over samples."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from radcomp.core import sizes
from radcomp.core.arrays import Array, row_norms
from radcomp.core.errors import InputError, check_count, check_real

ROUNDING = 1e-12
"""A row may be longer than the radius by this share, as one that was normalised can be. Limits allow for it."""


def not_stored(rng: np.random.Generator, n: int) -> Any:
    """Stands for the ``sample`` of a distribution that was read from a file."""
    raise InputError("a result file holds only the first of its samples; pass the rc.Distribution too, as data=.")


@dataclass(frozen=True, eq=False)
class Distribution:
    """Independent rows from one law. Given in place of the data, it makes each draw take a sample of its own.

    The estimate and both limits are then of the *expected* complexity, E sup (1/n) Σ εᵢf(xᵢ) over the signs and the
    rows, which is the quantity in most theorems.

    Args:
        sample: ``sample(rng, n)`` returns n independent rows. It must take all its randomness from ``rng``, a NumPy
            ``Generator``, so that the seed decides each sample.
        n: The number of rows in a sample.
        radius: The largest Euclidean norm that a row, or a token, can ever have. It is checked on every row that is
            drawn. The bounds need it, and so does ``upper`` unless the class bounds its outputs itself.

    Example:
        >>> coins = rc.Distribution(lambda rng, n: rng.choice([-1.0, 1.0], (n, 1)), n=100, radius=1.0)
        >>> est = rc.estimate(rc.Linear(), coins)
        >>> est.lower < 0.0796 < est.upper
        True
    """

    sample: Callable[[np.random.Generator, int], Any]
    n: int
    radius: float | None = None

    def __post_init__(self) -> None:
        if not callable(self.sample):
            raise InputError(f"sample is a {type(self.sample).__name__}; give a function sample(rng, n) of rows.")
        object.__setattr__(self, "n", check_count("n", self.n, most=sizes.SIGNS))
        if self.radius is not None:
            object.__setattr__(self, "radius", check_real("radius", self.radius, most=1e100))

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise InputError(
            "this needs rows of data, and not a Distribution, which only estimate, sweep and upper_bounds take; draw "
            "some, as in distribution.sample(np.random.default_rng(0), n)."
        )

    @property
    def _reach(self) -> float:
        """No row that passes the check is longer."""
        return np.inf if self.radius is None else self.radius * (1 + ROUNDING)

    def _drawn(self, seed: int, number: int) -> Any:
        """The rows of one draw, as ``sample`` gives them."""
        return self.sample(np.random.default_rng([number, seed]), self.n)

    def _checked(self, x: Array, number: int) -> Array:
        """``x``, if these rows of a draw can come from this distribution."""
        if x.shape[0] != self.n:
            raise InputError(f"sample(rng, {self.n}) returned {x.shape[0]} rows; make it return n of them.")
        if self.radius is None:
            return x
        if x.dtype.names:
            raise InputError("radius is the norm of a row, but the sample has several fields; drop radius.")
        if (longest := row_norms(x if x.ndim > 1 else x[:, None]).max()) > self._reach:
            raise InputError(
                f"the sample of draw {number} has a row of norm {longest:.13g}, above radius={self.radius:g}; give a "
                "radius that holds for the whole distribution, or none if it is unbounded."
            )
        return x
