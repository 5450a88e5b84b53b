"""Bounds for ReLU networks under Frobenius norms. The manual's page of proofs derives them."""

import math
from collections.abc import Iterator

import numpy as np

from radcomp.bounds.rules import Bound, rule
from radcomp.bounds.sample import Sample
from radcomp.classes.fnn import FNN
from radcomp.core.arrays import Array

SECOND_MOMENT = "radcomp/relu-second-moment"
BISECTIONS = 45
BELOW_POLE = 1 - 1e-12
"""The largest 2lλ that is tried, as the logarithm has a pole at 1."""


def _chernoff(eigenvalues: Array, budget: float) -> float:
    """The least over l of (budget − ½ Σ ln(1 − 2lλ)) / l. Every l is valid, so a coarse minimum is safe."""
    largest = float(eigenvalues.max())
    shares = eigenvalues / largest
    low, high = 0.0, BELOW_POLE
    for _ in range(BISECTIONS):
        t = (low + high) / 2  # 2·l·largest
        total = budget - np.log1p(-t * shares).sum() / 2
        if (t * shares / (1 - t * shares)).sum() / 2 < total:
            low = t
        else:
            high = t
    return float(2 * largest * total / t)


def tail_mean(sample: Sample, k: int) -> float:
    """e_k: a bound on the mean of the top 2⁻ᵏ of the law of ‖Σ εᵢxᵢ‖."""
    spectrum = sample.spectrum
    squared = float(spectrum.eigenvalues.sum())
    if k and squared:
        diagonal = spectrum.diagonal if sample.gaussian else 0.0  # the square of a sign does not vary
        variance = 2 * (spectrum.off_diagonal + diagonal)
        by_variance = squared + math.sqrt(variance * (2.0**k - 1))
        squared = min(2.0**k * squared, by_variance, _chernoff(spectrum.eigenvalues, k * math.log(2)))
    return spectrum.unit * math.sqrt(squared)


def mean_bound(sample: Sample, depth: int) -> float:
    """F_L: a bound on the mean of the supremum of Σ εᵢf(xᵢ), at unit norms."""
    return sum(math.comb(depth, k) / 2**depth * tail_mean(sample, k) for k in range(depth + 1))


def root_mean_square_bound(sample: Sample, depth: int) -> float:
    """F2_L: the same for its root mean square."""
    spectrum = sample.spectrum
    q = math.sqrt(spectrum.eigenvalues.sum())
    sigma = math.sqrt(spectrum.eigenvalues.max())
    return spectrum.unit * min(((1 + math.sqrt(2)) / 2) ** depth * q, q + sigma * math.sqrt(2 * depth * math.log(1.5)))


def _scale(net: FNN) -> float:
    return net.head_bound * math.prod(net.layer_bounds)


@rule(FNN, gaussian=True)
def own(net: FNN, sample: Sample) -> Iterator[Bound]:
    if net.norm != "frobenius" or net.bias or not net.sigma.homogeneous:
        return
    mean = min(mean_bound(sample, net.depth) / sample.n, float(sample.norms.mean()))
    yield Bound("radcomp/relu-mean", _scale(net) * mean, True, "Λ·B^L·min(F_L(X), Σ‖xᵢ‖)/n")
    root = root_mean_square_bound(sample, net.depth) / sample.n
    yield Bound(SECOND_MOMENT, _scale(net) * root, True, "Λ·B^L·F2_L(X)/n")


@rule(FNN)
def published(net: FNN, sample: Sample) -> Iterator[Bound]:
    if not net.plain:
        return
    golowich = (1 + math.sqrt(2 * net.depth * math.log(2))) * sample.l2(sample.norms) / sample.n
    yield Bound("golowich2018", _scale(net) * golowich, True, "(1 + √(2L·ln 2))·Λ·B^L·‖X‖_F/n")
    neyshabur = 2.0**net.depth * sample.radius * math.sqrt(2 / sample.n)
    yield Bound("neyshabur2015", _scale(net) * neyshabur, True, "√2·2^L·Λ·B^L·R/√n")
