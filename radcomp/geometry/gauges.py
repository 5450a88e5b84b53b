"""The set where some norms of a vector, each around its own centre, are all within their radii.

Seen from a point inside, any such set is the unit ball of its gauge: the least factor by which it must grow to hold a
vector. That is all a search needs, so one mechanism covers a user's own norm and any intersection of balls.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from radcomp.core.arrays import Array, ArrayT, namespace, pad_to
from radcomp.core.errors import InputError
from radcomp.core.jax_names import enable_x64
from radcomp.geometry.balls import EUCLIDEAN, INSIDE, Ball, divide, last_axes
from radcomp.geometry.kinks import LEAST, Function, Rounding, soft_maximum

BLOCK = 16
"""Vectors are measured so many at a time, so that their number never compiles anything."""
NEWTON_STEPS, EXACT_NEWTON_STEPS = 4, 16
MOST_STRETCHED = 4096
"""Up to this many entries, the set is first stretched until it is about round. Past it, the search climbs longer."""
WHITENINGS, WHITENING_WORK, UNEVEN = 5, 2**31, 2
"""At most so many rounds undo a skewed norm, and fewer where the cube of its size would add up to more than that work.
They stop once its gradients are within this factor of being as evenly spread as random vectors."""
ROOMY, TOUCHING = 0.5, 1 - 1e-6
"""A point that uses at most this share of every radius is well inside; past the other, the set has no inside."""
SMOOTHINGS = np.geomspace(0.3, 1e-5, 10)


class Limit(NamedTuple):
    """norm((w − centre)[entries]) ≤ radius."""

    norm: Function
    radius: float
    centre: Array
    entries: slice


def _typical(size: int) -> Array:
    return EUCLIDEAN.normalise(np.random.default_rng(0).normal(size=(BLOCK, size)), 1)


def in_float64(function: Callable[..., jax.Array]) -> Callable[..., Array]:
    """The ``function`` for each row of a NumPy array, one after another: two batched SVDs at once can deadlock."""
    compiled = jax.jit(lambda rows, *others: jax.lax.map(lambda row: function(row, *others), rows))

    def for_rows(rows: Array, *others: Any) -> Array:
        blocks = pad_to(rows, (len(rows) + -len(rows) % BLOCK, rows.shape[1]), np.float64)
        with enable_x64():
            found = [compiled(block, *others) for block in blocks.reshape(-1, BLOCK, rows.shape[1])]
        return np.concatenate(found or [np.zeros(0)])[: len(rows)]

    return for_rows


def used_share(limits: Sequence[Limit]) -> Callable[[Array], Array]:
    """For each row, the largest share of a radius that it uses."""

    def share(w: jax.Array) -> jax.Array:
        return jnp.stack([norm((w - c)[own] / radius) for norm, radius, c, own in limits]).max()

    return in_float64(share)


def inner_point(limits: Sequence[Limit], what: str) -> Array:
    """A point well inside all the balls: a centre if one is, and else the point that uses the least of the radii."""
    from scipy.optimize import minimize

    centres = np.unique([limit.centre for limit in limits], axis=0)
    if len(centres) == 1:
        return centres[0]
    share, unit = used_share(limits), min(limit.radius for limit in limits)
    shares = share(centres)
    best = centres[shares.argmin()]
    if shares.min() <= ROOMY:
        return best
    between = best + np.geomspace(1e-6, 1, 64)[:, None, None] * (centres - best)
    candidates = np.vstack([centres, *between])
    best = point = candidates[share(candidates).argmin()]
    roundings, rays = (
        [Rounding(limit.norm) for limit in limits],
        [_typical(len(best[limit.entries])) for limit in limits],
    )
    sizes = [f.sizes(own / in_float64(f.norm)(own)[:, None]) for f, own in zip(roundings, rays, strict=True)]

    @jax.jit
    @jax.value_and_grad
    def objective(w: jax.Array, smoothing: float) -> jax.Array:
        parts = zip(roundings, sizes, limits, strict=True)
        each = [f((unit * w - c)[own] / r, widths, smoothing) for f, widths, (_, r, c, own) in parts]
        return soft_maximum(jnp.stack(each), smoothing / 4)

    for smoothing in SMOOTHINGS:
        with enable_x64():
            found = minimize(objective, point / unit, (smoothing,), "L-BFGS-B", True, options={"maxiter": 100})
        point = unit * found.x
        shares = share(np.stack([best, point]))
        best = point if shares[1] < shares[0] else best
        if shares.min() <= ROOMY:
            break
    if not shares.min() < TOUCHING:
        raise InputError(
            f"the constraints on {what} do not meet, or only touch: the best point found needs radii "
            f"{shares.min():.4g} times as large. Raise a radius, or bring the centres closer."
        )
    return best


def _root(measure: Function, smooth: Function, offset: Array, u: jax.Array) -> jax.Array:
    """The g with measure(g·offset + u) = g. If ``measure`` is the ``smooth`` one, that is to first order in ``u``.

    Newton's method nears it from below. The left side rises by at most measure(offset) < 1 for each unit of g, so what
    is left of the gap bounds the rest of the way, and the exact result is never too small.
    """
    o, fixed, is_exact = jnp.asarray(offset, u.dtype), jax.lax.stop_gradient(u), measure is not smooth
    room = jnp.maximum(1 - measure(o), 1 - TOUCHING)

    def newton(_: int, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        value, slope = jax.jvp(smooth, [state[0] * o + fixed], [o])
        fall = jnp.maximum(1 - slope, room)
        return state[0] + ((measure(state[0] * o + fixed) if is_exact else value) - state[0]) / fall, fall

    steps = EXACT_NEWTON_STEPS if is_exact else NEWTON_STEPS
    g, fall = jax.lax.stop_gradient(jax.lax.fori_loop(0, steps, newton, (0 * room, room)))
    gap = measure(g * o + u) - g
    return g + (jnp.maximum(gap, 0) / room if is_exact else gap / fall)


class Gauge(Ball):
    """The set of some limits, moved so that an inner point is 0, in multiples of its ``unit``.

    The last ``rank`` axes of an array are one long vector.
    """

    is_kinked = True

    def __init__(self, limits: Sequence[Limit], what: str, *, may_be_skewed: bool) -> None:
        """``what`` names the parameters, for an error. Only a norm with no known dual ``may_be_skewed``."""
        self.limits, self.inner = limits, inner_point(limits, what)
        self.roundings, size = [Rounding(limit.norm) for limit in limits], len(self.inner)
        self.unit = min(limit.radius for limit in limits)
        """The distance to the boundary in a typical direction."""
        self.stretch = np.ones(size)
        """A diagonal or a matrix that takes a round ball to about this set, so that a climb is well conditioned."""
        self.sizes, self._on_rows = self._kink_sizes(), in_float64(self._gauge)
        is_stretched = may_be_skewed and size <= MOST_STRETCHED
        if is_stretched:
            sizes = self._on_rows(np.eye(size), self.unit)
            self.stretch = np.median(sizes) / sizes
        self._rescale()
        if is_stretched and not self._ignores_signs():
            self._whiten()

    def _ignores_signs(self) -> bool:
        """Then the set is symmetric in every axis, so no stretch does better than a diagonal one."""
        rays = self._stretched(_typical(len(self.inner)))
        return np.allclose(self._on_rows(rays, self.unit), self._on_rows(abs(rays), self.unit), rtol=1e-9, atol=0)

    def _stretched(self, rows: ArrayT) -> ArrayT:
        stretch = self.stretch.astype(rows.dtype)
        return rows * stretch if stretch.ndim == 1 else rows @ stretch

    def _kink_sizes(self) -> list[list[Array]]:
        rays, pairs = (
            self.unit * self._stretched(_typical(len(self.inner))),
            zip(self.roundings, self.limits, strict=True),
        )
        return [rounding.sizes(rays[:, limit.entries] / limit.radius) for rounding, limit in pairs]

    def _rescale(self) -> None:
        rays = self._stretched(_typical(len(self.inner)))
        self.stretch = self.stretch / (length := float(np.linalg.norm(rays, axis=1).mean()))
        self.unit /= float(np.median(self._on_rows(rays / length, self.unit)))
        self.sizes = self._kink_sizes()

    def _whiten(self) -> None:
        """Stretch until the gradients of the norms at random points spread evenly over all directions."""

        def total(u: jax.Array, sizes: list[list[Array]]) -> jax.Array:
            parts = zip(self.roundings, sizes, self.limits, strict=True)
            return jnp.stack([f(u[own] / r, widths, SMOOTHINGS[0]) for f, widths, (_, r, _, own) in parts]).sum()

        rng, size, gradients = np.random.default_rng(0), len(self.inner), in_float64(jax.grad(total))
        rounds = int(np.clip(WHITENING_WORK // size**3, 1, WHITENINGS))
        each, most = 3 + rounds, max(1e2, 1e4 / rounds)  # rays for each entry, and the most that a round stretches
        for _ in range(rounds):
            rays = self.unit * self._stretched(EUCLIDEAN.normalise(rng.normal(size=(each * size, size)), 1))
            found = np.nan_to_num(gradients(rays, self.sizes))
            found = EUCLIDEAN.normalise(found @ self.stretch.T if self.stretch.ndim > 1 else found * self.stretch, 1)
            variances, axes = np.linalg.eigh(found.T @ found)
            spreads = np.sqrt(np.maximum(variances / variances[-1], most**-2))
            if UNEVEN * spreads[0] >= (each**0.5 - 1) / (each**0.5 + 1):  # Marchenko and Pastur, 1967
                return
            self.stretch = self._stretched((axes / spreads) @ axes.T)
            self._rescale()

    def _gauge(self, u: jax.Array, unit: Any, smoothing: Any = None) -> jax.Array:
        each = []
        for rounding, sizes, (norm, radius, centre, own) in zip(self.roundings, self.sizes, self.limits, strict=True):
            offset, step = (self.inner - centre)[own] / radius, u[own] * (unit / radius)
            smooth = partial(rounding, sizes=sizes, share=0.0 if smoothing is None else smoothing)
            measure = norm if smoothing is None else smooth
            each.append(_root(measure, smooth, offset, step) if offset.any() else measure(step))
        if smoothing is None or len(each) == 1:
            return jnp.stack(each).max()
        scale = jnp.sqrt((jnp.stack(each) ** 2).sum() + LEAST**4)
        return scale * soft_maximum(jnp.stack(each) / scale, jnp.maximum(smoothing, LEAST) / 4)

    def _by_vector(self, a: ArrayT, rank: int, smoothing: Any = None) -> ArrayT:
        rows, shape = a.reshape(-1, len(self.inner)), (*a.shape[: a.ndim - rank], *(1,) * rank)
        if isinstance(rows, np.ndarray):
            return self._on_rows(rows, self.unit).reshape(shape).astype(a.dtype)
        return jax.vmap(lambda u: self._gauge(u, self.unit, smoothing))(rows).reshape(shape)

    def size(self, a: ArrayT, rank: int) -> ArrayT:
        return self._by_vector(a, rank)

    def squash(self, a: ArrayT, rank: int, smoothing: Any = 0.0) -> ArrayT:
        """The ℓ2 ball is stretched onto the set, along each ray."""
        squares = (a * a).sum(last_axes(rank), keepdims=True)
        length = namespace(a).sqrt(squares + LEAST**4)
        ray = self._stretched((a / length).reshape(-1, len(self.inner))).reshape(a.shape)
        return 2 * length / (1 + squares) * divide(ray, self._by_vector(ray, rank, smoothing))

    @cached_property
    def _unstretch(self) -> Array:
        return np.linalg.inv(self.stretch)

    def unsquash(self, a: ArrayT, rank: int) -> ArrayT:
        rows = a.reshape(-1, len(self.inner))
        rows = rows / self.stretch if self.stretch.ndim == 1 else rows @ self._unstretch
        ray = EUCLIDEAN.normalise(rows.reshape(a.shape), rank)
        return EUCLIDEAN.unsquash(namespace(a).minimum(self.size(a, rank), INSIDE) * ray, rank)
