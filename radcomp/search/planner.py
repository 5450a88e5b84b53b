"""From a class's reductions and an effort to a plan. It decides which methods run, and how much work each gets.

Effort is shared equally between more starts and more steps. The numbers were chosen on the manual's benchmarks.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from radcomp.geometry.spectral_balls import Operator
from radcomp.problem.definition import Problem
from radcomp.problem.plan import Entry, Plan
from radcomp.problem.reductions import Attention, Direct, Landscape, Neuron, Reduction
from radcomp.search.methods.attention import AttentionRace
from radcomp.search.methods.race import Race
from radcomp.search.moves.continuation import Avoid, Continue, Hop
from radcomp.search.moves.explorer import Survey, listed, moves_of
from radcomp.search.moves.refining import Dilate, MoveUnits, Polish, Sharpen
from radcomp.search.moves.sampling import Anneal, Given, Regress, Sample, SampleUnits

Check = bool | str
NEURON_RACE, ATTENTION_RACE, RACE, PORTFOLIO = "one-neuron ascent", "attention ascent", "normalised ascent", "L-BFGS"

CHECKED, CHECKED_FIRST, CHECKED_COSTLY = (0, 64, 128, 192), (0, 1, 2, 3), (0, 1)
"""The draws that are checked: for a race, where a portfolio makes a weak search likelier, and for a costly model."""
FEW_ROWS, FEW_FEATURES = 32, 8
"""The numbers of rows and of features up to which deeper networks gain on one neuron most often."""
KINKED_ROWS = 128
"""Up to this many rows, single kinks decide the maximum and steps are cheap, so a race is longer and finer."""
STAGES = ((1, 0.17), (4, 0.28), (16, 0.55))
"""For each stage of a race: one in how many starts is still running, and its share of the steps."""
STEP, NEURON_STEP, CAUTIOUS_STEP, SMOOTHING = (1.0, 0.06), (2.0, 0.1), (0.25, 0.04), (0.35, 0.02)
"""Cautious steps are for maxima that may lie inside the balls, which long steps jump over."""
FINER_PER_DOUBLING = 0.35
"""How much further the schedules run for twice the steps, so that a longer race also ends finer."""
SOFT_LOGITS, GROWTH, GROWING_SHARE = 8.0, 16, 0.7
"""Attention begins at logits where the softmax has a useful gradient. They grow by at most so much, over this share of
the steps."""
CHEAP_TOKENS = 2**19
"""On data of more numbers than this, the work that hard attention adds is cut."""
CHEAP_WORK = 2**16
"""Where a forward pass is more work than this, a portfolio is cut in proportion."""
COSTLY_SHARE = 1 / 32
"""Where a portfolio is cut to less than this share, its stages are short, and its check is a single start."""
ANNEALING_WORK, DILATION_WORK = 2**26, 2**26
"""The work that each of these may take for a draw."""
MOST_POLISHES, LEAST_POLISH = 8, 24
"""The most rounds of polishing, and up to how many steps a short one is doubled, as each learns the curvature anew."""
SAMPLING_WORK, SAMPLE_WORK = 2**20, 32
"""The work that sampling may take for a draw, and that of making one entry of a sample."""


class Size(NamedTuple):
    """What the planner must know of a ``Problem``."""

    parameters: int
    work: int
    """The arithmetic of a forward pass."""
    softness: float
    """The least share of a radius up to which nothing saturates."""
    is_kinked: bool = False
    """Whether some ball has kinks that must be rounded."""
    has_vertices: bool = False
    """Whether some ball is of the ℓ1 kind."""
    unit_entries: int = 0
    """If it is a sum of units: the parameters of the smallest."""
    is_affine: bool = False
    reads_data: bool = False
    """Whether some weight is seen to multiply the data."""
    is_blind: bool = False
    """Whether the gradient misses what some parameter does."""
    slot_work: int = 1
    """The work of one more slot in a lane, which shares any call into Python."""
    is_foreign: bool = False
    """Whether it is the user's own function, whose gradient may be nowhere finite."""

    @property
    def is_costly(self) -> bool:
        return CHEAP_WORK / self.work < COSTLY_SHARE


def _race(starts: float, steps: float, effort: float, rows: int, step: tuple[float, float] = STEP, **more: Any) -> Race:
    is_kinked = rows <= KINKED_ROWS
    longer = math.sqrt(effort) * (2.5 if is_kinked else 1)
    starts = math.ceil(starts * math.sqrt(effort) * (2 if is_kinked else 1))
    finer = 1 + FINER_PER_DOUBLING * math.log2(max(longer, 1))
    step, smoothing = ((first, float(f"{first * (last / first) ** finer:.2g}")) for first, last in (step, SMOOTHING))
    stages: Counter[int] = Counter()
    for cut, share in STAGES:
        stages[math.ceil(starts / cut)] += math.ceil(steps * longer * share) + 1
    return Race(tuple(stages), tuple(stages.values()), step, smoothing, **more)


def _stronger(race: Race) -> Race:
    """More starts, from other points, none of which is dropped early. A power of two of them fills its lanes."""
    return replace(race, starts=(2 ** race.starts[0].bit_length(),), steps=(sum(race.steps),), salt=1)


def _attention(task: Attention, effort: float, rows: int) -> Race:
    """The maxima multiply as attention hardens, so the work grows, gradually, with the logarithm of the radius."""
    doublings = min(math.log2(max(task.radius, 1)), 7) + (2 if task.targets > 1 else 0)
    hardness = min(math.log2(max(task.radius / SOFT_LOGITS, 1)), 3)
    first = min(task.radius, SOFT_LOGITS)
    radii = (first, min(task.radius, 3 * first)) if hardness > 1 else (first,)
    step = (1 - 0.4 * min(hardness, 1), 0.06 - 0.03 * min(hardness, 1))
    share = min(CHEAP_TOKENS / task.x.size, 1)
    starts, steps = 8 + 4 * doublings + 8 * max(hardness - 1, 0), 20 + 2 * doublings + 6 * hardness
    last = first * min(task.radius / (first or 1), GROWTH) ** (1 / GROWING_SHARE)
    hops, starts = int(max(hardness - 1, 0) * share), min(starts, max(starts * math.sqrt(share), 24))
    race = _race(starts, steps, effort, rows, step)
    return AttentionRace(**asdict(race), first_radii=radii, last_radius=last, hops=hops)


def _ascent(reduction: Reduction, effort: float, rows: int) -> Race:
    """The more neurons a start has, the fewer starts there are."""
    assert isinstance(reduction.task, Problem)
    widths, balls = reduction.widths or (1,), [b.ball for _, b in reduction.task.feasible.blocks if not b.linear]
    if reduction.landscape == Landscape.GENERAL:
        return _race(12, 100, effort, rows, CAUTIOUS_STEP)
    if reduction.landscape == Landscape.FEW_NEURONS:
        starts, steps = (24, 50) if widths == (1,) or rows <= FEW_ROWS else (4, 27)
    elif rows > KINKED_ROWS and all(type(ball) is Operator for ball in balls):  # the maxima are much alike
        return _race(2, 140, effort, rows, retraction=True)
    else:
        starts, steps = 32 if widths == (1,) else 12 if widths[-1] == 1 else 6, 120
    return _race(starts, steps, effort, rows)


def _portfolio(size: Size, effort: float, *, is_check: bool) -> dict[str, Any]:
    """The moves for what a problem shows. The more it saturates, the longer it is followed.

    A check has moves that the search lacks: another fit, and basin hopping.
    """
    share, root = min(CHEAP_WORK / size.work, 1), math.sqrt(effort)
    rounds, is_costly = min(root, 1), size.is_costly  # more effort lengthens each round, and adds none
    stages = min(2 + round(math.log(1 / size.softness)), 3 if is_costly else 5)
    starts = math.ceil(max(12 * share, 1 if is_check and is_costly else 3) * root)
    steps = math.ceil((32 if is_costly else 40 + 12 * (stages - 2)) * root) + 1
    affordable = effort * (1 + is_check) * SAMPLING_WORK / (size.work + SAMPLE_WORK * size.parameters)
    samples = int(min(affordable, 2048 * effort * (1 + is_check)))
    of_units = size.unit_entries and int(min(256 * affordable, 12288 * effort) * min(4 / size.unit_entries, 1) ** 3)
    usual, half = ("growing radii", "inside the ball", "growing fit", "sharp fit"), max(starts // 2, 1)
    proposals = ANNEALING_WORK / (size.slot_work + size.parameters)  # cheap ones buy more chains, and not longer ones
    chains = max(32 * math.sqrt(share), min(proposals / 1250, 512))
    annealing = min(max(proposals / chains, min(2500, proposals / 32)), 8000)
    if not size.is_blind:  # no jump was seen, so a few short chains will do
        chains, annealing = min(chains, 4), min(annealing, 4000)
    dilations = min(30 * size.parameters * root, DILATION_WORK * effort / (size.parameters**2 + size.work))
    dilates = dilations > 2 * size.parameters
    may_be_blind = size.is_blind or (size.is_foreign and not size.is_affine)
    restarts = round((3 if stages < 4 else 2) * share * rounds)
    hops, unit_rounds = round(2 * share * rounds), round(12 * math.sqrt(share) * rounds)
    if size.is_affine:  # every local maximum is the supremum
        starts, restarts, half, samples, of_units, hops, unit_rounds = 2, 0, 0, 0, 0, 0, 0
    moves = {
        Survey(max(round(512 * min(effort, 1) * min(share / COSTLY_SHARE, 1) ** 2), 2)): True,
        Given(): not is_check,
        Sample(samples, half, steps): samples >= 16,
        SampleUnits(of_units, starts, steps): of_units >= 16,
        Regress(12, starts, steps): size.is_blind and size.reads_data,
        Anneal(math.ceil(chains * root), math.ceil(annealing * root), not size.is_blind): may_be_blind,
        Continue(
            starts,
            stages,
            steps,
            ("smooth fit", *usual[:3]) if is_check else usual,
            restarts=restarts,
            uses_given=not is_check,
        ): True,
        Avoid(half, stages, steps): size.has_vertices and half and not is_costly,
        Hop(starts, stages, steps, hops): is_check and hops,
        MoveUnits(starts, steps, unit_rounds): size.unit_entries and unit_rounds,
        Sharpen(5 * steps, 1 if dilates else MOST_POLISHES, 3e-3): size.is_kinked,
        Dilate(int(dilations)): size.is_kinked and dilates,
        Polish(max(steps, min(2 * steps, LEAST_POLISH)), math.ceil(MOST_POLISHES * rounds / (1 + is_costly))): True,
    }
    return listed([move for move, is_wanted in moves.items() if is_wanted], int(is_check))


def _smoothed(race: Race, effort: float) -> dict[str, Any]:
    """The independent check of a race: L-BFGS on a smoothed ReLU. Many parameters need length more than starts."""
    is_slow, root = sum(race.steps) >= 100 * math.sqrt(effort), math.sqrt(effort)
    starts, stages, steps = (4, 3, 56) if is_slow else (16, 2, 16)
    return listed([Continue(math.ceil(starts * root), stages, math.ceil(steps * root))], salt=1)


def _holds(outer: Reduction, inner: Reduction) -> bool:
    """Whether the layers of one include those of the other."""
    return len(outer.widths) >= len(inner.widths) and all(map(int.__ge__, outer.widths, inner.widths))


def plan(
    reductions: Sequence[Reduction],
    shape: tuple[int, ...],
    size_of: Callable[[int], Size],
    effort: float = 1.0,
    check: Check = True,
) -> Plan:
    """The plan for a class with these ``reductions``, on data of this ``shape``.

    Args:
        reductions: Those that have an exact method on this data are ``Direct`` already.
        shape: That of the data.
        size_of: Measures the problem of a reduction, given its place in the list.
        effort: A multiple of the default work.
        check: As for ``estimate``.
    """
    rows = shape[0]
    more_layers = 2 if rows <= FEW_ROWS else int(shape[-1] <= FEW_FEATURES)
    layers = more_layers and more_layers + math.ceil(effort)

    def entry(i: int, method: str, settings: Race | dict[str, Any] | None = None) -> Entry:
        own = reductions[i]
        return Entry(
            i,
            method,
            asdict(settings) if isinstance(settings, Race) else settings or {},
            own.widths,
            own.class_widths,
            own.is_whole,
        )

    def method(i: int) -> tuple[str, Race | dict[str, Any] | None]:
        task = reductions[i].task
        if isinstance(task, Direct):
            return task.name, None
        if isinstance(task, Neuron):
            return NEURON_RACE, _race(
                min(max(task.x.shape[1] // 4 * 4, 8), 16),
                17 + 40 * min(task.x.shape[1] / rows, 0.4),
                effort,
                rows,
                NEURON_STEP,
            )
        if isinstance(task, Attention):
            return ATTENTION_RACE, _attention(task, effort, rows)
        if reductions[i].landscape == Landscape.GENERAL:
            return PORTFOLIO, _portfolio(size_of(i), effort, is_check=False)
        return RACE, _ascent(reductions[i], effort, rows)

    def is_wanted(each: Reduction) -> bool:
        return not each.is_optional or (each.landscape == Landscape.FEW_NEURONS and 1 < len(each.widths) <= layers)

    chosen = {i: method(i) for i, each in enumerate(reductions) if is_wanted(each)}
    search = tuple(entry(i, *how) for i, how in chosen.items())
    races = {i: (name, how) for i, (name, how) in chosen.items() if isinstance(how, Race)}
    general = [i for i, (name, _) in chosen.items() if name == PORTFOLIO]
    if not check or (not races and not general and any(each.is_whole for each in search)):
        return Plan(search)

    is_reduced = all(reductions[i].landscape == Landscape.FEW_NEURONS or name != RACE for i, (name, _) in races.items())
    is_deep = any(len(each.class_widths) > 1 for each in reductions)
    is_independent = check == "independent" or not is_reduced or (is_deep and more_layers and not general)
    checks = [entry(i, PORTFOLIO, _portfolio(size_of(i), effort, is_check=True)) for i in general]
    if not is_independent:
        checks += [entry(i, name, _stronger(race)) for i, (name, race) in races.items()]
    else:
        checks += [entry(i, RACE, _ascent(reductions[i], effort, rows)) for i in general if check == "independent"]
        others = {i: each for i, each in enumerate(reductions) if isinstance(each.task, Problem) and i not in general}
        for i, each in others.items():
            if any(_holds(other, each) and not _holds(each, other) for other in others.values()):
                continue
            is_general = each.landscape == Landscape.GENERAL
            how = (
                _portfolio(size_of(i), effort, is_check=True)
                if is_general
                else _smoothed(_ascent(each, effort, rows), effort)
            )
            checks.append(entry(i, PORTFOLIO, how))
    is_costly = any(size_of(i).is_costly for i in general)
    checked = CHECKED_COSTLY[: math.ceil(2 * effort)] if is_costly else CHECKED_FIRST if general else CHECKED
    return Plan(search, tuple(checks), checked if checks else ())


def evaluations(entries: Sequence[Entry]) -> float:
    """About how many forward and backward passes these entries take for one draw, to say how far a run has come."""

    def count(own: Any) -> float:
        if "starts" in own:
            return sum(map(math.prod, zip(own["starts"], own["steps"], strict=True))) * (1 + own.get("hops", 0) / 2)
        return sum(move.evaluations for move in moves_of(own))

    return sum(count(entry.settings) for entry in entries if entry.settings)
