"""Check finished draws against their job: each witness lies in the class and attains its value."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from radcomp.checker import definitions, suprema
from radcomp.checker.norms import Infeasible
from radcomp.classes.base import innermost, with_innermost
from radcomp.core.arrays import Array, Weights
from radcomp.models.by_outputs import Solved
from radcomp.models.stored import (
    STORED,
    Code,
    StoredModel,
    StoredOracle,
    code_in,
    solver_in,
    with_runnable,
    without_code,
)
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

    def __init__(self, job: Job, code: Code | None) -> None:
        self.job = replace(job, function_class=with_runnable(job.function_class, code))
        self.solver = solver_in(with_innermost(job.function_class, code)) if isinstance(code, Solved) else None

    def _outputs(self, weights: Weights) -> Array | None:
        outputs = definitions.outputs(self.job.function_class, weights, self.job.data)
        inner = innermost(self.job.function_class)
        return None if isinstance(inner, StoredModel) and inner.code is None else outputs

    def _value(self, signs: Array, outputs: Array) -> float:
        value = float(np.mean(signs * outputs))
        cls = self.job.function_class
        penalty = cls._settings()["c"] * float(np.mean(outputs**2)) if cls._kind == "offset" else 0.0
        return (abs(value) if self.job.absolute else value) - penalty

    def _solved_again(self, solver: Solved, draws: Draws, first: int) -> Iterator[str]:
        """Only the user's code can show that outputs are a member's, and that no member beats them."""
        job, x, stored = self.job, self.job.data, innermost(self.job.function_class)
        own, baseline = stored._output_bounds(x), stored._baseline(x)
        if np.isfinite(own).all() and (own < 0.99 * solver._output_bounds(x)).any():
            yield "ranges: the outputs of the class lie further from f₀'s than the file says."
        if not solver._holds(baseline, solver._baseline(x)[None], x):
            yield "f₀ is not in the class."
        signs = job.signs(first + np.arange(len(draws)))
        answers = np.stack([solver._answers(side * signs, x)[0] for side in (1, -1)[: 1 + job.absolute]], 1)
        best = np.array([max(self._value(s, f) for f in each) for s, each in zip(signs, answers, strict=True)])
        usual = np.abs(best - draws.baselines) + np.abs(answers - baseline).max() / len(x)
        for i, allowed in enumerate((RTOL + stored._tolerance) * usual + ROUNDING * np.abs(answers).max()):
            if best[i] > draws.ceilings[i] + allowed:
                yield f"supremum {first + i}: the file says it is at most {draws.ceilings[i]}, but it is {best[i]}."
            elif not solver._holds(draws.weights["outputs"][i], answers[i], x):
                yield f"witness {first + i} is not in the class."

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
        is_local = cls._kind in ("local", "offset")
        allowed = (LOCAL_RTOL if is_local else RTOL) * abs(best) + RTOL * reach
        if best > ceiling + allowed + (0 if is_local else ROUNDING * scale):
            reaches = "the least that can be proved is" if is_local else "the class reaches"
            yield f"{name}: the file says it is at most {ceiling}, but {reaches} {best}."
        if is_local and known is not None and value > known + allowed:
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
                    baseline = self._outputs(definitions.member(cls, _witness(draws, 0), job.data))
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
            has_ceiling = np.isfinite(draws.ceilings[i]) and not isinstance(innermost(cls), StoredOracle)
            if has_ceiling or getattr(cls, "_is_hilbert_ball", False):
                name = f"supremum {number}"
                yield from self._beside_the_supremum(name, value, draws.ceilings[i], signs, weights, scale)
            offset = 0.0 if job.absolute else float(np.mean(signs * baseline))
            yield from differs(f"value {number}", value, attained, scale)
            yield from differs(f"baseline {number}", float(draws.baselines[i]), offset, scale)
        if self.solver:
            yield from self._solved_again(self.solver, draws, first)


def live_differences(job: Job, draws: Draws, first: int = 0) -> Iterator[str]:
    """As ``WitnessCheck``, for a ``job`` that has its code. Under a distribution each draw is checked on its sample."""
    cls, code = job.function_class, code_in(job.function_class)
    if isinstance(code, Solved) and code._is_known_by_digest and not job.distribution:
        code = None
    for start in range(len(draws) if job.distribution else 1):
        own, some = job.of_draw(first + start), draws.taken(slice(start, start + 1)) if job.distribution else draws
        check = WitnessCheck(replace(own, function_class=without_code(cls, own.data)), code)
        yield from check.differences(some, first + start)


def are_draws_of(job: Job, draws: Draws, first: int = 0) -> bool:
    """Whether the witnesses show that these can serve as the draws of a live ``job``, from ``first`` on."""
    with warnings.catch_warnings(action="ignore"):  # foreign weights may overflow
        return not any(live_differences(job, draws, first))
