"""What radcomp is compared with: projected Adam on the full network, as public code does it."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

STEPS, RATE = 500, 0.1


class Textbook(NamedTuple):
    """A network whose matrices have Frobenius norms of at most 1, except that each row of the last has its own."""

    shapes: list[tuple[int, int]]
    outputs: Callable
    """From (weights, x, xp) to (n, c), under JAX or PyTorch."""

    def flops(self, n):
        """Of the matrix products of one run, forward and backward."""
        return STEPS * 6 * n * sum(map(math.prod, self.shapes))


def _relu(z):
    return z * (z > 0)


def layers(d, widths, targets=1):
    def outputs(weights, x, xp):
        for matrix in weights[:-1]:
            x = _relu(x @ matrix.T)
        return x @ weights[-1].T

    return Textbook([(out, size) for size, out in itertools.pairwise((d, *widths, targets))], outputs)


def transformer(d, width):
    def outputs(weights, x, xp):
        qk, value, output, head = weights
        attention = xp.exp(x @ (qk.sum(0) / d**0.5))
        pooled = (attention[..., None] * x).sum(1) / attention.sum(1)[:, None]
        return _relu(pooled @ value) @ output @ head.T

    return Textbook([(d, d), (d, width), (width, d), (1, d)], outputs)


def _sizes(weights):
    return [*((matrix**2).sum() ** 0.5 for matrix in weights[:-1]), (weights[-1] ** 2).sum(1)[:, None] ** 0.5]


def _correlation(network, weights, x, signs, xp):
    return (signs.reshape(len(x), -1) * network.outputs(weights, x, xp)).mean()


def vmapped(network):
    """A function of (x, signs, seed): one random start for each draw, all draws under one vmap."""
    adam = optax.adam(RATE)

    def inside(weights):
        return [matrix / jnp.maximum(size, 1) for matrix, size in zip(weights, _sizes(weights), strict=True)]

    def one_draw(x, signs, key):
        def step(carry, _):
            weights, state = carry
            value, slope = jax.value_and_grad(_correlation, 1)(network, weights, x, signs, jnp)
            change, state = adam.update(jax.tree.map(jnp.negative, slope), state)
            return (inside(optax.apply_updates(weights, change)), state), value

        start = inside([jax.random.normal(jax.random.fold_in(key, i), s) for i, s in enumerate(network.shapes)])
        return jax.lax.scan(step, (start, adam.init(start)), length=STEPS)[1].max()

    compiled = jax.jit(jax.vmap(one_draw, (None, 0, 0)))
    return lambda x, signs, seed=0: np.asarray(compiled(x, signs, jax.random.split(jax.random.key(seed), len(signs))))


def torch_loop(torch, network, x, signs):
    """The same recipe, one draw after another."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    x, found = torch.tensor(x, device=device), []
    torch.manual_seed(0)
    for eps in torch.tensor(signs, device=device):
        weights = [torch.randn(shape, device=device, requires_grad=True) for shape in network.shapes]
        adam, values = torch.optim.Adam(weights, RATE, maximize=True), []
        for _ in range(STEPS):
            with torch.no_grad():
                for matrix, size in zip(weights, _sizes(weights), strict=True):
                    matrix /= size.clamp(min=1)
            adam.zero_grad()
            value = _correlation(network, weights, x, eps, torch)
            value.backward()
            adam.step()
            values.append(value.detach())
        found.append(float(torch.stack(values).max()))
    return np.array(found)
