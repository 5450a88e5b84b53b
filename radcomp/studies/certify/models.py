"""Fitted models as ``certify`` sees them: their scores, and classes that hold each score."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from radcomp.adapters.chain import Chain
from radcomp.adapters.trained import BOTH, around_chain, is_network, read_chain
from radcomp.classes.base import FunctionClass
from radcomp.classes.kernel import Kernel
from radcomp.classes.linear import Linear
from radcomp.core.arrays import Array, row_norms
from radcomp.core.errors import InputError
from radcomp.data.convert import as_array
from radcomp.studies.generalization.radius_grid import exponent, on_grid, rounded_up, share

GAMMA_STEPS = 4
"""For each feature, the grid points to each doubling of an RBF kernel's γ. Rounding then adds 4.5% to the norm."""
TAKEN = "a fitted scikit-learn linear classifier, SVC or MLPClassifier, or a chain of weights as for smallest_class"


class Holder(NamedTuple):
    """A class from a family that was fixed before the sample, in which every score of the model lies."""

    function_class: FunctionClass
    intercept: float
    """A bound on a constant that is added to its members."""
    share: float
    """Its part of δ. Over the whole family these sum to at most 1."""


class Fitted(NamedTuple):
    scores: Callable[[Array], Array]
    """From rows to (n, c); or with ``duels``, to a column for each pair of classes, positive where the first wins."""
    inputs: int
    holders: list[Holder]
    classes: Array | None = None
    duels: bool = False
    assumptions: tuple[str, ...] = ()


def _holder(function_class: FunctionClass, intercepts: Array | None = None, part: float = 1.0) -> Holder:
    rounded, own = on_grid(function_class)
    if intercepts is None:
        return Holder(rounded, 0.0, part * own)
    largest = float(np.abs(intercepts).max())
    return Holder(rounded, rounded_up(largest), part * own * share(exponent(largest)))


def _linear(weights: Any, intercepts: Any, classes: Array | None) -> Fitted:
    weights = np.atleast_2d(as_array("the model's weights", weights))
    intercepts = np.broadcast_to(np.ravel(intercepts), len(weights))
    radii = {2: row_norms(weights).max(), 1: np.abs(weights).sum(1).max()}
    holders = [_holder(Linear(radius, p), intercepts, 1 / len(radii)) for p, radius in radii.items()]
    return Fitted(lambda x: x @ weights.T + intercepts, weights.shape[1], holders, classes)


def _duel_weights(svm: Any) -> Array:
    """(pairs, support vectors), from the layout in which scikit-learn keeps a coefficient for each other class."""
    dual = as_array("the SVM's coefficients", svm.dual_coef_)
    owners = np.repeat(np.arange(len(svm.classes_)), svm.n_support_)
    pairs = zip(*np.triu_indices(len(svm.classes_), 1), strict=True)
    return np.array([(owners == i) * dual[j - 1] + (owners == j) * dual[i] for i, j in pairs])


def _svm(svm: Any) -> Fitted:
    from sklearn.metrics.pairwise import pairwise_kernels

    if svm.kernel not in ("linear", "rbf", "poly") or (svm.kernel == "poly" and svm.coef0 < 0):
        raise InputError(f"the SVM's kernel is {svm.kernel!r}; give 'linear', 'rbf', or 'poly' with coef0 ≥ 0.")
    vectors, alpha, gamma = as_array("the support vectors", svm.support_vectors_), _duel_weights(svm), float(svm._gamma)
    settings = {"gamma": gamma, "degree": svm.degree, "coef0": svm.coef0, "filter_params": True}
    d, duels = vectors.shape[1], len(alpha) > 1

    def scores(x: Array) -> Array:
        return pairwise_kernels(x, vectors, svm.kernel, **settings) @ alpha.T

    if svm.kernel == "linear":
        return _linear(alpha @ vectors, svm.intercept_, svm.classes_)._replace(duels=duels)
    norm, part = math.sqrt(max((alpha.T * scores(vectors)).sum(0).max(), 0)), 1.0
    if svm.gamma == "scale":  # it comes from the sample, so it is rounded up to a kernel whose space holds this one
        steps = GAMMA_STEPS * (d if svm.kernel == "rbf" else svm.degree or 1)
        k = math.ceil(steps * math.log2(gamma))
        norm *= (2 ** (k / steps) / gamma) ** (d / 4) if svm.kernel == "rbf" else 1
        gamma, part = 2 ** (k / steps), share(k)
    kernel = Kernel(norm, gamma=gamma)
    if svm.kernel == "poly":
        kernel = replace(kernel, kernel="polynomial", degree=svm.degree, offset=svm.coef0)
    return Fitted(lambda x: scores(x) + svm.intercept_, d, [_holder(kernel, svm.intercept_, part)], svm.classes_, duels)


def _chain(chain: Chain, initial: Any, classes: Array | None) -> Fitted:
    first = chain.layers[0]
    if len(chain.layers) == 1:
        return _linear(first.matrix, 0.0 if first.bias is None else first.bias, classes)
    held = [around_chain(chain, norm) for norm in ("frobenius", BOTH, "row-l1")]
    assumptions = chain.notes
    if initial is not None:
        held.append(around_chain(chain, initial=initial))
        assumptions += ("The initial weights were drawn without looking at the sample.",)
    holders = [_holder(each, part=1 / len(held)) for each in held]
    return Fitted(chain.scores, first.matrix.shape[1], holders, classes, assumptions=assumptions)


def fitted(model: Any, initial: Any, activation: str | None, leak: float) -> Fitted:
    if isinstance(model, Chain):
        return _chain(model, initial, None)
    name, classes = type(model).__name__, getattr(model, "classes_", None)
    if hasattr(model, "steps"):
        raise InputError(
            "model is a pipeline, whose early steps were fitted to the sample too, and no guarantee pays for that; fit "
            "them on other rows, and give the last step with the transformed data."
        )
    if hasattr(model, "get_params") and classes is None:
        raise InputError(f"the {name} is no fitted classifier; fit it first, or give {TAKEN}.")
    if is_network(model):
        return _chain(read_chain(model, activation, leak), initial, classes)
    if initial is not None:
        raise InputError(f"initial applies only to a network; leave it out for a {name}.")
    if hasattr(model, "support_vectors_"):
        return _svm(model)
    parts = model.estimators_ if name in ("OneVsRestClassifier", "MultiOutputClassifier") else [model]
    if all(hasattr(part, "coef_") and hasattr(part, "intercept_") for part in parts):
        weights = np.vstack([as_array("the model's weights", part.coef_) for part in parts])
        return _linear(weights, np.hstack([part.intercept_ for part in parts]), classes)
    raise InputError(
        f"model is a {name}, which has no margin that a bound on norms controls; give {TAKEN}. For any other model, "
        "count its errors on held-out rows with mean_limits."
    )
