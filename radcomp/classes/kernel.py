"""A ball in the reproducing kernel Hilbert space of a kernel."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from radcomp.classes.base import Explicit, Searchable
from radcomp.classes.linear import Linear
from radcomp.classes.settings import choice_field, radius_field
from radcomp.core import sizes
from radcomp.core.arrays import EPSILON, Array, ArrayT, is_sparse, row_norms
from radcomp.core.errors import InputError, check_choice, check_count, check_real
from radcomp.geometry.balls import EUCLIDEAN, Ball
from radcomp.problem.definition import Forward, Network, Rectifier
from radcomp.problem.maxima import Batch, Maxima
from radcomp.problem.reductions import Reduction, direct

KERNELS = ("rbf", "polynomial", "precomputed")
LARGEST_ENTRY = 1e200
"""The largest entry of a Gram matrix. Sums over such entries still fit in float64."""
GRAM_MARGIN = 1e-6
"""The share of its largest entry by which a given Gram matrix may be off, as it may have been computed in float32."""
GRAM_BYTES = 20
"""The bytes for each entry of a Gram matrix: a float64 for the search, one for the evaluation, and some room."""
SPECTRUM_BYTES = 40
"""The bytes an entry to decompose a Gram matrix: itself, its eigenvectors, LAPACK's two work arrays, and some room."""
NOISE = 1e-13
"""The share of the trace by which rounding can change εᵀKε."""
RESOLVED = 1e-9
"""A supremum is exact if that rounding moves it by less than this share of its usual size."""


class Eigen(NamedTuple):
    """The spectrum of a Gram matrix, as far as float64 shows it."""

    variances: Array
    """The eigenvalues, rising."""
    directions: Array
    """The eigenvectors, as columns."""
    noise: float
    """A bound on the operator norm of the rounding: in the entries, in the decomposition and in products with them."""


def _outputs(weights: dict[str, ArrayT], inputs: Any, relu: Rectifier[ArrayT]) -> ArrayT:
    return weights["alpha"] @ inputs.get("gram", inputs["x"])


def _check_gram(gram: Array) -> None:
    if gram.shape[0] != gram.shape[1]:
        raise InputError(f"x has shape {gram.shape}, but a precomputed kernel needs the square Gram matrix.")
    margin = GRAM_MARGIN * (float(np.abs(gram).max()) or 1)
    try:
        np.linalg.cholesky(gram + margin * math.sqrt(len(gram)) * np.eye(len(gram)))
        valid = np.abs(gram - gram.T).max() <= margin
    except np.linalg.LinAlgError:
        valid = False
    if not valid:
        raise InputError("x is not symmetric and positive semidefinite; give the Gram matrix of a kernel.")


@dataclass(frozen=True, eq=False, repr=False)
class Kernel(Searchable):
    """Functions of norm at most ``bound`` in a kernel's Hilbert space. Each supremum is bound·√(εᵀKε)/n.

    That is exact, except for a draw whose terms cancel to within rounding. The witness is ``alpha``, with
    f = Σ αᵢ k(xᵢ, ·) and αᵀKα ≤ bound².

    Args:
        bound: Λ, the bound on the norm of the function.
        kernel: "rbf", exp(−γ‖x − x'‖²); "polynomial", (γ x·x' + offset)^degree; or "precomputed", for which the
            data is the Gram matrix itself.
        gamma: γ, by default 1/d.
        degree: The degree of "polynomial".
        offset: The constant term of "polynomial".

    Example:
        >>> rc.estimate(rc.Kernel(kernel="precomputed"), np.eye(4), exhaustive=True).estimate
        0.5
    """

    bound: float = radius_field()
    kernel: str = choice_field(KERNELS)
    gamma: float | None = None
    degree: int = 3
    offset: float = 1.0

    _kind = "kernel"
    _symmetric = _has_head = True

    def __post_init__(self) -> None:
        check_choice("kernel", self.kernel, KERNELS)
        self._set(bound=check_real("bound", self.bound), offset=check_real("offset", self.offset))
        self._set(degree=check_count("degree", self.degree))
        self._set(gamma=None if self.gamma is None else check_real("gamma", self.gamma))

    @property
    def _takes_sparse(self) -> bool:  # type: ignore[override]
        return self.kernel != "precomputed"

    @property
    def _is_rowwise(self) -> bool:  # type: ignore[override]
        return self.kernel != "precomputed"

    def _check(self, x: Any) -> Array:
        x = super()._check(x)
        check_count("the number of rows for a kernel", len(x), most=sizes.KERNEL_ROWS)
        sizes.check_memory("the Gram matrix", GRAM_BYTES * len(x) ** 2, "use fewer rows")
        if self.kernel == "precomputed":
            _check_gram(x)
        elif not self._diagonal(x).max() < LARGEST_ENTRY:
            raise InputError("the polynomial kernel overflows on x; lower gamma or degree, or rescale x.")
        elif self._underflows(self._diagonal(x), self.radius(x)):
            raise InputError("the polynomial kernel underflows on x; raise gamma, lower degree, or rescale x.")
        return x

    def _underflows(self, diagonal: Array, radius: float) -> bool:
        """Whether the ``diagonal``, for data of this ``radius``, is too small for float64 although it is not 0."""
        is_zero = self.offset == 0 and (self.gamma == 0 or radius == 0)
        return self.kernel == "polynomial" and not is_zero and diagonal.max() < 1 / LARGEST_ENTRY

    def _gamma(self, x: Array) -> float:
        return 1 / x.shape[1] if self.gamma is None else self.gamma

    def _diagonal(self, x: Array) -> Array:
        """k(xᵢ, xᵢ) for each row of ``x``, of shape (n,)."""
        if self.kernel == "polynomial":
            with np.errstate(over="ignore"):
                return (self._gamma(x) * row_norms(x) ** 2 + self.offset) ** self.degree
        return np.ones(len(x)) if self.kernel == "rbf" else np.maximum(x.diagonal(), 0)

    def _gram(self, x: Array, others: Array | None = None) -> Array:
        """k for each row of ``x`` and each of the ``others``; by default, the Gram matrix K of ``x``.

        Distances come from differences: ‖x‖² − 2x·v + ‖v‖² loses them on data that lies far from 0.
        """
        if self.kernel == "precomputed":
            return x
        from scipy.spatial.distance import cdist

        from radcomp.core.sparse import canonical, inner_products, squared_distances

        others = x if others is None else others
        pair = (canonical(x), canonical(others)) if is_sparse(x) or is_sparse(others) else None
        # In place, as there may be room for only one such matrix.
        if self.kernel == "rbf":
            gram = squared_distances(*pair) if pair else cdist(x, others, "sqeuclidean")
            gram *= -self._gamma(x)
            return np.exp(gram, out=gram)
        gram = inner_products(*pair) if pair else x @ others.T
        gram *= self._gamma(x)
        gram += self.offset
        return np.power(gram, self.degree, out=gram)

    def _largest_rank(self, x: Array) -> int:
        """A bound on the rank of the exact Gram matrix: the number of distinct rows, or of monomials."""
        variables = x.shape[1] - (not self.offset)
        monomials = math.comb(variables + self.degree, variables) if self.kernel == "polynomial" else len(x)
        return min(len(np.unique(x, axis=0)), monomials)

    def _check_room_for_spectrum(self, x: Array) -> None:
        """Refuse data whose Gram matrix could not be decomposed in memory."""
        sizes.check_memory("the spectrum of the Gram matrix", SPECTRUM_BYTES * len(x) ** 2, "use fewer rows")

    def _spectrum(self, x: Array) -> Eigen:
        """The eigenvalues and eigenvectors of the Gram matrix of ``x``."""
        from scipy.linalg import eigh

        self._check_room_for_spectrum(x)
        is_given = self.kernel == "precomputed"
        gram = (x + x.T) / 2 if is_given else self._gram(x)
        variances, directions = eigh(gram.T, overwrite_a=True, check_finite=False, driver="evd")
        entries = 0 if is_given else (x.shape[1] + 2) * (self.degree if self.kernel == "polynomial" else 1)
        noise = EPSILON * (entries + 8 * math.sqrt(len(x))) * self._diagonal(x).sum()
        if is_given:  # it may have been rounded more coarsely, which shows in what a Gram matrix cannot have
            noise += 2 * max(-variances[0], 0) + np.linalg.norm(x - x.T)
        return Eigen(variances, directions, float(noise))

    def _head(self) -> tuple[float, Ball]:
        """Λ and its ball: the class is a linear head on the kernel's features."""
        return self.bound, EUCLIDEAN

    def _feature_bound(self, norm: float) -> float:
        """A bound on √k(x, x) for a row of this ``norm``, in any dimension."""
        if self.kernel == "polynomial":
            with np.errstate(over="ignore"):
                return float(
                    np.float64((1 if self.gamma is None else self.gamma) * norm**2 + self.offset) ** (self.degree / 2)
                )
        return 1.0 if self.kernel == "rbf" else math.sqrt(norm)

    def _forward(self, x: Array) -> Forward:
        inputs = {"x": x.T} if self.kernel == "precomputed" else {"x": x.T, "gram": self._gram(x)}
        return Forward(Network(_outputs), inputs, len(x))

    def _output_bounds(self, x: Array) -> Array:
        return self.bound * np.sqrt(self._diagonal(x))

    def _reductions(self, x: Array) -> list[Reduction]:
        gram = self._gram(x)
        trace = self._diagonal(x).sum()

        def run(batch: Batch) -> Maxima:
            signs = batch.signs.astype(np.float64)
            squares, usual = (signs @ gram * signs).sum(1), trace * (signs**2).mean(1)
            lengths, longest = (np.sqrt(np.maximum(squares, 0) + noise) for noise in (0, NOISE * usual))
            longest = np.where(longest - lengths <= RESOLVED * np.sqrt(usual), lengths, longest)
            shares = np.where(squares > NOISE * usual, self.bound / np.where(longest > 0, longest, 1), 0)
            values = np.where(longest == lengths, self.bound * lengths, shares * squares)
            return Maxima.certified({"alpha": shares[:, None] * signs}, values, self.bound * longest)

        return direct("closed form", run)

    def _explicit(self, x: Array) -> Explicit:
        """A linear class on a root of the Gram matrix, without the directions that are lost in rounding."""
        variances, directions, noise = self._spectrum(x)
        kept = variances >= min(noise, variances[-1])
        variances = np.maximum(variances[kept], 0)
        longest = np.sqrt(variances + noise)  # so that rounding cannot take a witness out of the ball
        inverse = directions[:, kept] / np.where(longest > 0, longest, np.inf)
        return Explicit(Linear(self.bound), inverse * variances, lambda weights: {"alpha": weights["w"] @ inverse.T})
