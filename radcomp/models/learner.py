"""Any estimator with ``fit`` and ``predict``, refitted to each draw's signs. Its libraries are imported on use."""

import copy
import pickle
import random
import re
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from radcomp.classes.base import FunctionClass, innermost, with_innermost
from radcomp.core.arrays import Array, is_sparse, same_data
from radcomp.core.errors import InputError
from radcomp.data.convert import dense
from radcomp.models.by_outputs import ByOutputs
from radcomp.problem.maxima import Batch, Maxima
from radcomp.problem.reductions import Reduction, direct

FLIPS = 3
"""Where an estimator refuses signs that are all equal, it is fitted to so many copies with one sign turned."""
_ONE_AT_A_TIME = threading.RLock()
Columns = tuple[tuple[str, str], ...]
"""The name and the type of each column of a data frame."""


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """One fit at a time in a process, since all share the random states of liblinear, libsvm, NumPy and Python."""
    from joblib import parallel_config

    with _ONE_AT_A_TIME, parallel_config("sequential"):
        of_numpy, of_python = np.random.get_state(), random.getstate()
        np.random.seed(seed)
        random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(of_numpy)
            random.setstate(of_python)


def _own_copy(x: Any, columns: Columns | None) -> Any:
    """An estimator may write to its data. It gets sparse data as SciPy's own CSR type."""
    if columns:
        import pandas as pd

        return pd.DataFrame(x, columns=[name for name, _ in columns], copy=True).astype(dict(columns))
    if not is_sparse(x):
        return np.array(x)
    from scipy.sparse import csr_array

    return csr_array(x, copy=True)


@dataclass(frozen=True, eq=False, repr=False)
class Learner(ByOutputs):
    """The class that a learning algorithm picks from, probed by fitting it to the signs.

    Each value is the correlation of one fitted model, so the result is a lower limit. The witness is its ``outputs``.

    Args:
        estimator: Anything with ``fit(x, y)`` and ``predict(x)``. It is cloned for each draw and fitted to labels ±1.
            A classifier that refuses those gets 0 and 1, and its predictions are mapped back.
            Each ``random_state`` that is None gets a number from the draw, as do the global generators of NumPy and
            Python during the fit, so that runs repeat.
        n_jobs: How many fits run at once under joblib, each in a process of its own.

    Example:
        ```python
        from sklearn.tree import DecisionTreeClassifier

        print(rc.estimate(rc.Learner(DecisionTreeClassifier(max_depth=3)), rc.digits()[0][:200], draws=32))
        ```
    """

    estimator: Any
    n_jobs: int = -1
    _columns: Columns | None = field(default=None, compare=False, kw_only=True)

    _kind = "learner"
    _takes_sparse = True

    def __post_init__(self) -> None:
        if isinstance(self.estimator, type):
            raise InputError(f"estimator is the type itself; give {self.estimator.__name__}().")
        if not all(callable(getattr(self.estimator, name, None)) for name in ("fit", "predict")):
            raise InputError(f"estimator is a {type(self.estimator).__name__}; give one with fit and predict.")
        try:
            import joblib  # noqa: F401
        except ImportError:
            raise InputError("Learner needs joblib; install radcomp[scikit-learn].") from None
        self._set(estimator=self._fresh(None))

    def _check(self, x: Any) -> Array:
        """Sparse data is made dense only for an estimator that fails on it."""
        x = super()._check(x)
        if is_sparse(x):
            try:
                self._baseline(x)
            except InputError:
                return dense(x)
        return x

    def _fresh(self, seed: int | None) -> Any:
        if not hasattr(self.estimator, "get_params"):
            return copy.deepcopy(self.estimator)
        from sklearn.base import clone

        estimator = clone(self.estimator)
        unset = [
            name for name, value in estimator.get_params().items() if name.endswith("random_state") and value is None
        ]
        return estimator.set_params(**dict.fromkeys(unset, seed)) if unset else estimator

    def _fitted(self, x: Array, labels: Array, seed: int, low: int) -> Array:
        """``low`` is the label that stands for −1."""
        estimator = self._fresh(seed)
        try:
            with _seeded(seed):
                estimator.fit(_own_copy(x, self._columns), np.maximum(labels, low))
                outputs = np.asarray(estimator.predict(_own_copy(x, self._columns)), np.float64).ravel()
        except Exception as error:
            raise InputError(
                f"{self!r} fails on labels {low} and 1; mend its settings. {type(error).__name__}: {error}"
            ) from error
        if outputs.shape != labels.shape or not np.isfinite(outputs).all():
            raise InputError(f"{self!r} does not predict {len(x)} finite numbers; make it give one for each row.")
        if not low and not np.isin(outputs, (0, 1)).all():
            raise InputError(f"{self!r} takes labels 0 and 1, but predicts other numbers; give a classifier.")
        return outputs if low else 2 * outputs - 1

    def _answer(self, x: Array, signs: Array, seed: int, low: int) -> Array:
        """The outputs of a model that the estimator really gave, and so of a member of its class."""
        labels = np.where(signs < 0, -1, 1)
        try:
            return self._fitted(x, labels, seed, low)
        except InputError:
            if np.ptp(labels) or len(x) == 1:
                raise
        rows = np.random.default_rng(seed).permutation(len(x))[:FLIPS]
        nearly = [self._fitted(x, np.where(np.arange(len(x)) == row, -labels, labels), seed, low) for row in rows]
        return max(nearly, key=lambda outputs: outputs @ signs)

    @cached_property
    def _members(self) -> dict[tuple[int, ...], tuple[Array, Array, int]]:
        return {}

    def _first_fit(self, x: Array) -> tuple[Array, int]:
        """The outputs of f₀, and the lower label with which the estimator gave them."""
        if x.shape in self._members and same_data(self._members[x.shape][0], x):
            return self._members[x.shape][1:]
        failures = []
        for low in (-1, 0):
            try:
                self._members[x.shape] = x, self._answer(x, 1 - 2 * (np.arange(len(x)) % 2), 0, low), low
                return self._members[x.shape][1:]
            except InputError as error:
                failures.append(error)
        first, second = failures
        is_alike = str(first.__cause__) == str(second.__cause__)
        raise first if is_alike else InputError(f"{first}\n{second}") from first.__cause__

    def _baseline(self, x: Array) -> Array:
        """The outputs of f₀, the model that is fitted to alternating labels."""
        return self._first_fit(x)[0]

    def _reductions(self, x: Array) -> list[Reduction]:
        from joblib import Parallel, delayed

        def run(batch: Batch) -> Maxima:
            low, draws = self._first_fit(x)[1], zip(batch.signs, batch.keys, strict=True)
            fits = (delayed(self._answer)(x, signs, int(key), low) for signs, key in draws)
            try:
                outputs = np.array(Parallel(self.n_jobs)(fits))
            except (pickle.PicklingError, BrokenExecutor) as error:
                raise InputError(f"{self!r} cannot be fitted in another process; give n_jobs=1. {error}") from error
            return Maxima.certified({"outputs": outputs}, (outputs * batch.signs).sum(1), np.full(len(outputs), np.inf))

        return direct("a fit to each draw", run)

    def __repr__(self) -> str:
        is_described = hasattr(self.estimator, "get_params")
        text = " ".join(repr(self.estimator).split()) if is_described else type(self.estimator).__name__
        return f"Learner({re.sub(' at 0x[0-9a-fA-F]+', '', text)})"  # an address differs from run to run


def with_columns(function_class: FunctionClass, x: Any) -> FunctionClass:
    """The class for the caller's own ``x``. A learner that fails on a data frame's bare numbers gets its columns."""
    learner = innermost(function_class)
    if not (isinstance(learner, Learner) and hasattr(x, "iloc")):
        return function_class
    rows = learner._check(x)
    if not learner._columns:
        with suppress(InputError):
            learner._baseline(rows)
            return function_class
    columns = tuple((str(name), str(dtype)) for name, dtype in x.dtypes.items())
    return with_innermost(function_class, replace(learner, _columns=columns))
