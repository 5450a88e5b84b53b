"""A convex set of outputs in conic form: read from CVXPY, brought to unit scale, and enclosed in a box."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from radcomp.core.arrays import Array
from radcomp.core.errors import InputError, refusing

REWEIGHTINGS = 16
CANCELLED = 1e-14
"""A difference below this share of its terms is rounding."""


def _listed(cp: Any, given: Any) -> list[Any]:
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, np.ndarray) else [given]
    for i, each in enumerate(listed):
        if not isinstance(each, cp.Constraint):
            raise InputError(
                f"constraint {i} is of type {type(each).__name__}; return a list such as [f >= 0, f <= 1]."
            )
        if whole := [v for v in each.variables() if v.attributes["boolean"] or v.attributes["integer"]]:
            raise InputError(f"{whole[0].name()} is an integer variable, so the set is not convex; use rc.Oracle.")
        if not each.is_dcp():
            raise InputError(
                f"constraint {i}, {each!s:.80}, is not convex by the DCP rules; restate it, or use rc.Oracle."
            )
    return listed


def _without_slacks(matrix: Any, n: int, inequalities: range) -> Any:
    """CVXPY writes |e| ≤ d as ±e ≤ t ≤ d. Each such t is set to its d, which halves the work."""
    a, b = matrix[:, :-1].tocoo(), matrix[:, [-1]].toarray()[:, 0]
    rows, columns = a.coords
    holds_down = (a.data > 0) | (rows < inequalities.start) | (rows >= inequalities.stop)
    is_alone = (np.bincount(rows)[rows] == 1) & (np.bincount(columns, holds_down)[columns] == 1)
    tops = is_alone & (a.data > 0) & (rows >= inequalities.start) & (rows < inequalities.stop) & (columns >= n)
    fixed, is_kept = np.zeros(a.shape[1]), np.ones(a.shape[1], bool)
    fixed[columns[tops]], is_kept[columns[tops]] = b[rows[tops]] / a.data[tops], False
    matrix = sparse.hstack([a.tocsc()[:, is_kept], sparse.csc_array((b - a @ fixed)[:, None])], "csr")
    return matrix[np.setdiff1d(np.arange(len(b)), rows[tops])]


def _factors(kind: str, size: int) -> Array:
    """Scaling keeps a cone if each row's factor is the geometric mean of two free ones. These are their numbers."""
    if kind == "psd":
        return np.array(np.tril_indices(size))
    if kind == "soc":
        return np.array([np.arange(size) == 1, np.arange(size) > 0], int)
    return np.tile(np.arange(size) * (kind == "linear"), (2, 1))


@dataclass(frozen=True)
class Conic:
    """The first ``n`` entries of every z for which b − Az lies in a product of cones.

    A second-order cone is held as u·v ≥ ‖w‖², where u and v can be scaled apart, as those of a square must be.
    """

    matrix: Any
    """A, with b as a last column."""
    n: int
    equalities: int
    blocks: tuple[tuple[str, int], ...]
    """The kind and the size of each block of rows. The first is linear, and begins with the equalities."""
    cones: tuple[Any, ...]
    """The same, for Clarabel."""

    @classmethod
    def of(cls, constraints: Callable[[Any, Array], Any], x: Array, r: float) -> "Conic":
        """The outputs on ``x`` that obey the user's ``constraints``, and have a mean square of at most ``r``."""
        import cvxpy as cp
        from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones

        n = len(x)
        f = cp.Variable(n, name="f")
        with refusing((Exception,), "constraints(f, x) failed", "make it return CVXPY constraints on the outputs f"):
            listed = _listed(cp, constraints(f, np.array(x))) + ([cp.SOC(np.sqrt(n * r), f)] if r < np.inf else [])
            listed.append(cp.Variable() == 0)  # so that there is a linear block
            problem = cp.Problem(cp.Maximize(np.arange(n, 0, -1) @ f), listed)
            data = problem.get_problem_data(cp.CLARABEL)[0]
        columns, dims = np.argsort(data["c"], kind="stable"), data["dims"]  # the objective marks the outputs
        matrix = sparse.hstack([sparse.csc_array(data["A"])[:, columns], sparse.csc_array(data["b"][:, None])])
        if not np.isfinite(matrix.data).all():
            raise InputError("the constraints hold NaN or infinity; leave those entries out.")
        matrix = _without_slacks(matrix.tocsc(), n, range(dims.zero, dims.zero + dims.nonneg))
        dims.nonneg -= len(data["b"]) - matrix.shape[0]
        others = [3] * (dims.exp + len(dims.p3d)) + [len(powers) + 1 for powers in dims.pnd]
        sizes = {"linear": [dims.zero + dims.nonneg], "soc": dims.soc, "psd": dims.psd, "other": others}
        blocks = tuple((kind, int(size)) for kind in sizes for size in sizes[kind])
        stated = cls(matrix, n, dims.zero, blocks, tuple(dims_to_solver_cones(dims)))
        return replace(stated, matrix=stated._turned(matrix, 1.0))

    def _turned(self, matrix: Any, factor: float) -> Any:
        """The first two rows of each second-order cone become their sum and their difference, times the factor."""
        sizes = np.array([size for kind, size in self.blocks if kind == "soc"], int)
        firsts = (self.blocks[0][1] + np.cumsum(sizes) - sizes)[sizes > 1]
        own, beside = np.ones(matrix.shape[0]), np.zeros(matrix.shape[0])
        own[firsts], own[firsts + 1], beside[firsts] = factor, -factor, factor
        return sparse.csr_array(sparse.diags_array([own, beside[:-1], beside[:-1]], offsets=[0, 1, -1]) @ matrix)

    def repaired(self, values: Array, slacks: Array) -> Array:
        """A point of the cones near these ``values`` of b − Az. The solver's ``slacks`` are one, but can drift away."""
        near, start = slacks.copy(), self.blocks[0][1]
        near[self.equalities : start] = np.maximum(values[self.equalities : start], 0)
        if sizes := [size for kind, size in self.blocks if kind == "soc"]:
            own, firsts = values[start : start + sum(sizes)].copy(), np.cumsum([0, *sizes[:-1]])
            heads, own[firsts] = own[firsts], 0
            own[firsts] = np.maximum(heads, np.sqrt(np.add.reduceat(own**2, firsts)))
            near[start : start + len(own)] = own
        return near

    def digest(self) -> str:
        """Of the numbers to 12 digits, as their last digits differ between machines."""
        entries = self.matrix.sorted_indices().tocoo()
        fractions, exponents = np.frexp(entries.data)
        numbers = np.array([*entries.coords, np.ldexp(np.round(fractions * 2.0**40), exponents - 40)], "<f8")
        return hashlib.sha256(repr(self.cones).encode() + numbers.tobytes()).hexdigest()

    def scaled(self, origin: Array, unit: float | None) -> tuple[Any, Array]:
        """The matrix for y in z = origin + units·y, with entries of at most 1 and cones as Clarabel has them.

        All outputs have one ``unit``. The other factors, and by default that one, make the logarithms of the entries
        small (Curtis and Reid), which undoes any change of units. Tiny entries and loose limits lose their say.

        Returns:
            The matrix, and the units.
        """
        a, b = self.matrix[:, :-1], self.matrix[:, [-1]].toarray()[:, 0]
        moved = np.where(np.abs(b - a @ origin) > CANCELLED * (abs(a) @ np.abs(origin)), b - a @ origin, 0)
        entries = sparse.hstack([a, sparse.csr_array(moved[:, None])], "coo")
        entries.eliminate_zeros()
        pairs = [_factors(*block) for block in self.blocks]
        starts = np.cumsum([0, *(pair.max() + 1 for pair in pairs)])
        of_row = np.hstack([start + pair for start, pair in zip(starts, pairs, strict=False)])
        of_column = starts[-1] + np.maximum(np.arange(entries.shape[1]) - self.n + 1, 0)
        (rows, columns), count = entries.coords, entries.nnz
        places = np.tile(np.arange(count), 3), np.hstack([*of_row[:, rows], of_column[columns]])
        design = sparse.csr_array((np.repeat([0.5, 0.5, 1], count), places), (count, of_column[-1] + 1))
        logs, free = np.zeros((2, design.shape[1]))
        logs[of_column[0]], free[:-1], free[of_column[0]] = np.log(unit or 1), 1, unit is None
        sizes, weights = np.log(np.abs(entries.data)) + design @ logs, np.ones(count)
        design = design @ sparse.diags_array(free)
        for _ in range(REWEIGHTINGS):
            weighted = design.T * weights
            step = spsolve((weighted @ design + 1e-9 * sparse.eye_array(len(logs))).tocsc(), -(weighted @ sizes))
            logs, sizes = logs + step, sizes + design @ step
            weights = np.where((sizes > 0) & (columns < len(origin)), 1, 1 / (1 + sizes**2))
            if np.abs(step).max() < 1:
                break
        groups = [np.arange(pair.shape[1]) * (i == 0) for i, pair in enumerate(pairs)]
        group = np.hstack([start + each for start, each in zip(starts, groups, strict=False)])[rows]
        np.maximum.at(largest := np.full(starts[-1], -np.inf), group, sizes)
        entries.data = np.sign(entries.data) * np.exp(sizes - largest[group])
        return self._turned(entries, 0.5), np.exp(logs[of_column[:-1]])

    def box(self, matrix: Any) -> tuple[Array, Array]:
        """Limits on the outputs in a ``scaled`` matrix, by passing intervals through its linear rows."""
        linear = sparse.vstack([matrix[: self.blocks[0][1]], -matrix[: self.equalities]], "csr")
        a, b = linear[:, :-1].tocoo(), linear[:, [-1]].toarray()[:, 0]
        a.eliminate_zeros()
        (rows, columns), side = a.coords, (a.data > 0).astype(int)
        ends = np.full((2, a.shape[1]), np.inf)  # of −z and of z
        for _ in range(2 * self.n + 8):
            terms, before = np.abs(a.data) * ends[1 - side, columns], ends.copy()
            is_open, terms = np.isinf(terms), np.where(np.isinf(terms), 0, terms)
            room = (b + np.bincount(rows, terms + CANCELLED * np.abs(terms), len(b)))[rows] - terms
            is_known = np.bincount(rows, is_open)[rows] == is_open
            np.minimum.at(ends, (side, columns), np.where(is_known, room / np.abs(a.data), np.inf))
            if np.allclose(ends, before, rtol=1e-3):
                break
        return -ends[0, : self.n], ends[1, : self.n]
