"""The five tests that a user's model must pass on given data before any number is given for it.

They look at what the model does, and not for known causes: replay and rows, reach and slope, and poles.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import jax
import numpy as np

from radcomp.core.arrays import Weights
from radcomp.core.errors import InputError
from radcomp.core.forks import check_not_forked
from radcomp.geometry.feasible import Layout
from radcomp.graph import values as graph_values
from radcomp.graph.nodes import NONLINEAR, TOO_LARGE, Graph, Opaque
from radcomp.models.plain import Chain, chain_of
from radcomp.models.probes import replay
from radcomp.models.probes.poles import check_around, check_bounded
from radcomp.models.probes.slopes import Slopes
from radcomp.models.probes.subject import OWN, Members, Subject, Way, largest

MOST_ROWS, PROBED_ROWS = 256, 127
"""On more rows than the first number, the tests use the second. It is a prime, so that its multiples stand out."""
DEPTHS = (0.9, 0.5)
"""The shares of the radii at which the random members lie."""
MOST_ACTIVATIONS = 2**29
Freeze = Callable[[Any, Way], Subject]
"""Makes a subject on some data, or raises an ``InputError`` if the model cannot be run in that way."""


class Examination:
    """It raises an ``InputError`` if the model fails. ``ways`` lists the ways to run it, the best first."""

    def __init__(self, freeze: Freeze, ways: Sequence[Way], layout: Layout, data: Any, *, transductive: bool) -> None:
        check_not_forked()
        self.freeze, self.data, self.members = freeze, data, Members(layout)
        self.sets = [self.members.random(depth) for depth in DEPTHS]
        self.rows = len(jax.tree.leaves(data)[0])
        with np.errstate(all="ignore"):
            self.way, self.probe = self._on_few_rows(ways, transductive) or self._replayed(ways, data)
            if not transductive:
                replay.check_rows(self.probe, self.members, self.sets)
            self.idle: list[str] = []
            """The free parameters that reach no output."""
            self.blind: list[str] = []
            """Those that the gradient does not follow."""
            self.has_gradient = self._has_gradient()
            if self.members.moving:
                weights = check_bounded(self.probe, self.members, self.sets)
                if self.has_gradient:
                    check_around(self.probe, self.members, check_around(self.probe, self.members, weights))
                self._test_slopes()
        self.unreplayed: list[Weights] = [*self.sets, self.members.random(8)]
        """The weights at which the graph is yet to be compared with the outputs."""

    def _on_few_rows(self, ways: Sequence[Way], transductive: bool) -> tuple[Way, Subject] | None:
        """None for a model that needs all its rows."""
        if transductive or self.rows <= MOST_ROWS:
            return None
        try:
            rows = self.members.rng.choice(self.rows, PROBED_ROWS, replace=False)
            return self._replayed(ways, replay.taken(self.data, rows))
        except InputError:
            return None

    def _revealing(self, subject: Subject) -> list[Weights]:
        """The members; and where the balls are too small to show above the rounding, weights from larger ones."""
        first, second = map(subject.outputs, self.sets)
        if largest(first - second) > subject.own_resolution**0.5 * largest(first):
            return self.sets
        normal = self.members.rng.normal
        far = {path: a + 0.1 * (largest(a) or 1) * normal(size=a.shape) for path, a in self.sets[0].items()}
        try:
            subject.own([far], subject.data)
        except Exception:  # the model need not run outside its class
            return self.sets
        return [*self.sets, far]

    def _replayed(self, ways: Sequence[Way], data: Any) -> tuple[Way, Subject]:
        """The first way that gives the outputs of the user's own object."""
        failures, unlike = list[Exception](), None
        for way in ways:
            try:
                subject = self.freeze(data, way)
                sets = self._revealing(subject)
            except (TypeError, ValueError) as error:  # a trace that mixes two precisions fails only when it is run
                failures.append(error)
                continue
            if replay.replays(subject, self.members, sets, repeats=subject.repeats):
                return way, subject
            unlike = subject, self.members, sets
        raise replay.refusal(*unlike) if unlike else failures[-1]

    def _has_gradient(self) -> bool:
        try:
            self.probe.slopes(self.sets[0])(np.ones(self.probe.shape))
        except (NotImplementedError, RuntimeError, ValueError):  # as for a while loop, or an activation overwritten
            return False
        return True

    def _test_slopes(self) -> None:
        """A few flat probes prove nothing, so a parameter is idle only if no operation leads from it to an output."""
        slopes = Slopes(self.probe, self.members, self.sets, has_gradient=self.has_gradient)
        if slopes.flat:
            connected = self._on_all_rows().connected()
            self.idle = [path for path in slopes.flat if path not in connected and not slopes.moves([path])]
        self.blind = slopes.blind(self.idle)
        if self.blind and self.has_gradient and self.way.precision != OWN:
            way = self.way._replace(through=True)
            try:
                probe = self.freeze(self.probe.data, way)
                blind = Slopes(probe, self.members, self.sets).blind(self.idle)
            except Exception:  # a gradient may have been replaced because it has no rule
                return
            if not blind:
                self.way, self.probe, self.blind = way, probe, []

    def _on_all_rows(self) -> Subject:
        return self.probe if self.probe.data is self.data else self.freeze(self.data, self.way)

    @cached_property
    def subject(self) -> Subject:
        """The model on all the data, in the way that passed."""
        return self._on_all_rows()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows, *self.probe.shape[1:]

    def confirm(self, witness: Weights, *, is_exact: bool) -> None:
        """Repeat the tests where a search ended, on all the data. A search is drawn to faults that raise values."""
        sets = [self.sets[0], witness]
        with np.errstate(all="ignore"):
            if not replay.replays(self.subject, self.members, sets):
                raise replay.refusal(self.subject, self.members, sets)
            if self.has_gradient and not is_exact:
                check_around(self.subject, self.members, witness)
        self.unreplayed.append(witness)
        if vars(self).get("chain") and not self._graph_agrees(0.0):
            raise InputError(
                "the model is a plain network at random weights, and something else at the best ones that were found. "
                "Write any choice that depends on the weights with tensor operations, such as where."
            )

    @cached_property
    def graph(self) -> Graph:
        if self.way.precision == OWN:
            outputs: Any = Opaque("arithmetic whose rounding changes the outputs", self.shape, NONLINEAR)
        elif self.probe.activations(self.rows) > MOST_ACTIVATIONS:
            outputs = Opaque(TOO_LARGE, self.shape, NONLINEAR)
        else:
            outputs = self.subject.graph()
        return Graph(outputs, self.members.layout, agrees=self._graph_agrees, chain=lambda: self.chain)

    @cached_property
    def chain(self) -> Chain | None:
        found = chain_of(self.graph.outputs, self.members.layout, self.members.centres)
        return found if found and self._graph_agrees(0.0) else None

    def _graph_agrees(self, bound: float) -> bool:
        while self.unreplayed and self._is_in_graph(self.unreplayed[-1], bound):
            self.unreplayed.pop()
        return not self.unreplayed

    def _is_in_graph(self, weights: Weights, bound: float) -> bool:
        """Terms can cancel in the graph that do not in the model, so its rounding is also set beside its ``bound``."""
        with np.errstate(all="ignore"):
            outputs, eps = self.subject.outputs(weights), self.subject.resolution
            found = graph_values.values(self.graph.outputs, weights)
            if not np.isfinite(found[np.isfinite(outputs)]).all():
                return False
            excess = largest(found - outputs) - eps**replay.DIGITS * largest(outputs) - 1024 * eps * bound
            shaken = self.members.shaken(weights, 64 * eps)
            return excess <= 0 or excess <= replay.SAFETY * largest(self.subject.outputs(shaken) - outputs)
