"""Nonlinear pairs as a model: its fields, its table, and applying it to rows."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from .._base import core
from .._base.options import Missing, Trials, as_count
from .._base.report import Report, Tabulated, cells, counted, frame
from .._data.arrays import Data, Floats
from .._data.rows import Part, Rows
from .._data.schema import Schema
from .._model import fields
from .._model.fields import Field, Fields
from .._model.model import Model
from .._model.new_rows import Fitted, NewViews, as_given, check_enough, pair_axis
from . import IN_RUNS

NOTABLE_CHANCE = 0.15
_SHARED = "shrinkage reversible lag trials n_samples rows_dropped metadata_json"
FIELDS = {name: fields.FIELDS[name] for name in _SHARED.split()} | {
    "correlations": fields.FIELDS["correlations"]._replace(gaps=True),
    "fitted_correlations": fields.FIELDS["correlations"],
    "bandwidth": Field("v", "real", 0),
    "held_out": Field("", "word"),
    "chance_variance": Field("", "real", 0, 1),
}
# Beyond the usual axes: landmarks or knots, and features.
for side, columns, points, features in map(tuple, ("xpab", "yqef")):
    FIELDS |= {f"{side}_{name}": fields.FIELDS[f"{side}_{name}"] for name in ("schema", "lags")}
    FIELDS |= {
        f"{side}_names": fields.FIELDS[f"{side}_names"],
        f"{side}_points": Field(points + columns, "array"),
        f"{side}_bandwidths": Field(columns, "array", 0),
        f"{side}_coefficients": Field("k" + features, "array"),
        f"{side}_offset": Field("k", "array"),
    }


def chance_limit(chance: float) -> float:
    """Functions of two drifting series both learn the time, which carries into held-out runs: on
    unrelated prices the held-out r averages about one such standard deviation above 0.
    """
    return float(np.tanh(3 * chance)) if chance < 1 else 1.0


class NonlinearPairs(Model, Tabulated):
    """Pairs of functions of x and of y, most correlated first. Immutable; made by `fit_nonlinear`.

    A saved file holds some of the fitted rows or values, as landmarks or knots.

    Each function has mean 0 and variance 1 on the rows that were fitted. The pairs have no bits:
    they are uncorrelated but not independent, so theirs would not add. See `information_bound`.

    Attributes
    ----------
    correlations : array of shape (k,)
        On held-out rows, so a pair of noise has about 0. For a reversible fit they are signed.
        NaN where slow series or few groups cannot tell a pair from chance.
    fitted_correlations : array of shape (k,)
        On the rows that were fitted.
    kind : {"kernel", "additive"}
    shrinkage : (float, float)
    bandwidth : (float, float) or None
        The kernel's, for x and for y, in standard deviations.
    x_points, y_points : arrays of shape (m, p) and (m, q)
        The kernel's landmarks, or each column's knots.
    x_bandwidths, y_bandwidths : arrays of shape (p,) and (q,), or None
        The kernel's standard deviation along each column, in its own units; 0 if it is constant.
    x_coefficients, y_coefficients, x_offset, y_offset : arrays
        The functions are ``coefficients @ features + offset``.
    held_out : {"rows", "runs", "groups"}
        What was held out whole.
    n_samples, rows_dropped, lag, reversible, x_names, y_names
        As in `Pairs`.
    """

    _KIND = "nonlinear pairs"

    correlations: Floats
    fitted_correlations: Floats
    shrinkage: tuple[float, float]
    bandwidth: tuple[float, float] | None = None
    x_points: Floats
    y_points: Floats
    x_bandwidths: Floats | None = None
    y_bandwidths: Floats | None = None
    x_coefficients: Floats
    y_coefficients: Floats
    x_offset: Floats
    y_offset: Floats
    held_out: str
    chance_variance: float = 0.0
    n_samples: float
    reversible: bool = False
    x_names: tuple[str, ...] | None = None
    y_names: tuple[str, ...] | None = None
    x_lags: tuple[int, ...] | None = None
    y_lags: tuple[int, ...] | None = None
    x_schema: dict[str, Any]
    y_schema: dict[str, Any]

    @property
    def kind(self) -> str:
        return "additive" if self.bandwidth is None else "kernel"

    @property
    def timescales(self) -> Floats | None:
        """Shape (k,): ``-lag / ln|r|`` in rows, from `fitted_correlations`; None without a lag."""
        if self.lag is None:
            return None
        with np.errstate(divide="ignore"):
            return np.asarray(self.lag / np.abs(np.log(np.abs(self.fitted_correlations))))

    def top(self, k: int) -> "NonlinearPairs":
        """The leading k pairs.

        Examples
        --------
        >>> import numpy as np, ppa_rs as ppa
        >>> x = np.random.default_rng(0).normal(size=500)
        >>> len(ppa.fit_nonlinear(x, x**2).top(2))
        2
        """
        if (k := as_count(k, "k", 0)) > len(self):
            raise ValueError(f"k is {k}, but there are {len(self)} pairs; give 0 to {len(self)}")
        by_pair = (name for name, field in FIELDS.items() if field.axes[:1] == "k")
        return NonlinearPairs(vars(self) | {name: getattr(self, name)[:k] for name in by_pair})

    def encode_x(
        self,
        x: Data,
        *,
        missing: Missing = None,
        trials: Trials = None,
        dim: Hashable | None = None,
        labelled: bool = False,
    ) -> Any:
        """The functions' values on rows of x: shape (n, p) to (n, k). Options are as in `Pairs`.

        Far from the rows that were fitted, each function is constant.

        Examples
        --------
        >>> import numpy as np, ppa_rs as ppa
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 5000))
        >>> u = ppa.fit_nonlinear(x, x**2 + noise, k=1).encode_x([[-1], [1]])
        >>> bool(abs(u[0, 0] - u[1, 0]) < 0.1)
        True
        """
        return _NewRows(self, {"x": x}, None, missing, trials, dim, labelled).encode("x")

    def encode_y(
        self,
        y: Data,
        *,
        missing: Missing = None,
        trials: Trials = None,
        dim: Hashable | None = None,
        labelled: bool = False,
    ) -> Any:
        """The same for rows of y: shape (n, q) to (n, k).

        Examples
        --------
        >>> import numpy as np, ppa_rs as ppa
        >>> x = np.random.default_rng(0).normal(size=500)
        >>> ppa.fit_nonlinear(x, x**2, k=2).encode_y([[0], [1], [4]]).shape
        (3, 2)
        """
        return _NewRows(self, {"y": y}, None, missing, trials, dim, labelled).encode("y")

    def score(
        self,
        x: Data,
        y: Data | None = None,
        *,
        missing: Missing = None,
        trials: Trials = None,
        dim: Hashable | None = None,
    ) -> Floats:
        """Shape (k,): each pair's correlation on these rows. With a lag, y may be left out.

        Examples
        --------
        >>> import numpy as np, ppa_rs as ppa
        >>> x, new = np.random.default_rng(0).uniform(-1, 1, size=(2, 500))
        >>> ppa.fit_nonlinear(x, x**2, k=1).score(new, new**2).round(2)
        array([1.])
        """
        return _NewRows(self, {"x": x, "y": y}, None, missing, trials, dim).score()

    def _columns(self) -> dict[str, Floats]:
        columns = {"held-out r": self.correlations, "fitted r": self.fitted_correlations}
        return columns if self.timescales is None else columns | {"timescale": self.timescales}

    def _report(self, most_rows: int | None) -> Report:
        kind = f"{'reversible ' * self.reversible}{self.kind} pair"
        widths = f"{self.x_points.shape[1]} + {self.y_points.shape[1]} columns"
        lag = "" if self.lag is None else f" at lag {self.lag}"
        rows = counted(self.n_samples, "row")
        title = f"{counted(len(self), kind)} of {widths}{lag}, from {rows}"
        columns = {
            heading: cells(values, ".4g" if heading == "timescale" else ".4f")
            for heading, values in self._columns().items()
        }
        settings = {"bandwidth": self.bandwidth, "shrinkage": self.shrinkage}
        chosen = [f"{name} {_per_side(*value)}" for name, value in settings.items() if value]
        features = f"{self.x_coefficients.shape[1]} + {self.y_coefficients.shape[1]} features"
        notes = [f"With {', '.join([features, *chosen])}; {self.held_out} were held out."]
        if (chance := np.sqrt(self.chance_variance)) > NOTABLE_CHANCE:
            notes.append(
                "These rows hold little independent information, so a held-out r under "
                f"{chance_limit(chance):.2f} may be chance, and is left out. Use score on new rows."
            )
        if self.held_out == "runs" and self.lag is None:
            notes.append(IN_RUNS)
        if self.rows_dropped:
            notes.append(f"Dropped {counted(self.rows_dropped, 'incomplete row')}.")
        notes.append("Nonlinear pairs are not independent; information_bound gives the total.")
        return Report(title, dict(columns), notes).by_pair(most_rows)

    def to_frame(self, *, backend: str = "pandas") -> Any:
        """The table of `summary`, for "pandas", "polars" or "pyarrow".

        Examples
        --------
        >>> import numpy as np, ppa_rs as ppa
        >>> x = np.random.default_rng(0).normal(size=500)
        >>> list(ppa.fit_nonlinear(x, x**2).to_frame())
        ['pair', 'held-out r', 'fitted r']
        """
        return frame({"pair": np.arange(1, len(self) + 1), **self._columns()}, backend)

    def __setstate__(self, saved: Fields) -> None:
        saved = {name: value for name, value in saved.items() if name != "version"}
        object.__setattr__(self, "__dict__", fields.checked(saved, NonlinearPairs, FIELDS))
        if saved.get("n_samples") is None:
            raise ValueError("n_samples is absent")
        for side in "xy":  # Only the core knows how many features some knots make.
            if not np.isfinite(values_at(self, side, getattr(self, f"{side}_points"))).all():
                raise ValueError(f"{side}_points holds what no fit gives")


def _per_side(x: float, y: float) -> str:
    return f"{x:.3g}" if x == y else f"{x:.3g} and {y:.3g}"


def _values(pairs: NonlinearPairs, side: str, rows: Rows) -> Floats:
    parts = ("points", "bandwidths", "coefficients", "offset")
    return core.nonlinear_scores(rows, *(getattr(pairs, f"{side}_{part}") for part in parts))


def values_at(pairs: NonlinearPairs, side: str, points: Floats) -> Floats:
    """Of one side's functions, at points in the form of its landmarks."""
    return _values(pairs, side, Rows([[points]], [side], (), [Part(0)]))


class _NewRows(NewViews):
    in_memory = True

    def __init__(self, pairs: Any, *reading: Any) -> None:
        super().__init__(pairs, *reading)
        self.model: NonlinearPairs = pairs

    @staticmethod
    def arguments_of(pairs: Any) -> dict[str, Fitted]:
        def fitted(side: str) -> Fitted:
            schema, lags = getattr(pairs, f"{side}_schema"), getattr(pairs, f"{side}_lags")
            return Fitted(Schema.of(schema), lags or (0,), np.zeros(0))

        return {side: fitted(side) for side in "xy"}

    def _runs(self, side: str) -> list[Floats]:
        rows = self.rows.choosing([side])
        return rows.unpooled(_values(self.model, side, rows))

    def encode(self, side: str) -> Any:
        labels = pair_axis(self.pairs) if self.labelled else None
        return as_given(self._runs(side), self.rows, self.given[side], labels)

    def score(self) -> Floats:
        u, v = (np.concatenate(self._runs(side)) for side in "xy")
        complete = ~(np.isnan(u) | np.isnan(v)).any(axis=1)
        check_enough(int(complete.sum()))
        return core.column_correlations(u[complete], v[complete])
