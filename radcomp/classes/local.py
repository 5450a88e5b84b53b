"""The members of a class whose outputs on the sample are small, which gives local Rademacher complexities."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from radcomp.classes.base import FunctionClass, Restrictable, Wrapper, innermost, is_parametric
from radcomp.classes.ellipsoids import in_ellipsoids
from radcomp.classes.kernel import Kernel
from radcomp.classes.linear import Linear
from radcomp.classes.settings import radius_field
from radcomp.core.arrays import Array, ArrayT, Weights, namespace
from radcomp.core.errors import InputError, check_real
from radcomp.problem.definition import Forward, Network, Problem, Rectifier
from radcomp.problem.maxima import Batch, Maxima, Solve, best_among
from radcomp.problem.reductions import Reduction

SHRINKINGS = 24


def _damped(base: Network, rank: int, weights: dict[str, ArrayT], inputs: Any, relu: Rectifier[ArrayT]) -> ArrayT:
    """Outputs that are too large are scaled down: to the boundary for a power of 1/2, and further for more."""
    outputs = base(weights, {name: value for name, value in inputs.items() if name != "local"}, relu)
    excess = (outputs * outputs).mean(tuple(range(-rank, 0)), keepdims=True) / inputs["local"]["r"]
    return outputs / namespace(outputs).maximum(excess, 1) ** inputs["local"]["power"]


def _has_weights(base: Any) -> bool:
    """Whether all the weights in some balls give members. A file keeps a model without the code to climb them."""
    if not isinstance(base, FunctionClass) or not getattr(base, "_keeps_the_balls", True):
        return False
    return is_parametric(base) or innermost(base)._is_black_box


@dataclass(frozen=True, eq=False, repr=False)
class Restricted(Wrapper):
    """What ``Local`` and ``Offset`` share: the mean square of the outputs counts."""

    _keeps_the_balls = False
    _inner: ClassVar[Any] = None
    """The base with this class's settings, if it has a method of its own for them."""

    def _restrict(self, inner: Any = None, **settings: float) -> None:
        if isinstance(inner := inner or self.base, Restrictable):
            self._set(_inner=replace(inner, **settings))
        elif not (self._is_hilbert_ball or _has_weights(self.base)):
            raise InputError(
                f"base is {self.base!r}, whose method cannot heed the mean square of the outputs; give a Convex, "
                "Finite, Stumps, Kernel or Model, or a built-in class with weights."
            )

    @property
    def _is_hilbert_ball(self) -> bool:
        """Whether the base is a kernel's ball or an ℓ2 ``Linear``, whose outputs fill an ellipsoid."""
        return isinstance(self.base, Kernel) or (isinstance(self.base, Linear) and self.base.p == 2)

    def _check(self, x: Any) -> Array:
        x = self._inner._check(x) if self._inner else super()._check(x)
        if isinstance(self.base, Kernel):
            self.base._check_room_for_spectrum(x)
        return x

    def _sign_shape(self, x: Array) -> tuple[int, ...]:
        return self.base._sign_shape(x)

    def _member(self, x: Array) -> Weights:
        return (self._inner or self.base)._member(x)

    def _baseline(self, x: Array) -> Array:
        return (self._inner or self.base)._baseline(x)

    def _forward(self, x: Array) -> Forward:
        return self.base._forward(x)

    def _problem(self, x: Array) -> Problem:
        """The base's problem, in which the squares do not count."""
        return self.base._problem(x)

    def _climbing(self, x: Array, function: Callable[..., Any], **constants: Any) -> Reduction:
        """The base's problem with this ``function`` around its network, in which no parameter is linear."""
        problem = self._problem(x)
        network = Network(function, (problem.network, len(self._sign_shape(x))), problem.network.foreign)
        layout = {name: replace(block, linear=False) for name, block in problem.layout.items()}
        return Reduction(Problem(network, problem.inputs | constants, problem.rows, layout))

    def _drawn_in(
        self, problem: Problem, x: Array, found: Maxima, signs: Array, names: list[str], shares: Array
    ) -> tuple[Maxima, Array]:
        """The found weights, with these parameters at such ``shares`` of their way from f₀; and the mean squares."""
        count, member, weights = len(signs), self._member(x), dict(found.weights)
        fixed = {name: np.broadcast_to(a, (count, *a.shape)) for name, a in problem.fixed.items()}
        for name in names:
            start = member.get(name, 0)
            weights[name] = start + ((weights[name] - start).T * shares).T
        outputs = problem.network(fixed | weights, problem.inputs).reshape(count, -1)
        values = (outputs * signs.reshape(count, -1)).sum(1)
        return replace(found, weights=weights, values=values), (outputs * outputs).mean(1)

    @abstractmethod
    def _shrunk(self, problem: Problem, x: Array, found: Maxima, signs: Array, names: list[str]) -> Maxima:
        """The found weights, with these parameters drawn toward f₀ as far as is best."""

    def _shrinking(self, x: Array) -> Callable[[Solve], Solve]:
        """Scaling a linear head keeps a function in the class. Without one, each parameter is tried."""
        problem = self._problem(x)
        heads = [name for name, block in problem.layout.items() if block.linear]

        def shrinking(solve: Solve) -> Solve:
            def run(batch: Batch) -> Maxima:
                found = solve(batch)
                each = [list(found.weights), *([name] for name in found.weights)]
                choices = [heads] if heads and self._symmetric else each
                return best_among([self._shrunk(problem, x, found, batch.signs, names) for names in choices])

            return run

        return shrinking


@dataclass(frozen=True, eq=False, repr=False)
class Local(Restricted):
    """The members f of ``base`` with (1/n) Σ f(xᵢ)² ≤ ``r`` on the data. For c targets, the mean is over all outputs.

    It is exact for ``Convex``, ``Finite`` and ``Stumps``. So it is for an ℓ2 ``Linear`` and for a ``Kernel``, unless
    rounding hides directions of the data that count; the result then says so, and still brackets the truth. Other
    bases are searched. The witness is the base's.

    Args:
        base: One of those, a ``Model``, or a built-in class with weights.
        r: The bound on the mean square of the outputs.

    Example:
        >>> round(rc.estimate(rc.Local(rc.Linear(), r=0.01), np.eye(4), exhaustive=True).estimate, 6)
        0.1
    """

    base: Any
    r: float = radius_field()

    _kind = "local"

    def __post_init__(self) -> None:
        self._set(r=check_real("r", self.r))
        self._restrict(_r=self.r)
        if self._inner and not self._inner._holds_its_baseline and self.r < 1:
            raise InputError(f"r is {self.r:g}, but every member of {self.base!r} has the mean square 1; raise r.")

    def _output_bounds(self, x: Array) -> Array:
        """One output can take the whole budget r, and no more."""
        alone = math.sqrt(math.prod(self._sign_shape(x)) * self.r)
        return np.minimum((self._inner or self.base)._output_bounds(x), alone + np.abs(self._baseline(x)))

    def _largest_output(self, radius: float, like: Array) -> float:
        return min(self.base._largest_output(radius, like), math.sqrt(self.r))

    def _shrunk(self, problem: Problem, x: Array, found: Maxima, signs: Array, names: list[str]) -> Maxima:
        def is_inside(shares: Array) -> Array:
            return self._drawn_in(problem, x, found, signs, names, shares)[1] <= self.r

        high = np.ones(len(signs))
        low = is_inside(high).astype(float)
        for _ in range(0 if low.all() else SHRINKINGS):
            middle = np.where(low > 0, np.sqrt(low * high), high / 16)  # the right share may be of any size
            low, high = np.where(is_inside(middle), [middle, high], [low, middle])
        moved, squares = self._drawn_in(problem, x, found, signs, names, low)
        return replace(moved, values=np.where(squares <= self.r, moved.values, -np.inf))

    def _damping(self, x: Array, power: float) -> Reduction:
        return self._climbing(x, _damped, local={"r": np.float64(self.r or 1e-30), "power": np.float64(power)})

    def _reductions(self, x: Array) -> list[Reduction]:
        """Climb the damped outputs, and then shrink the weights. A model may have no head, so it is also penalised."""
        if self._inner:
            return self._inner._reductions(x)
        if np.mean(self._baseline(x) ** 2) > self.r:
            raise InputError(
                f"r is {self.r:g}, but the class's centre has a larger mean square; raise r, or subtract it."
            )
        if self._is_hilbert_ball:
            base, r = (self.base, self.r) if self.r else (replace(self.base, bound=0.0), 1.0)
            return in_ellipsoids(base, x, math.sqrt(len(x) * r))
        powers = (0.5,) if self._symmetric else (0.5, 1.0)
        return [self._damping(x, power).through(self._shrinking(x)) for power in powers]
