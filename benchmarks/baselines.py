"""What radcomp is compared with: projected Adam on the full network, as public code does it."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax

STEPS, RATE = 500, 0.1


def shapes(d, widths):
    return [(out, size) for size, out in itertools.pairwise((d, *widths, 1))]


def correlation(weights, x, signs, relu):
    for matrix in weights[:-1]:
        x = relu(x @ matrix.T)
    return (signs * (x @ weights[-1].T)[:, 0]).mean()


def textbook(d, widths):
    """A function of (x, signs, seed): one random start for each draw, all draws under one vmap."""
    adam = optax.adam(RATE)

    def inside(weights):
        return [matrix / jnp.maximum(jnp.linalg.norm(matrix), 1) for matrix in weights]

    def one_draw(x, signs, key):
        def step(carry, _):
            weights, state = carry
            value, slope = jax.value_and_grad(correlation)(weights, x, signs, jax.nn.relu)
            change, state = adam.update(jax.tree.map(jnp.negative, slope), state)
            return (inside(optax.apply_updates(weights, change)), state), value

        start = inside([jax.random.normal(jax.random.fold_in(key, i), s) for i, s in enumerate(shapes(d, widths))])
        return jax.lax.scan(step, (start, adam.init(start)), length=STEPS)[1].max()

    compiled = jax.jit(jax.vmap(one_draw, (None, 0, 0)))
    return lambda x, signs, seed=0: np.asarray(compiled(x, signs, jax.random.split(jax.random.key(seed), len(signs))))


def torch_loop(torch, x, signs, widths):
    """The same recipe, one draw after another."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    x, found = torch.tensor(x, device=device), []
    torch.manual_seed(0)
    for eps in torch.tensor(signs, device=device):
        weights = [torch.randn(shape, device=device, requires_grad=True) for shape in shapes(x.shape[1], widths)]
        adam, values = torch.optim.Adam(weights, RATE, maximize=True), []
        for _ in range(STEPS):
            with torch.no_grad():
                for matrix in weights:
                    matrix /= matrix.norm().clamp(min=1)
            adam.zero_grad()
            value = correlation(weights, x, eps, torch.relu)
            value.backward()
            adam.step()
            values.append(value.detach())
        found.append(float(torch.stack(values).max()))
    return np.array(found)
