"""``estimate``: check what the caller asks for, and hand it to the driver."""

import math
import os
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from radcomp.classes.base import FunctionClass, check_class
from radcomp.classes.settings import check_range
from radcomp.core.errors import InputError, check_count
from radcomp.core.progress import progress_bar
from radcomp.data.convert import as_signs, dense
from radcomp.data.distribution import Distribution
from radcomp.models.learner import with_columns
from radcomp.results.claims import BoundFunction, Claim, claimed
from radcomp.results.result import Estimate
from radcomp.results.resuming import Destination, ResumableRun
from radcomp.runs.driver import Progress, run
from radcomp.runs.job import MOST_DRAWS, MOST_ENUMERATED, Job

DRAWS = 256
"""The default number of draws. The standard error is then a sixteenth of the spread of the values."""
DRAWS_UNDER_RTOL = 16384
"""The default cap on the draws, for a run that stops once its limit is close enough."""


def _source(size: int, draws: int, exhaustive: bool | None, *, given: bool, fresh: bool) -> str:
    """By default all sign vectors are used if they are no more than the draws, and nothing needs ``fresh`` ones."""
    if exhaustive and given:
        raise InputError("exhaustive cannot be combined with signs; drop one of them.")
    if given:
        return "given"
    if exhaustive is None:
        exhaustive = not fresh and size <= MOST_ENUMERATED and 2**size <= draws
    return "enumerated" if exhaustive else "random"


def _claims(job: Job, total: int, bounds: Mapping[str, BoundFunction]) -> dict[str, float]:
    """Under a distribution each is its largest value on the run's samples, so that a refutation holds for one."""
    claims = dict.fromkeys(map(str, bounds), -math.inf)
    for x in (job.of_draw(number).data for number in range(total if job.distribution else 1)):
        for name, formula in bounds.items():
            claims[str(name)] = max(claims[str(name)], claimed(name, formula, job.function_class, x))
    return claims


def planned(
    job: Job,
    draws: int | None,
    bounds: Mapping[str, BoundFunction] | None,
    exhaustive: bool | None = None,
) -> tuple[Job, int]:
    """A job as the caller gave it, with its data and signs checked and its claims evaluated; and its most draws."""
    check_class(job.function_class)
    is_drawn = isinstance(job.x, Distribution)
    first = job.x._drawn(job.seed, 0) if isinstance(job.x, Distribution) else job.x
    function_class = with_columns(job.function_class, first)
    job = replace(job, function_class=function_class).on(job.x)
    x = job.data if isinstance(job.solver, str) else dense(job.data)
    check_range(function_class, function_class.radius(x))
    shape = function_class._sign_shape(x)
    given = None if job.given is None else as_signs(job.given, shape)
    if given is not None and draws not in (None, len(given)):
        raise InputError(f"draws is {draws}, but signs holds {len(given)}; drop draws, or slice signs.")
    if draws is None:
        draws = DRAWS_UNDER_RTOL if job.rtol else DRAWS
    draws = check_count("draws", draws, most=MOST_DRAWS)
    fresh = bool(is_drawn or job.rtol or job.gaussian or job.time_budget is not None)
    source = _source(math.prod(shape), draws, exhaustive, given=given is not None, fresh=fresh)
    if job.effort != 1 and not isinstance(job.solver, str):
        raise InputError("effort applies to the default solver only; set the steps and starts of your own solver.")
    if not isinstance(bounds, Mapping | None):
        raise InputError("bounds must map names to functions, as in bounds={'mine': lambda cls, x: ...}.")
    job = replace(job, x=x, source=source, given=given)
    job.check()
    total = len(given) if given is not None else 2**job.size if source == "enumerated" else draws
    labels = {str(name): str(formula) for name, formula in (bounds or {}).items() if isinstance(formula, Claim)}
    return replace(job, claims=_claims(job, total, bounds) if bounds else {}, labels=labels), total


def estimate(
    function_class: FunctionClass,
    x: Any,
    *,
    draws: int | None = None,
    seed: int = 0,
    confidence: float = 0.95,
    signs: Any = None,
    rtol: float | None = None,
    time_budget: float | None = None,
    exhaustive: bool | None = None,
    effort: float = 1.0,
    solver: Any = "auto",
    check: bool | str = True,
    gaussian: bool = False,
    absolute: bool = False,
    bounds: Mapping[str, BoundFunction] | None = None,
    chunk: int | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Estimate:
    """Bracket the empirical Rademacher complexity E sup_f (1/n) Σ εᵢf(xᵢ) of a class on the data ``x``.

    Args:
        function_class: What to maximise over, such as ``FNN((64, 64))``.
        x: The data, used as given. A SciPy sparse matrix stays sparse for ``Linear``, ``Kernel`` and ``Learner``.
            With a ``Distribution``, each draw has a sample of its own, and the result is the expected complexity.
        draws: How many sign vectors to draw, 256 by default. With ``rtol`` it is the cap, 16384 by default.
        seed: Draw i's signs and starting points depend only on this and on i.
        confidence: The level at which ``lower`` and ``upper`` each hold.
        signs: Your own signs, (draws, n) or (draws, n, c). The limits assume they are independent and uniform.
        rtol: Draw until ``lower`` is within this share of the estimate.
        time_budget: Stop drawing after so many seconds; ``draws`` is then the cap. Each call finishes a draw.
            The result is valid, and can be extended.
        exhaustive: Whether to go through all sign vectors. By default, yes if there are no more than ``draws``.
        effort: A multiple of the default search's work.
        solver: "auto"; "exact" to refuse anything less; "search" to skip the exact methods for ReLU layers and
            affine models; or a ``ProjectedAscent`` or bare optax optimiser.
        check: Whether a stronger search runs on a few of the draws, which gives ``search_gain``. If it gains over
            2% on the first, every draw gets it. "independent" makes it one by other methods and through all the
            layers, which takes longer to compile.
        gaussian: Use standard normal numbers in place of signs.
        absolute: Maximise the absolute value of the correlation.
        bounds: Your own bounds by name, each a function of the class and the data that gives a number. A
            ``Claim`` adds a label and a source.
        chunk: How many draws are held in memory at once. It changes no sign.
        out: A result file, which holds all the data. Finished chunks are kept beside it, and the same call resumes
            after an interruption.
        progress: Called with the draws done and the total after each chunk. By default, a run of more than a few
            seconds draws a bar in a terminal or a notebook.

    Returns:
        The ``Estimate``: its bracket is ``lower`` to ``upper``, and printing it gives a table.

    Example:
        ```python
        x, labels = rc.digits()
        print(rc.estimate(rc.FNN((64, 64)), x / 128))
        ```
    """
    asked = Job(
        function_class,
        x,
        given=signs,
        seed=seed,
        gaussian=gaussian,
        absolute=absolute,
        confidence=confidence,
        solver="auto" if solver is None else solver,
        effort=effort,
        rtol=rtol,
        time_budget=time_budget,
        checking=check,
    )
    chunk = None if chunk is None else check_count("chunk", chunk)
    if out is not None and not isinstance(asked.solver, str):
        raise InputError("out cannot tell your own solver's runs apart to resume them; use the result's save method.")
    with progress_bar("draws", shown=progress is None) as bar:
        options: dict[str, Any] = {"chunk": chunk, "progress": progress, "bar": bar, "began": time.monotonic()}
        job, total = planned(asked, draws, bounds, exhaustive)
        if out is None:
            return Estimate(run(job, total, **options))
        destination = out if isinstance(out, Destination) else Destination(Path(out))
        return ResumableRun(destination, job, total).run(**options)
