"""What a class remembers of the trained network from which its radii were read."""

from dataclasses import field
from typing import Any, NamedTuple

from radcomp.classes.base import FunctionClass
from radcomp.core.arrays import Array
from radcomp.core.errors import InputError

MARK = "_origin"


class Origin(NamedTuple):
    inputs: int
    outputs: int
    notes: tuple[str, ...]

    def check(self, x: Array) -> None:
        if x.shape[1:] != (self.inputs,):
            raise InputError(
                f"the network takes {self.inputs} inputs, but the data has shape {x.shape}; "
                "give the same columns, prepared in the same way, as it was trained on."
            )


def origin_field() -> Any:
    """As a field it survives ``replace``. It is no setting, so the class equals the same class typed by hand."""
    return field(default=None, compare=False, kw_only=True)


def origin(function_class: Any) -> Origin | None:
    """The network behind a class that ``smallest_class`` built, or behind the one that it wraps."""
    if not isinstance(function_class, FunctionClass):
        return None
    return getattr(function_class, MARK, None) or origin(getattr(function_class, "base", None))
