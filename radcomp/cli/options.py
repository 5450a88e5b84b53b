"""Pieces from which the commands' options are built."""

from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Any], Any]


def stacked(*decorators: Decorator) -> Decorator:
    """Several options as one decorator."""

    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


class Numbers(click.ParamType):
    """Comma-separated numbers, as a tuple. With ``collapse``, a single number is given bare."""

    def __init__(self, kind: type, *, collapse: bool = False) -> None:
        self.kind, self.collapse, self.name = kind, collapse, "N[,N...]" if kind is int else "X[,X...]"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            numbers = tuple(self.kind(part) for part in value.split(","))
        except ValueError:
            what = "whole numbers" if self.kind is int else "numbers"
            self.fail(f"{value!r}; give {what} with commas between them, such as 64,64.", param, ctx)
        return numbers[0] if self.collapse and len(numbers) == 1 else numbers


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
