"""The supremum of ε·f − c‖f‖² over a convex set, by Clarabel. The manual's page of proofs derives the ceilings."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import clarabel
import numpy as np
from scipy import sparse

from radcomp.core.arrays import Array
from radcomp.core.errors import InputError
from radcomp.core.machine import cores
from radcomp.geometry.conic import Conic

ACCURACY = 1e-10
"""What the solver is asked for, at unit scale."""
INWARD = 1e-8
"""A solution moves this far toward an inner point, which takes it inside every inequality that has room."""
ROUNDING = 1e-13
ZOOMS, ZOOM, FITS = 8, 1e6, 30
"""The unit is changed at most so often, by at most this factor, until it is within that factor of the set's width."""
FAINT = (1e-14, 1e-7)
"""A singular value between these shares of the largest is more than rounding, and too little for the solver."""
LOOSE = 1.25
"""A box serves for the ranges if it is within this factor of the true ones on a few rows."""
FAILED = "the solver failed on these constraints ({}); remove redundant ones, and those that barely meet."


class UnboundedError(InputError):
    """The outputs have no bound."""


class Solution(NamedTuple):
    point: Array
    """z, which begins with the outputs."""
    gap: float
    """How far the supremum can lie above the point's value."""
    error: float
    """What the point can have gained by breaking constraints."""
    status: str


class Programme:
    """A set in units that suit it. The constructor refuses one that is empty, or unbounded with no penalty ``c``."""

    def __init__(self, form: Conic, c: float, tolerance: float) -> None:
        self.form, self.n, self.c, self.tolerance = form, form.n, c, tolerance
        self.probes = self._settled()
        self.is_point = not self.probes[1:]
        self._measure_faint_directions()

    def _measure_faint_directions(self) -> None:
        """A solver misses what variables could do by growing vastly, as the weights of collinear features can."""
        rows = self.a[np.unique(self.a[:, : self.n].indices)]
        dense = self.n + np.flatnonzero(np.diff(rows.indptr)[self.n :] >= self.n / 2)
        _, lengths, directions = np.linalg.svd(rows[:, dense].toarray(), full_matrices=False)
        faint = directions[(lengths < FAINT[1] * lengths[:1]) & (lengths > FAINT[0] * lengths[:1])]
        q = np.zeros(len(self.units))
        q[dense] = np.random.default_rng(0).normal(size=len(faint)) @ faint
        for side in (1, -1) if len(faint) else ():
            solver = self._solver(0 * q, self.a, self.b, self.form.cones, is_careful=True)
            solver.update(q=side * q)
            found = solver.solve()
            self.reach[dense] = np.maximum(self.reach[dense], np.linalg.norm(np.array(found.x)[dense]))
            if "Solved" not in str(found.status) or self.reach.max() > ZOOM:
                raise InputError(
                    "some combination of your variables has almost no effect, yet may grow vastly, which no solver can "
                    "follow; bound its norm, or multiply by orthonormal features or by a root of a Gram matrix."
                )

    def _move(self, origin: Array, unit: float | None) -> None:
        self.matrix, self.units = self.form.scaled(origin, unit)
        self.a, self.b = self.matrix[:, :-1].tocsc(), self.matrix[:, [-1]].toarray()[:, 0]
        self.reach = np.ones(len(self.units))
        self.origin, self.unit, self.solvers = origin, self.units[0], dict[Any, Any]()

    def _settled(self) -> list[Array]:
        """Zoom in on the maximisers for two opposite directions. As those are generic, one shows any unbounded ray."""
        self._move(zero := np.zeros(self.form.matrix.shape[1] - 1), None)
        rng, failures, n = np.random.default_rng(0), [], self.n
        direction = rng.choice([-1, 1], n) * rng.uniform(0.5, 1.5, n)
        alone: list[Array] = []  # a point, unless a closer look shows more
        for _ in range(ZOOMS):
            both = [self._solution(side * direction, self.c, is_careful=True) for side in (1, -1)]
            if failed := [each.status for each in both if "Infeasible" in each.status or np.isnan(each.gap)]:
                if alone:
                    return alone
                failures += failed
                self._move(zero, self.unit * ZOOM)
                continue
            first, second = (each.point[:n] for each in both)
            size, width = np.abs([first, second]).max(), np.abs(first - second).max()
            width = max(width, size * min(self.c * size, 1))
            if self.unit / FITS <= width and np.abs(first - self.origin[:n]).max() + width <= FITS * self.unit:
                return [first, second]
            if width <= ROUNDING * size and self.unit <= 10 * size / ZOOM:
                return [first]
            alone = [first] if width <= ACCURACY * size else []
            origin = (both[0].point + both[1].point) / 2 if size > 4 * width else zero
            if width > FITS * self.unit:
                failures.append("DualInfeasible")
            self._move(origin, max(width, self.unit / ZOOM))
        if not failures:  # it shrank to 0 at every zoom
            return [np.zeros(n)]
        if "PrimalInfeasible" in failures[0]:
            raise InputError("no outputs meet the constraints, so the class is empty; loosen them, or raise any r.")
        if "DualInfeasible" in failures[0]:
            raise UnboundedError("the outputs are unbounded, so the complexity is infinite; add, say, cp.abs(f) <= 1.")
        raise InputError(FAILED.format(failures[0]))

    def _solver(self, squares: Array, a: Any, b: Array, cones: Any, *, is_careful: bool) -> Any:
        settings = clarabel.DefaultSettings()
        settings.verbose = settings.presolve_enable = settings.chordal_decomposition_enable = False
        settings.max_threads, settings.iterative_refinement_enable = 1, is_careful
        settings.tol_feas = settings.tol_gap_abs = settings.tol_gap_rel = ACCURACY / (100 if is_careful else 1)
        diagonal = sparse.csc_array(sparse.diags_array(squares))
        return clarabel.DefaultSolver(diagonal, np.zeros(len(squares)), a, b, list(cones), settings)

    def _solution(self, signs: Array, c: float, *, is_careful: bool) -> Solution:
        """Minimise q·y + ½Σ squares·y². The solver's verdict is not trusted: its residuals give the gap."""
        n, centre, (q, squares) = self.n, self.origin[: self.n], np.zeros((2, len(self.units)))
        size = max(signs.any(), c * self.unit, c * np.abs(centre).max()) or 1.0
        q[:n], squares[:n] = (2 * c * centre - signs) / size, 2 * c * self.unit / size
        if (key := (threading.get_ident(), squares[0], is_careful)) not in self.solvers:
            self.solvers[key] = self._solver(squares, self.a, self.b, self.form.cones, is_careful=is_careful)
        self.solvers[key].update(q=q)
        found = self.solvers[key].solve()
        y, duals = np.array(found.x), np.array(found.z)
        with np.errstate(all="ignore"):
            values, slope = self.b - self.a @ y, squares * y + q + self.a.T @ duals
            broken = values - self.form.repaired(values, np.array(found.s))
            gap = max(duals @ values, 0) + np.abs(slope) @ (2 * self.reach + 2 * np.abs(y))
            error = np.abs(duals) @ np.abs(broken) if np.abs(broken).max() <= 1e-6 * (1 + np.abs(y).max()) else np.inf
            point = self.origin + self.units * y
        return Solution(point, gap * size * self.unit, error * size * self.unit, str(found.status))

    def holds(self, outputs: Array, tolerance: float) -> bool:
        """Whether some member is within this share of the set's size of these ``outputs``."""
        tolerance += ROUNDING * np.abs(outputs).max() / self.unit
        y, pick = (outputs - self.origin[: self.n]) / self.unit, sparse.eye_array(self.n, len(self.units))
        if self.is_point or np.abs(y).max() > ZOOM:
            return bool(np.abs(outputs - self.probes[0]).max() <= tolerance * self.unit)
        a = sparse.block_array(
            [[self.a, None], *([side * pick, -np.ones((self.n, 1))] for side in (1, -1))], format="csc"
        )
        cones = [*self.form.cones, clarabel.NonnegativeConeT(2 * self.n)]
        solver = self._solver(np.zeros(a.shape[1]), a, np.hstack([self.b, y, -y]), cones, is_careful=True)
        solver.update(q=np.eye(1, a.shape[1], a.shape[1] - 1)[0])
        return bool(solver.solve().obj_val <= tolerance)

    @cached_property
    def member(self) -> Array:
        """The member that is nearest to 0."""
        zero, first = np.zeros(self.n), self.form.equalities
        is_plain = not (self.form.blocks[1:] or self.origin.any() or self.b[:first].any() or self.b.min() < 0)
        if is_plain or self.holds(zero, 10 * ACCURACY):
            return zero
        return self.probes[0] if self.is_point else self._inside(self._solution(zero, 1 / self.unit, is_careful=True))

    @cached_property
    def _inner(self) -> Solution:
        return self._solution(np.zeros(self.n), 0.0, is_careful=False)

    def _inside(self, found: Solution) -> Array:
        outputs = found.point[: self.n]
        way = self._inner.point[: self.n] - outputs if "Solved" in self._inner.status else 0
        return outputs + INWARD * way / max(np.abs(way).max() / self.unit, 1)

    def _gain(self, signs: Array, steps: Array) -> Array:
        """How much more than f₀ the outputs f₀ + step earn."""
        return steps @ signs - self.c * (steps * (steps + 2 * self.member)).sum(-1)

    @cached_property
    def _usual(self) -> float:
        """The mean gain is at least this, less f₀'s penalty: by Khintchine's inequality on the way to a probe."""
        steps = 0.5 ** np.arange(24)[:, None, None] * (self.probes - self.member)
        gains = np.linalg.norm(steps, axis=-1) / np.sqrt(2) + self._gain(np.zeros(self.n), steps)
        return float(max(gains.max() / 2, 0) + self.c * self.member @ self.member)

    def _best(self, signs: Array) -> tuple[Array, float]:
        tried = []
        for is_careful in (False, True):
            found = self._solution(signs, self.c, is_careful=is_careful)
            outputs = self._inside(found)
            before, gain = self._gain(signs, np.array([found.point[: self.n], outputs]) - self.member)
            allowed = self.tolerance / 4 * (max(gain, 0) + self._usual) + ROUNDING * np.abs(signs) @ np.abs(self.member)
            gap = found.gap + before - gain
            if found.error <= allowed and "Infeasible" not in found.status:
                if gap <= allowed:
                    return outputs, 0.0
                tried.append((outputs, gap))
        if not tried:
            raise InputError(FAILED.format(found.status))
        return min(tried, key=lambda each: each[1])

    def solve(self, signs: Array) -> tuple[Array, Array]:
        """For each row of ``signs``, a member, and how far it can fall short: 0 if that is within the tolerance."""
        if self.is_point:
            return np.tile(self.member, (len(signs), 1)), np.zeros(len(signs))
        first = self._best(signs[0])  # it finds what the threads share
        with ThreadPoolExecutor(cores()) as pool:  # Clarabel releases the interpreter's lock
            outputs, gaps = zip(first, *pool.map(self._best, signs[1:]), strict=True)
        self.solvers.clear()
        return np.array(outputs), np.array(gaps)

    @cached_property
    def unpenalised(self) -> "Programme | None":
        """None if the set is unbounded."""
        with suppress(UnboundedError):
            return Programme(self.form, 0.0, self.tolerance) if self.c else self
        return None

    @cached_property
    def ranges(self) -> tuple[Array, Array]:
        """Limits below and above each output; and the most extreme outputs that were seen."""

        def solved(rows: Array) -> Array:
            signs = (rows[:, None] == np.arange(self.n)).astype(float)
            outputs, gaps = self.solve(np.vstack([-signs, signs]))
            ends = outputs.reshape(2, len(rows), -1)[:, np.arange(len(rows)), rows]
            return np.array([ends + [[-1], [1]] * gaps.reshape(2, -1), ends])

        box = self.origin[: self.n] + self.unit * np.array(self.form.box(self.matrix))
        few = np.unique(np.linspace(0, self.n - 1, 4).astype(int))
        ends, seen = solved(few)
        if not (np.isfinite(box).all() and np.ptp(box[:, few], axis=0).sum() <= LOOSE * np.ptp(ends, axis=0).sum()):
            box, seen = solved(np.arange(self.n))
        return box + [[-1], [1]] * (self.tolerance * FITS * (self.unit + np.ptp(box, axis=0))), seen
