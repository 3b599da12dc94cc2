from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._input import Floats, Table
from ._options import Solver

# Fitting. Each returns the fields of a `Pairs`, or a float with `bits_only`.
def fit(
    tables: Sequence[Table],
    weights: Floats | None,
    drop_missing: bool,
    solver: Solver,
    bits_only: bool,
) -> Any: ...
def fit_lagged(
    trajectories: Sequence[Table],
    lag: int,
    weights: Floats | None,
    drop_missing: bool,
    solver: Solver,
) -> Any: ...
def from_covariance(
    matrix: Floats,
    precision: float,
    split: int,
    mean: Floats | None,
    n_samples: float | None,
    solver: Solver,
    bits_only: bool,
) -> Any: ...
def principal_components(matrix: Floats, precision: float) -> list[Floats]: ...
def bias_in_bits(n: float, x_rank: int, y_rank: int) -> float | None: ...

# Rows
def is_plain(object: object) -> bool: ...
def complete_rows(
    tables: Sequence[Table], labels: Sequence[str], drop_missing: bool
) -> NDArray[np.intp]: ...
def affine(
    tables: Sequence[Table], labels: Sequence[str], centre: Floats, matrix: Floats, offset: Floats
) -> Floats: ...
def column_correlations(u: Floats, v: Floats) -> Floats: ...

# Runtime
def set_threads(count: int | None) -> None: ...
def build_info() -> tuple[str, str, int]: ...
