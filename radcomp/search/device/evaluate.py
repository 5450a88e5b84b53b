"""The float64 evaluation behind every reported value, by NumPy on a CPU, and its gradient in the data."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from radcomp.core.arrays import Array, ArrayT, Weights, filled, power_of_two
from radcomp.core.forks import check_not_forked, has_run_jax
from radcomp.core.jax_names import enable_x64
from radcomp.problem.definition import Forward, Frozen, Network
from radcomp.problem.witness import multiplied, take
from radcomp.search.device.lanes import lane_for, narrowed, on_cpu
from radcomp.search.device.program import JaxWeights

BLOCK = 2048
"""The rows that a CPU evaluates at once."""
CPU_NUMBERS, DEVICE_NUMBERS = 2**20, 2**26
"""The size of the largest temporary: about a CPU's cache, or enough to keep a device busy."""
MOST_DRAWS_AT_ONCE = 1024


def _terms(outputs: ArrayT, signs: ArrayT, penalty: float | None) -> ArrayT:
    return outputs * (signs if penalty is None else signs - penalty * outputs)


def _means(network: Network, weights: dict[str, ArrayT], inputs: Any, signs: ArrayT, penalty: float | None) -> ArrayT:
    return _terms(network(multiplied(weights), inputs), signs, penalty).reshape(len(signs), -1).mean(1)


_compiled_means = jax.jit(_means, static_argnums=0)


class Evaluator:
    """The mean of signs · outputs for each draw's compact weights, on the caller's own class and data."""

    def __init__(self, forward: Forward, on_device: bool | None = None) -> None:
        self.network, self.inputs, self.fixed = forward.network, forward.inputs, forward.fixed
        self.penalty = forward.penalty or None
        self.on_device = has_run_jax() and not (on_cpu() or forward.stays_on_host) if on_device is None else on_device
        by_rows = forward.splits_by_rows and not self.on_device
        self.rows = min(BLOCK, forward.rows) if by_rows else forward.rows
        if self.on_device:
            check_not_forked()
            with enable_x64():
                self.inputs = jax.device_put(self.inputs)

    def _on_host(self, weights: Weights, signs: Array) -> Array:
        """A block of rows at a time, where that is possible, so that all the draws find it in the cache."""
        n = signs.shape[1]
        if n <= self.rows:
            return _means(self.network, weights, self.inputs, signs, self.penalty)
        total = np.zeros(len(signs))
        for start in range(0, n, self.rows):
            rows = slice(start, start + self.rows)
            inputs = self.inputs | {"x": self.inputs["x"][..., rows]}
            block = signs[:, rows]
            total += _means(self.network, weights, inputs, block, self.penalty) * block.shape[1]
        return total / n

    def _part(self, weights: Weights, signs: Array, step: int) -> Array:
        weights = {name: np.broadcast_to(a, (len(signs), *a.shape)) for name, a in self.fixed.items()} | weights
        if not self.on_device:
            return self._on_host(weights, signs)
        weights, padded = jax.tree.map(lambda a: filled(a, (step, *a.shape[1:])), (weights, signs))
        with enable_x64():
            return np.asarray(_compiled_means(self.network, weights, self.inputs, padded, self.penalty))[: len(signs)]

    def __call__(self, weights: Weights, signs: Array) -> Array:
        widest = max(min(array.shape[-2:]) if array.ndim > 2 else 1 for array in weights.values())
        room = DEVICE_NUMBERS if self.on_device else CPU_NUMBERS
        step = power_of_two(room / (signs[0, : self.rows].size * widest), MOST_DRAWS_AT_ONCE)
        step = narrowed(lane_for(len(signs), step) if self.on_device else step)
        parts = [slice(start, start + step) for start in range(0, len(signs), step)]
        return np.concatenate([self._part(take(weights, part), signs[part], step) for part in parts])


@partial(jax.jit, static_argnums=0)
def _gradient(
    network: Network, weights: JaxWeights, constants: JaxWeights, inputs: Any, signs: jax.Array, penalty: float | None
) -> jax.Array:
    def correlation(x: jax.Array) -> jax.Array:
        outputs = jax.vmap(lambda draw: network(constants | draw, {**inputs, "x": x}))(weights)
        return jnp.mean(_terms(outputs, signs, penalty))

    return jax.grad(correlation)(inputs["x"])


def point_gradient(forward: Forward, weights: Weights, signs: Array) -> Array:
    """The gradient in the data of the mean correlation, with each draw's compact ``weights`` held fixed.

    Where those are the unique maximisers, it is also the gradient of the mean supremum (Danskin's theorem).
    """
    check_not_forked()
    with enable_x64(True):  # the weights have the caller's scale, which float32 may not hold
        inputs = jax.tree.map(lambda a: a.traced(reads_data=True) if isinstance(a, Frozen) else a, forward.inputs)
        arguments = (multiplied(weights), forward.fixed, inputs, signs.astype(float), forward.penalty or None)
        gradient = np.asarray(_gradient(forward.network, *arguments))
    return np.where(np.isfinite(gradient), gradient, 0).T
