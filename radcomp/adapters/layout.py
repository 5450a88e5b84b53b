"""From a model's constraints by pattern to the ball of each parameter."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from radcomp.core.arrays import Array
from radcomp.core.balls import Ball, Both
from radcomp.core.constraints import Constraint
from radcomp.core.errors import InputError
from radcomp.core.problem import Block, Layout, Weights
from radcomp.data.convert import as_array


def _assign(constraints: Mapping[str, Constraint], paths: Sequence[str]) -> dict[str, str]:
    """The one pattern of each parameter."""
    matches = {path: [p for p in constraints if p == path or fnmatchcase(path, p)] for path in paths}
    problems = [f"no pattern matches {path!r}" for path, found in matches.items() if not found]
    problems += [f"{found} all match {path!r}" for path, found in matches.items() if len(found) > 1]
    problems += [f"{p!r} matches nothing" for p in constraints if not any(p in found for found in matches.values())]
    if problems:
        raise InputError(
            f"constraints: {'; '.join(problems)}. Match each of the paths {list(paths)} exactly once, "
            "with rc.Fixed() for those that should not move."
        )
    return {path: found[0] for path, found in matches.items()}


def _axes(ball: Ball) -> list[int]:
    if isinstance(ball, Both):
        return _axes(ball.first) + _axes(ball.second)
    return [axis for axis in [getattr(ball, "axis", None)] if axis is not None]


def block_of(path: str, value: Array, constraint: Constraint, pattern: str = "") -> Block:
    ball = constraint.ball()
    centre = constraint.centre
    for axis in _axes(ball):
        if not -value.ndim <= axis < value.ndim:
            raise InputError(f"{path!r} has shape {value.shape}, so it has no axis {axis}; change its constraint.")
    if centre is not None and centre is not False:
        centre = value if centre is True else as_array(f"the centre of {path!r}", centre)
        if centre.shape != value.shape:
            raise InputError(f"the centre of {path!r} has shape {centre.shape}; give the shape {value.shape}.")
    joint = constraint.joint_ball()
    centre = None if centre is False else centre
    return Block(value.shape, constraint.radius, ball, centre=centre, group=(pattern, joint) if joint else None)


def layout_of(values: Weights, constraints: Mapping[str, Constraint]) -> Layout:
    patterns = _assign(constraints, list(values))
    return {path: block_of(path, values[path], constraints[pattern], pattern) for path, pattern in patterns.items()}
