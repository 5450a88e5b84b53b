"""Measure the Rademacher complexity of a function class on your data.

The names in ``__all__`` are the public interface. Each is imported on first use, because JAX is slow to load.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from radcomp import paper as paper
    from radcomp import plot as plot
    from radcomp.bounds import Bound as Bound
    from radcomp.bounds import upper_bounds as upper_bounds
    from radcomp.classes import FNN as FNN
    from radcomp.classes import Embedding as Embedding
    from radcomp.classes import Finite as Finite
    from radcomp.classes import HammingLoss as HammingLoss
    from radcomp.classes import Hypernetwork as Hypernetwork
    from radcomp.classes import Kernel as Kernel
    from radcomp.classes import Linear as Linear
    from radcomp.classes import Model as Model
    from radcomp.classes import Projection as Projection
    from radcomp.classes import RankingLoss as RankingLoss
    from radcomp.classes import Transformer as Transformer
    from radcomp.classes.trained import smallest_class as smallest_class
    from radcomp.constraints import L1 as L1
    from radcomp.constraints import L21 as L21
    from radcomp.constraints import Columns as Columns
    from radcomp.constraints import Fixed as Fixed
    from radcomp.constraints import Frobenius as Frobenius
    from radcomp.constraints import LInf as LInf
    from radcomp.constraints import Rows as Rows
    from radcomp.constraints import Spectral as Spectral
    from radcomp.data.digits import digits as digits
    from radcomp.data.read import read as read
    from radcomp.data.synthetic import synthetic as synthetic
    from radcomp.errors import InputError as InputError
    from radcomp.estimation.request import estimate as estimate
    from radcomp.estimation.result import Estimate as Estimate
    from radcomp.estimation.result import load as load
    from radcomp.solvers.projected import ProjectedAscent as ProjectedAscent
    from radcomp.storage.verify import verify as verify
    from radcomp.studies.audit import audit as audit
    from radcomp.studies.falsify import falsify as falsify
    from radcomp.studies.falsify import least_constant as least_constant
    from radcomp.studies.generalization import generalization as generalization
    from radcomp.studies.sweep import sweep as sweep
    from radcomp.studies.worst_case import worst_case as worst_case

_EXPORTS = {
    "bounds": ["Bound", "upper_bounds"],
    "classes": [
        "FNN",
        "Embedding",
        "Finite",
        "HammingLoss",
        "Hypernetwork",
        "RankingLoss",
        "Kernel",
        "Linear",
        "Model",
        "Projection",
        "Transformer",
    ],
    "classes.trained": ["smallest_class"],
    "constraints": ["Columns", "Fixed", "Frobenius", "L1", "L21", "LInf", "Rows", "Spectral"],
    "data.digits": ["digits"],
    "data.synthetic": ["synthetic"],
    "data.read": ["read"],
    "errors": ["InputError"],
    "estimation.request": ["estimate"],
    "estimation.result": ["Estimate", "load"],
    "solvers.projected": ["ProjectedAscent"],
    "storage.verify": ["verify"],
    "studies.falsify": ["falsify", "least_constant"],
    "studies.generalization": ["generalization"],
    "studies.worst_case": ["worst_case"],
    "studies.sweep": ["sweep"],
    "studies.audit": ["audit"],
}
_MODULES = ["paper", "plot"]
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted([*_HOMES, *_MODULES])


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"radcomp.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'radcomp' has no attribute {name!r}")
    return getattr(import_module(f"radcomp.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
