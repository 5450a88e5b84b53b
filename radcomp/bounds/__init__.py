"""Closed-form upper bounds, each with its assumptions. Importing a module here registers its rules."""

import math
from typing import Any

from radcomp.bounds import attention, classical, controllable, graph, networks, paper, targets
from radcomp.bounds.rules import Bound, Bounds, applicable, least_proved
from radcomp.bounds.sample import Sample
from radcomp.bounds.simulation import Simulation
from radcomp.classes.base import FunctionClass, check_class
from radcomp.classes.settings import check_range
from radcomp.core.arrays import Array
from radcomp.core.errors import InputError, check_count, check_real
from radcomp.data.distribution import Distribution

LARGEST_RADIUS = 1e100
"""The largest R for a bound. Its cube, which the Transformer's bounds need, still fits in float64."""
LARGEST_SIMULATED = 2**23
"""The most numbers in data on which a simulation is affordable."""


def upper_bounds(
    function_class: FunctionClass,
    x: Any = None,
    *,
    n: int | None = None,
    radius: float | None = None,
    gaussian: bool = False,
) -> Bounds:
    """Every closed-form bound for the class, the least first, with no search.

    Args:
        function_class: The class to bound.
        x: The data. Leave it out and give ``n`` for bounds that cover any n inputs. A ``Distribution``
            stands for its n and its radius.
        n: The number of inputs, without data.
        radius: The largest norm of those inputs, 1 by default.
        gaussian: List only bounds that hold for the Gaussian complexity.

    Returns:
        A tuple of ``Bound``. The first may be a published claim that is false, so use the tuple's ``least_proved``
        for the best bound that is known to hold.

    Example:
        >>> rc.upper_bounds(rc.Linear(2.0), n=100).least_proved.value
        0.2
    """
    check_class(function_class)
    if isinstance(x, Distribution) and n is None and radius is None:
        if x.radius is None:
            raise InputError("the Distribution has no radius, which every bound needs; give one that no row exceeds.")
        x, n, radius = None, x.n, x.radius
    if (x is None) == (n is None) or (x is not None and radius is not None):
        raise InputError("give either the data x, or n and radius for the worst case, but not both.")
    if x is None:
        radius = check_real("radius", 1.0 if radius is None else radius, most=LARGEST_RADIUS)
        sample = Sample(max(radius, function_class._least_radius), None, check_count("n", n), gaussian)
    else:
        x = function_class._check(x)
        sample = Sample(function_class.radius(x), x, 1, gaussian)
    check_range(function_class, sample.radius)
    return applicable(function_class, sample)


def simulated_limit(function_class: FunctionClass, sample: Sample, simulation: Simulation) -> float:
    """The least bound when the rules may simulate, which makes it a confidence limit; infinity if none did."""
    if sample.x is None or sample.x.size > LARGEST_SIMULATED:
        return math.inf
    before = simulation.left
    value = least_proved(function_class, sample.simulating(simulation))
    return value if simulation.left < before else math.inf
