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


@dataclass(frozen=True, eq=False)
class Constraint(ABC):
    radius: float = 1.0
    _: KW_ONLY
    centre: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "radius", check_real("radius", self.radius))
        check_count("axis", getattr(self, "axis", 0), -32)
        if getattr(self, "p", 2) not in (1, 2, math.inf):
            raise InputError(f"p is {vars(self)['p']!r}; choose 1, 2 or math.inf.")

    @abstractmethod
    def ball(self) -> Ball: ...


class Frobenius(Constraint):
    """The ℓ2 norm of all entries is at most ``radius``."""

    def ball(self) -> Ball:
        return Lp(2)


class L1(Constraint):
    """The sum of the absolute entries is at most ``radius``."""

    def ball(self) -> Ball:
        return Lp(1)


class LInf(Constraint):
    """Every entry is at most ``radius`` in size."""

    def ball(self) -> Ball:
        return Lp(math.inf)


@dataclass(frozen=True, eq=False)
class Spectral(Constraint):
    """The largest singular value is at most ``radius``.

    An array of more than two axes is flattened to a matrix of ``axis`` against all the others. For a convolution
    that is the norm of its kernel, not of the convolution as an operator.
    """

    _: KW_ONLY
    axis: int = -1

    def ball(self) -> Ball:
        return Operator(self.axis)


@dataclass(frozen=True, eq=False)
class Rows(Constraint):
    """The ℓp norm along ``axis`` is at most ``radius`` everywhere: by default, that of each row of a matrix."""

    _: KW_ONLY
    p: float = 2
    axis: int = -1

    def ball(self) -> Ball:
        return Lp(self.p, self.axis)


@dataclass(frozen=True, eq=False)
class Columns(Rows):
    """The same along axis 0: the norm of each column of a matrix."""

    _: KW_ONLY
    axis: int = 0


@dataclass(frozen=True, eq=False)
class L21(Constraint):
    """The ℓ2 norms along ``axis`` sum to at most ``radius``. Conventions differ, so the axis must be given."""

    _: KW_ONLY
    axis: int

    def ball(self) -> Ball:
        return SumOfLengths(self.axis)


@dataclass(frozen=True, eq=False)
class Fixed(Frobenius):
    """The parameter keeps its value in ``params``, or the value ``centre``."""

    def __init__(self, *, centre: Any = True) -> None:
        super().__init__(0.0, centre=centre)
