"""Every formula of the paper, exactly as printed, as a function of its constants.

The paper is Zhang, Zhang and Zhang, "Generalization Analysis for Controllable Learning" (ICML 2025). Several of these
statements are false under some conditions: the manual's audit of the paper says which.

Every function takes keywords only and returns a ``Formula``. A constant out of range raises ``InputError``.

Example:
    >>> rc.paper.theorem_5_4(n=100, head_bound=1, weight_bound=1, radius=1, depth=3).value
    0.8
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ParamSpec

from radcomp.core.errors import check_count, check_real, check_share

__all__ = [
    "Formula",
    "equation_6",
    "equation_7",
    "lemma_4_4",
    "theorem_4_7",
    "theorem_4_9",
    "theorem_5_1",
    "theorem_5_2",
    "theorem_5_4",
    "theorem_5_6",
    "theorem_5_8",
    "theorem_5_9",
]


@dataclass(frozen=True)
class Formula:
    """The value of a printed formula, term by term.

    Attributes:
        terms: The summands, by name.
        outside: Why these constants lie outside the formula's meaningful domain; empty if they do not.
    """

    terms: dict[str, float]
    outside: str = ""

    @property
    def value(self) -> float:
        """The sum of the terms, which ``float(formula)`` also gives."""
        return sum(self.terms.values())

    def __float__(self) -> float:
        return float(self.value)


P = ParamSpec("P")


def _checked(formula: Callable[P, Formula]) -> Callable[P, Formula]:
    @functools.wraps(formula)
    def call(*arguments: P.args, **constants: P.kwargs) -> Formula:
        for name, value in constants.items():
            if name == "delta":
                check_share(name, value, 0.05)
            elif name in ("c", "depth"):
                check_count(name, value)
            elif name == "frequencies":
                continue
            elif value is not None:
                check_real(name, value, 1 if name == "n" else 0)
        return formula(*arguments, **constants)

    return call


def _log_factor(n: float, c: int, mu: float, m: float, e: float, symbol: str = "n") -> tuple[float, str]:
    """Γ = 1 + log₂(4e·n²c²μ²)·ln(M√n/(μE)), and why it is not meaningful if either logarithm is negative."""
    if not (mu and m and e):
        return math.nan, "the logarithms are undefined, as μ, M or E is 0"
    first = math.log2(4 * math.e) + 2 * math.log2(n * c * mu)
    second = math.log(m * math.sqrt(n) / (mu * e))
    reasons = []
    if first < 0:
        reasons.append(f"4e·{symbol}²c²μ² < 1")
    if second < 0:
        reasons.append(f"M√{symbol} < μE")
    outside = f"a logarithm is negative, as {' and '.join(reasons)}" if reasons else ""
    return 1 + first * second, outside


@_checked
def lemma_4_4(
    *, n: int, c: int, complexity: float, lipschitz: float, loss_bound: float, output_range: float
) -> Formula:
    """12M/√n + 96μ√c·r·Γ, a claimed bound for the loss class.

    Here Γ = 1 + log₂(4e·n²c²μ²)·ln(M√n/(μE)), as in all the formulas that have it.

    Args:
        n: The number of examples.
        c: The number of targets.
        complexity: r, the worst-case complexity of the projection class P(F).
        lipschitz: μ, the Lipschitz constant of the loss.
        loss_bound: M, the largest loss.
        output_range: E, a bound on each output's size.

    Returns:
        The bound, in the terms "remainder" and "complexity".
    """
    gamma, outside = _log_factor(n, c, lipschitz, loss_bound, output_range)
    main = 96 * lipschitz * math.sqrt(c) * complexity * gamma
    return Formula({"remainder": 12 * loss_bound / math.sqrt(n), "complexity": main}, outside)


@_checked
def equation_6(*, n: int, c: int, head_bound: float, feature_bound: float) -> Formula:
    """ΛA/√(2nc), a lower bound on the worst-case complexity of the projection class.

    Args:
        n: The number of examples.
        c: The number of targets.
        head_bound: Λ, the bound on the head.
        feature_bound: A, a bound on the norm of the features under the head.

    Returns:
        The bound, as the one term "complexity".
    """
    return Formula({"complexity": head_bound * feature_bound / math.sqrt(2 * n * c)})


@_checked
def equation_7(*, n: int, c: int, head_bound: float, feature_bound: float) -> Formula:
    """ΛA/√(nc), a claimed upper bound on the worst-case complexity of the projection class.

    Args:
        n: The number of examples.
        c: The number of targets.
        head_bound: Λ, the bound on the head.
        feature_bound: A, a bound on the norm of the features under the head.

    Returns:
        The bound, as the one term "complexity".
    """
    return Formula({"complexity": head_bound * feature_bound / math.sqrt(n * c)})


def _hamming_slack(n: int, c: int, size: float, mu: float, m: float, e: float, v: float, delta: float) -> Formula:
    gamma, outside = _log_factor(n, c, mu, m, e)
    terms = {
        "complexity": 192 * mu * v * size * gamma / math.sqrt(n),
        "remainder": 24 * m / math.sqrt(n),
        "confidence": 3 * m * math.sqrt(math.log(2 / delta) / (2 * n)),
    }
    return Formula(terms, outside)


@_checked
def theorem_4_7(
    *,
    n: int,
    c: int,
    head_bound: float,
    feature_bound: float,
    lipschitz: float,
    loss_bound: float,
    delta: float,
    max_weight: float = 1.0,
    output_range: float | None = None,
) -> Formula:
    """192μVΛA·Γ/√n + 24M/√n + 3M√(ln(2/δ)/(2n)), the claimed slack for the weighted Hamming loss.

    Args:
        n: The number of examples.
        c: The number of targets.
        head_bound: Λ, the bound on the head.
        feature_bound: A, a bound on the norm of the features under the head.
        lipschitz: μ, the Lipschitz constant of the loss.
        loss_bound: M, the largest loss.
        delta: δ, the probability with which the guarantee may fail.
        max_weight: V, a bound on the weights of the Hamming loss.
        output_range: E, a bound on each output's size; by default ΛA.

    Returns:
        The slack, in the terms "complexity", "remainder" and "confidence".
    """
    size = head_bound * feature_bound
    e = size if output_range is None else output_range
    return _hamming_slack(n, c, size, lipschitz, loss_bound, e, max_weight, delta)


@_checked
def theorem_4_9(
    *,
    n: int,
    frequencies: Sequence[float],
    head_bound: float,
    feature_bound: float,
    lipschitz: float,
    loss_bound: float,
    delta: float,
    output_range: float | None = None,
) -> Formula:
    """q·(384√2·μΛA·Γ(s₀) + 24√2·M + 22M√ln(8c/δ))/√s₀, the claimed slack for the ranking loss.

    Here q is the sum of the labels' probabilities p_j, and s₀ = n·minⱼ min(p_j, 1 − p_j).

    Args:
        n: The number of examples.
        frequencies: The probability p_j of each of the c labels.
        head_bound: Λ, the bound on the head.
        feature_bound: A, a bound on the norm of the features under the head.
        lipschitz: μ, the Lipschitz constant of the loss.
        loss_bound: M, the largest loss.
        delta: δ, the probability with which the guarantee may fail.
        output_range: E, a bound on each output's size; by default ΛA.

    Returns:
        The slack, in the terms "complexity", "remainder" and "confidence".
    """
    p = [check_real("an entry of frequencies", entry, 0, 1) for entry in frequencies]
    c = check_count("the number of frequencies", len(p))
    q = sum(p)
    for j, entry in enumerate(p):
        if entry in (0, 1):
            missing = "negatives" if entry else "positives"
            return Formula({"complexity": math.inf}, f"label {j} has no {missing}, so s₀ = 0")
    s0 = n * min(min(entry, 1 - entry) for entry in p)
    size = head_bound * feature_bound
    e = size if output_range is None else output_range
    gamma, outside = _log_factor(s0, c, lipschitz, loss_bound, e, "s₀")
    terms = {
        "complexity": 384 * math.sqrt(2) * lipschitz * size * gamma,
        "remainder": 24 * math.sqrt(2) * loss_bound,
        "confidence": 22 * loss_bound * math.sqrt(math.log(8 * c / delta)),
    }
    return Formula({name: q * term / math.sqrt(s0) for name, term in terms.items()}, outside)


@_checked
def theorem_5_1(*, n: int, c: int, head_bound: float, radius: float, control_bound: float, rho: float = 1.0) -> Formula:
    """2ρΛ(R + C)/√(nc), for embedding-based learners.

    Args:
        n: The number of examples.
        c: The number of targets.
        head_bound: Λ, the bound on the head.
        radius: R, a bound on the norm of the inputs.
        control_bound: C, a bound on the norm of the embedding.
        rho: ρ, the Lipschitz constant of ζ.

    Returns:
        The bound, as the one term "complexity".
    """
    return Formula({"complexity": 2 * rho * head_bound * (radius + control_bound) / math.sqrt(n * c)})


@_checked
def theorem_5_2(
    *,
    n: int,
    c: int,
    head_bound: float,
    representation_bound: float,
    control_bound: float,
    control_lipschitz: float = 1.0,
    rho: float = 1.0,
) -> Formula:
    """(2ρΛB + 2μ_ctrl·C)/√(nc), for hypernetwork-based learners.

    Args:
        n: The number of examples.
        c: The number of targets.
        head_bound: Λ, the bound on the head.
        representation_bound: B, a bound on the representation φ.
        control_bound: C, a bound on the control function.
        control_lipschitz: μ_ctrl, the Lipschitz constant for the control function.
        rho: ρ, the Lipschitz constant of ζ.

    Returns:
        The bound, in the terms "complexity" and "control".
    """
    terms = {"complexity": rho * head_bound * representation_bound, "control": control_lipschitz * control_bound}
    return Formula({name: 2 * term / math.sqrt(n * c) for name, term in terms.items()})


@_checked
def theorem_5_4(*, n: int, head_bound: float, weight_bound: float, radius: float, depth: int = 5) -> Formula:
    """2^L·Λ·B_F^L·R/√n, for ReLU networks. The theorem has L = 5, and Remark 5.5 any L.

    Args:
        n: The number of examples.
        head_bound: Λ, the bound on the head.
        weight_bound: B_F, the bound on the Frobenius norm of each ReLU layer.
        radius: R, a bound on the norm of the inputs.
        depth: L, the number of hidden layers.

    Returns:
        The bound, as the one term "complexity".
    """
    return Formula({"complexity": math.prod([2 * weight_bound] * depth) * head_bound * radius / math.sqrt(n)})


def _attention(qk_bound: float, value_bound: float, output_bound: float, radius: float, l_sigma: float) -> float:
    return 4 * (qk_bound * radius * radius) * output_bound * value_bound * l_sigma * radius


@_checked
def theorem_5_6(
    *,
    n: int,
    head_bound: float,
    qk_bound: float,
    value_bound: float,
    output_bound: float,
    radius: float,
    l_sigma: float = 1.0,
) -> Formula:
    """4·B_w·B_WC·B_WV·B_WQK·L_σ·R³/√n, for the one-layer Transformer.

    Args:
        n: The number of examples.
        head_bound: B_w, the bound on the head.
        qk_bound: B_WQK, the bound on W_QK.
        value_bound: B_WV, the bound on W_V.
        output_bound: B_WC, the bound on W_C.
        radius: R, a bound on the norm of the tokens.
        l_sigma: L_σ, the Lipschitz constant of the Transformer's activation.

    Returns:
        The bound, as the one term "complexity".
    """
    size = head_bound * _attention(qk_bound, value_bound, output_bound, radius, l_sigma)
    return Formula({"complexity": size / math.sqrt(n)})


@_checked
def theorem_5_8(
    *,
    n: int,
    c: int,
    head_bound: float,
    weight_bound: float,
    qk_bound: float,
    value_bound: float,
    output_bound: float,
    radius: float,
    lipschitz: float,
    loss_bound: float,
    output_range: float,
    delta: float,
    max_weight: float = 1.0,
    l_sigma: float = 1.0,
) -> Formula:
    """Theorem 4.7 with A = 2³B_F³(R + 4·B_WC·B_WV·B_WQK·L_σ·R³): a Transformer's embedding feeds three ReLU layers.

    Args:
        n: The number of examples.
        c: The number of targets.
        head_bound: Λ, the bound on the head.
        weight_bound: B_F, the bound on the Frobenius norm of each ReLU layer.
        qk_bound: B_WQK, the bound on W_QK.
        value_bound: B_WV, the bound on W_V.
        output_bound: B_WC, the bound on W_C.
        radius: R, a bound on the norm of inputs and tokens.
        lipschitz: μ, the Lipschitz constant of the loss.
        loss_bound: M, the largest loss.
        output_range: E, a bound on each output's size.
        delta: δ, the probability with which the guarantee may fail.
        max_weight: V, a bound on the weights of the Hamming loss.
        l_sigma: L_σ, the Lipschitz constant of the Transformer's activation.

    Returns:
        The slack, in the terms "complexity", "remainder" and "confidence".
    """
    control = _attention(qk_bound, value_bound, output_bound, radius, l_sigma)
    size = head_bound * 8 * weight_bound**3 * (radius + control)
    return _hamming_slack(n, c, size, lipschitz, loss_bound, output_range, max_weight, delta)


@_checked
def theorem_5_9(
    *,
    n: int,
    c: int,
    head_bound: float,
    weight_bound: float,
    qk_bound: float,
    value_bound: float,
    output_bound: float,
    radius: float,
    lipschitz: float,
    loss_bound: float,
    output_range: float,
    delta: float,
    control_lipschitz: float = 1.0,
    max_weight: float = 1.0,
    l_sigma: float = 1.0,
) -> Formula:
    """Theorem 4.7 with A = 4·B_WC·B_WV·B_WQK·L_σ·R³ + 2⁴μ_ctrl·B_F³R: three ReLU layers control a Transformer.

    Args:
        n: The number of examples.
        c: The number of targets.
        head_bound: Λ, the bound on the head.
        weight_bound: B_F, the bound on the Frobenius norm of each ReLU layer.
        qk_bound: B_WQK, the bound on W_QK.
        value_bound: B_WV, the bound on W_V.
        output_bound: B_WC, the bound on W_C.
        radius: R, a bound on the norm of inputs and tokens.
        lipschitz: μ, the Lipschitz constant of the loss.
        loss_bound: M, the largest loss.
        output_range: E, a bound on each output's size.
        delta: δ, the probability with which the guarantee may fail.
        control_lipschitz: μ_ctrl, the Lipschitz constant for the control function.
        max_weight: V, a bound on the weights of the Hamming loss.
        l_sigma: L_σ, the Lipschitz constant of the Transformer's activation.

    Returns:
        The slack, in the terms "complexity", "remainder" and "confidence".
    """
    predictor = _attention(qk_bound, value_bound, output_bound, radius, l_sigma)
    size = head_bound * (predictor + 16 * control_lipschitz * weight_bound**3 * radius)
    return _hamming_slack(n, c, size, lipschitz, loss_bound, output_range, max_weight, delta)
