"""``estimate``: check what the caller asks for, and hand it to the driver."""

import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax

from radcomp.arrays import Array
from radcomp.classes.base import FunctionClass, check_class
from radcomp.data.convert import as_signs
from radcomp.errors import InputError, check_count
from radcomp.estimation.driver import Progress, run
from radcomp.estimation.job import MOST_DRAWS, MOST_ENUMERATED, Job
from radcomp.estimation.result import Estimate

DRAWS, DRAWS_UNDER_RTOL = 256, 16384

Formula = Callable[[Any, Array], float]


def claimed(name: str, formula: Formula, function_class: FunctionClass, x: Array) -> float:
    """The value of a caller's own bound."""
    if not callable(formula):
        raise InputError(f"the bound {name!r} is {formula!r}; give a function of the class and the data.")
    answer = formula(function_class, x)
    try:
        value = float(answer)
    except (TypeError, ValueError):
        value = math.nan
    if math.isnan(value):
        raise InputError(f"the bound {name!r} returned {answer!r}; make it return one number.")
    return value


def _source(size: int, draws: int, exhaustive: bool | None, *, given: bool, fresh: bool) -> str:
    """By default all sign vectors are used if they are no more than the draws, and nothing needs ``fresh`` ones."""
    if exhaustive and given:
        raise InputError("exhaustive cannot be combined with signs; drop one of them.")
    if given:
        return "given"
    if exhaustive is None:
        exhaustive = not fresh and size <= MOST_ENUMERATED and 2**size <= draws
    return "enumerated" if exhaustive else "random"


def plan(
    function_class: FunctionClass,
    x: Any,
    *,
    draws: int | None = None,
    seed: int = 0,
    confidence: float = 0.95,
    signs: Any = None,
    rtol: float | None = None,
    exhaustive: bool | None = None,
    effort: float = 1.0,
    solver: Any = "auto",
    gaussian: bool = False,
    absolute: bool = False,
    bounds: Mapping[str, Formula] | None = None,
) -> tuple[Job, int]:
    """The checked job, and the most draws that it needs."""
    check_class(function_class)
    x = function_class.check(x)
    function_class.check_range(function_class.radius(x))
    shape = function_class.sign_shape(x)
    signs = None if signs is None else as_signs(signs, shape)
    if signs is not None and draws not in (None, len(signs)):
        raise InputError(f"draws is {draws}, but signs holds {len(signs)}; drop draws, or slice signs.")
    draws = (DRAWS_UNDER_RTOL if rtol else DRAWS) if draws is None else check_count("draws", draws, most=MOST_DRAWS)
    fresh = rtol is not None or bool(gaussian)
    source = _source(math.prod(shape), draws, exhaustive, given=signs is not None, fresh=fresh)
    if effort != 1 and not isinstance(solver, str | None):
        raise InputError("effort applies to the default solver only; set the steps and starts of your own solver.")
    if not isinstance(bounds, Mapping | None):
        raise InputError("bounds must map names to functions, as in bounds={'mine': lambda cls, x: ...}.")
    job = Job(
        function_class,
        x,
        source,
        given=signs,
        seed=seed,
        gaussian=gaussian,
        absolute=absolute,
        confidence=confidence,
        solver="auto" if solver is None else solver,
        effort=effort,
        rtol=rtol,
        claims={str(name): claimed(name, formula, function_class, x) for name, formula in (bounds or {}).items()},
    )
    job.check()
    if job.given is not None:
        return job, len(job.given)
    return job, 2**job.size if source == "enumerated" else draws


def estimate(
    function_class: FunctionClass,
    x: Any,
    *,
    draws: int | None = None,
    seed: int = 0,
    confidence: float = 0.95,
    signs: Any = None,
    rtol: float | None = None,
    exhaustive: bool | None = None,
    effort: float = 1.0,
    solver: Any = "auto",
    gaussian: bool = False,
    absolute: bool = False,
    bounds: Mapping[str, Formula] | None = None,
    chunk: int | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Estimate:
    """Bracket the empirical Rademacher complexity E sup_f (1/n) Σ εᵢf(xᵢ) of a class on the data ``x``.

    Args:
        function_class: What to maximise over, such as ``FNN((64, 64))``.
        x: The data, used as given.
        draws: How many sign vectors to draw, 256 by default. With ``rtol`` it is the cap, 16384 by default.
        seed: Draw i's signs and starting points depend only on this and on i.
        confidence: The level at which ``lower`` and ``upper`` each hold.
        signs: Your own signs, (draws, n) or (draws, n, c). The limits assume they are independent and uniform.
        rtol: Draw until ``lower`` is within this share of the mean.
        exhaustive: Whether to go through all sign vectors. By default, yes if there are no more than ``draws``.
        effort: A multiple of the default search's work.
        solver: "auto"; "exact" to refuse anything less; "search" to skip the exact methods for ReLU layers; or a
            ``ProjectedAscent`` or bare optax optimiser.
        gaussian: Use standard normal numbers in place of signs.
        absolute: Maximise the absolute value of the correlation.
        bounds: Your own bounds by name, each a function of the class and the data that gives a number.
        chunk: How many draws are held in memory at once. It changes no sign.
        out: A result file. Finished chunks are kept beside it, and the same call resumes after an interruption.
        progress: Called with the draws done and the total after each chunk.
    """
    settings = {name: value for name, value in locals().items() if name not in ("chunk", "out", "progress")}
    job, total = plan(**settings)
    chunk = None if chunk is None else check_count("chunk", chunk)
    if out is None:
        return Estimate(run(job, total, chunk=chunk, progress=progress))
    if not isinstance(job.solver, str):
        raise InputError("out cannot tell your own solver's runs apart to resume them; use the result's save method.")
    from radcomp.storage.checkpoints import Checkpoint

    return Checkpoint(Path(out), job, total, writes=jax.process_index() == 0).run(chunk=chunk, progress=progress)
