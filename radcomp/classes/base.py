"""What every function class provides, and the capabilities that most add: a search, and parameters with gradients."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self, TypeGuard

import numpy as np

from radcomp.classes.settings import Settings, inner
from radcomp.core.arrays import Array, Weights, row_norms
from radcomp.core.errors import InputError
from radcomp.data.convert import dense, with_rank
from radcomp.graph.nodes import Graph
from radcomp.problem.definition import Forward, Problem
from radcomp.problem.reductions import Reduction
from radcomp.problem.witness import expanded

MARK = "_origin"


@dataclass(frozen=True, eq=False, repr=False)
class FunctionClass(Settings, ABC):
    """A set of functions to measure: the base of ``Linear``, ``FNN``, ``Model`` and every other class.

    Each is immutable, and has its arguments as attributes. For a class of your own, use ``Model`` or ``Learner``.
    """

    _kind: ClassVar[str]
    """The name on the command line and in result files."""
    _takes_tokens: ClassVar[bool] = False
    _takes_sparse: ClassVar[bool] = False
    """Whether a sparse matrix stays sparse."""
    _symmetric: ClassVar[bool] = False
    """Whether −f is in the class whenever f is."""
    _has_flags: ClassVar[bool] = True
    """Whether the command line can build it."""
    _has_head: ClassVar[bool] = False
    """Whether it is a linear head on features, with the methods ``_head`` and ``_feature_bound``."""
    _is_black_box: ClassVar[bool] = False
    """Whether it is the user's own model, of which only the parameters, the outputs and the graph are known."""
    _least_radius: ClassVar[float] = 0.0
    """The norm of any input that belongs to the class itself, such as a [CLS] token."""
    _is_rowwise: ClassVar[bool] = False
    """Whether it is the same set of functions of one row on every sample, with f₀ = 0."""
    _tolerance: ClassVar[float] = 0.0
    """The share of the complexity by which exact values may be off on average. Both limits are widened by it."""

    def _check(self, x: Any) -> Array:
        """Check the caller's data against this class.

        Args:
            x: The data, as an array, a data frame or nested lists.

        Returns:
            The float64 array that every other method takes as ``x``; a sparse one only if the class ``_takes_sparse``.

        Raises:
            InputError: If the data does not fit the class.
        """
        return aligned(self, with_rank("x", x, "(n, d)", sparse=self._takes_sparse))

    def _sign_shape(self, x: Array) -> tuple[int, ...]:
        """The shape of one draw's signs on ``x``, and of a member's outputs: (n,), or (n, c) for c targets."""
        return (len(x),)

    def radius(self, x: Array) -> float:
        """R, the largest norm of a row or token of the data ``x``, as the bounds use it and your own formulas can."""
        return max(float(row_norms(x).max()), self._least_radius)

    def _baseline(self, x: Array) -> Array:
        """The outputs on ``x`` of f₀, the one fixed member that a failed search falls back on."""
        return np.array(0.0)

    def _floor(self, x: Array, radius: float | None = None) -> float:
        """The least that a supremum less f₀'s correlation can be: on ``x``, or on any data within a ``radius``."""
        return 0.0

    def _output_bounds(self, x: Array) -> Array:
        """Bounds on how far any member's outputs on ``x`` lie from f₀'s; they broadcast to the shape of the signs."""
        return np.array(np.inf)

    def _largest_output(self, radius: float, like: Array) -> float:
        """A bound on every output of every member, on any data ``like`` this whose rows lie within the ``radius``.

        The bounds of a rowwise class rise with an ℓq norm of the row, which is largest on an axis or on the diagonal.
        """
        if not (self._is_rowwise and np.isfinite(radius)):
            return np.inf
        d = like.shape[-1]
        rows = radius * np.array([np.eye(1, d)[0], np.full(d, d**-0.5)])
        return float(np.max(self._output_bounds(rows)))

    def _graph(self, x: Array) -> Graph | None:
        """For the user's own model, the operations on ``x`` that its free parameters reach."""
        return None

    def _witness(self, weights: Weights, x: Array) -> Any:
        """One draw's compact ``weights``, found on ``x``, as the user gets them."""
        return {name: np.array(array) for name, array in weights.items()}

    def _per_example(self) -> list[str]:
        """The names of the settings that have a row for each example."""
        return []

    def _take(self, rows: Array | slice) -> Self:
        """The same class for some of its data.

        Args:
            rows: The rows to keep, as indices or a slice.

        Returns:
            A class whose labels, masks and requirements are cut to those rows.
        """
        changes = {name: wrapped._take(rows) for name, wrapped in inner(self).items()}
        changes |= {name: getattr(self, name)[rows] for name in self._per_example()}
        return replace(self, **changes) if changes else self


class Scaled(NamedTuple):
    """An equivalent problem of moderate size."""

    function_class: Any
    x: Array
    factors: dict[str, float]
    """The scaled class's weights, times these, are weights of the original."""
    unit: float
    """The scaled class's outputs, times this, are outputs of the original."""
    lift: Callable[[Weights], Weights] = dict
    """Rewrites those weights, if the original has other parameters than the scaled class."""


def rescaled(weights: Weights, factors: dict[str, float]) -> Weights:
    return {name: array * factors.get(name, 1.0) for name, array in weights.items()}


class Explicit(NamedTuple):
    """A class with weights that stands in for another on given data."""

    function_class: FunctionClass
    x: Array
    lift: Callable[[Weights], Weights]
    """Turns the stand-in's weights into those of the class that it stands for."""


@dataclass(frozen=True, eq=False, repr=False)
class Searchable(FunctionClass):
    """A class whose suprema can be looked for. One that was read from a file without its code is not."""

    @abstractmethod
    def _reductions(self, x: Array) -> list[Reduction]:
        """Problems whose solutions give members of the class. Called only on the result of ``_scaled``."""

    @abstractmethod
    def _forward(self, x: Array) -> Forward:
        """How the weights that the search finds are evaluated."""

    def _scaled(self, x: Array) -> Scaled:
        """What a solver is given. Homogeneous classes rescale to unit norms, so float32 is safe at any scale."""
        return Scaled(self, x, {}, 1.0)

    def _rotating_weights(self) -> tuple[str, int] | None:
        """If turning the data changes no supremum: the parameter that multiplies it, and the first column that does."""
        return None

    def _explicit(self, x: Array) -> Explicit | None:
        """For a class with no weights to climb, such as a kernel's ball: one that has them, and the same outputs."""
        return None

    def _member(self, x: Array) -> Weights:
        """The weights of f₀. Any left out are 0."""
        return {}


@dataclass(frozen=True, eq=False, repr=False)
class Restrictable(FunctionClass):
    """A class whose own method also solves ``Local`` and ``Offset``, which hand it their settings."""

    _r: float = field(default=np.inf, compare=False, kw_only=True)
    _c: float = field(default=0.0, compare=False, kw_only=True)

    _holds_its_baseline: ClassVar[bool] = True
    """Whether f₀ is a member. If not, it is 0, and every output has the size ``_largest_output``."""


@dataclass(frozen=True, eq=False, repr=False)
class Parametric(Searchable):
    """A class that is exactly the image of a feasible set of weights, and can be climbed by their gradients."""

    @abstractmethod
    def _problem(self, x: Array) -> Problem:
        """The definition of the class: all its parameters, and its outputs on ``x``."""

    def _forward(self, x: Array) -> Forward:
        return self._problem(x)

    def _reductions(self, x: Array) -> list[Reduction]:
        return [Reduction(self._problem(x))]

    def _witness(self, weights: Weights, x: Array) -> Any:
        return expanded(weights, self._problem(x))


@dataclass(frozen=True, eq=False, repr=False)
class Wrapper(Parametric):
    """A class that runs its ``base`` on the same inputs."""

    base: Any

    _keeps_the_balls: ClassVar[bool] = True
    """Whether all the base's weights give members, with no further constraint."""

    @property
    def _takes_tokens(self) -> bool:  # type: ignore[override]
        return self.base._takes_tokens

    @property
    def _least_radius(self) -> float:  # type: ignore[override]
        return self.base._least_radius

    @property
    def _symmetric(self) -> bool:  # type: ignore[override]
        return self.base._symmetric

    @property
    def _tolerance(self) -> float:  # type: ignore[override]
        return self.base._tolerance

    def _check(self, x: Any) -> Array:
        x = self.base._check(x)
        return aligned(self, x if self._takes_sparse else dense(x))

    def _member(self, x: Array) -> Weights:
        return self.base._member(x)

    def _witness(self, weights: Weights, x: Array) -> Any:
        return self.base._witness(weights, x)

    def _rotating_weights(self) -> tuple[str, int] | None:
        return self.base._rotating_weights()

    def _reductions(self, x: Array) -> list[Reduction]:
        inner = searchable(innermost(self))._explicit(x)
        if inner is None:
            return super()._reductions(x)
        found = with_innermost(self, inner.function_class)._reductions(inner.x)
        return [replace(each.lifted(inner.lift), is_whole=False) for each in found]

    def radius(self, x: Array) -> float:
        return self.base.radius(x)


def innermost(function_class: FunctionClass) -> FunctionClass:
    """The class under all the wrappers."""
    return innermost(function_class.base) if isinstance(function_class, Wrapper) else function_class


def with_innermost(function_class: Any, inner: FunctionClass) -> Any:
    """The same wrappers around another class."""
    if not isinstance(function_class, Wrapper):
        return inner
    return replace(function_class, base=with_innermost(function_class.base, inner))


def is_parametric(function_class: FunctionClass) -> TypeGuard[Parametric]:
    """A wrapper has parameters to climb only if the class inside it has."""
    if isinstance(function_class, Wrapper):
        return function_class._keeps_the_balls and is_parametric(function_class.base)
    return isinstance(function_class, Parametric)


def aligned(function_class: FunctionClass, x: Array) -> Array:
    """``x``, if it has as many rows as each of the class's own settings that come by example."""
    for name in function_class._per_example():
        rows = len(getattr(function_class, name))
        if rows != len(x):
            raise InputError(f"{name} has {rows} rows, but x has {len(x)}; give one for each example.")
    return x


def _call_for(value: Any) -> str | None:
    """How to make a class of somebody's model, which is known by its attributes."""
    if hasattr(value, "named_parameters"):
        return (
            "rc.smallest_class(net) for the least norms that hold its weights, or "
            "rc.Model.from_torch(net, {'*': rc.Frobenius(1.0)}) for norms of your choice"
        )
    if hasattr(value, "coefs_"):
        return "rc.smallest_class(net) for the least norms that hold its weights, or rc.Learner(net) to refit it"
    if hasattr(value, "fit"):
        return "rc.Learner(estimator)"
    if isinstance(value, Mapping):
        return "rc.smallest_class(weights, activation='relu')"
    return "rc.Model(apply, params, {'*': rc.Frobenius(1.0)})" if callable(value) else None


def check_class(value: Any) -> None:
    if isinstance(value, FunctionClass):
        return
    if isinstance(value, type) or not (call := _call_for(value)):
        given = f"the type {value.__name__} itself" if isinstance(value, type) else f"a {type(value).__name__}"
        raise InputError(f"function_class is {given}; give a class such as rc.FNN((64,)) first, then the data.")
    raise InputError(f"function_class is one model ({type(value).__name__}), and not a class of them; give {call}.")


def searchable(function_class: FunctionClass) -> Searchable:
    if not (isinstance(function_class, Searchable) and isinstance(innermost(function_class), Searchable)):
        raise InputError("a result file holds no code; pass model= to rc.load to search further.")
    return function_class


class Origin(NamedTuple):
    """What a class remembers of the trained network from which its radii were read."""

    inputs: int
    outputs: int
    notes: tuple[str, ...]

    def check(self, x: Array) -> None:
        if x.shape[1:] != (self.inputs,):
            raise InputError(
                f"the network takes {self.inputs} inputs, but the data has shape {x.shape}; "
                "give the same columns, prepared in the same way, as it was trained on."
            )


def origin_field() -> Any:
    """As a field it survives ``replace``. It is no setting, so the class equals the same class typed by hand."""
    return field(default=None, compare=False, kw_only=True)


def origin(function_class: Any) -> Origin | None:
    """The network behind a class that ``smallest_class`` built, or behind the one that it wraps."""
    if not isinstance(function_class, FunctionClass):
        return None
    return getattr(function_class, MARK, None) or origin(getattr(function_class, "base", None))
