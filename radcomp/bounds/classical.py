"""Bounds for linear functions, kernels, finite classes, and local and offset ones. The manual's proofs derive them."""

import math
from collections.abc import Iterator

import numpy as np

from radcomp.bounds.rules import OUTPUT_SIZE, Bound, least_proved, rule
from radcomp.bounds.sample import Sample
from radcomp.bounds.spectrum import ROUNDED_UP
from radcomp.classes.base import FunctionClass
from radcomp.classes.finite import Finite
from radcomp.classes.kernel import Kernel
from radcomp.classes.linear import Linear
from radcomp.classes.local import Local
from radcomp.classes.offset import Offset
from radcomp.classes.stumps import Stumps
from radcomp.core.arrays import EPSILON, Array, row_norms
from radcomp.geometry.balls import dual, length

REFINEMENTS = 5


def sum_norm(sample: Sample, q: float) -> float:
    """A bound on E‖Σ εᵢxᵢ‖_q: by Jensen's inequality, Khintchine's for each coordinate, or Massart's lemma."""
    frobenius = sample.l2(sample.norms) if q >= 2 else math.inf
    if sample.x is None or q == 2:
        return frobenius
    columns = sample.column_norms
    factor = math.sqrt(2 * math.log(2 * len(columns)) if q == math.inf else max(q - 1, 1))
    return min(frobenius, factor * length(columns, (0,), q).item())


@rule(Linear, gaussian=True)
def dual_norm(linear: Linear, sample: Sample) -> Iterator[Bound]:
    value = linear.bound * sum_norm(sample, dual(linear.p)) / sample.n
    if linear.p == 2:
        yield Bound("linear/l2", value, True, "Λ·‖X‖_F/n")
    else:
        yield Bound("linear/lp", value, True, "Λ·(a bound on E‖Σεᵢxᵢ‖_q)/n")


@rule(Kernel, gaussian=True)
def trace(kernel: Kernel, sample: Sample) -> Iterator[Bound]:
    needs_data = kernel.kernel == "precomputed" or (kernel.kernel == "polynomial" and kernel.gamma is None)
    if needs_data and sample.x is None:
        return
    diagonal = kernel._diagonal(np.array([[sample.radius]]) if sample.x is None else sample.x)
    if kernel._underflows(diagonal, sample.radius):
        return
    value = kernel.bound * sample.l2(np.sqrt(diagonal)) / sample.n
    yield Bound("kernel/trace", value, True, "Λ·√(tr K)/n")


@rule(Finite, gaussian=True)
def massart(finite: Finite, sample: Sample) -> Iterator[Bound]:
    """A shift of all functions by one vector changes nothing, so the best of three centres is used."""
    x = sample.x
    if x is None:
        return
    centres = (0, x.mean(1), (x.max(1) + x.min(1)) / 2)
    radius = float(min(row_norms(x.T - centre).max() for centre in centres))
    yield Bound("massart2000", radius * math.sqrt(2 * math.log(x.shape[1])) / sample.n, True, "r·√(2 ln m)/n")


@rule(Stumps, gaussian=True)
def massart_for_stumps(stumps: Stumps, sample: Sample) -> Iterator[Bound]:
    if sample.x is not None:
        count = 2 + 2 * int(np.count_nonzero(np.diff(np.sort(sample.x, axis=0), axis=0)))
        yield Bound("massart2000", math.sqrt(2 * math.log(count) / sample.n), True, "√(2·ln m/n), for m stumps")


def _eigenvalues(base: Kernel | Linear, x: Array) -> Array:
    """The Gram matrix's eigenvalues, rounded up by Weyl's inequality: one lost in rounding may count in full."""
    if isinstance(base, Kernel):
        variances, _, noise = base._spectrum(x)
        return np.maximum(variances, 0) + noise
    lengths = np.linalg.svd(x, compute_uv=False)
    return (lengths + (8 + max(x.shape)) * EPSILON * lengths[0]) ** 2


def _best_mixture(variances: Array, r: float) -> float:
    """The least over t of Σⱼ 1/((1 − t)/vⱼ + t/r). It is convex, and every t is valid, so a coarse minimum is safe."""
    if not r or not variances.any():
        return 0.0
    variances, logits = variances[variances > 0], np.linspace(-40, 40, 17)
    for _ in range(REFINEMENTS):
        t, rest = 1 / (1 + np.exp([-logits, logits]))[..., None]
        with np.errstate(over="ignore"):
            totals = (1 / (rest / variances + t / r)).sum(1)
        logits = logits[totals.argmin()] + np.linspace(-1, 1, 17) * (logits[1] - logits[0])
    return ROUNDED_UP * float(totals.min())


@rule(FunctionClass, gaussian=True)
def output_size(cls: FunctionClass, sample: Sample) -> Iterator[Bound]:
    if cls._settings().get("output_bound") is not None:
        yield Bound(OUTPUT_SIZE, cls._largest_output(sample.radius, np.empty(0)), True, "your output_bound")


@rule(Offset, gaussian=True)
def offset(cls: Offset, sample: Sample) -> Iterator[Bound]:
    yield Bound("offset/base", least_proved(cls.base, sample), True, "the base's least proved bound")
    share = min(sample.x.shape[1] / sample.n, 1) if isinstance(cls.base, Linear) and sample.x is not None else 1
    if cls.c:
        yield Bound("offset/size", share / (4 * cls.c), True, "k/(4cn), for outputs that span k dimensions")


@rule(Local, gaussian=True)
def local(cls: Local, sample: Sample) -> Iterator[Bound]:
    base = cls.base
    yield Bound("local/size", math.sqrt(cls.r), True, "√r")
    yield Bound("local/base", least_proved(base, sample), True, "the base's least proved bound")
    if sample.x is None or not cls._is_hilbert_ball:
        return
    variances = base.bound**2 * _eigenvalues(base, sample.x) / len(sample.x)
    total = np.minimum(cls.r, variances).sum()
    formula = "√(minₜ (1/n)·Σⱼ 1/((1 − t)/(Λ²λⱼ) + t/r)), for the λⱼ of K/n"
    yield Bound("radcomp/local-mixture", math.sqrt(_best_mixture(variances, cls.r) / sample.n), True, formula)
    yield Bound("bartlett2005", math.sqrt(2 * total / sample.n), True, "√((2/n)·Σⱼ min(r, Λ²λⱼ)), for the λⱼ of K/n")
