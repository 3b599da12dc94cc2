"""What ``shrinkage="auto"`` stands for. Other keywords are the fit's k, epsilon and pca."""

from typing import Any

from .._base.options import Pca, Shrinkage, ShrinkageOrAuto, as_solver, is_auto
from .._data.arrays import Floats
from .._data.rows import Rows
from .._fit.rows import fit_rows
from .._model.pairs import Pairs
from .folds import held_out


def chosen_shrinkage(study: Rows, **options: Any) -> tuple[Shrinkage, Floats]:
    """The value, and the held-out correlations at it."""
    found = held_out(study, "auto", folds=None, **options)
    return found.shrinkage, found.correlations


def observed_pairs(study: Rows, shrinkage: ShrinkageOrAuto, pca: Pca) -> Pairs:
    """The fit that a test or an interval is about."""
    if is_auto(shrinkage):
        shrinkage, _ = chosen_shrinkage(study, pca=pca)
    return Pairs(fit_rows(study, as_solver(None, None, shrinkage, pca)))
