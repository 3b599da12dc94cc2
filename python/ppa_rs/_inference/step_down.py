"""Tests of whether there is anything from each pair on."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from .. import _ppa_core as core
from .._fit import fit
from .._input import Data, Floats
from .._options import Missing, Pca, Seed, ShrinkageOrAuto, as_count, as_seed, solver_options
from .._pairs import Pairs
from . import progress, surrogates
from .results import Significance, read_only
from .shuffles import Class, Layout, arrange
from .study import Study

Method = Literal["auto", "wilks", "permutation", "shift"]

DEPENDENT = 2.2
"""Standard deviations of evidence, on each side, from which "auto" shifts. Shifting independent
rows is still valid, and shuffling dependent ones is not, so the bar is low."""
LONGEST_MODELLED = 2048
"""The most rows for which a wide series' own autocovariance is decomposed."""


class Scores(NamedTuple):
    """Whitened sides, and orthonormal columns for what was removed from both."""

    x: Floats
    y: Floats
    removed: Floats


def significance(
    x: Data,
    y: Data,
    *,
    method: Method = "auto",
    resamples: int = 1000,
    seed: Seed = None,
    within: Data | None = None,
    shrinkage: ShrinkageOrAuto = None,
    pca: Pca = None,
    confounds: Data | None = None,
    groups: Data | None = None,
    missing: Missing = None,
) -> Significance:
    """Test, for each pair, whether x and y share anything from that pair on.

    Parameters
    ----------
    x : array of shape (n, p)
    y : array of shape (n, q)
    method : {"auto", "permutation", "shift", "wilks"}
        "permutation" shuffles independent rows or groups. "shift" slides one time series along the
        other. "auto" shifts when both sides' rows depend on their neighbours, and otherwise
        permutes. "wilks" is Rao's F approximation, for independent Gaussian rows and no shrinkage.
    resamples : int
        The smallest possible p-value is ``1 / (resamples + 1)``. A series has only n − 1 shifts.
    seed : int or numpy.random.Generator, optional
        A seed gives the same result on any number of threads.
    within : array of shape (n,), optional
        A label per row, such as its site. Rows move only among those with the same label, so what
        differs between labels is no evidence.
    groups : array of shape (n,), optional
        A label per row, such as its subject. Groups are taken as independent, and move whole.
    shrinkage, pca, confounds, missing
        As in `fit`.

    Returns
    -------
    Significance

    Examples
    --------
    >>> import numpy as np, ppa_rs as ppa
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 200, 3))
    >>> test = ppa.significance(x, x * [1, 0, 0] + noise, seed=0)
    >>> test.method, test.count()
    ('permutation', 1)
    """
    if not isinstance(method, str) or method not in ("auto", "wilks", "permutation", "shift"):
        raise ValueError(f'method is {method!r}; give "auto", "permutation", "shift" or "wilks"')
    draws = (as_count(resamples, "resamples"), as_seed(seed))
    pairs = fit(
        x, y, shrinkage=shrinkage, pca=pca, confounds=confounds, groups=groups, missing=missing
    )
    if method == "wilks":
        if any(pairs.shrinkage) or isinstance(shrinkage, str):
            raise ValueError('Wilks\'s test does not hold with shrinkage; use method="auto"')
        if groups is not None or within is not None:
            raise ValueError(
                "Wilks's test takes all rows as independent, so it cannot honour groups or within; "
                'use method="auto"'
            )
        return _wilks(pairs)

    study = Study.of(x, y, confounds, missing, groups=groups, within=within)
    usable = core.usable_rows(study)
    layout = arrange(groups, within, study.rows, usable)
    solver = solver_options(None, None, pairs.shrinkage, pca)
    scores = Scores(*core.scores(study, solver))
    if groups is not None or within is not None:
        scores = Scores(*(table[layout.order] for table in scores))
    movement: str = method
    if method == "auto":
        movement = "shift" if groups is None and _are_serial(scores, layout) else "permutation"

    trials = [(_with_mean_removed(scores) if layout.flips else scores, layout.classes, movement)]
    if movement == "shift" and groups is None:
        sides = [table[usable[layout.order]] for table in study.tables[:2]]
        trials += [(*guard, "signs") for guard in _seamless(scores, layout, sides)]
    with progress.shown("significance") as counter:
        outcomes = [
            core.step_down(tables, any(pairs.shrinkage), (classes, moves), draws, counter)
            for tables, classes, moves in trials
        ]
    return _most_cautious(outcomes, pairs, movement)


def _wilks(pairs: Pairs) -> Significance:
    freedom = (pairs.n_samples or 0) - 1 - pairs.confound_rank
    table = core.wilks(pairs.information.tolist(), pairs.rank, freedom)
    return Significance(
        table[:, 4], "wilks", pairs, f_values=table[:, 1], degrees_of_freedom=table[:, 2:4]
    )


def _orthonormal(columns: Floats) -> Floats:
    """A basis of the span of columns that are at most of unit length."""
    basis, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(basis[:, lengths > 1e-8], dtype=np.float64)


def _are_serial(scores: Scores, layout: Layout) -> bool:
    """Whether, on both sides, rows that could trade places depend on their neighbours."""
    *sides, removed = scores
    if len(layout.classes) > 1:
        removed = _orthonormal(layout.centred(removed))
        sides = [layout.centred(side) - removed @ (removed.T @ side) for side in sides]
    return all(core.serial_evidence(side, removed, layout.lengths) > DEPENDENT for side in sides)


def _with_mean_removed(scores: Scores) -> Scores:
    """Centring removed a direction too, which matters once signs change."""
    constant = np.full((len(scores.x), 1), len(scores.x) ** -0.5)
    return scores._replace(removed=np.hstack([constant, scores.removed]))


def _seamless(
    scores: Scores, layout: Layout, sides: list[Data]
) -> Iterator[tuple[Scores, list[Class]]]:
    """The scores in bases whose signs may be flipped: the checks on a circular shift's seam."""
    lengths, rows = layout.lengths, len(scores.x)
    yield (
        Scores(*(surrogates.cosine_coefficients(table, lengths) for table in scores)),
        [part for length in lengths for part in ((1, 1, False), (length - 1, 1, True))],
    )
    if rows <= min(2 * (sides[0].shape[1] + sides[1].shape[1]), LONGEST_MODELLED):
        means = np.repeat(np.diag(np.power(lengths, -0.5)), lengths, axis=0)
        fixed = _orthonormal(np.hstack([means, scores.removed]))
        columns = [np.asarray(side, dtype=np.float64) for side in sides]
        basis = np.hstack([fixed, surrogates.stationary_basis(columns, fixed, lengths)])
        yield (
            Scores(basis.T @ scores.x, basis.T @ scores.y, np.zeros((rows, 0))),
            [(fixed.shape[1], 1, False), (rows - fixed.shape[1], 1, True)],
        )


def _most_cautious(
    outcomes: list[tuple[Floats, Floats]], pairs: Pairs, method: str
) -> Significance:
    """Each pair's largest p-value, which is valid if any of the tests is, and that test's null."""
    p_values = np.ones((len(outcomes), len(pairs)))
    for row, (found, _) in zip(p_values, outcomes, strict=True):
        row[: len(found)] = found[: len(row)]
    tested = min(len(pairs), *(null.shape[1] for _, null in outcomes))
    deciding = p_values.argmax(axis=0)
    return Significance(
        read_only(p_values.max(axis=0)),
        method,
        pairs,
        resamples=len(outcomes[0][1]),
        null=tuple(outcomes[deciding[pair]][1][:, pair] for pair in range(tested)),
    )
