"""The paper's hypernetwork-based learner: a network turns the task requirement into the weights of a predictor."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from radcomp.classes.base import Scaled
from radcomp.classes.fnn import FNN
from radcomp.classes.headed import Headed, Heads, Narrowing, Norm, Trunk
from radcomp.classes.linear import Linear
from radcomp.core.arrays import Array, ArrayT, pad_to
from radcomp.core.balls import EUCLIDEAN, Ball
from radcomp.core.errors import InputError
from radcomp.core.problem import Network, Rectifier, Weights
from radcomp.core.search import Search, Subsolvers
from radcomp.data.convert import with_rank


def _features(control: Network, weights: dict[str, ArrayT], inputs: Any, relu: Rectifier[ArrayT]) -> ArrayT:
    products = control(weights, {"x": inputs["z"]}, relu)[..., None, :] * inputs["x"]
    return products.reshape(*products.shape[:-3], -1, products.shape[-1])


@dataclass(frozen=True, eq=False, repr=False)
class Hypernetwork(Headed):
    """x ↦ θ(z)·x on fixed features x, where θ(z) = Wᵀ relu(W_L ⋯ relu(W_1 z)) and ‖W‖_F ≤ Λ.

    The witness's ``w`` is W, of shape (k, d), flattened. For c targets, use ``Projection(Hypernetwork(...), c)``.

    Args:
        base: The ``FNN`` whose hidden layers read z, and whose ``head_bound`` is Λ.
        requirements: One z of shape (d',), or one for each example, (n, d').

    Example:
        With one z it is a linear class, here with the bound ‖z‖ = 2:

        >>> rc.estimate(rc.Hypernetwork(rc.FNN((16,)), [0, 2]), np.eye(4), exhaustive=True).estimate
        1.0
    """

    base: FNN
    requirements: Array

    kind = "hypernetwork"

    def __post_init__(self) -> None:
        if not (isinstance(self.base, FNN) and self.base.plain):
            raise InputError(f"base is {self.base!r}; give a Frobenius ReLU FNN without biases.")
        self._set(requirements=with_rank("requirements", self.requirements, "(d',)", "(n, d')"))

    def per_example(self) -> list[str]:
        return ["requirements"] if self.requirements.ndim == 2 else []

    @property
    def z(self) -> Array:
        """The requirements as (1, d') or (n, d')."""
        return np.atleast_2d(self.requirements)

    def head(self) -> tuple[float, Ball]:
        return self.base.head()

    def feature_bound(self, norm: Norm) -> Norm:
        return self.base.feature_bound(self.base.radius(self.z)) * norm

    def _compose(self, x: Array, control: Trunk) -> Trunk:
        rows = control.rows if self.per_example() else len(x)
        z = control.inputs["x"] if self.per_example() else control.inputs["x"][:, :1]
        inputs = {"x": pad_to(x, (rows, x.shape[1])).T if rows > len(x) else x.T, "z": z}
        return Trunk(Network(_features, (control.network,)), inputs, rows, control.layout, control.width * x.shape[1])

    def trunk(self, x: Array) -> Trunk:
        return self._compose(x, self.base.trunk(self.z))

    def scaled(self, x: Array) -> Scaled:
        base, z, factors, unit = self.base.scaled(self.z)
        radius = self.radius(x) or 1.0
        return Scaled(Hypernetwork(base, z.reshape(self.requirements.shape)), x / radius, factors, unit * radius)

    def narrowings(self, x: Array, neurons: int, subsolvers: Subsolvers) -> list[Narrowing]:
        controls = self.base.narrowings(self.z, neurons, subsolvers)
        return [control._replace(trunk=self._compose(x, control.trunk)) for control in controls]

    def _aligned(self, weights: Weights) -> Weights:
        """For a single z, one neuron along it lets θ fill its whole ball, which leaves a linear class."""
        first = EUCLIDEAN.align(self.z, 1)
        draws = len(weights["w"])
        rest = {f"W_{i}": np.ones((draws, 1, 1)) for i in range(2, self.base.depth + 1)}
        return {"W_1": np.tile(first, (draws, 1, 1)), **rest, **weights}

    def search(self, x: Array, subsolvers: Subsolvers) -> Search:
        if self.per_example():
            return super().search(x, subsolvers)
        return Linear().search(x, subsolvers).lifted(self._aligned)

    def search_heads(self, x: Array, heads: Heads, subsolvers: Subsolvers) -> Search:
        if self.per_example() or not heads.one_trunk:
            return super().search_heads(x, heads, subsolvers)
        return Linear().search_heads(x, heads, subsolvers).lifted(self._aligned)
