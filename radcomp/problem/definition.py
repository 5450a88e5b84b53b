"""A parametric class on given data, in the form that a solver works on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from radcomp.core.arrays import Array, ArrayT, Weights, is_sparse, namespace, pad_to, round_up
from radcomp.geometry.feasible import Layout, Product

if TYPE_CHECKING:
    from radcomp.graph.nodes import Node

Rectifier = Callable[[ArrayT], ArrayT]

ROW_MULTIPLE, FEATURE_MULTIPLE = 32, 8
"""Data is padded to multiples of these, so that problems of similar size share a compiled program."""
LARGE_DATA = 2**24
"""From this many entries on, padding is not worth a copy."""


def relu(z: ArrayT) -> ArrayT:
    return namespace(z).maximum(z, 0)


@dataclass(frozen=True)
class Network:
    """A forward pass ``function(*options, weights, inputs, relu)``, equal to any other with the same parts.

    Compiled programs are cached by it, so it holds no bounds and no data. Leading batch axes on the weights carry
    through to the result, and inner arrays keep the examples on their last axis, which suits narrow layers. A
    solver may pass a ``relu`` with a smoothed derivative.
    """

    function: Callable[..., Any]
    options: tuple[Hashable, ...] = ()
    foreign: bool = False
    """Whether the forward pass runs the user's code, which may not be safe to run on two threads at once."""
    careful: "Network | None" = None
    """This forward pass with a costlier gradient, to which a row whose own is not finite adds nothing."""
    reads_data: bool = False
    """Whether a ``Frozen`` input must run on the data that it is handed, and not on its own."""

    def __call__(self, weights: dict[str, ArrayT], inputs: Any, rectifier: Rectifier[ArrayT] = relu) -> ArrayT:
        return self.function(*self.options, weights, inputs, rectifier)


class Frozen(ABC):
    """A user's model on given data, as a function of its free parameters. It stands among a problem's inputs."""

    numbers = products = 0
    """For one forward pass that JAX cannot see into: the numbers that it makes, and its multiplications."""

    @abstractmethod
    def outputs(self, weights: Weights) -> Array:
        """The model's outputs in float64, for one set of weights."""

    @abstractmethod
    def traced(self, *, reads_data: bool = False) -> Any:
        """A pytree that JAX code can call with weights and data. It has the data already, unless it ``reads_data``."""

    @abstractmethod
    def graph(self) -> "Node":
        """The outputs, as a node of the operations that free parameters reach."""

    @abstractmethod
    def slopes(self, weights: Weights | None = None) -> Callable[[Array], Weights]:
        """From signs to the gradient of Σ signs · outputs, at these weights or at those that the model came with."""


@dataclass(frozen=True)
class Forward:
    """How a class turns weights into outputs on given data."""

    network: Network
    inputs: dict[str, Any]
    """Under "x", the data with its axes reversed; under other keys, any constants of the class."""
    rows: int
    """The number of outputs per target. Those past the real data are padding and get the sign 0."""
    penalty: float = field(default=0.0, kw_only=True)
    """A reported value is less by this times the mean square of the outputs. A search does not read it."""

    @property
    def fixed(self) -> Weights:
        """The parameters that cannot move. They are the same for every draw, so compact weights leave them out."""
        return {}

    @property
    def stays_on_host(self) -> bool:
        """Whether only NumPy can evaluate the forward pass: it runs the user's code, or its data is sparse."""
        return self.network.foreign or is_sparse(self.inputs.get("x"))

    @property
    def splits_by_rows(self) -> bool:
        """Whether any block of the rows of "x" can be run alone, as no other input has an axis of examples."""
        others = [value for key, value in self.inputs.items() if key != "x"]
        return not self.stays_on_host and all(getattr(value, "ndim", None) == 1 for value in others)


@dataclass(frozen=True)
class Problem(Forward):
    """Maximise Σ signs · network(weights, inputs) over the feasible weights."""

    layout: Layout
    """The shape and the ball of every parameter."""

    @property
    def fixed(self) -> Weights:
        blocks = self.layout.items()
        return {name: block.centre for name, block in blocks if block.centre is not None and not block.radius}

    @property
    def feasible(self) -> Product:
        return Product(tuple((name, block) for name, block in self.layout.items() if name not in self.fixed))


def padded(x: Array) -> Array:
    """``x`` with zero rows and zero features added, so that problems of similar size share a compiled program."""
    if x.size >= LARGE_DATA:
        return x
    return pad_to(x, (round_up(len(x), ROW_MULTIPLE), *x.shape[1:-1], round_up(x.shape[-1], FEATURE_MULTIPLE)))
