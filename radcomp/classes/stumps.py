"""Decision stumps, whose supremum is found by sorting."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from radcomp.classes.base import Restrictable, Searchable
from radcomp.core.arrays import Array, ArrayT, namespace
from radcomp.problem.definition import Forward, Network, Rectifier
from radcomp.problem.maxima import Batch, Maxima
from radcomp.problem.reductions import Reduction, direct


def _outputs(weights: dict[str, ArrayT], inputs: Any, relu: Rectifier[ArrayT]) -> ArrayT:
    xp = namespace(inputs["x"], weights["feature"])
    columns = xp.take(inputs["x"], xp.abs(weights["feature"]).astype(np.int32), axis=0)
    return weights["sign"][..., None] * xp.where(columns > weights["threshold"][..., None], 1, -1)


def _cuts(column: Array) -> tuple[Array, Array, Array]:
    """The order of the rows; the numbers of them that a threshold can lie above; and those thresholds."""
    order = np.argsort(column, kind="stable")
    rising = column[order]
    counts = np.flatnonzero(np.diff(rising)) + 1
    below, above = rising[counts - 1], rising[counts]
    between = np.where((below + above) / 2 < above, (below + above) / 2, below)
    return order, np.append(0, counts), np.append(rising[0] - 1 - abs(rising[0]), between)


@dataclass(frozen=True, eq=False, repr=False)
class Stumps(Searchable, Restrictable):
    """x ↦ ±sign(xⱼ − t) for any feature j and threshold t, the two constants included. Every supremum is exact.

    It takes no arguments. The witness has the ``feature`` j, the ``threshold`` t and the ``sign``.

    Example:
        Two points can be given any signs:

        >>> rc.estimate(rc.Stumps(), [[0], [1]], exhaustive=True).estimate
        1.0
    """

    _kind = "stumps"
    _symmetric = _is_rowwise = True
    _holds_its_baseline = False

    def _forward(self, x: Array) -> Forward:
        return Forward(Network(_outputs), {"x": x.T}, len(x))

    def _output_bounds(self, x: Array) -> Array:
        return np.array(1.0)

    def _largest_output(self, radius: float, like: Array) -> float:
        return 1.0

    def _reductions(self, x: Array) -> list[Reduction]:
        cuts = [_cuts(column) for column in x.T]

        def run(batch: Batch) -> Maxima:
            draws = np.arange(len(batch.signs))
            best, features, thresholds = np.zeros((3, len(draws)))
            for feature, (order, counts, places) in enumerate(cuts):
                totals = np.cumsum(np.pad(batch.signs[:, order], ((0, 0), (1, 0))), axis=1, dtype=np.float64)
                sums = totals[:, -1:] - 2 * totals[:, counts]
                cut = np.abs(sums).argmax(1)
                wins = np.abs(sums[draws, cut]) >= np.abs(best)
                best[wins], features[wins], thresholds[wins] = sums[draws, cut][wins], feature, places[cut[wins]]
            weights = {"feature": features, "threshold": thresholds, "sign": np.where(best < 0, -1.0, 1.0)}
            return Maxima.certified(weights, np.abs(best))

        return direct("comparison of all thresholds", run)
