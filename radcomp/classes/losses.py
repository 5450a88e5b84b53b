"""Loss classes: the paper's weighted Hamming and multi-target bipartite ranking surrogates, composed with a class."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from radcomp.classes.base import Wrapper, is_parametric, rescaled
from radcomp.classes.projection import Projection, can_have_heads
from radcomp.classes.settings import choice_field
from radcomp.core.arrays import Array, ArrayT, namespace
from radcomp.core.errors import InputError, check_choice, check_count, check_real
from radcomp.data.convert import as_labels, with_rank
from radcomp.problem.definition import Forward, Network, Problem, Rectifier, relu
from radcomp.problem.maxima import Batch, Maxima, Solve
from radcomp.problem.reductions import Reduction
from radcomp.stats.signs import shuffled

HINGE_KINK = 1 + 1e-12
"""The margin at which the hinge bends, with room for the rounding in a reach that is meant to be 1."""
LOSSES = ("hinge", "ramp", "logistic")
"""The surrogate losses of a margin t. Each is 1-Lipschitz and falls as t grows."""


def surrogate(
    loss: str, margins: ArrayT, cap: ArrayT | float | None = None, rectifier: Rectifier[ArrayT] = relu
) -> ArrayT:
    """max(0, 1 − t), the same cut off at 1, or ln(1 + e⁻ᵗ); and at most ``cap`` if that is given."""
    xp = namespace(margins)
    values = xp.logaddexp(0, -margins) if loss == "logistic" else rectifier(1 - margins)
    if loss == "ramp":
        values = values - rectifier(-margins)
    if cap is None:
        return values
    return xp.minimum(values, cap) if rectifier is relu else values - rectifier(values - cap)


def largest_loss(loss: str, reach: float, cap: float | None = None) -> float:
    """The paper's M, when no margin is below −``reach``."""
    worst = -min(reach, 1) if loss == "ramp" else -reach
    return float(surrogate(loss, np.array(worst, np.float64), cap))


def _of_scores(loss: str, own: Any, scores: ArrayT, relu: Rectifier[ArrayT]) -> ArrayT:
    """``scores`` is (..., c, n)."""
    if "labels" in own:
        margins = own["labels"] * scores
    else:
        margins = scores[..., own["positives"]] - scores[..., own["negatives"]]
    return (own["weights"] * surrogate(loss, margins, own.get("cap"), relu)).mean(-2)


def _losses(
    base: Network, scalar: bool, loss: str, weights: dict[str, ArrayT], inputs: Any, relu: Rectifier[ArrayT]
) -> ArrayT:
    scores = base(weights, inputs["base"] | {name: inputs[name] for name in inputs.keys() & {"x"}}, relu)
    return _of_scores(loss, inputs["loss"], scores[..., None, :] if scalar else scores.swapaxes(-1, -2), relu)


@dataclass(frozen=True, eq=False, repr=False)
class Loss(Wrapper):
    """What both losses share: a weighted mean over targets of a surrogate of a margin."""

    base: Any
    labels: Array
    loss: str = choice_field(LOSSES)
    cap: float | None = None

    _symmetric = False
    _scores_per_margin: ClassVar[int]

    def __post_init__(self) -> None:
        self._set(labels=as_labels(self.labels), cap=None if self.cap is None else check_real("cap", self.cap))
        check_choice("loss", self.loss, LOSSES)
        if not (isinstance(self.base, Projection) or can_have_heads(self.base)):
            raise InputError(f"base is {self.base!r}; give a Projection, or a class that Projection accepts.")
        if self.base._has_head and self.targets > 1:
            self._set(base=Projection(self.base, self.targets))
        if isinstance(self.base, Projection) and self.base.targets != self.targets:
            raise InputError(
                f"labels has {self.targets} columns, but base has {self.base.targets} targets; match them."
            )

    @property
    def targets(self) -> int:
        """c, the number of labels."""
        return self.labels.shape[1]

    @property
    def _scalar(self) -> Any:
        """The class of one target's score."""
        return self.base.base if isinstance(self.base, Projection) else self.base

    @property
    def _target_weights(self) -> Array:
        """The weight vⱼ of each target, of shape (c,)."""
        return np.ones(self.targets)

    @abstractmethod
    def _constants(self) -> dict[str, Array]:
        """What turns scores into margins."""

    @abstractmethod
    def _to_scores(self, signs: Array) -> Array:
        """The (draws, n, c) coefficients of the scores in Σ signs · margins."""

    def _with_targets(self, targets: int) -> Self:
        """The same loss on only the first ``targets`` labels."""
        targets, weights = check_count("c", targets, most=self.targets), getattr(self, "label_weights", None)
        cut: dict[str, Any] = {} if weights is None else {"label_weights": weights[:targets]}
        base = replace(self.base, targets=targets) if isinstance(self.base, Projection) else self.base
        return replace(self, base=base, labels=self.labels[:, :targets], **cut)

    def _check(self, x: Any) -> Array:
        x = super()._check(x)
        outputs = math.prod(self.base._sign_shape(x)[1:])
        if outputs != self.targets:
            raise InputError(
                f"the model has {outputs} outputs, but labels has {self.targets} columns; match them, or give "
                "Projection(model, c) for a copy to each label."
            )
        return x

    def _per_example(self) -> list[str]:
        return ["labels"]

    def _reach(self, radius: float) -> float:
        """A bound on the size of every margin, for inputs of norm at most ``radius``."""
        if self._scalar._is_black_box:
            return math.inf
        bound = self._scalar._head()[0]
        if bound == 0:  # also where the features have no finite bound
            return 0.0
        return self._scores_per_margin * bound * self._scalar._feature_bound(radius)

    def _loss_bound(self, radius: float) -> float:
        """The paper's M: the largest loss, for inputs of norm at most ``radius``."""
        return float(self._target_weights.mean()) * largest_loss(self.loss, self._reach(radius), self.cap)

    def _baseline(self, x: Array) -> Array:
        scores = self.base._baseline(x)
        if scores.ndim:
            return _of_scores(self.loss, self._inputs(), scores.reshape(len(x), -1).T, relu)
        return np.full(self._sign_shape(x), self._target_weights.mean() * largest_loss(self.loss, 0, self.cap))

    def _output_bounds(self, x: Array) -> Array:
        radius = self.radius(x)
        if self._scalar._is_black_box:
            return np.array(self._loss_bound(radius))
        return np.array(min(self._target_weights.mean() * self._reach(radius), self._loss_bound(radius)))

    def _inputs(self) -> dict[str, Any]:
        own = {**self._constants(), "weights": self._target_weights[:, None]}
        return own if self.cap is None else own | {"cap": np.float64(self.cap)}

    def _around(self, base: Forward, x: Array) -> tuple[Network, dict[str, Any], int]:
        constants = dict(base.inputs)
        inputs = {"x": constants.pop("x")} if "x" in constants else {}
        options = (len(self.base._sign_shape(x)) == 1, self.loss)
        careful = base.network.careful and Network(_losses, (base.network.careful, *options), True, reads_data=True)
        network = Network(_losses, (base.network, *options), base.network.foreign, careful)
        return network, inputs | {"base": constants, "loss": self._inputs()}, self._sign_shape(x)[0]

    def _forward(self, x: Array) -> Forward:
        return self._problem(x) if is_parametric(self) else Forward(*self._around(self.base._forward(x), x))

    def _problem(self, x: Array) -> Problem:
        base = self.base._problem(x)
        return Problem(*self._around(base, x), {name: replace(b, linear=False) for name, b in base.layout.items()})

    def _is_linear(self, x: Array) -> bool:
        """A hinge whose kinks are out of reach is 1 − t."""
        reach = self._reach(self.radius(x))
        meets_cap = self.cap is not None and self.cap < 1 + reach
        return self.loss == "hinge" and reach <= HINGE_KINK and not meets_cap

    def _reductions(self, x: Array) -> list[Reduction]:
        """The base's own reductions apply to a linear loss, and to no other."""
        if not self._is_linear(x):
            return super()._reductions(x)
        base, unit_x, factors, unit, lift = self.base._scaled(x)
        worth, shape = (unit / self.targets) or 1.0, base._sign_shape(unit_x)

        def as_loss(solve: Solve) -> Solve:
            def run(batch: Batch) -> Maxima:
                signs = -self._to_scores(batch.signs) * self._target_weights
                found = solve(batch._replace(signs=signs.reshape(len(signs), *shape)))
                weights = lift(rescaled(found.weights, factors))
                return Maxima(weights, worth * found.values, worth * found.ceilings, found.symptoms)

            return run

        return [each.through(as_loss) for each in base._reductions(unit_x)]


@dataclass(frozen=True, eq=False, repr=False)
class HammingLoss(Loss):
    """(x, y) ↦ (1/c) Σⱼ vⱼ·ℓ(yⱼ fⱼ(x)) for f in ``base``, with one sign for each example.

    Args:
        base: A ``Projection``, a scalar class to use for each target separately, or a ``Model`` with an
            output for each.
        labels: (n, c) or (n,), as 0/1 or ±1; or (n,) classes, which become one label each.
        loss: "hinge", "ramp" or "logistic". Each is bounded, because the scores are.
        cap: Cut the loss off at this value.
        label_weights: The vⱼ ≥ 0, by default all 1.

    Example:
        >>> loss = rc.HammingLoss(rc.Linear(), labels=[[1, 0], [0, 1], [1, 1]])
        >>> loss.targets
        2
    """

    label_weights: Array | None = None

    _kind = "hamming"
    _scores_per_margin = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.label_weights is not None:
            self._set(label_weights=with_rank("label_weights", self.label_weights, "(c,)"))
            if len(self.label_weights) != self.targets or self.label_weights.min() < 0:
                raise InputError(f"label_weights must be {self.targets} numbers of at least 0, one for each label.")

    @property
    def _target_weights(self) -> Array:
        return super()._target_weights if self.label_weights is None else self.label_weights

    def _constants(self) -> dict[str, Array]:
        return {"labels": self.labels.T}

    def _to_scores(self, signs: Array) -> Array:
        return signs[..., None] * self.labels


@dataclass(frozen=True, eq=False, repr=False)
class RankingLoss(Loss):
    """(x⁺, x⁻) ↦ (1/c) Σⱼ ℓ(fⱼ(x⁺) − fⱼ(x⁻)) on the paper's disjoint pairs for one label, with one sign for each pair.

    Args:
        base: A ``Projection``, a scalar class to use for each target separately, or a ``Model`` with an
            output for each.
        labels: (n, c) or (n,), as 0/1 or ±1; or (n,) classes, which become one label each.
        loss: "hinge", "ramp" or "logistic". Each is bounded, because the scores are.
        cap: Cut the loss off at this value.
        label: The label, counted from 0, whose positives are matched with its negatives until one kind runs out.
        pairing_seed: The seed of the random matching of positives with negatives.

    Example:
        Two positives and three negatives make two pairs, so a draw has two signs:

        >>> loss = rc.RankingLoss(rc.Linear(), labels=[1, 0, 0, 1, 0])
        >>> len(rc.estimate(loss, np.eye(5), exhaustive=True).values)
        4
    """

    label: int = 0
    pairing_seed: int = 0

    _kind = "ranking"
    _scores_per_margin = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(label=check_count("label", self.label, 0, self.targets - 1))
        self._set(pairing_seed=check_count("pairing_seed", self.pairing_seed, 0))
        column = self.labels[:, self.label]
        if np.ptp(column) == 0:
            missing = "negatives" if column[0] > 0 else "positives"
            raise InputError(f"label {self.label} has no {missing}, so it has no pairs; choose another label.")

    def _pairs(self) -> tuple[Array, Array]:
        """The rows of the positive and of the negative example of each pair."""
        order = shuffled(self.pairing_seed, len(self.labels))
        positives, negatives = (order[self.labels[order, self.label] == side] for side in (1, -1))
        return positives[: len(negatives)], negatives[: len(positives)]

    def _sign_shape(self, x: Array) -> tuple[int, ...]:
        positives = int((self.labels[:, self.label] > 0).sum())
        return (min(positives, len(self.labels) - positives),)

    def _constants(self) -> dict[str, Array]:
        positives, negatives = self._pairs()
        return {"positives": positives, "negatives": negatives}

    def _to_scores(self, signs: Array) -> Array:
        positives, negatives = self._pairs()
        coefficients = np.zeros((len(signs), *self.labels.shape))
        coefficients[:, positives] = signs[..., None]
        coefficients[:, negatives] = -signs[..., None]
        return coefficients
