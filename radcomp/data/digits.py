"""The bundled sample. Its source and licence are in digits.txt."""

from importlib.resources import files

import numpy as np

from radcomp.core.arrays import Array


def digits() -> tuple[Array, Array]:
    """The UCI handwritten digits, which come with the package.

    Returns:
        The pixels, (1797, 64), from 0 to 16.
        The labels, (1797, 10), of 0 and 1 with one column a digit.

    Example:
        ```python
        x, labels = rc.digits()
        tokens = x.reshape(-1, 8, 8)  # each image as a sequence of 8 rows
        ```
    """
    with files("radcomp.data").joinpath("digits.npz").open("rb") as file, np.load(file) as archive:
        return archive["pixels"].astype(np.float64), np.eye(10)[archive["digit"]]
