"""Unit balls of norms, for NumPy and JAX arrays alike.

In every method, the last ``rank`` axes of the array form one constrained parameter and any others are a batch.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from radcomp.arrays import Array, namespace


def divide(a: Array, size: Array) -> Array:
    """``a / size``, or 0 where both are 0."""
    return a / namespace(size).where(size > 0, size, 1)


def length(a: Array, axes: tuple[int, ...]) -> Array:
    return namespace(a).sqrt((a * a).sum(axes, keepdims=True))


@dataclass(frozen=True)
class Ball(ABC):
    """With ``axis``, the norm is taken along that axis of the parameter, and each such slice is bounded alone."""

    axis: int | None = None

    def axes(self, rank: int) -> tuple[int, ...]:
        return tuple(range(-rank, 0)) if self.axis is None else (self.axis % rank - rank,)

    @abstractmethod
    def size(self, a: Array, rank: int) -> Array:
        """The norm, in a shape that broadcasts against ``a``."""

    @abstractmethod
    def align(self, gradient: Array, rank: int) -> Array:
        """The point of the ball with the largest inner product with ``gradient``."""

    def shrink(self, a: Array, rank: int) -> Array:
        """``a``, scaled down just enough to lie in the ball."""
        return a / namespace(a).maximum(self.size(a, rank), 1)

    def project(self, a: Array, rank: int) -> Array:
        """The point of the ball nearest to ``a``."""
        return self.shrink(a, rank)


@dataclass(frozen=True)
class Euclidean(Ball):
    """The ℓ2 norm of a vector, or the Frobenius norm of a matrix."""

    def size(self, a: Array, rank: int) -> Array:
        return length(a, self.axes(rank))

    def align(self, gradient: Array, rank: int) -> Array:
        return divide(gradient, self.size(gradient, rank))
