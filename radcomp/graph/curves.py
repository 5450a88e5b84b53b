"""Elementwise functions of one variable t, in a form that does not depend on how they were written.

A library traces GELU or ELU as a dozen small operations. Carried out on these forms, they all end in one sum of
terms c·tᵖ·gate(t), each on an interval. The activation is read from that by its structure, not by trying values.
"""

import math
import operator
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from radcomp.core.arrays import Array


def erf(u: Any) -> Any:
    from scipy import special  # slow to import

    return special.erf(u)


MOST_POWER, MOST_TERMS, MOST_CUTS = 3, 8, 8
GATES: dict[str, Callable[[Any], Any]] = {
    "one": np.ones_like,
    "tanh": np.tanh,
    "erf": erf,
    "sin": np.sin,
    "expm1": np.expm1,
    "softplus": partial(np.logaddexp, 0.0),
    "mish": lambda u: np.tanh(np.logaddexp(0.0, u)),
}
SLOPES = {"tanh": (0.0, 1.0), "erf": (0.0, 2 / math.sqrt(math.pi)), "sin": (-1.0, 1.0)}
"""The range of the derivative of each odd gate g."""
RISING_SLOPES: dict[str, Callable[[Array], Array]] = {
    "expm1": np.exp,
    "softplus": lambda u: np.exp(-np.logaddexp(0.0, -u)),
}
"""The derivative of each convex gate."""
GATED_SLOPES = {"tanh": 1.2, "erf": 1.258}
"""Lipschitz constants of t·g(κt), which do not depend on κ: twice those of the even parts of SiLU and of GELU."""
MISH_SLOPES = (-0.1126, 1.0885)
GELU_CUBIC = 0.07024
"""Up to this λ/κ³, t·tanh(κt + λt³) has the constant of erf. The usual approximation of GELU has 0.070238."""
ROUNDING, MOST_JUMP = 2.0**-50, 0.01
"""As shares of the terms that meet there: a jump that is only their rounding, and the largest that is covered."""
LINE = (-math.inf, math.inf)


class Gate(NamedTuple):
    """name(shift + κt + λt³) within the open interval ``span``, or at its one point if its ends are equal; else 0."""

    name: str
    shift: float = 0.0
    kappa: float = 0.0
    cubic: float = 0.0
    span: tuple[float, float] = LINE


Terms = dict[tuple[int, Gate | None], float]
"""The coefficient of tᵖ·gate(t), by p and the gate."""
ONE, T, CUBE = (0, None), (1, None), (3, None)
IDENTITY: Terms = {T: 1.0}


class _Pieces(NamedTuple):
    """A function as terms with no spans on each open interval that the ``cuts`` leave, and a value at each cut."""

    pieces: list[Terms]
    cuts: list[float]
    values: list[float]

    def after(self, t: float) -> Terms:
        return self.pieces[bisect_right(self.cuts, t)]

    def value(self, t: float) -> float:
        return self.values[self.cuts.index(t)] if t in self.cuts else sum(_each(self.after(t), t))


class Activation(NamedTuple):
    """offset + linear·t + absolute·|t| + ψ(t) + r(t). Here ψ(0) = 0, ψ has the constant ``lipschitz``, |r| ≤ jump."""

    offset: float = 0.0
    linear: float = 0.0
    absolute: float = 0.0
    lipschitz: float = 0.0
    jump: float = 0.0


@np.errstate(all="ignore")
def _term(power: int, gate: Gate | None, t: Any) -> Any:
    t = np.asarray(t)
    if gate is None:
        return t**power
    (low, high), inner = gate.span, gate.shift + gate.kappa * t + (gate.cubic and gate.cubic * t**3)
    is_outside = t != low if low == high else ((t <= low) & (low > -math.inf)) | ((t >= high) & (high < math.inf))
    return np.where(is_outside, 0.0, t**power * GATES[gate.name](inner))


def _each(terms: Terms, t: float) -> list[float]:
    return [c * float(_term(*key, t)) for key, c in terms.items()]


def at(terms: Terms, t: Array) -> Array:
    """The values of the function with these terms."""
    return sum((c * _term(*key, t) for key, c in terms.items()), np.where(np.isnan(t), np.nan, 0.0))


def _spans(cuts: Sequence[float]) -> list[tuple[float, float]]:
    return list(pairwise((-math.inf, *cuts, math.inf)))


def _split(terms: Terms) -> _Pieces:
    cuts = sorted({end for _, gate in terms if gate for end in gate.span} - {*LINE})
    spans: dict[tuple[float, float], Terms] = defaultdict(dict)
    for (power, gate), c in terms.items():
        plain = gate._replace(span=LINE) if gate and gate.name != "one" else None
        spans[gate.span if gate else LINE][power, plain] = c
    return _Pieces([spans[span] for span in _spans(cuts)], cuts, [spans[cut, cut].get(ONE, 0.0) for cut in cuts])


def _gap(left: Terms, right: Terms, cut: float, value: float) -> tuple[float, float]:
    """How far the function moves on its way through a cut, beyond rounding; and the size of its terms there."""
    before, after = _each(left, cut), _each(right, cut)
    gap, size = abs(value - sum(before)) + abs(sum(after) - value), sum(map(abs, before + after))
    return 0.0 if gap <= ROUNDING * size else gap, size


def _joined(pieces: Sequence[Terms | None], cuts: Sequence[float], values: Iterable[float]) -> Terms | None:
    """These pieces without needless cuts. None if one is unknown or they are too many, which keeps a step cheap."""
    known = [piece for piece in pieces if piece is not None and len(piece) <= MOST_TERMS]
    if len(known) < len(pieces):
        return None
    kept = [
        (right, cut, value)
        for (left, right), cut, value in zip(pairwise(known), cuts, values, strict=True)
        if left != right or _gap(left, right, cut, value)[0]
    ]
    spans = dict(zip(_spans([cut for _, cut, _ in kept]), [known[0], *(right for right, _, _ in kept)], strict=True))
    spans |= {(cut, cut): number(value) for _, cut, value in kept}
    terms = {
        (power, (gate or Gate("one"))._replace(span=span) if kept else gate): c
        for span, piece in spans.items()
        for (power, gate), c in piece.items()
    }
    return terms if len(kept) <= MOST_CUTS and all(map(math.isfinite, terms.values())) else None


def _sum(*pieces: Terms) -> Terms:
    total: Terms = defaultdict(float)
    for piece in pieces:
        for key, c in piece.items():
            total[key] += c
    return {key: c for key, c in total.items() if c}


def _product(a: Terms, b: Terms) -> Terms | None:
    products = []
    for (p, first), c in a.items():
        for (q, second), d in b.items():
            if (first and second) or p + q > MOST_POWER or not c * d:
                return None
            products.append({(p + q, first or second): c * d})
    return _sum(*products)


def _combined(
    of_pieces: Callable[[Terms, Terms], Terms | None],
    of_values: Callable[[float, float], float],
    first: Terms,
    second: Terms,
) -> Terms | None:
    a, b = _split(first), _split(second)
    cuts = sorted({*a.cuts, *b.cuts})
    pieces = [of_pieces(a.after(cut), b.after(cut)) for cut in (-math.inf, *cuts)]
    return _joined(pieces, cuts, (of_values(a.value(cut), b.value(cut)) for cut in cuts))


def number(value: float) -> Terms:
    return {ONE: value} if value else {}


added = partial(_combined, _sum, operator.add)
multiplied = partial(_combined, _product, operator.mul)


def signs(terms: Terms, at_zero: float = 0.0) -> Terms | None:
    """The sign of a function whose pieces are all affine."""
    inner = _split(terms)
    if any(piece.keys() - {ONE, T} for piece in inner.pieces):
        return None
    pieces, points = [], {cut: float(np.sign(value)) or at_zero for cut, value in zip(*inner[1:], strict=True)}
    for piece, (low, high) in zip(inner.pieces, _spans(inner.cuts), strict=True):
        offset, side = piece.get(ONE, 0.0), float(np.sign(piece.get(T, 0.0)))
        if not side:
            pieces.append(float(np.sign(offset)) or at_zero)
        elif low < (root := -offset / piece[T]) < high:
            pieces += [-side, side]
            points[root] = at_zero
        else:
            pieces.append(side if root <= low else -side)
    return _joined([number(c) for c in pieces], sorted(points), map(points.__getitem__, sorted(points)))


def larger(first: Terms, second: Terms) -> Terms | None:
    """The maximum of two functions that differ by affine pieces."""
    difference = added(first, {key: -c for key, c in second.items()})
    if difference is None or (sides := signs(difference)) is None:
        return None
    a, b, side = map(_split, (first, second, sides))
    cuts = sorted({*a.cuts, *b.cuts, *side.cuts})
    pieces = [(a if side.after(cut).get(ONE, 0.0) > 0 else b).after(cut) for cut in (-math.inf, *cuts)]
    return _joined(pieces, cuts, (max(a.value(cut), b.value(cut)) for cut in cuts))


def _gate(name: str, shift: float, kappa: float, cubic: float = 0.0) -> Terms:
    """Where a symmetry allows it, κ is made positive, so that equal functions have equal terms."""
    if kappa > 0 or name not in (*SLOPES, "softplus"):
        return {(0, Gate(name, shift, kappa, cubic)): 1.0}
    mirrored = 0, Gate(name, -shift, -kappa, -cubic)
    return _sum({mirrored: 1.0, ONE: shift, T: kappa}) if name == "softplus" else {mirrored: -1.0}


def _applied(name: str, inner: Terms) -> Terms | None:
    offset, rest = inner.get(ONE, 0.0), {key: c for key, c in inner.items() if key != ONE}
    if not rest:
        return number(_number(name, offset))
    if name in GATES and (rest.keys() == {T} or (rest.keys() == {T, CUBE} and name == "tanh")):
        return _gate(name, offset, rest[T], rest.get(CUBE, 0.0))
    ((power, gate), c), *others = rest.items()
    if others or power or gate is None:
        return None
    if (name, gate.name, offset, c) == ("tanh", "softplus", 0, 1):
        return _gate("mish", gate.shift, gate.kappa)
    if name in GATES or gate.name != "expm1" or not 0 < c < offset:
        return None
    floor, shift = offset - c, gate.shift + math.log(c) - math.log(offset - c)  # the piece is floor·(1 + eᵘ)
    if name == "log":
        return _sum({ONE: math.log(floor)}, _gate("softplus", shift, gate.kappa))
    return _product({ONE: 0.5 / floor}, _sum({ONE: 1.0}, _gate("tanh", -shift / 2, -gate.kappa / 2)))


@np.errstate(all="ignore")
def _number(name: str, value: float) -> float:
    return float((GATES | {"log": np.log, "reciprocal": np.reciprocal})[name](value))


def gated(name: str, terms: Terms) -> Terms | None:
    """One of the ``GATES`` of pieces that are affine, or the "log" or "reciprocal" of such as a + b·eᵗ; else None."""
    inner = _split(terms)
    values = (_number(name, value) for value in inner.values)
    return _joined([_applied(name, piece) for piece in inner.pieces], inner.cuts, values)


def _slopes(power: int, gate: Gate | None, ends: Array) -> Sequence[float] | Array:
    """Two numbers between which the derivative of tᵖ·gate(t) lies, from one end to the other. 0 is not between them."""
    if gate is None:
        return power * ends ** max(power - 1, 0)
    name, shift, kappa, cubic, _ = gate
    if power == 0 and not cubic and name != "mish":
        return kappa * (np.array(SLOPES[name]) if name in SLOPES else RISING_SLOPES[name](shift + kappa * ends))
    if power == 1 and not shift:
        if name == "mish":
            return MISH_SLOPES
        if name == "tanh" and not cubic and (u := kappa * ends[0]) >= 2:  # as in Mish, past the threshold of softplus
            return 1.0, 1 + 4 * u * math.exp(-2 * u)
        if name in GATED_SLOPES and 0 <= cubic / kappa / kappa / kappa <= GELU_CUBIC:
            return np.array([-1, 1]) * GATED_SLOPES["erf" if cubic else name]
    return -math.inf, math.inf


def _range(f: _Pieces, start: float, end: float) -> tuple[float, float]:
    """The least and the largest slope on one side of 0."""
    found = []
    for ends in pairwise((start, *(cut for cut in f.cuts if start < cut < end), end)):
        each = (np.sort(np.multiply(c, _slopes(*key, np.array(ends)))) for key, c in f.after(ends[0]).items())
        found.append(sum(each, np.zeros(2)))
    return float(np.min(found)), float(np.max(found))


@np.errstate(all="ignore")
def activation(terms: Terms) -> Activation | None:
    """The ``Activation`` with these terms, or None unless it is known to be Lipschitz but for small jumps.

    ψ gets the least constant that the slopes on the two sides of 0 allow, and then |t| the least coefficient.
    """
    if terms.keys() <= {ONE, T}:
        return Activation(terms.get(ONE, 0.0), terms.get(T, 0.0))
    f = _split(terms)
    gaps = [_gap(*sides, cut, value) for sides, cut, value in zip(pairwise(f.pieces), *f[1:], strict=True)]
    ranges = _range(f, -math.inf, 0.0), _range(f, 0.0, math.inf)
    (_, (low, high)), (wide, own) = sorted((b - a, (a, b)) for a, b in ranges)
    middle = sum(own) / 2
    other = middle if own == (low, high) else min(max(middle, high - wide / 2), low + wide / 2)
    left, right = (middle, other) if own == ranges[0] else (other, middle)
    found = Activation(f.value(0.0), (left + right) / 2, (right - left) / 2, wide / 2, sum(gap for gap, _ in gaps))
    is_covered = np.isfinite([ranges]).all() and all(gap <= MOST_JUMP * size < math.inf for gap, size in gaps)
    return found if is_covered and np.isfinite(found).all() else None


def is_centred(terms: Terms) -> bool:
    """Whether the curve has its kinks and the middles of its gates at 0."""
    return all(not gate.shift and set(gate.span) <= {0.0, *LINE} for _, gate in terms if gate)


class Named(NamedTuple):
    """One of the activations of ``FNN``, or "sigmoid"."""

    name: str
    leak: float = 0.0


def _numbers(terms: Terms) -> dict[Any, tuple[float, ...]]:
    return {
        (p, gate and (gate.name, gate.span)): (c, *(gate[1:4] if gate else ())) for (p, gate), c in terms.items() if c
    }


def named(terms: Terms) -> Named | None:
    """The function with these terms, if they are those of a ``Named`` one but for the rounding of their numbers."""
    below, above = ((1, Gate("one", span=span)) for span in _spans([0.0]))
    leak, own = terms.get(below, 0.0), _numbers(terms)
    known: dict[Named, Terms] = {
        Named("leaky_relu" if leak else "relu", leak): {below: leak, above: 1.0},
        Named("tanh"): _gate("tanh", 0.0, 1.0),
        Named("gelu"): {T: 0.5, (1, Gate("erf", 0.0, math.sqrt(0.5))): 0.5},
        Named("sigmoid"): {ONE: 0.5, (0, Gate("tanh", 0.0, 0.5)): 0.5},
    }
    for name, numbers in zip(known, map(_numbers, known.values()), strict=True):
        is_alike = 0 <= leak <= 1 and len(terms) == len(numbers) and own.keys() == numbers.keys()
        if is_alike and all(np.allclose(own[key], numbers[key], ROUNDING, 0) for key in own):
            return name
    return None
