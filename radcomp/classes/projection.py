"""The paper's projection class: one scalar function on pairs (target, example)."""

from dataclasses import dataclass, replace
from typing import Any

from radcomp.classes.base import Scaled, Wrapper
from radcomp.classes.headed import Headed, Heads
from radcomp.classes.linear import Linear
from radcomp.classes.settings import choice_field
from radcomp.core import sizes
from radcomp.core.arrays import Array
from radcomp.core.errors import InputError, check_choice, check_count
from radcomp.core.problem import Problem, Weights
from radcomp.core.search import Search, Subsolvers
from radcomp.data.convert import with_rank

HEADS = ("separate", "shared", "joint")
TRUNKS = ("separate", "shared")


@dataclass(frozen=True, eq=False, repr=False)
class Projection(Wrapper):
    """(j, x) ↦ f_j(x) for c targets, with signs of shape (n, c) and the factor 1/(nc).

    Args:
        base: The class of each f_j. ``Linear`` means fixed features, which may be (n, d) or (n, c, d).
        targets: c. On the command line, the default is the data's number of labels.
        heads: "separate" (‖w_j‖ ≤ Λ each, as in the paper's text), "shared" (one w) or "joint" (‖W‖_F ≤ Λ;
            for an ℓp head, the ℓp norm of all the entries).
        trunk: "separate" (hidden layers for each target) or "shared" (one set for all).

    Example:
        >>> rc.Projection(rc.FNN((16,)), targets=3, trunk="shared").sign_shape(np.eye(5))
        (5, 3)
    """

    base: Headed
    targets: int
    heads: str = choice_field(HEADS)
    trunk: str = choice_field(TRUNKS)

    kind = "projection"
    symmetric = True

    def __post_init__(self) -> None:
        if not isinstance(self.base, Headed):
            raise InputError(
                f"base is {self.base!r}; give a class with a linear head, such as Linear, FNN or Transformer."
            )
        self._set(targets=check_count("targets", self.targets, most=sizes.TARGETS))
        check_choice("heads", self.heads, HEADS)
        check_choice("trunk", self.trunk, TRUNKS)

    @property
    def fixed_features(self) -> bool:
        """Whether the data is itself the features under the heads, so that there is no trunk to learn."""
        return isinstance(self.base, Linear)

    def check(self, x: Any) -> Array:
        if not self.fixed_features:
            return super().check(x)
        x = with_rank("x", x, "(n, d)", "(n, c, d)")
        if x.ndim == 3 and x.shape[1] != self.targets:
            raise InputError(
                f"x has features for {x.shape[1]} targets, but targets is {self.targets}; make them agree."
            )
        return x

    def _heads(self, x: Array) -> Heads:
        one_trunk = (x.ndim == 2) if self.fixed_features else (self.trunk == "shared")
        return Heads(self.targets, self.heads, one_trunk)

    def sign_shape(self, x: Array) -> tuple[int, ...]:
        return (len(x), self.targets)

    def output_bounds(self, x: Array) -> Array:
        return self.base.output_bounds(x)[:, None]

    def problem(self, x: Array) -> Problem:
        return self._heads(x).on(self.base.trunk(x), *self.base.head())

    def scaled(self, x: Array) -> Scaled:
        scaled = self.base.scaled(x)
        return scaled._replace(function_class=replace(self, base=scaled.function_class))

    def _separately(self, weights: Weights, values: Array) -> tuple[Weights, Array]:
        """Suprema over separate trunks add; a joint bound gives each head a length in proportion to its value."""
        if self.heads == "separate":
            return weights, values.sum(1)
        shares = self.base.head()[1].align(values, 1)
        return weights | {"w": weights["w"] * shares[..., None]}, (shares * values).sum(1)

    def search(self, x: Array, subsolvers: Subsolvers) -> Search:
        only_one_is_shared = (self.trunk == "shared") != (self.heads == "shared")
        if self.fixed_features or only_one_is_shared:
            return self.base.search_heads(x, self._heads(x), subsolvers)
        scalar = self.base.search(x, subsolvers)
        if self.trunk == "separate":
            return scalar.by_target(self._separately)
        # One function serves every target, so only the sum of each example's signs matters.
        return Search(scalar.name, lambda batch: scalar.run(batch._replace(signs=batch.signs.sum(-1))))
