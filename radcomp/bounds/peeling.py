"""Bounds for the networks that the sharper ReLU bounds do not cover. The manual's page of proofs derives them."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from radcomp.bounds.linear import sum_norm
from radcomp.bounds.relu import mean_bound
from radcomp.bounds.rules import Bound, rule
from radcomp.bounds.sample import Sample
from radcomp.classes.fnn import FNN


@rule(FNN, gaussian=True)
def by_containment(net: FNN, sample: Sample) -> Iterator[Bound]:
    """A spectral ball lies in a larger Frobenius ball, and one more neuron a layer can carry the biases' constant."""
    if not net.sigma.homogeneous or net.norm == "row-l1" or (net.norm == "frobenius" and not net.bias):
        return
    inputs = (math.inf if sample.x is None else sample.x.shape[1], *net.widths)
    ranks = [
        min(width, size + net.bias) if net.norm == "spectral" else 1
        for width, size in zip(net.widths, inputs, strict=False)
    ]
    scale = math.prod(
        math.hypot(bound * rank**0.5, net.bias) for bound, rank in zip(net.layer_bounds, ranks, strict=True)
    )
    if net.bias:
        x = None if sample.x is None else np.insert(sample.x, 0, 1, axis=1)
        sample = replace(sample, radius=math.hypot(sample.radius, 1), x=x)
    value = net.head_bound * scale * mean_bound(sample, net.depth) / sample.n
    yield Bound("radcomp/relu-mean", value, True, "F_L for a Frobenius class without biases that contains this one")


@rule(FNN, gaussian=True)
def by_layers(net: FNN, sample: Sample) -> Iterator[Bound]:
    if net.plain:
        return
    by_rows = net.norm == "row-l1"
    constant = math.sqrt(sample.n) if net.bias else 0.0
    total = sum_norm(sample, math.inf if by_rows else 2)
    for width, bound in zip(net.widths, net.layer_bounds, strict=True):
        total = 2 * net.sigma.lipschitz * bound * (total + constant) * (1 if by_rows else math.sqrt(width))
    yield Bound("radcomp/peeling", net.head_bound * (total + constant) / sample.n, True, "contraction, layer by layer")
    largest = net.head_bound * float(np.mean(net.feature_bound(sample.norms)))
    yield Bound("output-size", largest, True, "the mean of the bounds on |f(xᵢ)|")
