"""Rescale data before it is measured."""

import numpy as np

from radcomp.core.arrays import Array, row_norms
from radcomp.core.errors import check_choice
from radcomp.data.convert import frozen

SCALES = ("none", "unit", "standard")


def rescaled(x: Array, scale: str) -> Array:
    """ "unit" divides by the largest norm of a row or token; "standard" gives each feature mean 0 and variance 1."""
    if check_choice("scale", scale, SCALES) == "none":
        return x
    if scale == "unit":
        return frozen(x / (row_norms(x).max() or 1))
    flat = x.reshape(-1, x.shape[-1])
    varies = np.ptp(flat, axis=0) > 0  # the deviation of a constant column is rounding noise, not 0
    centred = x - flat.mean(0)
    centred /= np.where(varies, flat.std(0), np.inf)
    return frozen(centred)
