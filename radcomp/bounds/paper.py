"""The bounds of Zhang, Zhang and Zhang, "Generalization Analysis for Controllable Learning" (ICML 2025), as printed."""

import math
from collections.abc import Iterator

from radcomp.bounds.rules import Bound, rule
from radcomp.bounds.sample import Sample
from radcomp.classes import FNN, Linear, Projection, Transformer

SAFE_LOGITS = 0.87
"""From this value of B_WQK·R² upward, Theorem 5.6 follows from the project's own Transformer bound."""


@rule(FNN)
def theorem_5_4(net: FNN, sample: Sample) -> Iterator[Bound]:
    value = math.prod(2 * bound for bound in net.layer_bounds) * net.head_bound * sample.radius / math.sqrt(sample.n)
    yield Bound("zhang2025/theorem-5.4", value, True, "2^L·Λ·B_F^L·R/√n")


@rule(Transformer)
def theorem_5_6(net: Transformer, sample: Sample) -> Iterator[Bound]:
    beta = net.qk_bound * sample.radius**2
    value = 4 * beta * net.head_bound * net.output_bound * net.value_bound * sample.radius / math.sqrt(sample.n)
    why = "It goes to 0 with B_WQK, but uniform attention still passes the mean token to a network that can fit signs."
    proved = beta >= SAFE_LOGITS
    yield Bound("zhang2025/theorem-5.6", value, proved, "4·B_w·B_WC·B_WV·B_WQK·L_σ·R³/√n", "" if proved else why)


@rule(Projection)
def equation_7(projection: Projection, sample: Sample) -> Iterator[Bound]:
    base, why = projection.base, ""
    if projection.heads == "separate" and projection.targets > 1:
        why = "Each separate head fits its own target's signs, so the complexity does not fall as 1/√c."
    elif not projection.fixed_features:
        why = "It treats the features as fixed, but here they are learned too."
    value = base.head()[0] * base.feature_bound(sample.radius) / math.sqrt(sample.n * projection.targets)
    yield Bound("zhang2025/equation-7", value, not why, "Λ·A/√(nc)", why)


@rule(Linear)
def equation_7_for_one_target(linear: Linear, sample: Sample) -> Iterator[Bound]:
    return equation_7(Projection(linear, 1), sample)
