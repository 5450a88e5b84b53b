"""Bounds for the members of a class with small outputs. The manual's page of proofs derives them."""

import math
from collections.abc import Iterator

import numpy as np

from radcomp.bounds.rules import Bound, least_proved, rule
from radcomp.bounds.sample import Sample
from radcomp.classes.kernel import Kernel
from radcomp.classes.linear import Linear
from radcomp.classes.local import Local


@rule(Local, gaussian=True)
def local(cls: Local, sample: Sample) -> Iterator[Bound]:
    base = cls.base
    yield Bound("local/size", math.sqrt(cls.r), True, "√r")
    yield Bound("local/base", least_proved(base, sample), True, "the base's least proved bound")
    if sample.x is None or not (isinstance(base, Kernel) or (isinstance(base, Linear) and base.p == 2)):
        return
    if isinstance(base, Kernel):
        eigenvalues = np.maximum(np.linalg.eigvalsh(base.gram(sample.x)), 0)
    else:
        eigenvalues = np.linalg.svd(sample.x, compute_uv=False) ** 2
    total = np.minimum(cls.r, base.bound**2 * eigenvalues / len(sample.x)).sum()
    yield Bound("bartlett2005", math.sqrt(2 * total / sample.n), True, "√((2/n)·Σⱼ min(r, Λ²λⱼ)), for the λⱼ of K/n")
