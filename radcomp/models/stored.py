"""What a result file keeps of a class that holds the user's code: a ``Model``, or one given by its outputs."""

import hashlib
import types
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from radcomp.classes.base import FunctionClass, Restrictable, innermost, with_innermost
from radcomp.core.arrays import Array, Weights
from radcomp.geometry.feasible import Block
from radcomp.graph.nodes import Graph
from radcomp.models.by_outputs import ByOutputs, Solved, padded_bound
from radcomp.models.convex import Convex
from radcomp.models.learner import Columns, Learner
from radcomp.models.model import Model
from radcomp.models.probes.subject import Members
from radcomp.models.pytrees import packed

DEPTHS = (1.0, 1.0, 0.5, 0.1)
"""The shares of the radii at which a model is tried."""


class Fingerprint(str):
    """A digest. An empty one stands for an unknown one, as in older files, and so matches any."""

    def __eq__(self, other: object) -> bool:
        return not self or not other or str.__eq__(self, other)

    __hash__ = None  # type: ignore[assignment]


def _model_fingerprint(model: Model, x: Array) -> Fingerprint:
    """A digest of a model's rounded outputs at a few seeded members, so the same however the function is written."""
    if model._casts_lower(x):  # its rounding would show, and differs between machines
        return Fingerprint()
    members = Members({path: block.as_stated() for path, block in model._problem(x).layout.items()})
    mixture = members.rng.normal(size=model._sign_shape(x))
    sums = []
    for depth in DEPTHS:
        outputs = model._outputs(members.random(depth), x)
        sums.append(f"{np.sum(mixture * np.where(np.isfinite(outputs), outputs, 0)):.4e}")
    return Fingerprint(hashlib.sha256(" ".join(sums).encode()).hexdigest())


def _digest(arrays: Weights) -> str:
    """A digest of the arrays' paths and exact values, in whatever precision they are held; empty for no arrays."""
    digest = hashlib.sha256()
    for path, array in arrays.items():
        digest.update(f"{path}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array, "<f8").data)
    return digest.hexdigest() if arrays else ""


def _estimator_fingerprint(estimator: Any) -> Fingerprint:
    """A digest of all that an estimator holds, its functions' code included; unknown if a part cannot be pickled."""
    from joblib.hashing import NumpyHasher

    class Hasher(NumpyHasher):
        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, type) and "<locals>" in part.__qualname__:
                return str, (part.__qualname__,)
            if isinstance(part, types.CodeType):
                return str, (part.co_code, part.co_consts, part.co_names)
            if isinstance(part, types.FunctionType):
                enclosed = [cell.cell_contents for cell in part.__closure__ or ()]
                return str, (), (part.__code__, part.__defaults__, part.__kwdefaults__, enclosed)
            return NotImplemented

    try:
        return Fingerprint(Hasher("sha256").hash(estimator))
    except Exception:
        return Fingerprint()


@dataclass(frozen=True, eq=False, repr=False)
class StoredModel(FunctionClass):
    """A model's constraints by path, and no code."""

    paths: Sequence[str]
    norms: Sequence[Sequence[Any]]
    """The kind of each ball and its settings, such as its p and its axis; or "Both", two such entries, and the ratio
    of their radii.

    Or "Parts", then for each ball such an entry, its radius, its centre, and whether it is joint. That leaf's own
    radius and centre then play no part. The kind of the user's own norm is "Norm", with a digest for its p.
    """
    radii: Sequence[float]
    centres: Sequence[Array | None]
    members: Sequence[Array]
    """The leaves of f₀."""
    outputs: Sequence[int]
    casts_lower: bool
    groups: Sequence[str] = ()
    """If any leaves lie in one ball together: for each leaf, the pattern of its group, or an empty one."""
    fingerprint: str = ""
    fixed: str = ""
    """A digest of the fixed leaves, which are not stored. Files of release 0.1.0 list them with the others."""
    code: Model | None = field(default=None, compare=False, kw_only=True)
    """The model itself, where the checker was given it."""

    _kind = "model"
    _is_black_box = True

    def _check(self, x: Any) -> Array:
        return packed(x)

    def _sign_shape(self, x: Array) -> tuple[int, ...]:
        return tuple(self.outputs)

    def radius(self, x: Array) -> float:
        return np.nan

    def _graph(self, x: Array) -> Graph | None:
        return self.code._graph(x) if self.code else None

    def _output_bounds(self, x: Array) -> Array:
        """A file's upper limit may rest on the exact ranges, so it is checked against those."""
        return self.code._output_bounds(x, exactly=True) if self.code else np.array(np.inf)

    def _baseline(self, x: Array) -> Array:
        return self.code._baseline(x) if self.code else np.array(0.0)

    def _witness(self, weights: Weights, x: Array) -> Weights:
        """The leaves by path."""
        return {
            path: np.array(weights.get(path, centre)) for path, centre in zip(self.paths, self.centres, strict=True)
        }

    def comparable(self) -> "StoredModel":
        """The model as a new file would hold it, less the inner points of intersections, which vary by machine."""
        pairs = zip(self.members, self.norms, strict=True)
        members = tuple(np.zeros_like(member) if norm[0] == "Parts" else member for member, norm in pairs)
        return replace(self, members=members)._without_fixed()

    def _without_fixed(self) -> "StoredModel":
        """The stored model with only a digest of any fixed leaves that it lists."""
        listed = zip(self.paths, self.radii, self.centres, strict=True)
        fixed = {path: centre for path, radius, centre in listed if centre is not None and not radius}
        if not fixed:
            return self
        kept = [i for i, path in enumerate(self.paths) if path not in fixed]
        names = ("paths", "norms", "radii", "centres", "members", *(["groups"] if self.groups else []))
        own: dict[str, Any] = {name: tuple(getattr(self, name)[i] for i in kept) for name in names}
        return replace(self, **own, fixed=_digest(fixed))

    def __repr__(self) -> str:
        return f"Model(stored, {len(self.paths)} leaves)"


@dataclass(frozen=True, eq=False, repr=False)
class StoredOutputs(FunctionClass):
    """The description of a class that is given by its outputs, and those of its f₀."""

    name: str
    first_outputs: Array
    fingerprint: str = ""

    def _baseline(self, x: Array) -> Array:
        return self.first_outputs

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False, repr=False)
class StoredLearner(StoredOutputs):
    columns: Columns | None = None

    _kind = "learner"
    _takes_sparse = True


@dataclass(frozen=True, eq=False, repr=False)
class StoredOracle(StoredOutputs):
    ranges: Array | None = None
    """How far the outputs can lie from f₀'s, if that is known. Both are for the class with its wrappers."""
    output_bound: float | None = None

    _kind = "oracle"

    def _output_bounds(self, x: Array) -> Array:
        return np.array(np.inf) if self.ranges is None else self.ranges

    def _largest_output(self, radius: float, like: Array) -> float:
        return padded_bound(self.output_bound)

    def comparable(self) -> "StoredOracle":
        """Without the name of the function, and what a solver found, which varies by machine."""
        return type(self)("", None, self.fingerprint, None, self.output_bound)  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False, repr=False)
class StoredConvex(StoredOracle, Restrictable):
    _kind = "convex"
    _tolerance = Convex._tolerance


STORED: dict[str, Any] = {each._kind: each for each in (StoredModel, StoredLearner, StoredOracle, StoredConvex)}
Code = Model | ByOutputs


def _described(block: Block) -> tuple[tuple[Any, ...], float, Array | None]:
    """The block's entries in ``norms``, ``radii`` and ``centres``."""
    if not block.is_plain:
        return ("Parts", *((p.ball.described(), p.radius, p.centre, p.is_joint) for p in block.parts)), 1.0, None
    own = block.as_stated()
    return own.ball.described(), own.radius, own.centre


def code_in(function_class: FunctionClass) -> Code | None:
    """The user's code in the class, or in the one that it wraps."""
    inner = innermost(function_class)
    return inner if isinstance(inner, Code) else None


def confirm(code: Code | None, weights: Weights, x: Array, *, is_exact: bool) -> None:
    """Refuse a model that fails its tests at the ``weights`` of a witness."""
    if isinstance(code, Model):
        code._confirm(weights, x, is_exact=is_exact)


def solver_in(function_class: Any) -> Solved:
    """The code in a class, as its wrappers have restricted it."""
    return getattr(function_class, "_inner", None) or function_class


def without_code(function_class: FunctionClass, x: Array, *, with_ranges: bool = False) -> FunctionClass:
    """The class as a result file keeps it. The ranges of the outputs are costly, and only a file needs them."""
    code = code_in(function_class)
    if isinstance(code, Learner):
        return StoredLearner(repr(code), code._baseline(x), _estimator_fingerprint(code.estimator), code._columns)
    if isinstance(code, Solved):
        own = solver_in(function_class)
        ranges = own._output_bounds(x) if with_ranges else np.array(np.inf)
        known = ranges if np.isfinite(ranges).all() else None
        kept = STORED[own._kind](repr(own), own._baseline(x), own._digest(x), known, own._settings()["output_bound"])
        return with_innermost(function_class, kept)
    if not isinstance(code, Model):
        return function_class
    layout, member = code._problem(x).layout, code._member(x)
    described = [_described(block) for block in layout.values()]
    groups = tuple(block.group[0] if block.group else "" for block in layout.values())
    stored = StoredModel(
        paths=tuple(layout),
        norms=tuple(norm for norm, _, _ in described),
        radii=tuple(radius for _, radius, _ in described),
        centres=tuple(centre for _, _, centre in described),
        members=tuple(np.asarray(member[path]) for path in layout),
        outputs=code._sign_shape(x),
        casts_lower=code._casts_lower(x),
        groups=groups if any(groups) else (),
        fingerprint=_model_fingerprint(code, x),
        fixed=_digest({path: np.asarray(b.centre) for path, b in code._layout.items() if path not in layout}),
    )
    return with_innermost(function_class, stored)


def with_runnable(function_class: FunctionClass, code: Code | None) -> FunctionClass:
    """A stored class, whose model can be run if its ``code`` is given."""
    inner = innermost(function_class)
    if isinstance(inner, StoredModel) and isinstance(code, Model):
        return with_innermost(function_class, replace(inner, code=code))
    return function_class
