"""What is being estimated, and which combinations of settings make sense. Nothing here imports JAX."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from radcomp.bounds import Bound, Sample
from radcomp.classes.base import FunctionClass
from radcomp.classes.settings import check_range, parts
from radcomp.core import sizes
from radcomp.core.arrays import Array, same_data
from radcomp.core.errors import InputError, check_choice, check_count, check_real, check_share
from radcomp.data.convert import dense
from radcomp.data.distribution import Distribution
from radcomp.stats import signs

SOURCES = ("random", "enumerated", "given")
LEAST_EFFORT, MOST_EFFORT = 0.01, 1000
MOST_DRAWS = 2**22
MOST_ENUMERATED = 20
"""The most signs in a draw for which all sign vectors may be gone through."""
SCATTER = 0x9E3779B1
"""An odd multiplier that spreads the first numbers over an enumeration, whose first sign vectors are nearly alike."""


@dataclass(frozen=True, eq=False)
class Job:
    function_class: FunctionClass
    x: Array | None
    """The data, or None for a file that was read without it. Use ``data`` where it is needed."""
    source: str = "random"
    """Where the signs come from: "random", "enumerated", or "given" by the caller."""
    given: Array | None = None
    seed: int = 0
    gaussian: bool = False
    absolute: bool = False
    confidence: float = 0.95
    solver: Any = "auto"
    effort: float = 1.0
    rtol: float | None = None
    time_budget: float | None = None
    """The run's time limit, in seconds. It decides only how many draws there are, so a file does not keep it."""
    checking: bool | str = True
    """The ``check`` of ``estimate``."""
    claims: Mapping[str, float] = field(default_factory=dict)
    """The values of the caller's own bounds."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """The caller's labels for some of the ``claims``."""
    reading: Mapping[str, Any] = field(default_factory=dict)
    """For a job from a file, the header entries that say how its data was read, to be saved with it again."""
    stored_bounds: tuple[Bound, ...] = ()
    """The proved bounds in a model's file, which cannot be worked out again without its code."""
    distribution: Distribution | None = None
    """With one, each draw has a sample of its own, and ``x`` is that of the first draw."""

    def __post_init__(self) -> None:
        """Check each setting on its own. ``check`` looks at them together."""
        checked = {
            "source": check_choice("the source of signs", self.source, SOURCES),
            "seed": check_count("seed", self.seed, 0),
            "gaussian": bool(self.gaussian),
            "absolute": bool(self.absolute),
            "confidence": check_share("confidence", self.confidence, 0.95),
            "effort": check_real("effort", self.effort, LEAST_EFFORT, MOST_EFFORT),
            "rtol": None if self.rtol is None else check_share("rtol", self.rtol, 0.05),
            "time_budget": None if self.time_budget is None else check_real("time_budget", self.time_budget),
        }
        if not (isinstance(self.checking, bool) or self.checking == "independent"):
            raise InputError(f"check is {self.checking!r}; give True, False or 'independent'.")
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def check(self) -> None:
        """Refuse settings that contradict each other or the data, whether a caller or a file gave them."""
        check_count("the number of signs in a draw, rows times targets,", self.size, most=sizes.SIGNS)
        if self.source != "random" and (self.rtol or self.gaussian):
            fixed = "signs" if self.source == "given" else "exhaustive"
            fresh = "rtol" if self.rtol else "gaussian"
            raise InputError(f"{fixed} cannot be combined with {fresh}, which needs fresh draws; drop one of them.")
        if self.distribution and self.source == "enumerated":
            raise InputError("exhaustive cannot be combined with a Distribution, whose samples are random; drop it.")
        if self.distribution and (
            named := [name for part in parts(self.function_class) for name in part._per_example()]
        ):
            raise InputError(
                f"the class has {named[0]} for the rows of one sample, and a Distribution draws other rows; give that "
                "sample as the data, or use a class that needs only the rows."
            )
        if self.source == "enumerated" and self.time_budget is not None:
            raise InputError("exhaustive cannot be combined with time_budget, which may stop early; drop one of them.")
        if self.source == "enumerated" and self.size > MOST_ENUMERATED:
            raise InputError(
                f"an enumeration needs 2^{self.size} sign vectors; use at most {MOST_ENUMERATED} signs, or sample."
            )
        if self.given is not None and self.given.shape[1:] != self.shape:
            raise InputError(f"signs has shape {self.given.shape}, but a draw has shape {self.shape}; match them.")

    @property
    def data(self) -> Array:
        """``x``, for work that cannot be done without it."""
        assert self.x is not None, "a job from a file must be given its data first"
        return self.x

    def on(self, data: Any) -> "Job":
        """This job on the caller's ``data``, once that is checked: rows, or a ``Distribution``."""
        if not isinstance(data, Distribution):
            return replace(self, x=self.function_class._check(data), distribution=None)
        first, again = (self._rows(data, 0) for _ in range(2))
        if not same_data(first, again):
            raise InputError("sample gives other rows for the same rng; take all its randomness from that argument.")
        return replace(self, x=first, distribution=data)

    def _rows(self, distribution: Distribution, number: int) -> Array:
        return distribution._checked(self.function_class._check(distribution._drawn(self.seed, number)), number)

    def of_draw(self, number: int) -> "Job":
        """The job on the rows of one draw."""
        if self.distribution is None:
            return self
        x = self._rows(self.distribution, int(number)) if number else self.data
        if x.shape != self.data.shape:
            raise InputError(f"sample returned the shapes {self.data.shape} and {x.shape}; make them all alike.")
        check_range(self.function_class, self.function_class.radius(x))
        return replace(self, x=x if isinstance(self.solver, str) else dense(x), distribution=None)

    @cached_property
    def sample(self) -> Sample:
        """The data as the bounds and both limits see it, so that they share its spectrum."""
        cls, drawn = self.function_class, self.distribution
        radius = max(drawn._reach, cls._least_radius) if drawn else cls.radius(self.data)
        check_range(cls, radius)
        return (
            Sample(radius, None, len(self.data), self.gaussian)
            if drawn
            else Sample(radius, self.data, 1, self.gaussian)
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one draw's signs."""
        return self.function_class._sign_shape(self.data)

    @property
    def size(self) -> int:
        """The number of signs in a draw."""
        return math.prod(self.shape)

    @property
    def measure(self) -> str:
        """The name of the quantity, for tables and plots."""
        name = "Gaussian complexity" if self.gaussian else "Rademacher complexity"
        name = f"Expected {name}" if self.distribution else name
        return f"{name} (absolute value)" if self.absolute else name

    def spread(self, places: Array) -> Array:
        """The numbers of the draws that stand at these ``places`` in a sample of them."""
        return (places + 1) * SCATTER % 2**self.size if self.source == "enumerated" else places

    def signs(self, numbers: Array) -> Array:
        """The signs of the draws with these ``numbers``, with a leading axis of draws."""
        if self.given is not None:
            return self.given[numbers]
        if self.source == "enumerated":
            return signs.enumerated(numbers, self.shape)
        sample = signs.gaussian if self.gaussian else signs.rademacher
        return sample(self.seed, numbers, self.shape)
