"""Massart's bound for a finite class."""

import math
from collections.abc import Iterator

from radcomp.bounds.rules import Bound, rule
from radcomp.bounds.sample import Sample
from radcomp.classes.finite import Finite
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
