"""Classes that the user's code gives by their outputs on the data, so that a witness is those outputs."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from radcomp.classes.base import Searchable
from radcomp.core.arrays import Array, ArrayT, Weights
from radcomp.core.errors import InputError, check_real
from radcomp.problem.definition import Forward, Network, Rectifier
from radcomp.problem.maxima import Batch, Maxima
from radcomp.problem.reductions import Reduction, direct

KEPT = 2
"""The samples for which a class keeps its set-up."""
SLACK = 1e-6
"""The share by which an output may pass its bound, as float32 and solvers do. Limits allow for it."""


def _outputs(weights: dict[str, ArrayT], inputs: Any, relu: Rectifier[ArrayT]) -> ArrayT:
    return weights["outputs"]


@dataclass(frozen=True, eq=False, repr=False)
class ByOutputs(Searchable):
    """It has no weights: f₀ and each witness are vectors of outputs."""

    def _member(self, x: Array) -> Weights:
        return {"outputs": self._baseline(x)}

    def _forward(self, x: Array) -> Forward:
        return Forward(Network(_outputs, foreign=True), {"x": x.T}, len(x))

    __eq__, __hash__ = object.__eq__, object.__hash__


@dataclass(frozen=True, eq=False, repr=False)
class Solved(ByOutputs):
    """Its first argument is a function of the user's, from which each supremum follows with a ceiling."""

    _method: ClassVar[str]
    _is_known_by_digest: ClassVar[bool] = False
    """Whether an equal digest shows that the class is the same, with no draw solved again."""

    @abstractmethod
    def _set_up(self, x: Array) -> Any:
        """What all draws on ``x`` share: f₀ as ``member``, and ``solve(signs)``, which gives outputs and gaps."""

    @abstractmethod
    def _digest(self, x: Array) -> str:
        """What a file keeps, to know the class again."""

    @abstractmethod
    def _holds(self, outputs: Array, answers: Array, x: Array) -> bool:
        """Whether these ``outputs`` are a member's, given the ``answers`` for their draw when it was solved again."""

    def __post_init__(self) -> None:
        (name, code), (_, bound) = self._settings().items()
        if not callable(code):
            raise InputError(
                f"{name} is of type {type(code).__name__}; give a function, as in help({type(self).__name__})."
            )
        self._set(output_bound=None if bound is None else check_real("output_bound", bound))

    @cached_property
    def _kept(self) -> dict[int, tuple[Array, Any]]:
        return {}

    def _check(self, x: Any) -> Array:
        """Each call sets the class up anew, as the user's function may read values that have changed."""
        x = super()._check(x)
        self._kept.pop(id(x), None)
        return x

    def _on(self, x: Array) -> Any:
        kept = self._kept.pop(id(x), None) or (x, self._set_up(x))
        self._set(_kept=dict([*self._kept.items(), (id(x), kept)][-KEPT:]))
        return kept[1]

    def _baseline(self, x: Array) -> Array:
        return self._within_bound(self._on(x).member)

    def _largest_output(self, radius: float, like: Array) -> float:
        return padded_bound(self._settings()["output_bound"])

    def _within_bound(self, outputs: Array) -> Array:
        if (largest := np.abs(outputs).max()) > self._largest_output(np.inf, outputs):
            raise InputError(f"{self!r} has an output of size {largest:.7g}; raise output_bound, or leave it out.")
        return outputs

    def _answers(self, signs: Array, x: Array) -> tuple[Array, Array]:
        outputs, gaps = self._on(x).solve(signs.astype(np.float64))
        return self._within_bound(outputs), gaps

    def _reductions(self, x: Array) -> list[Reduction]:
        def run(batch: Batch) -> Maxima:
            outputs, gaps = self._answers(batch.signs, x)
            return Maxima.certified({"outputs": outputs}, np.zeros(len(gaps)), gaps)  # only the gaps count

        return direct(self._method, run)

    def __repr__(self) -> str:
        code, bound = self._settings().values()
        shown = "" if bound is None else f", output_bound={bound!r}"
        return f"{type(self).__name__}({getattr(code, '__name__', type(code).__name__)}{shown})"


def padded_bound(output_bound: float | None) -> float:
    return np.inf if output_bound is None else output_bound * (1 + SLACK)
