"""Any convex set of outputs, stated in CVXPY, which is imported on use."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from radcomp.classes.base import Restrictable
from radcomp.core.arrays import Array
from radcomp.core.errors import InputError
from radcomp.models.by_outputs import Solved


@dataclass(frozen=True, eq=False, repr=False)
class Convex(Solved, Restrictable):
    """The functions whose outputs on the data obey convex constraints. It needs the extra ``radcomp[convex]``.

    Each supremum is a conic programme, solved on all cores. ``exact`` means to within a millionth of the complexity,
    and both limits allow for that. The witness is its ``outputs``, and f₀ is the member nearest to 0.

    Args:
        constraints: ``constraints(f, x)`` returns CVXPY constraints on the variable f, the n outputs at the rows x.
            They may use variables of their own. The outputs must be bounded, except inside ``Local`` or ``Offset``.
        output_bound: A bound on |f| for every sample. Only an upper limit under a ``Distribution`` needs it.

    Example:
        ```python
        import cvxpy as cp

        monotone = rc.Convex(lambda f, x: [cp.diff(f[x[:, 0].argsort()]) >= 0, cp.abs(f) <= 1])
        print(rc.estimate(monotone, np.arange(8.0)[:, None]))
        ```
    """

    constraints: Callable[[Any, Array], Any]
    output_bound: float | None = None

    _kind = "convex"
    _method = "conic programme"
    _tolerance = 1e-6
    _is_known_by_digest = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not find_spec("cvxpy"):
            raise InputError("Convex needs CVXPY; install radcomp[convex].")

    def _set_up(self, x: Array) -> Any:
        from radcomp.geometry.conic import Conic
        from radcomp.models.programme import Programme

        return Programme(Conic.of(self.constraints, x, self._r), self._c, self._tolerance)

    def _digest(self, x: Array) -> str:
        return self._on(x).form.digest()

    def _holds(self, outputs: Array, answers: Array, x: Array) -> bool:
        return np.array_equal(outputs, answers[0]) or self._on(x).holds(outputs, self._tolerance)

    def _output_bounds(self, x: Array) -> Array:
        """Those of the set without any penalty, which may be unbounded."""
        if (plain := self._on(x).unpenalised) is None:
            return np.array(np.inf)
        box, seen = plain.ranges
        self._within_bound(seen)
        return np.abs(box - self._baseline(x)).max(0)
