"""A parametric class on given data, in the form that a solver works on."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from radcomp.arrays import Array, namespace, pad_to, round_up
from radcomp.balls import EUCLIDEAN, Ball

Weights = dict[str, Array]
Rectifier = Callable[[Array], Array]


def relu(z: Array) -> Array:
    return namespace(z).maximum(z, 0)


@dataclass(frozen=True)
class Network:
    """A forward pass ``function(*options, weights, inputs, relu)``, equal to any other with the same parts.

    Compiled programs are cached by it, so it holds no bounds and no data. Leading batch axes on the weights carry
    through to the result, and inner arrays keep the examples on their last axis, which suits narrow layers. A
    solver may pass a ``relu`` with a smoothed derivative.
    """

    function: Callable[..., Array]
    options: tuple[Hashable, ...] = ()
    foreign: bool = False
    """Whether it runs the user's code, which may not be safe to run on two threads at once."""

    def __call__(self, weights: Weights, inputs: Any, rectifier: Rectifier = relu) -> Array:
        return self.function(*self.options, weights, inputs, rectifier)


@dataclass(frozen=True)
class Block:
    """One parameter, confined to ``radius`` times a unit ball. Equality and hash leave the numbers out."""

    shape: tuple[int, ...]
    radius: float = field(default=1.0, compare=False)
    ball: Ball = EUCLIDEAN
    stacked: int = 0
    """Leading axes that count independent copies, each with the full radius."""
    linear: bool = False
    """The correlation is linear in this parameter, so its best value given the others has a closed form."""
    first_radius: float | None = field(default=None, compare=False)
    """Where the full radius would saturate the gradient, the smaller radius with which a search should begin."""
    centre: Array | None = field(default=None, compare=False)
    """The centre of the ball, if it is not 0. With radius 0, the parameter is fixed there and left out of results."""

    @property
    def rank(self) -> int:
        return len(self.shape) - self.stacked


Layout = dict[str, Block]


@dataclass(frozen=True)
class Problem:
    """Maximise Σ signs · network(weights, inputs) over the weights that ``layout`` allows."""

    network: Network
    layout: Layout
    inputs: dict[str, Any]
    """Under "x", the data with its axes reversed; under other keys, any constants of the class."""
    rows: int
    """The number of outputs per target. Those past the real data are padding and get the sign 0."""

    @property
    def splits_by_rows(self) -> bool:
        """Whether any block of the rows of "x" can be run alone, as no other input has an axis of examples."""
        others = [value for key, value in self.inputs.items() if key != "x"]
        return not self.network.foreign and all(getattr(value, "ndim", None) == 1 for value in others)


def padded(x: Array) -> Array:
    """``x`` with zero rows and zero features added, so that problems of similar size share a compiled program."""
    shape = (round_up(len(x), 32), *x.shape[1:-1], round_up(x.shape[-1], 8))
    return pad_to(x, shape) if x.size < 2**24 else x  # large data is not worth a copy
