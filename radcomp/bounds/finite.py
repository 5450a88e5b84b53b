"""Massart's bound for classes that are finite on the data."""

import math
from collections.abc import Iterator

import numpy as np

from radcomp.bounds.rules import Bound, rule
from radcomp.bounds.sample import Sample
from radcomp.classes.finite import Finite
from radcomp.classes.stumps import Stumps
from radcomp.core.arrays import row_norms


@rule(Finite, gaussian=True)
def massart(finite: Finite, sample: Sample) -> Iterator[Bound]:
    """A shift of all functions by one vector changes nothing, so the best of three centres is used."""
    x = sample.x
    if x is None:
        return
    centres = (0, x.mean(1), (x.max(1) + x.min(1)) / 2)
    radius = float(min(row_norms(x.T - centre).max() for centre in centres))
    yield Bound("massart2000", radius * math.sqrt(2 * math.log(x.shape[1])) / sample.n, True, "r·√(2 ln m)/n")


@rule(Stumps, gaussian=True)
def massart_for_stumps(stumps: Stumps, sample: Sample) -> Iterator[Bound]:
    if sample.x is not None:
        count = 2 + 2 * int(np.count_nonzero(np.diff(np.sort(sample.x, axis=0), axis=0)))
        yield Bound("massart2000", math.sqrt(2 * math.log(count) / sample.n), True, "√(2·ln m/n), for m stumps")
