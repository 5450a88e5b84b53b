"""Feedforward networks, and the much smaller networks that attain their supremum."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from radcomp.classes.activations import ACTIVATIONS, RELU, Activation
from radcomp.classes.base import Origin, Scaled, origin_field
from radcomp.classes.headed import Headed, Heads, Norm, Trunk, trunk_of
from radcomp.classes.settings import choice_field, radius_field
from radcomp.core import sizes
from radcomp.core.arrays import Array, ArrayT, Weights, namespace, times
from radcomp.core.errors import InputError, check_choice, check_count, check_real
from radcomp.geometry.balls import EUCLIDEAN, Ball, Lp
from radcomp.geometry.feasible import Block
from radcomp.geometry.sets import Both
from radcomp.geometry.spectral_balls import Operator
from radcomp.problem.definition import Network, Problem, Rectifier, padded
from radcomp.problem.maxima import Batch, Maxima
from radcomp.problem.reductions import Direct, Landscape, Neuron, Reduction, with_special

NORMS: dict[str, Ball] = {"frobenius": EUCLIDEAN, "spectral": Operator(), "row-l1": Lp(1, -1)}
NARROW = 4
"""The width of the inner layers in the search for what depth adds to one neuron."""
LARGEST_PRODUCT = 1e200
"""The largest product of all the bounds, with a factor 2 a layer as in Theorem 5.4. It leaves float64 room for R."""
DEEPEST = 16
"""Narrow networks are offered up to so many layers. The time to compile one grows with each."""
BISECTIONS = 50
"""The bisections for the head's positive share. They leave it within 2⁻⁵⁰, which is about float64's rounding."""


def _positive_share(plus: Array, minus: Array) -> Array:
    """For each draw, the t in [0, 1] that maximises the concave sum Σⱼ √(t·plusⱼ² + (1 − t)·minusⱼ²)."""
    low, high = np.zeros((len(plus), 1)), np.ones((len(plus), 1))
    for _ in range(BISECTIONS):
        t = (low + high) / 2
        roots = np.sqrt(t * plus**2 + (1 - t) * minus**2)
        rises = ((plus**2 - minus**2) / np.where(roots > 0, roots, 1)).sum(1, keepdims=True) > 0
        low, high = np.where(rises, t, low), np.where(rises, high, t)
    return (low + high) / 2


def _shared_head(one_sided: Reduction, *, two_rows: bool) -> Reduction:
    """One shared head over a separate ReLU layer for each target, from single neurons.

    Find each target's best neuron under either output sign, then the head (√t, −√(1 − t)) that serves all.

    With one row a trunk, the head is ±1 and the better sign is taken.
    """

    def combine(weights: Weights, values: Array) -> tuple[Weights, Array]:
        draws, c = len(values), values.shape[1] // 2
        z = np.maximum(values, 0).reshape(draws, c, 2)
        v = weights["v"].reshape(draws, c, 2, -1)
        if not two_rows:
            side = z.sum(1).argmax(1)
            return {"W_1": v[np.arange(draws), :, side, None], "w": 1.0 - 2 * side[:, None]}, z.sum(1).max(1)
        t = _positive_share(z[..., 0], z[..., 1])
        head = np.sqrt(np.concatenate([t, 1 - t], axis=1))
        worth = head[:, None] * z
        rows = EUCLIDEAN.align(worth, 1)
        return {"W_1": rows[..., None] * v, "w": head * [1, -1]}, (rows * worth).sum((1, 2))

    def both_ways(signs: Array) -> Array:
        return np.stack([signs, -signs], axis=-1).reshape(*signs.shape[:2], -1)

    return one_sided.by_target(combine).with_signs(both_ways)


def _with_ones(hidden: ArrayT) -> ArrayT:
    xp = namespace(hidden)
    return xp.concatenate([xp.ones_like(hidden[..., :1, :]), hidden], axis=-2)


def _features(
    depth: int, activation: Activation, bias: bool, weights: dict[str, ArrayT], inputs: Any, relu: Rectifier[ArrayT]
) -> ArrayT:
    hidden = inputs["x"]
    for layer in range(1, depth + 1):
        matrix = weights[f"W_{layer}"]
        z = (matrix[..., :1] + times(matrix[..., 1:], hidden)) if bias else times(matrix, hidden)
        hidden = activation(z, relu)
    return _with_ones(hidden) if bias else hidden


def _no_head_bias(weights: dict[str, ArrayT]) -> dict[str, ArrayT]:
    return weights | {"w": weights["w"] * (np.arange(weights["w"].shape[-1]) > 0)}


def _unbiased_outputs(network: Network, weights: dict[str, ArrayT], inputs: Any, relu: Rectifier[ArrayT]) -> ArrayT:
    return network(_no_head_bias(weights), inputs, relu)


def _without_head_bias(reduction: Reduction) -> Reduction:
    """An ℓ1 head picks one feature. While it picks the constant, the layers below it have no gradient."""
    assert isinstance(reduction.task, Problem)
    task = replace(reduction.task, network=Network(_unbiased_outputs, (reduction.task.network,)))
    return replace(
        reduction, task=task, lift=Reduction(task).lifted(_no_head_bias).through(reduction.lift).lift, is_whole=False
    )


def _entries(value: Any) -> tuple[Any, ...] | None:
    """The entries of a sequence, or None for a single value."""
    is_sequence = isinstance(value, Iterable) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0
    return tuple(value) if is_sequence else None


@dataclass(frozen=True, eq=False, repr=False)
class FNN(Headed):
    """x ↦ w · σ(W_L ⋯ σ(W_1 x)), with ‖W_l‖ ≤ ``weight_bound`` and ‖w‖ ≤ ``head_bound``.

    The witness has ``W_1`` to ``W_L``, each (out, in), and ``w``. The defaults give the class of Theorem 5.4.

    Args:
        widths: The width of each hidden layer, so L = len(widths).
        weight_bound: The paper's B_F: one bound for all hidden layers, or one for each.
        head_bound: The bound on the head w: the paper's Λ, or B_w.
        norm: "frobenius" or "spectral", with an ℓ2 head; or "row-l1", the ℓ1 norm of each row and of the head.
        activation: "relu", "leaky_relu", "tanh" or "gelu".
        leak: The slope of "leaky_relu" below 0.
        bias: Give each W_l and w one more first column, which multiplies a constant 1 and counts in the norm.
        frobenius_bound: With spectral norms, a bound on the Frobenius norms too: one for all layers, or one for each.

    Example:
        >>> net = rc.FNN((64, 64), weight_bound=2.0)
        >>> net.depth, net.layer_bounds
        (2, (2.0, 2.0))
    """

    widths: Sequence[int]
    weight_bound: float | Sequence[float] = radius_field()
    head_bound: float = radius_field()
    norm: str = choice_field(NORMS)
    activation: str = choice_field(ACTIVATIONS)
    leak: float = 0.01
    bias: bool = False
    frobenius_bound: float | Sequence[float] | None = radius_field(None)
    _origin: Origin | None = origin_field()

    _kind = "fnn"
    _is_rowwise = True

    def __post_init__(self) -> None:
        bounds = _entries(self.weight_bound)
        widths = _entries(self.widths)
        widths = (self.widths,) if widths is None else widths
        if not widths:
            raise InputError("widths is empty; give at least one hidden layer, such as (64,), or use Linear.")
        check_count("the number of hidden layers", len(widths), most=sizes.DEPTH)
        check_choice("norm", self.norm, NORMS)
        Activation.of(self.activation, self.leak)
        if self.bias not in (False, True):
            raise InputError(f"bias is {self.bias!r}; give True or False.")
        self._set(
            widths=tuple(check_count("an entry of widths", width, most=sizes.WIDTH) for width in widths),
            head_bound=check_real("head_bound", self.head_bound),
            leak=float(self.leak),
            bias=bool(self.bias),
        )
        if bounds is None:
            self._set(weight_bound=check_real("weight_bound", self.weight_bound))
        elif len(bounds) == self.depth:
            self._set(weight_bound=tuple(check_real("an entry of weight_bound", bound) for bound in bounds))
        else:
            raise InputError(f"weight_bound has {len(bounds)} entries; give one number, or {self.depth}, one a layer.")
        if self.frobenius_bound is not None:
            if self.norm != "spectral":
                raise InputError("frobenius_bound is a second norm beside a spectral one; give norm='spectral' too.")
            self._set(
                frobenius_bound=replace(self, weight_bound=self.frobenius_bound, frobenius_bound=None).layer_bounds
            )
        product = math.prod(max(2 * bound, 1) for bound in self.layer_bounds) * max(self.head_bound, 1)
        if product >= LARGEST_PRODUCT:
            raise InputError("weight_bound and head_bound multiply to more than float64 can hold; scale them down.")

    @property
    def depth(self) -> int:
        """L, the number of hidden layers."""
        return len(self.widths)

    @property
    def layer_bounds(self) -> tuple[float, ...]:
        """The bound on each hidden layer."""
        bound = self.weight_bound
        return tuple(bound) if isinstance(bound, Sequence) else (bound,) * self.depth

    @property
    def _scale(self) -> float:
        """Λ·B^L, the product of all the bounds."""
        return self.head_bound * math.prod(self.layer_bounds)

    def _layer_ball(self, layer: int) -> tuple[float, Ball]:
        """The radius and the ball of a hidden layer, counted from 0."""
        bound = self.layer_bounds[layer]
        if not isinstance(self.frobenius_bound, Sequence):
            return bound, NORMS[self.norm]
        second = self.frobenius_bound[layer]
        if second <= bound or not bound:
            return min(second, bound), EUCLIDEAN
        return bound, Both(Operator(), EUCLIDEAN, second / bound)

    def _first_layers(self, widths: Sequence[int]) -> "FNN":
        """The class of only so many hidden layers, of these widths."""
        second = self.frobenius_bound[: len(widths)] if isinstance(self.frobenius_bound, Sequence) else None
        return replace(
            self, widths=tuple(widths), weight_bound=self.layer_bounds[: len(widths)], frobenius_bound=second
        )

    @property
    def _sigma(self) -> Activation:
        """The activation function σ."""
        return Activation.of(self.activation, self.leak)

    @property
    def _plain(self) -> bool:
        """Whether this is the paper's class: Frobenius norms, ReLU and no biases."""
        return self.norm == "frobenius" and self._sigma == RELU and not self.bias

    @property
    def _ends_in_one_neuron(self) -> bool:
        """Spreading the budget over neurons gains nothing under an ℓ1 head, or where their squares add up."""
        return self.norm == "row-l1" or (self.norm == "frobenius" and self._sigma.homogeneous)

    def _head(self) -> tuple[float, Ball]:
        return self.head_bound, Lp(1) if self.norm == "row-l1" else EUCLIDEAN

    def _rotating_weights(self) -> tuple[str, int] | None:
        return None if self.norm == "row-l1" else ("W_1", int(self.bias))

    def _trunk(self, x: Array) -> Trunk:
        widths = (x.shape[-1], *self.widths)
        passes = (None, int(self.bias))
        layout = {
            f"W_{i}": Block((widths[i], self.bias + widths[i - 1]), *self._layer_ball(i - 1), passes_from=passes[i > 1])
            for i in range(1, self.depth + 1)
        }
        network = Network(_features, (self.depth, self._sigma, self.bias))
        return Trunk(network, {"x": x.T}, len(x), layout, self.bias + self.widths[-1])

    def _feature_bound(self, norm: Norm) -> Norm:
        """A bound on the features of an input of this ``norm``, in the norm that is dual to the head's."""
        with_one = np.maximum if self.norm == "row-l1" else np.hypot
        for bound in (*self.layer_bounds, 1):
            norm = bound * (with_one(norm, 1.0) if self.bias else norm)
        return norm

    def _scaled(self, x: Array) -> Scaled:
        if self.bias or self.frobenius_bound or not self._sigma.homogeneous:
            return Scaled(replace(self, head_bound=1.0), x, {"w": self.head_bound}, self.head_bound)
        factors = {f"W_{i}": bound for i, bound in enumerate(self.layer_bounds, 1)} | {"w": self.head_bound}
        radius = self.radius(x) or 1.0
        unit = radius * math.prod(factors.values())
        return Scaled(replace(self, weight_bound=1.0, head_bound=1.0), x / radius, factors, unit)

    def _lift(self, d: int, weights: Weights) -> Weights:
        """Drop padded features, and pass the single output of a shallower trunk through the remaining layers."""
        first = weights["W_1"][..., : self.bias + d]
        identities = {f"W_{i}": np.ones((*first.shape[:-2], 1, 1)) for i in range(2, self.depth + 1)}
        return {**identities, **weights, "W_1": first}

    def _narrowing(self, x: Array, rows: Array, widths: Sequence[int], **traits: bool) -> Reduction:
        """The first layers, no wider than ``widths``, on the padded ``rows`` of ``x``."""
        narrow = self._first_layers(tuple(map(min, widths, self.widths)))
        others = Landscape.PIECEWISE_LINEAR if self._sigma.homogeneous else Landscape.GENERAL
        landscape = Landscape.FEW_NEURONS if self._plain else others
        cover: dict[str, Any] = {"widths": narrow.widths, "class_widths": self.widths, **traits}
        return Reduction(narrow._trunk(rows), landscape=landscape, **cover).lifted(partial(self._lift, x.shape[1]))

    def _is_one_layer(self, x: Array) -> bool:
        """Whether depth cannot help, as the first layer's outputs lie on a line or on two rays."""
        return 1 in (self.depth, x.shape[1], self.widths[0])

    def _narrowings(self, x: Array, neurons: int) -> list[Reduction]:
        """In the paper's class, one neuron attains the supremum of one layer, and deeper networks seldom gain on it."""
        narrowing = partial(self._narrowing, x, padded(x))
        if not self._plain:
            return [narrowing((*self.widths[:-1], neurons if self._ends_in_one_neuron else self.widths[-1]))]
        several = [narrowing((max(neurons, NARROW),) * self.depth, is_whole=self.depth == 1)] if neurons > 1 else []
        if several and self.depth == 1 and self.widths[0] >= neurons:
            return several
        depths = range(2, 0 if self._is_one_layer(x) else min(self.depth, DEEPEST) + 1)
        deeper = [narrowing((NARROW,) * (depth - 1) + (1,), is_whole=False, is_optional=True) for depth in depths]
        return [narrowing((1,), is_whole=not (deeper or several)), *deeper, *several]

    def _constants(self, d: int, batch: Batch) -> Maxima:
        sums = batch.signs.sum(1, dtype=np.float64)
        weights = {f"W_{i}": np.zeros((len(sums), 1, 1 + (d if i == 1 else 1))) for i in range(1, self.depth + 1)}
        return Maxima.certified(
            weights | {"w": self.head_bound * np.sign(sums)[:, None] * [1, 0]}, self.head_bound * np.abs(sums)
        )

    def _reductions(self, x: Array) -> list[Reduction]:
        general = super()._reductions(x)
        if self.bias and self.norm == "row-l1":  # the head takes either its bias alone, or none of it
            constants = Direct("closed form", partial(self._constants, x.shape[1]))
            return [replace(general[0], task=constants, lift=lambda solve: solve, is_whole=False), general[1]]
        if not self._plain:
            return general
        d = x.shape[1]  # so that the search does not keep the data alive

        def lift(weights: Weights) -> Weights:
            return self._lift(d, {"W_1": weights["v"][:, None], "w": weights["sign"][:, None]})

        return with_special(Reduction(Neuron(x)).lifted(lift), general)

    def _reductions_under(self, x: Array, heads: Heads) -> list[Reduction]:
        if heads.one_trunk or not self._plain:
            found = super()._reductions_under(x, heads)
            return [*found, *map(_without_head_bias, found)] if self.bias and self.norm == "row-l1" else found
        has_two_rows, is_shallow = self.depth == 1 and self.widths[0] > 1, self.depth == 1
        neurons = _shared_head(Reduction(Neuron(x, one_sided=True)), two_rows=has_two_rows)
        neurons = replace(neurons, widths=(1 + has_two_rows,), class_widths=tuple(self.widths), is_whole=is_shallow)
        deep = self._narrowing(x, padded(x), (NARROW,) * self.depth, is_whole=is_shallow, is_optional=is_shallow)
        deep = replace(deep, task=heads.on(trunk_of(deep), *self._head()))
        return [neurons.lifted(partial(self._lift, x.shape[1])), deep]
