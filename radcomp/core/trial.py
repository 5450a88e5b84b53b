"""Spending by need: all methods run on a few trial draws, and only those that win there run on the rest."""

from collections.abc import Callable, Iterable

import numpy as np

from radcomp.core.arrays import Array
from radcomp.core.search import Batch, Maxima, Search, best_among, joint_name

FORGONE = 3e-3
"""The share of the trial draws' total that may be given up to spare a method."""
TELLING_SIGNS = 64
"""So many signs, with the key, tell apart the problems that share a draw."""


class Trial:
    """The driver sees to it that every trial draw has been run before, or with, any other draw."""

    def __init__(self, *, keeps_first: bool = False) -> None:
        self.keeps_first = keeps_first
        self.scores: dict[tuple[int, bytes], Array] = {}

    def _chosen(self) -> list[int]:
        """The first method if it is nearly enough; otherwise those that add most, until they are."""
        scores = np.maximum([self.scores[key] for key in sorted(self.scores)], 0)
        enough = (1 - FORGONE) * scores.max(1).sum()
        chosen = [0] if self.keeps_first or scores[:, 0].sum() >= enough else []
        reached = scores[:, chosen].max(1, initial=0)
        while reached.sum() < enough:
            chosen.append(int(np.maximum(scores, reached[:, None]).sum(0).argmax()))
            reached = scores[:, chosen].max(1)
        return sorted(chosen)

    def run(
        self,
        batch: Batch,
        by_all: Callable[[Array], tuple[Maxima, Array]],
        by_some: Callable[[Array, list[int]], Maxima],
    ) -> Maxima:
        """Both take places in the batch. ``by_all`` also gives each method's score, (draws, methods)."""
        tried, others = np.flatnonzero(batch.on_trial), np.flatnonzero(~batch.on_trial)
        parts = []
        if len(tried):
            found, scores = by_all(tried)
            parts.append(found)
            for draw, row in zip(tried, scores, strict=True):
                self.scores[int(batch.keys[draw]), batch.signs[draw, :TELLING_SIGNS].tobytes()] = row
        if len(others):
            parts.append(by_some(others, self._chosen()))
        return Maxima.joined(parts).taken(np.argsort(np.concatenate([tried, others])))


def with_challengers(champion: Search, *challengers: Search, baseline: Array | float = 0.0) -> Search:
    """``champion`` on every draw, and each challenger on the draws past the trial only if it won there.

    ``baseline`` holds the outputs of f₀, whose correlation says nothing about a method.
    """
    if not challengers:
        return champion
    trial = Trial(keeps_first=True)

    def run(batch: Batch) -> Maxima:
        standing = champion.run(batch)

        def results(draws: Array, chosen: Iterable[int]) -> list[Maxima]:
            return [challengers[i - 1].run(batch.taken(draws)) if i else standing.taken(draws) for i in chosen]

        def by_all(draws: Array) -> tuple[Maxima, Array]:
            each = results(draws, range(1 + len(challengers)))
            offsets = (batch.signs[draws] * baseline).reshape(len(draws), -1).sum(1)
            return best_among(each), np.array([found.values - offsets for found in each]).T

        return trial.run(batch, by_all, lambda draws, chosen: best_among(results(draws, chosen)))

    return Search(joint_name([champion, *challengers]), run)
