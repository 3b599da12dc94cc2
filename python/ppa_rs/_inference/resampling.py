"""Null distributions from permutations, shifts and sign flips."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, takewhile

import numpy as np

from .._base import core
from .._base.options import Pca, as_solver
from .._data.arrays import Data, Floats, read_only
from .._data.labels import as_labels
from .._data.rows import Rows
from .._model.pairs import Pairs
from . import progress, surrogates
from .levels import separated
from .results import Significance
from .serial import Scores, are_serial, groups_are_serial
from .shuffles import Scheme, Units, arrange, in_series

Draws = tuple[int, int]  # The number of resamples, and the seed.

STOP_ABOVE = 0.25
"""A p-value above this needs no further check."""
SLOW_SHARE = 0.05
"""Removed directions that hold this share of some cosine tie the cosines together."""
LONGEST_MODELLED = 2048
"""The most rows for which a wide series' own autocovariance is decomposed."""


def resampled_test(
    pairs: Pairs, study: Rows, pca: Pca, groups: Data, within: Data, method: str, draws: Draws
) -> Significance:
    usable = core.usable_rows(study)
    scheme = arrange(groups, within, study.length, usable)
    solver = as_solver(None, None, pairs.shrinkage, pca)
    scores = Scores(*core.scores(study, solver))
    if groups is None:
        series = scheme
        serial = method == "auto" and are_serial(_in_order(scores, scheme), scheme)
    else:
        units = as_labels(groups, "groups", study.length, usable)
        strata = None if within is None else as_labels(within, "within", study.length, usable)
        series = in_series(units, strata)
        serial = method == "auto" and groups_are_serial(scores, series, units)
    method = "shift" if serial or method == "shift" else "permutation"

    with progress.shown("significance") as counter:
        test = CombinedTest(pairs, draws, counter)
        # Shifts cut through groups, and so miss what a group's rows share; both tests are needed.
        if method == "permutation" or groups is not None:
            _add_test(test, scores, scheme, "permutation")
        if method == "shift":
            if len(usable) <= min(2 * sum(study.view_widths), LONGEST_MODELLED):
                sides = [
                    np.asarray(t[usable[series.order]], np.float64) for (t,) in study.tables[:2]
                ]
                _add_component_flips(test, _in_order(scores, series), series.lengths, sides)
            _add_test(test, scores, series, "shift")
    return test.result(method, labelled=groups is not None or within is not None)


def _in_order(scores: Scores, scheme: Scheme) -> Scores:
    in_place = (scheme.order[1:] > scheme.order[:-1]).all()
    return scores if in_place else scores.taking(scheme.order)


def _add_test(test: CombinedTest, scores: Scores, scheme: Scheme, method: str) -> None:
    """Adds the test that moves the scheme's units."""
    scores = _in_order(scores, scheme)
    if scheme.flips:
        scores = _with_mean_removed(scores)
    clustered = scheme.groups is not None or scheme.strata is not None
    movable, classes = separated(scores, scheme) if clustered else (scores, scheme.classes)
    if method == "shift":
        _add_cosine_flips(test, movable, [units for units, _, _ in classes])
    test.add(movable, classes, method)
    if clustered:  # Earlier pairs leak between the levels just as confounds do.
        for pair in islice(test.candidates(), 1, None):
            test.add(*separated(scores.from_pair(pair), scheme), method, only=pair)


class CombinedTest:
    """Each pair's largest p-value over several tests, which is valid if any of them is."""

    def __init__(self, pairs: Pairs, draws: Draws, counter: core.Progress) -> None:
        self.pairs, self.draws, self.counter = pairs, draws, counter
        self.p_values = np.zeros(len(pairs))
        self.null: dict[int, Floats] = {}
        self.resamples = 0

    def add(
        self, scores: Scores, classes: list[Units], method: str = "signs", only: int | None = None
    ) -> None:
        """Adds a test of every pair, or, given the scores from there on, of pair `only`."""
        shrunk = any(self.pairs.shrinkage)
        needed = 1 + len(list(self.candidates())) if only is None else 1
        shuffles = (classes, method)
        found, null = core.step_down(scores, shrunk, shuffles, self.draws, needed, self.counter)
        self.resamples = len(null) if only is None else self.resamples
        for step, pair in enumerate(range(len(self.pairs)) if only is None else [only]):
            p_value = found[step] if step < len(found) else 1.0
            if step >= null.shape[1]:
                self.null.pop(pair, None)
            elif p_value > self.p_values[pair]:
                self.null[pair] = null[:, step]
            self.p_values[pair] = max(self.p_values[pair], p_value)

    def candidates(self) -> Iterator[int]:
        """The leading pairs that could still be found, as further tests are added."""
        pairs = range(len(self.pairs))
        return takewhile(lambda pair: self.p_values[: pair + 1].max() <= STOP_ABOVE, pairs)

    def result(self, method: str, *, labelled: bool) -> Significance:
        p_values = read_only(np.maximum.accumulate(self.p_values))
        tested = takewhile(self.null.__contains__, range(len(p_values)))
        null = tuple(self.null[pair] for pair in tested)
        return Significance(p_values, method, self.pairs, self.resamples, null, labelled=labelled)


def _with_mean_removed(scores: Scores) -> Scores:
    """Centring removed a direction too, which matters once signs change."""
    constant = np.full((len(scores.x), 1), len(scores.x) ** -0.5)
    return scores._replace(removed=np.hstack([constant, scores.removed]))


def _add_cosine_flips(test: CombinedTest, scores: Scores, lengths: list[int]) -> None:
    """Tests again by flipping the signs of cosines, which unlike a shift makes no jump."""
    together = surrogates.cosine_coefficients(np.hstack(scores), lengths)
    cosines = Scores(*np.hsplit(together, np.cumsum([scores.x.shape[1], scores.y.shape[1]])))
    classes = [part for length in lengths for part in ((1, 1, False), (length - 1, 1, True))]
    test.add(cosines, classes)

    rough = surrogates.roughness(lengths)
    moving = rough > 0
    for pair in test.candidates():
        x, y, removed = cosines.from_pair(pair)
        gone = surrogates.orthonormal(removed[moving])
        if np.sum(gone**2, axis=1).max() < SLOW_SHARE:
            continue
        both = np.hstack([x, y])
        power = np.sum(both**2, axis=1)
        estimate = np.clip(1 - rough @ power / (2 * power.sum()), 0, 1)
        for rho in (1.0, estimate):
            rotated = surrogates.decorrelated(both[moving], gone, rough[moving], rho)
            rotated = np.vstack([both[~moving], rotated])
            fixed = len(lengths) + gone.shape[1]
            _add_sign_flips(test, np.hsplit(rotated, [x.shape[1]]), fixed, pair)


def _add_component_flips(
    test: CombinedTest, scores: Scores, lengths: list[int], sides: list[Floats]
) -> None:
    """The same in the series' own principal components."""
    means = np.repeat(np.diag(np.power(lengths, -0.5)), lengths, axis=0)
    for pair in test.candidates():
        x, y, removed = scores.from_pair(pair)
        fixed = surrogates.orthonormal(np.hstack([means, removed]))
        basis = surrogates.stationary_basis(sides, fixed, lengths)
        _add_sign_flips(test, [basis.T @ x, basis.T @ y], fixed.shape[1], pair)


def _add_sign_flips(test: CombinedTest, sides: list[Floats], fixed: int, only: int) -> None:
    """Adds the test that flips the sign of every row but the first `fixed`."""
    rows = len(sides[0])
    classes = [(fixed, 1, False), (rows - fixed, 1, True)]
    test.add(Scores(sides[0], sides[1], np.zeros((rows, 0))), classes, only=only)
