"""The paper's hypernetwork-based learner: a network turns the task requirement into the weights of a predictor."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from radcomp.classes.base import Scaled, aligned
from radcomp.classes.fnn import FNN
from radcomp.classes.headed import Headed, Heads, Norm, Trunk, composed, renamed, trunk_of, with_prefix
from radcomp.classes.linear import Linear
from radcomp.classes.transformer import Transformer
from radcomp.core.arrays import Array, ArrayT, Weights, namespace, pad_to, round_up
from radcomp.core.errors import InputError
from radcomp.data.convert import with_rank
from radcomp.geometry.balls import EUCLIDEAN, Ball
from radcomp.problem.definition import ROW_MULTIPLE, Network, Rectifier
from radcomp.problem.reductions import Reduction

MAIN = "main/"


def _features(
    control: Network, main: Network, width: int, weights: dict[str, ArrayT], inputs: Any, relu: Rectifier[ArrayT]
) -> ArrayT:
    """Compact weights give fewer features than the head is laid out for."""
    features = main(weights, inputs["main"] | {"x": inputs["x"]}, relu)
    if features.shape[-2] < width:
        missing = [(0, 0)] * (features.ndim - 2) + [(0, width - features.shape[-2]), (0, 0)]
        features = namespace(features).pad(features, missing)
    products = control(weights, {"x": inputs["z"]}, relu)[..., None, :] * features[..., None, :, :]
    return products.reshape(*products.shape[:-3], -1, products.shape[-1])


@dataclass(frozen=True, eq=False, repr=False)
class Hypernetwork(Headed):
    """x ↦ θ(z)·φ(x), where θ(z) = Wᵀ relu(W_L ⋯ relu(W_1 z)) and ‖W‖_F ≤ Λ.

    φ(x) is x itself, or the features under the head of a ``main`` model, whose weights are named ``main/…``.
    The witness's ``w`` is W, with a column for each feature, flattened.
    For c targets, use ``Projection(Hypernetwork(...), c)``.

    Args:
        base: The ``FNN`` whose hidden layers read z, and whose ``head_bound`` is Λ.
        requirements: One z of shape (d',), or one for each example, (n, d').
        main: An ``FNN`` or a ``Transformer`` whose head is generated, as in Theorem 5.9. Its own ``head_bound`` is 1.

    Example:
        With one z it is a linear class, here with the bound ‖z‖ = 2:

        >>> rc.estimate(rc.Hypernetwork(rc.FNN((16,)), [0, 2]), np.eye(4), exhaustive=True).estimate
        1.0
    """

    base: FNN
    requirements: Array
    main: FNN | Transformer | None = None

    _kind = "hypernetwork"

    def __post_init__(self) -> None:
        if not (isinstance(self.base, FNN) and self.base._plain):
            raise InputError(f"base is {self.base!r}; give a Frobenius ReLU FNN without biases.")
        is_headed = isinstance(self.main, FNN | Transformer) and self.main._head() == (1, EUCLIDEAN)
        if not (self.main is None or is_headed):
            raise InputError(
                f"main is {self.main!r}; give an FNN or a Transformer with an ℓ2 head and a head_bound of 1."
            )
        self._set(requirements=with_rank("requirements", self.requirements, "(d',)", "(n, d')"))

    def _per_example(self) -> list[str]:
        return ["requirements"] if self.requirements.ndim == 2 else []

    @property
    def _z(self) -> Array:
        """The requirements as (1, d') or (n, d')."""
        return np.atleast_2d(self.requirements)

    @property
    def _main(self) -> Headed:
        """The main model's class, with a head of norm 1."""
        return Linear() if self.main is None else self.main

    @property
    def _takes_tokens(self) -> bool:  # type: ignore[override]
        return self._main._takes_tokens

    @property
    def _least_radius(self) -> float:  # type: ignore[override]
        return self._main._least_radius

    def _check(self, x: Any) -> Array:
        return aligned(self, self._main._check(x))

    def _head(self) -> tuple[float, Ball]:
        return self.base._head()

    def _feature_bound(self, norm: Norm) -> Norm:
        return self.base._feature_bound(self.base.radius(self._z)) * self._main._feature_bound(norm)

    def _compose(self, control: Trunk, main: Trunk) -> Trunk:
        rows = main.rows if self._per_example() else 1
        z = pad_to(control.inputs["x"][:, :rows], (len(control.inputs["x"]), rows))
        constants = dict(main.inputs)
        inputs = {"x": constants.pop("x"), "main": constants, "z": z}
        network = Network(_features, (control.network, main.network, main.width))
        return Trunk(network, inputs, main.rows, control.layout | main.layout, control.width * main.width)

    def _trunk(self, x: Array) -> Trunk:
        return self._compose(self.base._trunk(self._z), renamed(MAIN, self._main._trunk(x)))

    def _scaled(self, x: Array) -> Scaled:
        base, z, factors, unit = self.base._scaled(self._z)[:4]
        main, x, main_factors, main_unit = self._main._scaled(x)[:4]
        learner = Hypernetwork(base, z.reshape(self.requirements.shape), self.main and main)
        return Scaled(learner, x, with_prefix(MAIN, main_factors) | factors, unit * main_unit)

    def _widened(self, x: Array, narrow: int, weights: Weights) -> Weights:
        """Lay the head out for all the main model's features, where it was found for only ``narrow`` of them."""
        w = weights["w"].reshape(*weights["w"].shape[:-1], -1, narrow)
        width = self._main._take(slice(1))._trunk(x[:1]).width
        return weights | {"w": pad_to(w, (*w.shape[:-1], width)).reshape(*w.shape[:-2], -1)}

    def _narrowings(self, x: Array, neurons: int) -> list[Reduction]:
        controls = self.base._narrowings(self._z, neurons)
        if self.main is None:
            main = Linear()._trunk(pad_to(x, (round_up(len(x), ROW_MULTIPLE), x.shape[1])))
            return [replace(control, task=self._compose(trunk_of(control), main)) for control in controls]
        own = self.main._narrowings(x, neurons)[0]
        main = renamed(MAIN, trunk_of(own))
        both = composed(controls[0], MAIN, own, self._compose(trunk_of(controls[0]), main))
        return [both.lifted(partial(self._widened, x, main.width))]

    def _aligned(self, x: Array, weights: Weights) -> Weights:
        """For a single z, one neuron along it lets θ fill its whole ball, which leaves the main model's own class."""
        first = EUCLIDEAN.align(self._z, 1)
        draws, head = len(weights["w"]), {"w": weights["w"]}
        rest = {f"W_{i}": np.ones((draws, 1, 1)) for i in range(2, self.base.depth + 1)}
        main = with_prefix(MAIN, {name: array for name, array in weights.items() if name != "w"})
        return {"W_1": np.tile(first, (draws, 1, 1)), **rest, **main, **self._widened(x, head["w"].shape[-1], head)}

    def _reductions(self, x: Array) -> list[Reduction]:
        if self._per_example():
            return super()._reductions(x)
        return [each.lifted(partial(self._aligned, x)) for each in self._main._reductions(x)]

    def _reductions_under(self, x: Array, heads: Heads) -> list[Reduction]:
        if self._per_example() or not heads.one_trunk:
            return super()._reductions_under(x, heads)
        return [each.lifted(partial(self._aligned, x)) for each in self._main._reductions_under(x, heads)]
