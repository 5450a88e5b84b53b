"""How far the risk of any member of a class can exceed its empirical risk on a multi-label sample."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import betaincinv

from radcomp.adapters.trained import enclose, is_network
from radcomp.bounds import Sample, least_proved
from radcomp.classes.base import FunctionClass, check_class
from radcomp.classes.headed import Headed
from radcomp.classes.origin import origin
from radcomp.classes.projection import Projection
from radcomp.classes.surrogates import LOSSES, largest_loss
from radcomp.core.arrays import Array, row_norms
from radcomp.core.balls import EUCLIDEAN
from radcomp.core.document import Fact
from radcomp.core.errors import InputError, check_choice, check_real, check_share
from radcomp.data.convert import as_labels, with_rank
from radcomp.studies.generalization.guarantees import FARTHEST, Constants, Frequencies, hamming, ranking
from radcomp.studies.generalization.radius_grid import on_grid
from radcomp.studies.generalization.result import METRICS, Generalization

FREQUENCIES = ("limits", "plug-in")
DOUBLE_ROUNDING, SINGLE_ROUNDING, HALF_ROUNDING = 1e-12, 1e-6, 1e-2
"""Rows that were divided by their norms can be too long by this share. Arrays from files may once have been float32."""


def _reach(x: Array, radius: float | None, rounding: float) -> tuple[float, str]:
    """A radius for the inputs, and what must be assumed of it. ``rounding`` is how far past it a row may seem."""
    longest = float(row_norms(x).max())
    if radius is None:
        why = "That is only the largest norm in this sample; give a radius that is known beforehand."
        return longest, f"No input, seen or unseen, has a norm above {longest:.6g}. {why}"
    radius = check_real("radius", radius, most=1e100)
    if longest > radius * (1 + rounding):
        raise InputError(f"radius is {radius!r}, but x has an input of norm {longest!r}; raise radius or rescale x.")
    if longest > radius * (1 + DOUBLE_ROUNDING):
        radius *= 1 + rounding
    return max(radius, longest), f"No input has a norm above {radius:.7g}, a radius fixed beforehand."


def _choice(function_class: FunctionClass, trained: bool | None, delta: float) -> tuple[FunctionClass, float, str]:
    """The class to cover, the share of δ that it gets, and what is assumed of how it was chosen."""
    if trained is not None and not isinstance(trained, bool | np.bool_):
        raise InputError(f"trained is {trained!r}; give True or False, and the weights in place of the class.")
    if not (origin(function_class) is not None if trained is None else trained):
        fix = "If its radii come from a network trained on these rows, give trained=True (--trained)."
        return function_class, 1.0, f"The class was chosen before the sample was seen. {fix}"
    rounded, share = on_grid(function_class)
    if delta * share < 1e-290:
        raise InputError(
            "the union over so many radii leaves a share of delta too small for float64; use rows that the network "
            "was not trained on, with trained=False (--no-trained)."
        )
    how = (
        "The radii may depend on the sample: each was rounded up to a power of 2^(1/16), and in a union over all such "
        "classes this one gets the share π of δ, so read πδ for δ in the formulas. The widths, norm, activation and "
        "all other settings were chosen beforehand."
    )
    return rounded, share, how


def _per_target(function_class: FunctionClass, targets: int) -> Headed:
    """The class in which each f_j lies, however the targets are tied together."""
    if isinstance(function_class, Projection):
        if function_class.targets != targets:
            raise InputError(f"targets is {function_class.targets}, but labels has {targets} columns; make them agree.")
        return function_class.base
    if not isinstance(function_class, Headed):
        raise InputError(
            f"{function_class!r} is not a class of scores under a linear head, so no guarantee covers it; "
            "give one such as Linear, FNN or Transformer, or a Projection of one."
        )
    return function_class


def _proved_bound(base: Headed, sample: Sample) -> float:
    bound = least_proved(base, sample)
    if not math.isfinite(bound):
        raise InputError(
            f"{base!r} has no finite proved bound at radius {sample.radius:g}, and a guarantee cannot rest on an "
            "estimate; choose a class for which upper_bounds lists one."
        )
    return bound


def _rate(base: Headed, radius: float) -> float:
    """G. For the built-in bounds, √m times the worst case rises with m, so the largest n ever tried settles it."""
    return max(math.sqrt(m) * _proved_bound(base, Sample(radius, None, m)) for m in (1, 2**20, 2**60, FARTHEST))


def _on_sample(function_class: FunctionClass, base: Headed, x: Array, radius: float, targets: int) -> list[float]:
    """The radius is the guarantee's and not the sample's, because it also fixes a Transformer's default [CLS]."""
    if isinstance(function_class, Projection) and function_class.fixed_features and x.ndim == 3:
        return [_proved_bound(base, Sample(radius, x[:, j])) for j in range(targets)]
    return [_proved_bound(base, Sample(radius, x))] * targets


def _for_each_label(name: str, value: Any, targets: int, most: float = math.inf) -> Array:
    array = with_rank(name, value, "(c,)")
    if len(array) != targets:
        raise InputError(f"{name} has {len(array)} entries, but labels has {targets} columns; give one for each.")
    return np.array([check_real(f"an entry of {name}", entry, 0, most) for entry in array])


def _lower_limits(counts: Array, n: int, level: float) -> Array:
    """Exact binomial (Clopper-Pearson) limits, each too high with probability at most ``level``."""
    return np.where(counts > 0, betaincinv(np.maximum(counts, 1), n - counts + 1, level), 0.0)


def _frequencies(labels: Array, source: Any, delta: float) -> tuple[Frequencies, str]:
    """What is known of the labels' probabilities, and a sentence that says how."""
    (n, c), counts = labels.shape, (labels > 0).sum(0)
    cost, plug_in = 0.0, False
    if not isinstance(source, str):
        positive = _for_each_label("frequencies", source, c, 1)
        negative, how = 1 - positive, "The given label frequencies are the true ones."
    elif check_choice("frequencies", source, FREQUENCIES) == "plug-in":
        positive, negative, plug_in = counts / n, (n - counts) / n, True
        how = (
            "The sample's label frequencies stand in for the true ones. No proof covers that, so nothing is guaranteed."
        )
    else:
        cost = delta / 2
        positive, negative = (_lower_limits(k, n, cost / (2 * c)) for k in (counts, n - counts))
        how = (
            "q and s₀ are exact binomial confidence limits. They take half of δ, and the formulas use the other half. "
            "The n from which a guarantee is not vacuous keeps the frequencies at these limits."
        )
    empty = [(j, "positives" if negative[j] else "negatives") for j in np.flatnonzero(positive * negative == 0)]
    named = [f"label {j} has no {side}" for j, side in empty[:3]] + [f"{len(empty) - 3} more are alike"] * (
        len(empty) > 3
    )
    outside = f"{' and '.join(named)}, so s₀ = 0" if empty else ""
    return Frequencies(float((1 - negative).sum()), float(min(*positive, *negative)), outside, cost, plug_in), how


def generalization(
    function_class: Any,
    x: Any,
    labels: Any,
    *,
    loss: str = "hinge",
    metric: str = "hamming",
    delta: float = 0.05,
    radius: float | None = None,
    label_weights: Sequence[float] | None = None,
    cap: float | None = None,
    frequencies: str | Sequence[float] = "limits",
    trained: bool | None = None,
) -> Generalization:
    """The slack of the paper's Theorem 4.7 or 4.9 and of the repaired Theorem 3 or 4, term by term, with no search.

    Args:
        function_class: The class of each target's score, or a ``Projection`` of it; or a trained network,
            in any form that ``smallest_class`` takes.
        x: The inputs.
        labels: (n, c), as 0/1 or ±1; or (n,) classes, which become one label each.
        loss: The surrogate: "hinge", "ramp" or "logistic".
        metric: "hamming" (weighted Hamming loss) or "ranking" (multi-target bipartite ranking loss).
        delta: The probability with which each guarantee may fail.
        radius: A bound on the norm of every possible row or token. If omitted, the sample's is assumed to be one.
        label_weights: For "hamming", the weight of each target; 1 by default.
        cap: Cut the surrogate off at this value.
        frequencies: For "ranking", where the labels' probabilities come from: "limits" (confidence limits, paid from
            ``delta``), "plug-in" (the sample's, with no guarantee), or their true values.
        trained: Whether the class's radii depend on this sample, so that a union over radii must be paid for. By
            default, true for a network and for a class from ``smallest_class``.
    """
    if is_network(function_class):
        function_class = enclose(function_class)
    check_class(function_class)
    loss, metric = check_choice("loss", loss, LOSSES), check_choice("metric", metric, METRICS)
    delta = check_real("delta", check_share("delta", delta, 0.05), 1e-100, 1)
    if cap is not None and not (cap := check_real("cap", cap)):
        raise InputError("cap is 0, which makes every loss 0; give a positive cap, or none.")
    if metric == "ranking" and label_weights is not None:
        raise InputError("label_weights apply only to the metric 'hamming'; drop them, or change the metric.")
    if metric == "hamming" and not (isinstance(frequencies, str) and frequencies == "limits"):
        raise InputError("frequencies apply only to the metric 'ranking'; drop them, or change the metric.")
    labels = as_labels(labels)
    n, c = labels.shape
    source = origin(function_class)
    if source and source.outputs != c:
        raise InputError(f"the network has {source.outputs} outputs, but labels has {c} columns; give one for each.")
    function_class, share, chosen = _choice(function_class, trained, delta)
    rounding = HALF_ROUNDING if "float16" in str(getattr(x, "dtype", "")) else SINGLE_ROUNDING
    base, x = _per_target(function_class, c), function_class.check(x)
    if source:
        source.check(x)
    if len(x) != n:
        raise InputError(f"x has {len(x)} rows, but labels has {n}; give one row of labels for each example.")

    reach, within_reach = _reach(x, radius, rounding)
    r, usable = max(reach, base.least_radius), delta * share
    rate, head, features = _rate(base, r), float(base.head()[0]), float(base.feature_bound(r))
    if not math.isfinite(head * features):
        raise InputError(
            f"the scores of {base!r} have no finite bound at radius {r:g} that holds in every dimension, and the "
            "guarantees need one; use ℓ2 or Frobenius norms."
        )
    sizes = (n, c, usable, head, features, rate)
    euclidean = base.head()[1] == EUCLIDEAN
    facts = [
        Fact("R", r, f"bound on the norm of a {'token' if base.takes_tokens else 'row'}"),
        Fact("Λ", head, "bound on the head"),
        Fact("A", features, "bound on the norm of the features under the head"),
        Fact("G", rate, "proved: one target's complexity is at most G/√m on any m inputs"),
    ]
    facts += [Fact("π", share, "share of δ for these radii, in the union over all")] * (share < 1)
    assumptions = ["The examples are independent draws from one distribution.", chosen, within_reach]
    assumptions += source.notes if source else ()
    assumptions += [
        "Each row of the mask is drawn with its example."
        if name == "mask"
        else f"The {name} are drawn with their examples, and no unseen one is longer than the longest in this sample."
        for name in base.per_example()
    ]

    if metric == "hamming":
        v = np.ones(c) if label_weights is None else _for_each_label("label_weights", label_weights, c)
        if not v.any():
            raise InputError("label_weights are all 0, which makes every loss 0; make at least one positive.")
        m = largest_risk = float(v.mean()) * largest_loss(loss, head * features, cap)
        on_sample = _on_sample(function_class, base, x, r, c)
        guarantees = hamming(Constants(*sizes, m, euclidean), v.tolist(), on_sample)
        facts += [
            Fact("r", float(np.mean(on_sample)), "proved bound on a target's complexity on this sample, on average"),
            Fact("V", float(v.max()), "largest of the targets' weights v"),
        ]
    else:
        m = largest_loss(loss, 2 * head * features, cap)  # a margin is the difference of two scores
        p, how = _frequencies(labels, frequencies, usable)
        guarantees, largest_risk = ranking(Constants(*sizes, m, euclidean), p), p.total * m
        facts += [
            Fact("q", p.total, "sum of the label frequencies" + " (upper confidence limit)" * bool(p.cost)),
            Fact(
                "s₀", n * p.rarest, "n times the rarest side of any label" + " (lower confidence limit)" * bool(p.cost)
            ),
        ]
        assumptions.append(how)
    facts.append(Fact("M", m, "largest loss"))
    return Generalization(
        function_class, n, c, metric, loss, delta, largest_risk, tuple(facts), tuple(guarantees), tuple(assumptions)
    )
