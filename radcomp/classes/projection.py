"""The paper's projection class: one scalar function on pairs (target, example)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from radcomp.classes.base import FunctionClass, Scaled, Wrapper, is_parametric
from radcomp.classes.headed import Headed, Heads
from radcomp.classes.linear import Linear
from radcomp.classes.settings import choice_field
from radcomp.core import sizes
from radcomp.core.arrays import Array, ArrayT, Weights, namespace
from radcomp.core.errors import InputError, check_choice, check_count
from radcomp.data.convert import with_rank
from radcomp.problem.definition import Forward, Network, Problem, Rectifier
from radcomp.problem.reductions import Reduction
from radcomp.problem.witness import expanded, take

HEADS = ("separate", "shared", "joint")
TRUNKS = ("separate", "shared")


def can_have_heads(base: Any) -> bool:
    """Whether ``base`` can serve several targets: by a head for each, or by a copy for each."""
    return isinstance(base, FunctionClass) and (base._has_head or base._is_black_box)


def _side_by_side(
    base: Network,
    targets: int,
    is_shared: bool,
    rank: int,
    weights: dict[str, ArrayT],
    inputs: Any,
    relu: Rectifier[ArrayT],
) -> ArrayT:
    """The outputs of one set of the base's weights for each target, or for all. ``rank`` is that of its own."""
    outputs = base(weights, inputs, relu)
    outputs = outputs[..., 0] if rank == 2 else outputs
    return namespace(outputs).repeat(outputs[..., None], targets, axis=-1) if is_shared else outputs.swapaxes(-1, -2)


@dataclass(frozen=True, eq=False, repr=False)
class Projection(Wrapper):
    """(j, x) ↦ f_j(x) for c targets, with signs of shape (n, c) and the factor 1/(nc).

    Args:
        base: The class of each f_j. ``Linear`` means fixed features, which may be (n, d) or (n, c, d).
            A ``Kernel`` is a linear head too. A ``Model`` with one output gets a copy for each target.
        targets: c. On the command line, the default is the data's number of labels.
        heads: "separate" (‖w_j‖ ≤ Λ each, as in the paper's text), "shared" (one w) or "joint" (‖W‖_F ≤ Λ;
            for an ℓp head, the ℓp norm of all the entries).
        trunk: "separate" (hidden layers for each target) or "shared" (one set for all).

    Example:
        >>> rc.estimate(rc.Projection(rc.Linear(), targets=3), np.eye(4), exhaustive=True).estimate
        0.5
    """

    base: Any
    targets: int
    heads: str = choice_field(HEADS)
    trunk: str = choice_field(TRUNKS)

    _kind = "projection"

    def __post_init__(self) -> None:
        if not can_have_heads(self.base):
            raise InputError(
                f"base is {self.base!r}; give a class with a linear head, such as Linear, FNN, Transformer or Kernel, "
                "or a Model."
            )
        if self.base._is_black_box and (self.heads, self.trunk) != ("separate", "separate"):
            raise InputError("a Model has no head that could be tied; to share weights, let it give all the outputs.")
        self._set(targets=check_count("targets", self.targets, most=sizes.TARGETS))
        check_choice("heads", self.heads, HEADS)
        check_choice("trunk", self.trunk, TRUNKS)

    @property
    def _fixed_features(self) -> bool:
        """Whether the data is itself the features under the heads, so that there is no trunk to learn."""
        return isinstance(self.base, Linear)

    @property
    def _takes_sparse(self) -> bool:  # type: ignore[override]
        return self.base._takes_sparse

    @property
    def _is_rowwise(self) -> bool:  # type: ignore[override]
        return self.base._is_rowwise

    def _largest_output(self, radius: float, like: Array) -> float:
        return self.base._largest_output(radius, like)

    def _check(self, x: Any) -> Array:
        if not self._fixed_features:
            x = super()._check(x)
            if self.base._sign_shape(x)[1:] not in ((), (1,)):
                raise InputError("the model has several outputs already; use it without Projection.")
            return x
        x = with_rank("x", x, "(n, d)", "(n, c, d)", sparse=True)
        if x.ndim == 3 and x.shape[1] != self.targets:
            raise InputError(
                f"x has features for {x.shape[1]} targets, but targets is {self.targets}; make them agree."
            )
        return x

    @property
    def layer_bounds(self) -> tuple[float, ...]:
        """The bound on each hidden layer of a base that is an ``FNN``."""
        return self.base.layer_bounds

    def _heads(self, x: Array) -> Heads:
        one_trunk = (x.ndim == 2) if self._fixed_features else (self.trunk == "shared")
        return Heads(self.targets, self.heads, one_trunk)

    def _sign_shape(self, x: Array) -> tuple[int, ...]:
        return (len(x), self.targets)

    def _output_bounds(self, x: Array) -> Array:
        own = self.base._output_bounds(x)
        return own.reshape(-1, 1) if self.base._is_black_box else own[..., None]

    def _baseline(self, x: Array) -> Array:
        own = self.base._baseline(x)
        return np.tile(own.reshape(-1, 1), self.targets) if own.ndim else own

    def _witness(self, weights: Weights, x: Array) -> Any:
        """For a ``Model``, a list with each target's parameters."""
        if self.base._is_black_box:
            return [self.base._witness(take(weights, j), x) for j in range(self.targets)]
        return expanded(weights, self._problem(x)) if isinstance(self.base, Headed) else self.base._witness(weights, x)

    def _forward(self, x: Array) -> Forward:
        if self.base._is_black_box or is_parametric(self):
            return self._problem(x)
        base = self.base._forward(x)
        return replace(base, network=Network(_side_by_side, (base.network, self.targets, self.heads == "shared", 1)))

    def _copies(self, x: Array) -> Problem:
        """A model's own problem, once for each target."""
        base = self.base._problem(x)
        layout = {}
        for name, block in base.layout.items():
            shape = (self.targets, *block.shape)
            centre = None if block.centre is None else np.broadcast_to(block.centre, shape)
            given = None if block.given is None else np.broadcast_to(block.given, shape)
            layout[name] = replace(block, shape=shape, stacked=block.stacked + 1, centre=centre, given=given)
        options = (base.network, self.targets, False, len(self.base._sign_shape(x)))
        return replace(base, network=Network(_side_by_side, options, foreign=True), layout=layout)

    def _problem(self, x: Array) -> Problem:
        if self.base._is_black_box:
            return self._copies(x)
        return self._heads(x).on(self.base._trunk(x), *self.base._head())

    def _scaled(self, x: Array) -> Scaled:
        scaled = self.base._scaled(x)

        def by_target(weights: Weights) -> Weights:
            lifted = scaled.lift({name: a.reshape(-1, *a.shape[2:]) for name, a in weights.items()})
            return {name: a.reshape(-1, self.targets, *a.shape[1:]) for name, a in lifted.items()}

        lift = by_target if self.base._is_black_box else scaled.lift
        return scaled._replace(function_class=replace(self, base=scaled.function_class), lift=lift)

    def _separately(self, weights: Weights, values: Array) -> tuple[Weights, Array]:
        """Suprema over separate trunks add; a joint bound gives each head a length in proportion to its value."""
        if self.heads == "separate":
            return weights, values.sum(1)
        shares, head = self.base._head()[1].align(values, 1), "w" if "w" in weights else "alpha"
        return weights | {head: weights[head] * shares[..., None]}, (shares * values).sum(1)

    def _reductions(self, x: Array) -> list[Reduction]:
        only_one_is_shared = (self.trunk == "shared") != (self.heads == "shared")
        if self._fixed_features or (only_one_is_shared and isinstance(self.base, Headed)):
            return self.base._reductions_under(x, self._heads(x))
        scalar = self.base._reductions(x)
        if self.heads != "shared":
            return [each.by_target(self._separately) for each in scalar]
        # One function serves every target, so only the sum of each example's signs matters.
        return [each.with_signs(lambda signs: signs.sum(-1)) for each in scalar]
