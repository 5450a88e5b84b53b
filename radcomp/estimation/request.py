"""``estimate``: check what the caller asks for, and hand it to the driver."""

import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax

from radcomp import limits
from radcomp.arrays import Array
from radcomp.classes.base import FunctionClass, check_class
from radcomp.data.convert import as_signs
from radcomp.errors import InputError, check_count, check_real, check_share
from radcomp.estimation.driver import Progress, run
from radcomp.estimation.job import Job
from radcomp.estimation.result import Estimate

DRAWS, DRAWS_UNDER_RTOL, MOST_DRAWS = 256, 16384, 2**22
MOST_ENUMERATED = 20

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


def _source(size: int, draws: int, exhaustive: bool | None, others: dict[str, Any]) -> str:
    used = [name for name, value in others.items() if value is not None]
    if "signs" in used and len(used) > 1:
        raise InputError(f"signs cannot be combined with {used[1]}, which needs fresh draws; drop one of them.")
    if exhaustive and used:
        raise InputError(f"exhaustive cannot be combined with {used[0]}; drop one of them.")
    if exhaustive and size > MOST_ENUMERATED:
        raise InputError(f"exhaustive needs 2^{size} sign vectors; use at most {MOST_ENUMERATED} signs, or sample.")
    if exhaustive or (exhaustive is None and not used and size < draws.bit_length() and size <= MOST_ENUMERATED):
        return "enumerated"
    return "given" if "signs" in used else "random"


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
    shape = function_class.sign_shape(x)
    check_count("the number of signs in a draw, rows times targets,", math.prod(shape), most=limits.SIGNS)
    rtol = None if rtol is None else check_share("rtol", rtol, 0.05)
    signs = None if signs is None else as_signs(signs, shape)
    if signs is not None and draws not in (None, len(signs)):
        raise InputError(f"draws is {draws}, but signs holds {len(signs)}; drop draws, or slice signs.")
    draws = (DRAWS_UNDER_RTOL if rtol else DRAWS) if draws is None else check_count("draws", draws, most=MOST_DRAWS)
    source = _source(math.prod(shape), draws, exhaustive, {"signs": signs, "rtol": rtol, "gaussian": gaussian or None})
    if effort != 1 and not isinstance(solver, str | None):
        raise InputError("effort applies to the default solver only; set the steps and starts of your own solver.")
    if not isinstance(bounds, Mapping | None):
        raise InputError("bounds must map names to functions, as in bounds={'mine': lambda cls, x: ...}.")
    job = Job(
        function_class,
        x,
        source,
        given=signs,
        seed=check_count("seed", seed, 0),
        gaussian=bool(gaussian),
        absolute=bool(absolute),
        confidence=check_share("confidence", confidence, 0.95),
        solver="auto" if solver is None else solver,
        effort=check_real("effort", effort, 0.01, 1000),
        rtol=rtol,
        claims={str(name): claimed(name, formula, function_class, x) for name, formula in (bounds or {}).items()},
    )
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
        return run(job, total, chunk=chunk, progress=progress)
    if not isinstance(job.solver, str):
        raise InputError("out cannot tell your own solver's runs apart to resume them; use the result's save method.")
    from radcomp.storage.checkpoints import Checkpoint

    return Checkpoint(Path(out), job, total, writes=jax.process_index() == 0).run(chunk=chunk, progress=progress)
