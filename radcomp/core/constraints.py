"""Constraints on the parameters of a ``Model``: a norm ball around 0, or around given weights.

Every constraint takes ``centre``: True for the model's own ``params`` (a bound on the distance from
initialisation), or an array of the parameter's shape.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any

from radcomp.core.balls import Ball, Lp, Operator, SumOfLengths
from radcomp.core.errors import InputError, check_count, check_real

MOST_AXES = 32


@dataclass(frozen=True, eq=False)
class Constraint(ABC):
    """A ball of ``radius`` around ``centre``, in the norm that a subclass names."""

    radius: float = 1.0
    _: KW_ONLY
    centre: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "radius", check_real("radius", self.radius))
        check_count("axis", getattr(self, "axis", 0), -MOST_AXES)
        p = getattr(self, "p", 2)
        if p not in (1, 2, math.inf):
            raise InputError(f"p is {p!r}; choose 1, 2 or math.inf.")

    @abstractmethod
    def ball(self) -> Ball:
        """The unit ball of the norm."""


class Frobenius(Constraint):
    """The ℓ2 norm of all entries is at most ``radius``.

    Args:
        radius: The bound on the norm.
        centre: The ball's centre: 0 by default, True for the model's own ``params``, or an array.

    Example:
        Linear functions whose weights stay within 0.5 of (1, 1, 1):

        >>> model = rc.Model(lambda w, x: x @ w, np.ones(3), {"*": rc.Frobenius(0.5, centre=True)})
    """

    def ball(self) -> Ball:
        return Lp(2)


class L1(Constraint):
    """The sum of the absolute entries is at most ``radius``.

    Args:
        radius: The bound on the sum.
        centre: The ball's centre: 0 by default, True for the model's own ``params``, or an array.
    """

    def ball(self) -> Ball:
        return Lp(1)


class LInf(Constraint):
    """Every entry is at most ``radius`` in size.

    Args:
        radius: The bound on each entry.
        centre: The ball's centre: 0 by default, True for the model's own ``params``, or an array.
    """

    def ball(self) -> Ball:
        return Lp(math.inf)


@dataclass(frozen=True, eq=False)
class Spectral(Constraint):
    """The largest singular value is at most ``radius``.

    An array of more than two axes is flattened to a matrix of ``axis`` against all the others. For a convolution
    that is the norm of its kernel, not of the convolution as an operator.

    Args:
        radius: The bound on the largest singular value.
        centre: The ball's centre: 0 by default, True for the model's own ``params``, or an array.
        axis: The axis that is kept when the array is flattened to a matrix.
    """

    _: KW_ONLY
    axis: int = -1

    def ball(self) -> Ball:
        return Operator(self.axis)


@dataclass(frozen=True, eq=False)
class Rows(Constraint):
    """The ℓp norm along ``axis`` is at most ``radius`` everywhere: by default, that of each row of a matrix.

    Args:
        radius: The bound on each norm.
        centre: The ball's centre: 0 by default, True for the model's own ``params``, or an array.
        p: 1, 2 or ``math.inf``.
        axis: The axis along which each norm is taken.
    """

    _: KW_ONLY
    p: float = 2
    axis: int = -1

    def ball(self) -> Ball:
        return Lp(self.p, self.axis)


@dataclass(frozen=True, eq=False)
class Columns(Rows):
    """The ℓp norm of each column of a matrix is at most ``radius``: ``Rows`` along axis 0.

    Args:
        radius: The bound on each norm.
        centre: The ball's centre: 0 by default, True for the model's own ``params``, or an array.
        p: 1, 2 or ``math.inf``.
        axis: The axis along which each norm is taken.
    """

    _: KW_ONLY
    axis: int = 0


@dataclass(frozen=True, eq=False)
class L21(Constraint):
    """The ℓ2 norms along ``axis`` sum to at most ``radius``. Conventions differ, so the axis must be given.

    Args:
        radius: The bound on the sum.
        centre: The ball's centre: 0 by default, True for the model's own ``params``, or an array.
        axis: The axis along which each ℓ2 norm is taken: for a matrix, 1 sums over rows, and 0 over columns.
    """

    _: KW_ONLY
    axis: int

    def ball(self) -> Ball:
        return SumOfLengths(self.axis)


@dataclass(frozen=True, eq=False)
class Fixed(Frobenius):
    """The parameter does not move.

    Args:
        centre: Its value: True for the one in the model's ``params``, or an array.
    """

    def __init__(self, *, centre: Any = True) -> None:
        super().__init__(0.0, centre=centre)
