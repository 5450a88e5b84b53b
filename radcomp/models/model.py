"""The user's own JAX or PyTorch model as a class. JAX is imported on use."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from radcomp.classes.base import Parametric, Scaled
from radcomp.core.arrays import EPSILON, Array, Weights, row_norms
from radcomp.core.document import Document
from radcomp.core.errors import InputError, a_few
from radcomp.data.convert import as_array
from radcomp.geometry.constraints import Constraint, Fixed, Frobenius
from radcomp.geometry.feasible import Layout
from radcomp.geometry.layout import REST, assigned, layout_of, parameters_table, unwrapped
from radcomp.graph.nodes import Graph
from radcomp.models.affine import Affine
from radcomp.models.plain import Chain
from radcomp.models.probes.subject import DOUBLE, OWN, WIDENED, Subject, Way
from radcomp.models.pytrees import Skeleton, packed
from radcomp.models.trained.distances import reaching, trainable
from radcomp.models.trained.modules import check_has_weights, is_module
from radcomp.problem.definition import Problem
from radcomp.problem.reductions import Direct, Reduction

if TYPE_CHECKING:
    from radcomp.models.on_data import OnData


@dataclass(frozen=True, eq=False, repr=False)
class Model(Parametric):
    """The functions ``apply(p, x)``, for all p that are shaped like ``params`` and obey the ``constraints``.

    Args:
        apply: A pure JAX function that gives (n,) outputs for n examples, or (n, c) for c targets.
        params: Any pytree: dicts, Flax linen variables, an NNX state, an Equinox module. Leaves that are not arrays
            of real numbers are passed on unchanged.
        constraints: Maps leaf paths, or globs such as "*/kernel", to constraints. A leaf may have only one;
            ``a & b`` joins two.
        rest: The constraint for every leaf that no pattern matches, usually ``Fixed()``.
        transductive: Whether rows are meant to mix, as the nodes of one graph do. Otherwise a model whose outputs for
            one row depend on other rows is refused. No guarantee accepts a transductive model.

    Example:
        ```python
        import jax.numpy as jnp

        params = {"hidden": jnp.ones((8, 4)), "head": jnp.ones(4)}
        model = rc.Model(lambda p, x: jnp.tanh(x @ p["hidden"]) @ p["head"], params, {"*": rc.Frobenius(1.0)})
        print(rc.estimate(model, rc.synthetic("spherical", 32, 8), draws=32))
        ```
    """

    apply: Callable[[Any, Any], Any]
    params: Any = None
    constraints: Mapping[str, Constraint] = field(default_factory=dict)
    rest: Constraint | None = None
    _: KW_ONLY
    transductive: bool = False
    _is_around: bool = field(default=False, compare=False)

    _kind = "model"
    _is_black_box = True
    _precisions: ClassVar[tuple[str, ...]] = (DOUBLE, WIDENED, OWN)
    _latest: ClassVar[Any] = None

    def __post_init__(self) -> None:
        parts = self.params.values() if isinstance(self.params, Mapping) else [self.params]
        if is_module(self.apply) or any(is_module(part) or hasattr(part, "requires_grad") for part in parts):
            raise InputError("Model takes a JAX function; for PyTorch, use rc.Model.from_torch(module, constraints).")
        if self.params is None or any(isinstance(part, Constraint) for part in parts):
            raise InputError("Model needs the parameters too, as in rc.Model(apply, params, {'*': rc.Frobenius(1.0)}).")
        if not callable(self.apply):
            raise InputError(f"apply is a {type(self.apply).__name__}; give a function apply(params, x).")
        given = self.constraints
        if not isinstance(given, Mapping) or not all(
            isinstance(k, str) and isinstance(c, Constraint) for k, c in given.items()
        ):
            raise InputError("constraints must map paths to constraints, as in {'*/kernel': rc.Frobenius(1.0)}.")
        if not isinstance(self.rest, Constraint | None):
            raise InputError(f"rest is {self.rest!r}; give a constraint, such as rc.Fixed().")
        if not isinstance(self.transductive, bool | np.bool_):
            raise InputError(f"transductive is {self.transductive!r}; give True or False.")
        self._set(constraints=dict(given))
        if not self._layout:
            raise InputError("params holds no array of real numbers; give the model's parameters.")

    @staticmethod
    def from_torch(
        module: Any,
        constraints: Mapping[str, Constraint],
        *,
        rest: Constraint | None = None,
        output: Callable[[Any], Any] | str | int | None = None,
        transductive: bool = False,
    ) -> "Model":
        """The class of a PyTorch module, as it is now and in eval mode, under constraints on its parameters.

        Args:
            module: Any ``nn.Module`` that gives (n,) or (n, c) outputs for n examples. A tuple of arrays as data is
                passed as its arguments, and a dict by name. Buffers stay as they are. It runs on the device where its
                parameters are, and is left as it was.
            constraints: By the names in ``named_parameters()``, or by globs such as "*.weight".
            rest: The constraint for every parameter that no pattern matches, usually ``Fixed()``.
            output: Picks the scores from what ``forward`` returns: a function, a key, an attribute or a position. By
                default they are its ``logits``, or the tensor itself.
            transductive: Whether rows are meant to mix, as for ``Model``.

        Returns:
            A ``Model`` whose witnesses fit ``load_state_dict``.

        Example:
            ```python
            import torch

            net = torch.nn.Sequential(torch.nn.Linear(8, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1))
            model = rc.Model.from_torch(net, {"*.weight": rc.Frobenius(1.0), "*.bias": rc.Fixed()})
            ```
        """
        if not is_module(module):
            raise InputError(f"module is a {type(module).__name__}; give a torch.nn.Module.")
        from radcomp.models.torch.bridge import Bridge

        check_has_weights(module)
        if not (callable(output) or isinstance(output, str | int | None)):
            raise InputError(f"output is {output!r}; give a function of what the module returns, a key or a position.")
        bridge = Bridge(module, output)
        return TorchModel(bridge, bridge.params, constraints, rest, transductive=transductive)

    @staticmethod
    def around(
        trained: Any, initial: Any, apply: Callable[[Any, Any], Any] | None = None, *, norm: Any = Frobenius
    ) -> "Model":
        """The ball that training reached: each parameter may be as far from its initial value as the trained one is.

        Running statistics, and all other buffers and state, stay at their trained values.

        Args:
            trained: A PyTorch module, or the parameters of a JAX function.
            initial: The same before training; for PyTorch, a module or a copy of its state dict. It may share only
                frozen layers with ``trained``.
            apply: The JAX function, as for ``Model``.
            norm: The kind of constraint that measures each distance, such as ``Frobenius`` or ``LInf``; or a constraint
                with its settings, such as ``L21(axis=-1)``, whose radius and centre are replaced.

        Returns:
            A ``Model`` that holds the trained weights on its boundary.

        Example:
            ```python
            ball = rc.Model.around({"w": np.ones(4)}, {"w": np.zeros(4)}, lambda p, x: x @ p["w"])  # of radius 2
            ```
        """
        if is_module(trained):
            model = Model.from_torch(trained, {"*": Fixed()})
            now, before = dict(trained.named_parameters()), initial.state_dict() if is_module(initial) else initial
            if not isinstance(before, Mapping):
                raise InputError(f"initial is a {type(initial).__name__}; give a module or its state dict.")
            bare = {unwrapped(str(name)): tensor for name, tensor in before.items()}
            before = {name: bare[unwrapped(name)] for name in now if unwrapped(name) in bare}
            centres = {name: as_array(name, before[name]) for name in model._layout if name in before}
            held: list[Any] = [{name: (tensor,) for name, tensor in each.items()} for each in (now, before)]
        elif apply is None:
            raise InputError("give apply, the function that takes these parameters; only a PyTorch module needs none.")
        else:
            model, centres = Model(apply, trained, {"*": Frobenius()}), Skeleton.of(apply, initial)[1]
            centres = {name: np.asarray(a, np.float64) for name, a in centres.items()}
            held = [trainable(trained), trainable(initial)]
        return replace(model, constraints=reaching(model._split[1], centres, norm, *held), _is_around=True)

    @cached_property
    def _split(self) -> tuple[Skeleton, Weights]:
        return Skeleton.of(self.apply, self.params)

    @cached_property
    def _patterns(self) -> dict[str, str]:
        return assigned(list(self.constraints), list(self._split[1]), has_rest=self.rest is not None)

    def _constraint(self, path: str) -> Constraint:
        return self.constraints.get(self._patterns[path]) or self.rest  # type: ignore[return-value]

    @cached_property
    def _layout(self) -> Layout:
        """The shape, ball and centre of each parameter, by its path."""
        return layout_of(self._split[1], {path: self._constraint(path) for path in self._patterns}, self._patterns)

    @cached_property
    def _fixed(self) -> Weights:
        """The values of the parameters that cannot move. They are held once, and are no part of a problem."""
        return {path: b.centre for path, b in self._layout.items() if b.centre is not None and not b.radius}

    @cached_property
    def _free(self) -> Layout:
        return {path: block for path, block in self._layout.items() if path not in self._fixed}

    @cached_property
    def _given(self) -> Weights:
        return {path: np.asarray(block.given) for path, block in self._free.items()}

    def _freeze(self, data: Any, way: Way) -> Subject:
        from radcomp.models.jax.bridge import FrozenFunction

        return FrozenFunction(self._split[0], self._given, self._fixed, data, way)

    def _check_patterns(self, idle: list[str]) -> None:
        """Refuse a pattern that frees only ``idle`` parameters. Those of ``around`` are not the user's own."""
        freed = {path: self._patterns[path] for path, block in self._free.items() if block.radius}
        is_listed = self._is_around or all(path in idle for path in freed)
        for pattern in dict.fromkeys(freed[path] for path in idle):
            paths = [path for path in freed if is_listed or freed[path] == pattern]
            if set(paths) <= set(idle) and (is_listed or pattern != REST):
                raise InputError(
                    f"{pattern!r} frees only parameters that reach no output ({a_few(paths)}), as when an adapter is "
                    "merged, disabled or inactive, or its other factor is fixed at 0. Unmerge or activate it, and free "
                    "both factors; or give those parameters rc.Fixed()."
                )

    def _on(self, x: Array) -> "OnData":
        """The model on ``x``, once it has passed its tests. The latest is kept, with all that was computed for it."""
        from radcomp.models.on_data import OnData

        found = self._latest
        if not (found and (found.x is x or (found.x.dtype == x.dtype and np.array_equal(found.x, x)))):
            found = OnData(
                self._freeze, list(map(Way, self._precisions)), self._free, x, transductive=self.transductive
            )
            self._check_patterns(found.idle)
            self._set(_latest=found)
        found.x = x
        return found

    def _check(self, x: Any) -> Array:
        """The data as one read-only array, once the model has passed its tests on it."""
        x = packed(x)
        self._on(x)
        return x

    def _confirm(self, weights: Weights, x: Array, *, is_exact: bool) -> None:
        """Repeat the tests at a witness. Its ``weights`` may have a leading axis of targets."""
        firsts = {path: weights[path].reshape(-1, *block.shape)[0] for path, block in self._free.items()}
        self._on(x).confirm(firsts, is_exact=is_exact)

    def _sign_shape(self, x: Array) -> tuple[int, ...]:
        return self._on(x).shape

    def _casts_lower(self, x: Array) -> bool:
        """Whether the model computes below float64 in places."""
        return self._on(x).probe.resolution > EPSILON

    def _idle(self, x: Array) -> list[str]:
        """The free parameters that reach no output."""
        return self._on(x).idle

    def _blind(self, x: Array) -> list[str]:
        """The free parameters whose gradient does not show how they move the outputs."""
        return self._on(x).blind

    def radius(self, x: Array) -> float:
        """The largest norm of a whole example, or NaN if the data is a dict or tuple of arrays.

        For sequences that is not the norm of a token, which ``Transformer.radius`` gives. In a formula of your own,
        write ``np.linalg.norm(x, axis=-1).max()``, which means the same for every class.
        """
        return np.nan if x.dtype.names else float(row_norms(x.reshape(len(x), -1).astype(np.float64)).max())

    def _problem(self, x: Array) -> Problem:
        return self._on(x).problem()

    def _outputs(self, weights: Weights, x: Array) -> Array:
        """The outputs on ``x``, in float64, for the free parameters in ``weights``, by path."""
        return self._on(x).outputs(weights)

    def _graph(self, x: Array) -> Graph:
        return self._on(x).graph

    def _affine(self, x: Array) -> Affine | None:
        """The model's closed form, if it is affine in its free parameters and their balls have dual norms."""
        return self._on(x).affine

    def _chain(self, x: Array) -> Chain | None:
        """The built-in network that the model is, if its graph shows one."""
        return self._on(x).chain

    def _scaled(self, x: Array) -> Scaled:
        """A chain is searched as the built-in network that it is."""
        if chain := self._chain(x):
            return chain.built_in._scaled(chain.features)._replace(lift=chain.leaves)
        return super()._scaled(x)

    def _own_norm(self, path: str, number: int, leaves: Weights) -> float:
        """The user's ``Norm`` that is ball ``number`` of this ``path``, at these ``leaves`` and in float64."""
        from radcomp.geometry.user_norms import value_at

        return value_at(self._layout[path].parts[number], leaves)

    def _reductions(self, x: Array) -> list[Reduction]:
        """All the free parameters are climbed, unless there is a closed form."""

        def exact() -> Direct | None:
            affine = self._affine(x)
            return affine.method() if affine else None

        return [Reduction(self._problem(x), is_affine=self._on(x).is_affine, exact=exact)]

    def _output_bounds(self, x: Array, *, exactly: bool = False) -> Array:
        """Bounds on how far the outputs lie from f₀'s, which are known only for a closed form or a chain."""
        if chain := self._chain(x):
            return (chain.net._output_bounds(chain.features) + np.abs(self._baseline(x)).T).T
        affine = self._affine(x)
        return affine.ranges(max(x.size, x.nbytes // 8), exactly=exactly) if affine else np.array(np.inf)

    def _member(self, x: Array) -> Weights:
        return self._on(x).member[0]

    def _baseline(self, x: Array) -> Array:
        return self._on(x).member[1]

    def _witness(self, weights: Weights, x: Array) -> Any:
        """The ``weights`` by path, as a pytree like ``params``."""
        fixed = {path: np.array(value, np.float64) for path, value in self._fixed.items()}
        return self._split[0].params(fixed | super()._witness(weights, x))

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __repr__(self) -> str:
        return f"Model({getattr(self.apply, '__name__', type(self.apply).__name__)}, {len(self._layout)} leaves)"

    def _document(self) -> Document:
        return parameters_table(repr(self), {path: (b, self._constraint(path)) for path, b in self._layout.items()})

    def __str__(self) -> str:
        return self._document().text()

    def _repr_html_(self) -> str:
        return self._document().html()


@dataclass(frozen=True, eq=False, repr=False)
class TorchModel(Model):
    """A ``Model`` whose ``apply`` is a bridge into PyTorch."""

    apply: Any

    _precisions = (DOUBLE, OWN)

    def _freeze(self, data: Any, way: Way) -> Subject:
        from radcomp.models.torch.bridge import FrozenModule

        replaced = {path: value for path, value in self._fixed.items() if value is not self._split[1][path]}
        return FrozenModule(self.apply, self._given, replaced, data, way).checked()

    def _problem(self, x: Array) -> Problem:
        """A callback has no gradient for each row."""
        problem = super()._problem(x)
        return replace(problem, network=replace(problem.network, careful=None))

    def _witness(self, weights: Weights, x: Array) -> Any:
        """A state dict."""
        return self.apply.state_dict(super()._witness(weights, x))
