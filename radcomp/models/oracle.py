"""A class that is given by the user's own maximiser."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from radcomp.core.arrays import Array
from radcomp.core.errors import InputError, refusing
from radcomp.models.by_outputs import SLACK, Solved
from radcomp.stats.signs import rademacher

PROBES = 4
"""f₀ is the mean of the answers for so many fixed sign vectors and their opposites: 0, for a symmetric class."""
RIVALS, RIVAL_NUMBERS = 4096, 2**22
"""Each answer is set against the latest so many, unless they would hold more numbers than this."""


class Answers:
    """Asks the maximiser on one sample, and refuses it once one answer beats another on that one's own signs."""

    def __init__(self, best: Callable[[Array, Array], Any], x: Array) -> None:
        self.best, self.x, self.rivals = best, x, np.zeros((2, 0, len(x)))
        signs = rademacher(1, np.arange(PROBES), (len(x),)).astype(np.float64)
        self.probes = self.solve(np.vstack([signs, -signs]))[0]
        self.member = (self.probes[:PROBES] + self.probes[PROBES:]).mean(0) / 2

    def _asked(self, signs: Array) -> Array:
        n = len(signs)
        with refusing((Exception,), "best(signs, x) failed", f"make it return {n} outputs for any signs"):
            outputs = np.asarray(self.best(np.array(signs), np.array(self.x))).astype(np.float64, casting="same_kind")
        if outputs.shape != (n,) or not np.isfinite(outputs).all():
            given = "NaN or infinity" if outputs.shape == (n,) else f"the shape {outputs.shape}"
            raise InputError(f"best(signs, x) gave {given}; return {n} finite outputs, one for each row.")
        return outputs

    def solve(self, signs: Array) -> tuple[Array, Array]:
        new = np.array([signs, [self._asked(each) for each in signs]])
        pool = np.hstack([self.rivals, new])
        for (asked, own), (_, others) in ((new, pool), (pool, new)):
            centre = pool[1, 0]
            lead = (asked @ (others - centre).T).max(1) - (asked * (own - centre)).sum(1)
            rounding = SLACK * np.abs(pool[1] - centre).max(0) + 1e-12 * np.abs(centre)
            if (lead > np.abs(asked) @ rounding).any():
                raise InputError(
                    f"best is no maximiser: on one draw, its answer to other signs earns "
                    f"{lead.max() / len(centre):.3g} more than its own. Make it maximise signs @ outputs."
                )
        room = max(min(RIVALS, RIVAL_NUMBERS // len(self.x)), 4 * PROBES)
        self.rivals = pool if pool.shape[1] <= room else np.hstack([pool[:, : room // 2], pool[:, -room // 2 :]])
        return new[1], np.zeros(len(signs))


@dataclass(frozen=True, eq=False, repr=False)
class Oracle(Solved):
    """The class for which ``best`` finds each supremum. The result is exact if ``best`` is.

    A maximiser that one of its own other answers beats is refused. The witness is its ``outputs``.

    Args:
        best: ``best(signs, x)`` returns the n outputs, at the rows x, of a member with the largest signs @ outputs.
            It must give the same answer when it is asked again. Under ``gaussian`` the signs are real numbers.
        output_bound: A bound on |f| for every member and sample, which is checked on every answer. Without it,
            sampled draws give no upper end.

    Example:
        All functions into [−1, 1]:

        >>> rc.estimate(rc.Oracle(lambda signs, x: np.sign(signs), output_bound=1.0), np.eye(4)).estimate
        1.0
    """

    best: Callable[[Array, Array], Any]
    output_bound: float | None = None

    _kind = "oracle"
    _method = "your maximiser"

    def _set_up(self, x: Array) -> Answers:
        answers = Answers(self.best, x)
        self._within_bound(answers.probes)
        return answers

    def _digest(self, x: Array) -> str:
        """Of the rounded lengths of its first answers, so the same however the function is written."""
        lengths = " ".join(f"{length:.6e}" for length in np.linalg.norm(self._on(x).probes, axis=1))
        return hashlib.sha256(lengths.encode()).hexdigest()

    def _holds(self, outputs: Array, answers: Array, x: Array) -> bool:
        members = np.vstack([answers, self._baseline(x)])
        return bool(np.abs(members - outputs).max(1).min() <= SLACK * np.abs(members).max())

    def _output_bounds(self, x: Array) -> Array:
        return self._largest_output(np.inf, x) + np.abs(self._baseline(x))
