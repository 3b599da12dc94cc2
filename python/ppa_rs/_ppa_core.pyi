from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._base.options import Solver
from ._data.arrays import Floats, Moments, Table
from ._data.sources.remote import Preconditioner, RemoteRows

# The named tuple `_data.rows.Rows`, which cannot be imported here without a cycle.
Rows: TypeAlias = tuple[Sequence[Table], Table | None, int | None, Floats | None, bool]

FIELDS: list[tuple[str, tuple[str, Any, float, float, bool]]]

# Fitting. Each returns the fields of a `Pairs`, or a float with `bits_only`.
def fit(rows: Rows, solver: Solver, bits_only: bool) -> Any: ...
def fit_keeping_moments(
    rows: Rows, solver: Solver
) -> tuple[dict[str, Any], tuple[Moments, Floats] | None]: ...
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
def precision(table: Table) -> Floats: ...
def is_plain(object: object) -> bool: ...
def complete_rows(
    tables: Sequence[Table], labels: Sequence[str], drop_missing: bool
) -> NDArray[np.intp]: ...
def affine(
    tables: Sequence[Table],
    labels: Sequence[str],
    centre: Floats,
    matrix: Floats,
    offset: Floats | None,
) -> Floats: ...
def column_correlations(u: Floats, v: Floats) -> Floats: ...

# Inference
class Progress:
    def read(self) -> tuple[int, int]: ...

def usable_rows(rows: Rows) -> NDArray[np.intp]: ...
def scores(rows: Rows, solver: Solver) -> list[Floats]: ...
def serial_evidence(table: Floats, removed: Floats, runs: Sequence[int]) -> float: ...
def step_down(
    scores: tuple[Floats, Floats, Floats],
    shrunk: bool,
    shuffles: tuple[Sequence[tuple[int, int, bool]], str],
    draws: tuple[int, int],
    needed: int,
    progress: Progress,
) -> tuple[Floats, Floats]: ...
def wilks(information: Sequence[float], rank: tuple[int, int], freedom: float) -> Floats: ...
def bootstrap(
    rows: Rows,
    solver: Solver,
    groups: NDArray[np.uintp] | None,
    plan: tuple[int | None, int, float, int],
    progress: Progress,
) -> tuple[Floats, Floats, Floats, Floats, int]: ...
def cross_validate(
    rows: Rows,
    solver: Solver,
    folds: NDArray[np.uintp],
    grid: Sequence[tuple[float, float]],
    progress: Progress,
) -> list[Any]: ...
def gaussianize(variables: Floats) -> None: ...

# Stacks. Each returns a dict of arrays, or one array with `bits_only`.
def from_covariance_stack(
    matrices: Floats,
    precision: float,
    widths: Sequence[int],
    means: Floats | None,
    n_samples: Floats | None,
    solver: Solver,
    bits_only: bool,
) -> Any: ...
def fit_stack(
    views: Sequence[tuple[NDArray[Any], float]],
    confounds: tuple[NDArray[Any], float] | None,
    weights: Floats | None,
    drop_missing: bool,
    solver: Solver,
    bits_only: bool,
) -> Any: ...

# Rows on a cluster or a device
def fit_remote(
    rows: RemoteRows,
    view_widths: Sequence[int],
    confound_width: int | None,
    solver: Solver,
    bits_only: bool,
) -> Any: ...
def block_moments(
    parts: Sequence[tuple[Table, str, int]],
    weights: Floats | None,
    drop_missing: bool,
    preconditioner: Preconditioner,
) -> Moments: ...
def block_magnitudes(
    parts: Sequence[tuple[Table, str, int]], weights: Floats | None, drop_missing: bool
) -> Floats: ...
def merge_moments(blocks: Sequence[Moments], width: int) -> Moments: ...

# Processes
def check_states(states: int) -> None: ...
def lyapunov(
    transition: Floats, noise: Floats, precision: float, transition_name: str, noise_name: str
) -> Floats: ...
def fitted_process(pairs: object, y_mixing: Floats) -> tuple[list[Floats], Floats]: ...
def transition_over(drift: Floats, step: float) -> Floats: ...
def covariance_root(covariance: Floats) -> Floats: ...
def lagged_covariance(transition: Floats, covariance: Floats, lag: int) -> Floats: ...
def retained_information(
    matrix: Floats, precision: float, x_map: Floats, y_map: Floats
) -> float: ...
def retained_frontiers(matrix: Floats, precision: float, maps: list[Floats]) -> list[Floats]: ...

class Simulator:
    def __init__(
        self, transition: Floats, noise: Floats, covariance: Floats, mean: Floats
    ) -> None: ...
    def paths(self, paths: int, steps: int, seed: int, start: Floats | None) -> Floats: ...

# Streams
class Stream:
    def __init__(
        self,
        widths: tuple[int, int],
        lag: int | None,
        halflife: float | None,
        window: int | None,
        drop_missing: bool,
        saved: dict[str, Any] | None,
    ) -> None: ...
    def try_update(self, first: object, second: object = None, /) -> bool: ...
    def update(self, tables: Sequence[Table], weights: Floats | None) -> None: ...
    def end_trajectory(self) -> None: ...
    def merge(self, other: Stream) -> Stream: ...
    def n_samples(self) -> float: ...
    def ready(self) -> bool: ...
    def mean(self) -> Floats: ...
    def matrix(self) -> Floats: ...
    def bits(self) -> float: ...
    def pairs(self, solver: Solver) -> dict[str, Any]: ...
    def checkpoint(self) -> dict[str, Any]: ...

def rolling_information(
    tables: Sequence[Table],
    drop_missing: bool,
    spacing: tuple[int, int],
    shrinkage: tuple[float, float],
    unbiased: bool,
) -> Floats: ...
def rolling_covariance(
    tables: Sequence[Table], drop_missing: bool, spacing: tuple[int, int]
) -> Floats: ...

# Runtime
def set_threads(count: int | None) -> None: ...
def set_memory_limit(bytes: int) -> None: ...
def build_info() -> tuple[str, str, int]: ...
