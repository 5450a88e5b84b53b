"""What bounds need to know of the data."""

from dataclasses import dataclass

from radcomp.arrays import Array


@dataclass(frozen=True, eq=False)
class Sample:
    n: int
    radius: float
    x: Array
