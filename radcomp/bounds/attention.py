"""A bound for the one-layer Transformer that is free of T and d. The manual's page of proofs derives it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from radcomp.bounds.relu import mean_bound
from radcomp.bounds.rules import Bound, rule
from radcomp.bounds.sample import Sample
from radcomp.classes.transformer import Transformer
from radcomp.core.arrays import row_norms

BISECTIONS = 45
"""Every z gives a valid bound, so their number decides only how tight it is."""


def smoothing(a: float, b: float, u: float) -> float:
    """H(a, b, U), the least over z > 0 of a(1 + U/z) + b(z²/2 + Uz). The best z solves bz²(z + U) = aU."""
    if not (a and b and u):
        return a
    low, high = 0.0, min(math.sqrt(a / b), (a / b) ** (1 / 3) * u ** (1 / 3))
    for _ in range(BISECTIONS):
        z = (low + high) / 2
        if b * z * z * (z / u + 1) < a:
            low = z
        else:
            high = z
    return a * (1 + u / z) + b * (z * z / 2 + u * z)


class Terms(NamedTuple):
    """The parts of the bound on E sup Σ εᵢf(Xᵢ), at unit norms on W_V, W_C and w."""

    drift: float
    """D: how far attention can move the signed sum of the mean tokens."""
    pooled: float
    """Z: a bound for the signed sum of the pooled tokens."""
    by_means: float
    by_pooled: float
    by_size: float


def terms(sample: Sample, reach: float) -> Terms:
    """``reach`` is U = B_WQK·‖x_cls‖."""
    unit = float(sample.norms.max()) or 1.0  # fourth powers are safe at unit scale
    u = reach * unit
    rho = sample.norms / unit
    if sample.x is None:
        means = replace(sample, radius=float(rho[0]))
        spread = 2 * rho
    else:
        centres = sample.x.mean(1)
        means = replace(sample, x=centres / unit)
        spread = row_norms(sample.x - centres[:, None]).max(1) / unit
    enclosing = np.minimum(spread, rho)
    l2 = sample.l2
    curvature = 27 / 32 * l2(enclosing**3)
    drift = min(smoothing(l2(spread), curvature, u), u * smoothing(l2(enclosing**2), 3.5 * l2(enclosing**4), u))
    pooled = min(l2(means.norms) + drift, smoothing(l2(rho), curvature, u))
    by_means = mean_bound(means, 1) + 1.5 * drift
    by_pooled = pooled + l2(rho) / 2
    by_size = sample.n * float(rho.mean())
    return Terms(*(unit * term for term in (drift, pooled, by_means, by_pooled, by_size)))


@rule(Transformer, gaussian=True)
def attention(net: Transformer, sample: Sample) -> Iterator[Bound]:
    reach = net.qk_bound * (sample.radius if net.cls_token is None else math.hypot(*net.cls_token))
    parts = terms(sample, reach)
    if net.sigma.homogeneous:
        total = min(parts.by_means, parts.by_pooled)
        formula = "K·min(F_1(X̄) + 1.5·D, Z + |ρ|/2, Σρᵢ)/n"
    elif net.activation == "tanh":  # no single neuron is enough, but an odd activation needs only one output sign
        total = math.sqrt(net.width) * parts.pooled
        formula = "K·min(√k·Z, Σρᵢ)/n"
    else:
        total = math.sqrt(net.width) * (parts.pooled + sample.l2(sample.norms))
        formula = "K·min(√k·(Z + |ρ|), Σρᵢ)/n"
    value = net.head_bound * net.feature_bound(min(total, parts.by_size)) / sample.n
    yield Bound("radcomp/attention", value, True, formula)
