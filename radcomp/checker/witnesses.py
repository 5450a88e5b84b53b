"""Check finished draws against their job: each witness lies in the class and attains its value."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from radcomp.checker import definitions, suprema
from radcomp.checker.norms import Infeasible
from radcomp.classes.base import innermost
from radcomp.core.arrays import Array, Weights
from radcomp.models.learner import Learner
from radcomp.models.model import Model
from radcomp.models.stored import STORED, StoredModel, code_in, with_runnable, without_code
from radcomp.runs.job import Job
from radcomp.runs.record import Draws

RTOL = 1e-8
"""How closely a witness must attain its value."""
ROUNDING = 1e-12
"""The share of the size of the outputs that is allowed on top, as a mean of them may cancel."""
LOWER_PRECISION = 1e7
"""How much more rounding a model may show if it computes below float64."""
NUDGE = 1 + 1e-4
"""How much a parameter is scaled up to see whether an "exact" witness could do better."""
LOCAL_RTOL = 1e-5
"""How closely the closed form of a local class is known, as its spectrum is rounded up."""
NOT_IN_CLASS = (Infeasible, ValueError, TypeError, LookupError, OverflowError)


def differs(name: str, stored: float, computed: float, scale: float = 0.0) -> Iterator[str]:
    if not math.isclose(stored, computed, rel_tol=RTOL, abs_tol=ROUNDING * scale):
        yield f"{name}: the file has {stored}, but the check gives {computed}."


def _witness(draws: Draws, i: int) -> Weights:
    stored = {name: np.asarray(array[i], np.float64) for name, array in draws.weights.items()}
    corners = {name: array for name, array in stored.items() if not name.endswith(":basis")}
    return {name: stored[f"{name}:basis"] @ a if f"{name}:basis" in stored else a for name, a in corners.items()}


def closed_form(job: Job, signs: Array) -> float | None:
    """The supremum for these signs, if it has a closed form."""
    sides = (signs, -signs) if job.absolute else (signs,)
    each = [suprema.supremum(job.function_class, side, job.data) for side in sides]
    return None if each[0] is None else max(best or 0.0 for best in each) / job.size


class WitnessCheck:
    """``job`` has its class as a file keeps it. Without the ``code`` behind a model, only norms can be checked."""

    def __init__(self, job: Job, code: Model | Learner | None) -> None:
        self.job = replace(job, function_class=with_runnable(job.function_class, code))

    def _outputs(self, weights: Weights) -> Array | None:
        outputs = definitions.outputs(self.job.function_class, weights, self.job.data)
        inner = innermost(self.job.function_class)
        return None if isinstance(inner, StoredModel) and inner.code is None else outputs

    def _value(self, signs: Array, outputs: Array) -> float:
        value = float(np.mean(signs * outputs))
        return abs(value) if self.job.absolute else value

    def _nudged_values(self, signs: Array, weights: Weights) -> Iterator[float]:
        for name, array in weights.items():
            try:
                outputs = self._outputs(weights | {name: NUDGE * array})
            except NOT_IN_CLASS:
                continue
            if outputs is not None:
                yield self._value(signs, outputs)

    def _beside_the_supremum(
        self, name: str, value: float, ceiling: float, signs: Array, weights: Weights, scale: float
    ) -> Iterator[str]:
        """Without a closed form, a ceiling can only be shown too low by a member that beats it."""
        cls = self.job.function_class
        known = closed_form(self.job, signs)
        code = getattr(innermost(cls), "code", None)
        if innermost(cls)._kind in STORED and known is None and not (code and code._chain(self.job.data)):
            yield f"{name}: it has a ceiling, which a model's has only if it is affine or a plain network."
            return
        best = max(self._nudged_values(signs, weights), default=value) if known is None else known
        reach = float(np.max(cls._output_bounds(self.job.data)))
        reach = abs(best) if innermost(cls)._kind in STORED and math.isinf(reach) else reach
        allowed = (LOCAL_RTOL if cls._kind == "local" else RTOL) * abs(best) + RTOL * reach
        if best > ceiling + allowed + (0 if cls._kind == "local" else ROUNDING * scale):
            reaches = "the least that can be proved is" if cls._kind == "local" else "the class reaches"
            yield f"{name}: the file says it is at most {ceiling}, but {reaches} {best}."
        if cls._kind == "local" and known is not None and value > known + allowed:
            yield f"{name}: the file has {value}, but the class reaches only {known}."

    def differences(self, draws: Draws, first: int = 0) -> Iterator[str]:
        """``first`` is the number of the first of these draws."""
        job = self.job
        cls = job.function_class
        roughness = LOWER_PRECISION if getattr(innermost(cls), "casts_lower", False) else 1.0
        for i in range(len(draws)):
            number = first + i
            value = float(draws.values[i])
            try:
                if i == 0:
                    baseline = self._outputs(definitions.member(cls, _witness(draws, 0)))
                weights = _witness(draws, i)
                outputs = self._outputs(weights)
                if outputs is None:
                    continue
                signs = job.signs(np.array([number]))[0]
                if outputs.size != signs.size:
                    raise Infeasible(f"its outputs have shape {outputs.shape}, not {signs.shape}")
                attained = self._value(signs, outputs)
                scale = roughness * definitions.magnitude(cls, weights, job.data, outputs)
            except NOT_IN_CLASS as error:
                yield f"witness {number} is not in the class: {error}."
                return
            if np.isfinite(draws.ceilings[i]) or getattr(cls, "_is_hilbert_ball", False):
                name = f"supremum {number}"
                yield from self._beside_the_supremum(name, value, draws.ceilings[i], signs, weights, scale)
            offset = 0.0 if job.absolute else float(np.mean(signs * baseline))
            yield from differs(f"value {number}", value, attained, scale)
            yield from differs(f"baseline {number}", float(draws.baselines[i]), offset, scale)


def live_differences(job: Job, draws: Draws, first: int = 0) -> Iterator[str]:
    """As ``WitnessCheck``, for a ``job`` that has its code. Under a distribution each draw is checked on its sample."""
    cls = job.function_class
    for start in range(len(draws) if job.distribution else 1):
        own, some = job.of_draw(first + start), draws.taken(slice(start, start + 1)) if job.distribution else draws
        check = WitnessCheck(replace(own, function_class=without_code(cls, own.data)), code_in(cls))
        yield from check.differences(some, first + start)


def are_draws_of(job: Job, draws: Draws, first: int = 0) -> bool:
    """Whether the witnesses show that these can serve as the draws of a live ``job``, from ``first`` on."""
    with warnings.catch_warnings(action="ignore"):  # foreign weights may overflow
        return not any(live_differences(job, draws, first))
