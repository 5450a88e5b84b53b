"""The mathematics of each function class. Nothing here imports JAX."""

from radcomp.classes.base import FunctionClass
from radcomp.classes.fnn import FNN
from radcomp.classes.linear import Linear
from radcomp.classes.projection import Projection
from radcomp.classes.transformer import Transformer

__all__ = ["FNN", "FunctionClass", "Linear", "Projection", "Transformer"]

KINDS: dict[str, type[FunctionClass]] = {kind.kind: kind for kind in (Linear, FNN, Transformer, Projection)}
