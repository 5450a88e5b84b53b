"""An upper bound for the user's own model, from its graph. The manual's proofs derive it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from radcomp.bounds.rules import Bound, Bounds, applicable, rule
from radcomp.bounds.sample import Sample
from radcomp.bounds.spectrum import ROUNDED_UP
from radcomp.bounds.steps import key_of
from radcomp.bounds.walk import Position, Walk
from radcomp.classes.base import FunctionClass
from radcomp.core.arrays import Array
from radcomp.graph.nodes import TOO_LARGE, Graph, NoRuleError

MOST_SIMULATED = 4
"""Up to so many tables of data, as in a dense network, their tails are simulated for an upper confidence limit."""


def _share(v: Position, sample: Sample, rows: int) -> float:
    """The lesser of two bounds on what a position adds for each example: by its tables, and by its size."""
    c, noise = len(v.columns), math.sqrt(2 / math.pi) if sample.gaussian else 1
    by_tables = min(c * v.tables.whole[0], math.sqrt(c) * v.tables.split[0]) / (rows * sample.copies)
    return np.fmin(by_tables, np.mean(np.fmin(math.sqrt(c) * v.extent.length, noise * c * v.extent.peak)))


class Walked(NamedTuple):
    bounds: Array | str
    """One for each table of outputs, or the reason why there is none."""
    tables_of_data: int = 0
    stepwise: bool = False
    had_choice: bool = False


def _walked(graph: Graph, sample: Sample, outputs: Sequence[Array], *, stepwise: bool) -> Walked:
    walk = Walk(graph, sample, len(outputs[0]), stepwise=stepwise)

    def bound(entries: Array) -> float:
        total = sum(_share(v, sample, len(entries)) for v in walk.finished(graph.outputs, entries))
        return math.inf if math.isnan(total) else ROUNDED_UP * total / entries.shape[1]

    try:
        with np.errstate(over="ignore", invalid="ignore"):
            return Walked(np.array(list(map(bound, outputs))), walk.tables_of_data, stepwise, walk.had_choice)
    except NoRuleError as error:
        return Walked(str(error))
    except MemoryError:
        return Walked(TOO_LARGE)


def _least(graph: Graph, sample: Sample, outputs: Sequence[Array]) -> Walked:
    whole = _walked(graph, sample, outputs, stepwise=False)
    other = _walked(graph, sample, outputs, stepwise=True) if whole.had_choice else whole
    return whole if isinstance(other.bounds, str) or np.sum(whole.bounds) <= other.bounds.sum() else other


def _bounds(
    model: FunctionClass, sample: Sample, rows: Array | slice = slice(None), *, each_alone: bool = False
) -> Array | str:
    """The bound for all outputs together, or for each alone; or else why there is none, if there is a graph."""
    if sample.x is None or (graph := model._graph(sample.x)) is None:
        return ""
    entries = np.arange(graph.outputs.size).reshape(graph.outputs.shape[0], -1)[rows]
    outputs = list(entries.T[..., None]) if each_alone else [entries]
    key = (*key_of(graph.outputs, entries), sample.copies, sample.gaussian, each_alone)
    if key not in graph.known:
        graph.known[key] = _least(graph, replace(sample, simulation=None), outputs)
    found: Walked = graph.known[key]
    if not isinstance(found.bounds, str) and not graph.agrees(float(found.bounds.min())):
        return "an operation that its graph does not reproduce"
    if sample.simulation and 0 < found.tables_of_data <= MOST_SIMULATED:
        found = _walked(graph, sample, outputs, stepwise=found.stepwise)
    return found.bounds


def _as_network(model: FunctionClass, sample: Sample, rows: Array | slice, each_alone: bool) -> Bounds:
    """The proved bounds of the built-in network that the model is, if it is one."""
    if sample.x is None or (graph := model._graph(sample.x)) is None or (chain := graph.chain()) is None:
        return Bounds()
    net, features = chain.net if each_alone else chain.built_in, chain.features[rows]
    found = applicable(net, replace(sample, radius=net.radius(features), x=features))
    return Bounds(bound for bound in found if bound.proved)


def _both(
    model: FunctionClass, sample: Sample, rows: Array | slice = slice(None), *, each_alone: bool = False
) -> tuple[Array | str, Bounds]:
    """The bounds from the graph and as a network. Only the lesser is simulated, so that δ is not split between them."""
    proved, before = replace(sample, simulation=None), sample.simulation and sample.simulation.left
    own, theirs = _bounds(model, proved, rows, each_alone=each_alone), _as_network(model, proved, rows, each_alone)
    if sample.simulation and (isinstance(own, str) or theirs.least_proved.value < own.min() / ROUNDED_UP**2):
        theirs = _as_network(model, sample, rows, each_alone)
    if sample.simulation and sample.simulation.left == before:
        own = _bounds(model, sample, rows, each_alone=each_alone)
    return own, theirs


def each_output(model: FunctionClass, sample: Sample, rows: Array | slice = slice(None)) -> Array:
    """A bound on the complexity of each output of a model on these ``rows``; infinity if none is known."""
    own, theirs = _both(model, sample, rows, each_alone=True)
    return np.minimum([math.inf] if isinstance(own, str) else own, theirs.least_proved.value)


def obstacle(model: FunctionClass, x: Array) -> str:
    """What a free parameter reaches that has no rule. It is empty if there is a bound, or no graph to look at."""
    found = _bounds(model, Sample(math.nan, x))
    return found if isinstance(found, str) else ""


@rule(FunctionClass, gaussian=True)
def from_the_graph(model: FunctionClass, sample: Sample) -> Iterator[Bound]:
    found, as_network = _both(model, sample)
    yield from as_network
    if not isinstance(found, str):
        formula = "min(N[0], F[0]/√c)/n by the rules for each layer, or the outputs' size"
        yield Bound("radcomp/graph", found[0], True, formula)
