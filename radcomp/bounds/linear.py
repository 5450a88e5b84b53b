"""Bounds for linear functions."""

from collections.abc import Iterator

from radcomp.bounds.rules import Bound, rule
from radcomp.bounds.sample import Sample
from radcomp.classes import Linear


@rule(Linear, gaussian=True)
def jensen(linear: Linear, sample: Sample) -> Iterator[Bound]:
    yield Bound("linear/l2", linear.bound * sample.l2(sample.norms) / sample.n, True, "Λ·‖X‖_F/n")
