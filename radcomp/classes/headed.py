"""Classes of the form w · features(x): a trunk that makes features, under a linear head."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from radcomp.classes.base import Parametric
from radcomp.core.arrays import Array, ArrayT, namespace, row_norms
from radcomp.core.balls import EUCLIDEAN, Ball
from radcomp.core.problem import Block, Network, Problem, Rectifier, Weights
from radcomp.core.search import Ascent, Search, Subsolvers, best_of

Norm = TypeVar("Norm", float, Array)
"""One norm, or one for each example."""
FULL_TRUNK = Ascent(starts=8, steps=100)
"""For a trunk that has no narrowing."""


@dataclass(frozen=True)
class Trunk(Problem):
    """A problem without its head: the network gives features of shape (..., width, n)."""

    width: int


class Narrowing(NamedTuple):
    """A small trunk to search in place of the full one, and how to rewrite its weights as the full one's."""

    trunk: Trunk
    lift: Callable[[Weights], Weights]
    how: Ascent


def _under(prefix: str, weights: dict[str, ArrayT]) -> dict[str, ArrayT]:
    return {name.removeprefix(prefix): a for name, a in weights.items() if name.startswith(prefix)}


def _unprefixed(
    prefix: str, network: Network, weights: dict[str, ArrayT], inputs: Any, relu: Rectifier[ArrayT]
) -> ArrayT:
    return network(_under(prefix, weights), inputs, relu)


def with_prefix(prefix: str, named: dict[str, Any]) -> dict[str, Any]:
    return {prefix + name: value for name, value in named.items()}


def renamed(prefix: str, narrowing: Narrowing) -> Narrowing:
    """The same with a prefix on its weights, so that they can stand beside another network's."""
    trunk, lift, how = narrowing

    def lifted(weights: Weights) -> Weights:
        return weights | with_prefix(prefix, lift(_under(prefix, weights)))

    network = Network(_unprefixed, (prefix, trunk.network))
    return Narrowing(replace(trunk, network=network, layout=with_prefix(prefix, trunk.layout)), lifted, how)


def whole(trunk: Trunk) -> Narrowing:
    return Narrowing(trunk, dict, FULL_TRUNK)


def _scalar_outputs(features: Network, weights: dict[str, ArrayT], inputs: Any, relu: Rectifier[ArrayT]) -> ArrayT:
    return (weights["w"][..., None, :] @ features(weights, inputs, relu))[..., 0, :]


def _target_outputs(
    features: Network,
    targets: int,
    one_head: bool,
    one_trunk: bool,
    weights: dict[str, ArrayT],
    inputs: Any,
    relu: Rectifier[ArrayT],
) -> ArrayT:
    heads = weights["w"][..., None, :] if one_head else weights["w"]
    hidden = features(weights, inputs, relu)
    outputs: ArrayT = heads @ hidden if one_trunk else (heads[..., None, :] @ hidden)[..., 0, :]
    shape = (*outputs.shape[:-2], targets, outputs.shape[-1])
    return namespace(outputs).broadcast_to(outputs, shape).swapaxes(-1, -2)


@dataclass(frozen=True)
class Heads:
    """The head of a scalar class (no ``targets``), or the heads of several targets and how they are tied."""

    targets: int | None = None
    coupling: str = "shared"
    one_trunk: bool = True

    def on(self, trunk: Trunk, radius: float, ball: Ball) -> Problem:
        """The problem of ``trunk`` under these heads, which lie in ``radius`` times ``ball``."""
        head = Block((trunk.width,), radius, ball, linear=True)
        layout = trunk.layout
        if self.targets is None:
            network = Network(_scalar_outputs, (trunk.network,))
        else:
            network = Network(_target_outputs, (trunk.network, self.targets, self.coupling == "shared", self.one_trunk))
            if self.coupling != "shared":
                head = replace(head, shape=(self.targets, trunk.width), stacked=int(self.coupling == "separate"))
            if not self.one_trunk:
                layout = {
                    name: replace(block, shape=(self.targets, *block.shape), stacked=block.stacked + 1)
                    for name, block in layout.items()
                }
        return Problem(network, trunk.inputs, trunk.rows, {**layout, "w": head})

    @property
    def neurons(self) -> int:
        """How many neurons of a ReLU trunk's last layer can be of use to these heads."""
        if self.targets is None:
            return 1
        if self.coupling == "separate" and self.one_trunk:
            return self.targets
        return 2 if self.coupling == "shared" and not self.one_trunk else 1


ONE_HEAD = Heads()


@dataclass(frozen=True, eq=False, repr=False)
class Headed(Parametric):
    """A scalar class that ``Projection`` can give several heads."""

    symmetric = True

    @abstractmethod
    def trunk(self, x: Array) -> Trunk:
        """All that lies under the head: its parameters, and its features on ``x``."""

    @abstractmethod
    def feature_bound(self, norm: Norm) -> Norm:
        """A bound on the norm of the features of an input of this ``norm``. At R it is the paper's A."""

    def head(self) -> tuple[float, Ball]:
        """The paper's Λ, and the ball that it scales."""
        return self.settings()["head_bound"], EUCLIDEAN

    def output_bounds(self, x: Array) -> Array:
        return self.head()[0] * self.feature_bound(row_norms(x).reshape(len(x), -1).max(1))

    def narrowings(self, x: Array, neurons: int, subsolvers: Subsolvers) -> list[Narrowing]:
        """The trunks worth searching when the heads have use for only so many ``neurons``."""
        return [whole(self.trunk(x))]

    def ascents(self, narrowings: list[Narrowing], heads: Heads, subsolvers: Subsolvers) -> list[Search]:
        """A search of each narrowing under ``heads``, with its weights rewritten as this class's."""
        searches = []
        for trunk, lift, how in narrowings:
            problem = heads.on(trunk, *self.head())
            searches.append(subsolvers.ascend(problem, how).lifted(lift))
        return searches

    def search_heads(self, x: Array, heads: Heads, subsolvers: Subsolvers) -> Search:
        """The search under heads that tie the targets together, so that they cannot be solved one at a time."""
        return best_of(*self.ascents(self.narrowings(x, heads.neurons, subsolvers), heads, subsolvers))

    def problem(self, x: Array) -> Problem:
        return ONE_HEAD.on(self.trunk(x), *self.head())

    def search(self, x: Array, subsolvers: Subsolvers) -> Search:
        return best_of(*self.ascents(self.narrowings(x, 1, subsolvers), ONE_HEAD, subsolvers))
