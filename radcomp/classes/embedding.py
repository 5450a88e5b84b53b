"""The paper's embedding-based learner: a network on the input joined with an embedding of the task requirement."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from radcomp.classes.base import Scaled
from radcomp.classes.fnn import FNN
from radcomp.classes.headed import Headed, Heads, Norm, Trunk, composed, renamed, trunk_of, with_prefix
from radcomp.classes.linear import Linear
from radcomp.classes.settings import radius_field
from radcomp.classes.transformer import Transformer, pinned
from radcomp.core.arrays import Array, ArrayT, Weights, namespace, pad_to, row_norms
from radcomp.core.errors import InputError, check_real
from radcomp.data.convert import with_rank
from radcomp.geometry.balls import Ball
from radcomp.geometry.feasible import Block
from radcomp.problem.definition import Network, Rectifier
from radcomp.problem.reductions import Reduction


def _features(
    depth: int, control: Network | None, weights: dict[str, ArrayT], inputs: Any, relu: Rectifier[ArrayT]
) -> ArrayT:
    x = inputs["x"]
    a: ArrayT = control(weights, inputs["control"], relu) if control else weights["a"][..., None]
    if depth:  # splitting the first layer spares a copy of x for every start
        first = weights["W_1"]
        hidden = relu(first[..., : len(x)] @ x + first[..., len(x) :] @ a)
        for layer in range(2, depth + 1):
            hidden = relu(weights[f"W_{layer}"] @ hidden)
        return hidden
    xp = namespace(x, a)
    return xp.concatenate([xp.broadcast_to(part, (*a.shape[:-2], part.shape[-2], x.shape[-1])) for part in (x, a)], -2)


@dataclass(frozen=True, eq=False, repr=False)
class Embedding(Headed):
    """x ↦ base([x; a]). For the paper's c targets, use ``Projection(Embedding(...), c)``.

    With one task requirement, a control network only selects a vector, so a is a free parameter with
    ‖a‖ ≤ ``embedding_bound``; one coordinate is as good as many. Otherwise give ``control`` and ``requirements``.

    Args:
        base: An ``FNN``, or ``Linear``.
        embedding_bound: The paper's C. With a control network, the bound on its output takes its place.
        control: A ``Transformer`` or a Frobenius ReLU ``FNN`` whose output vector, without its head, is a. The
            weights of an ``FNN`` are named ``control/W_1`` and so on.
        requirements: The control's input: one sequence (T, d') or vector (d',), or one for each example.

    Example:
        No embedding is longer than these tokens, which bounds the complexity on a row of 0:

        >>> learner = rc.Embedding(rc.Linear(), control=rc.Transformer(8), requirements=2 * np.eye(3))
        >>> round(rc.upper_bounds(learner, [[0.0]]).least_proved.value, 6)
        2.0
    """

    base: FNN | Linear
    embedding_bound: float = radius_field()
    control: Transformer | FNN | None = None
    requirements: Array | None = None

    _kind = "embedding"

    def __post_init__(self) -> None:
        is_plain_network = isinstance(self.base, FNN) and self.base._plain
        is_euclidean = isinstance(self.base, Linear) and self.base.p == 2
        if not (is_plain_network or is_euclidean):
            raise InputError(f"base is {self.base!r}; give an ℓ2 Linear, or a Frobenius ReLU FNN without biases.")
        self._set(embedding_bound=check_real("embedding_bound", self.embedding_bound))
        if self.control is None and self.requirements is None:
            return
        if not isinstance(self.control, Transformer | FNN) or self.requirements is None or self.embedding_bound != 1:
            raise InputError(
                "give either embedding_bound, or a Transformer or FNN as control together with requirements."
            )
        if isinstance(self.control, FNN):
            is_covered, shapes = self.control._plain, ("(d',)", "(n, d')")
        else:
            is_covered = self.control.activation == "relu" and self.control.mask is None
            shapes = "(T, d')", "(n, T, d')"
        if not is_covered:
            raise InputError(
                f"control is {self.control!r}; give a ReLU Transformer without a mask, or a plain ReLU FNN."
            )
        self._set(requirements=with_rank("requirements", self.requirements, *shapes))
        self.control._check(self._sequences)

    @property
    def _rank(self) -> int:
        """The number of axes of one requirement."""
        return 1 if isinstance(self.control, FNN) else 2

    @property
    def _prefix(self) -> str:
        return "control/" if isinstance(self.control, FNN) else ""

    @property
    def _sequences(self) -> Array:
        """The requirements with a first axis of 1 or n."""
        assert self.requirements is not None
        return self.requirements.reshape(-1, *self.requirements.shape[-self._rank :])

    def _per_example(self) -> list[str]:
        return ["requirements"] if self.requirements is not None and self.requirements.ndim > self._rank else []

    def _take(self, rows: Array | slice) -> Self:
        """A default [CLS] follows the longest token of all the requirements, also where these rows lack that token."""
        taken = super()._take(rows)
        if self.control is None:
            return taken
        radius = self.control.radius(self._sequences)
        if self.control.radius(taken._sequences) == radius:
            return taken
        return replace(taken, control=pinned(self.control, radius, self._sequences.shape[-1]))

    @property
    def _reach(self) -> float:
        """The paper's C: no embedding is longer."""
        if self.control is None:
            return self.embedding_bound
        return self.control._feature_bound(float(row_norms(self._sequences).max()))

    def _joined(self, x: Array) -> Array:
        """[X, C]. With a free embedding, this class has the same suprema as its base has on these points."""
        return np.column_stack([x, np.full(len(x), self._reach)])

    def _head(self) -> tuple[float, Ball]:
        return self.base._head()

    def _rotating_weights(self) -> tuple[str, int] | None:
        return self.base._rotating_weights()

    def _feature_bound(self, norm: Norm) -> Norm:
        return self.base._feature_bound(np.hypot(norm, self._reach))

    def _compose(self, x: Array, base: Trunk, control: Trunk | None) -> Trunk:
        """Put ``control``, or a free vector, under ``base``, whose rows may be padded."""
        d = x.shape[1]
        joined_d = d + (control.width if control else 1)
        layout = dict(base.layout)
        if layout:
            layout["W_1"] = replace(layout["W_1"], shape=(layout["W_1"].shape[0], joined_d))
        network = Network(_features, (len(layout), control.network if control else None))
        inputs: dict[str, Any] = {"x": pad_to(x, (base.rows, d)).T if base.rows > len(x) else x.T}
        if control:
            rows = base.rows if self._per_example() else 1
            tokens = control.inputs["x"]
            inputs["control"] = control.inputs | {"x": pad_to(tokens[..., :rows], (*tokens.shape[:-1], rows))}
            layout |= control.layout
        else:
            layout["a"] = Block((1,), self.embedding_bound)
        return Trunk(network, inputs, base.rows, layout, base.width if base.layout else joined_d)

    def _trunk(self, x: Array) -> Trunk:
        control = renamed(self._prefix, self.control._trunk(self._sequences)) if self.control else None
        return self._compose(x, self.base._trunk(x), control)

    def _scaled(self, x: Array) -> Scaled:
        longest = math.hypot(self.radius(x), self._reach) or 1.0
        base, _, factors, _ = self.base._scaled(x[:1])[:4]
        share = self._reach / longest
        unit = longest * math.prod(factors.values())
        if self.control is None:
            return Scaled(Embedding(base, share), x / longest, factors | {"a": longest}, unit)
        control, z, control_factors, _ = self.control._scaled(self._sequences)[:4]
        if isinstance(control, FNN):
            control, shared = replace(control, weight_bound=(share,) + (1,) * (control.depth - 1)), "W_1"
        else:
            control, shared = replace(control, output_bound=share), "W_C"
        control_factors = with_prefix(self._prefix, control_factors | {shared: control_factors[shared] / (share or 1)})
        learner = Embedding(base, control=control, requirements=z if self._per_example() else z[0])
        return Scaled(learner, x / longest, control_factors | factors, unit)

    def _narrowings(self, x: Array, neurons: int) -> list[Reduction]:
        if self.control is None:
            return super()._narrowings(x, neurons)
        control = self.control._narrowings(self._sequences, 1)[0]
        under = renamed(self._prefix, trunk_of(control))
        return [
            composed(base, self._prefix, control, self._compose(x, trunk_of(base), under))
            for base in self.base._narrowings(self._joined(x), neurons)
        ]

    def _longest_embedding(self, stacked: tuple[int, ...], weights: Weights) -> Weights:
        return weights | {"a": np.full((len(weights["w"]), *stacked, 1), self._reach)}

    def _reductions(self, x: Array) -> list[Reduction]:
        if self.control:
            return super()._reductions(x)
        return [each.lifted(partial(self._longest_embedding, ())) for each in self.base._reductions(self._joined(x))]

    def _reductions_under(self, x: Array, heads: Heads) -> list[Reduction]:
        if self.control or (isinstance(self.base, Linear) and not heads.one_trunk):
            return super()._reductions_under(x, heads)
        stacked = () if heads.one_trunk else (heads.targets or 1,)
        found = self.base._reductions_under(self._joined(x), heads)
        return [each.lifted(partial(self._longest_embedding, stacked)) for each in found]
