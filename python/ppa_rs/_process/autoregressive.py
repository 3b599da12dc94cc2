"""The vector autoregression: its exact pairs, its sample paths and its forecasts."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from .._base import File, core
from .._base.options import (
    Missing,
    Pca,
    Seed,
    Shrinkage,
    ShrinkageOrAuto,
    Trials,
    as_count,
    as_real,
    as_seed,
)
from .._base.report import Report, Tabulated, cells, counted, frame, more_rows
from .._data.arrays import EPSILON, Data, Floats, Names, as_matrix, as_vector, read_only
from .._data.rows import Part, Rows
from .._data.schema import Schema
from .._fit.covariance import from_covariance
from .._fit.rows import with_input
from .._model.pairs import Pairs
from .estimation import estimate
from .forecasts import Forecast, forecast_from, located, variable_names
from .orders import Order
from .states import as_coefficients, as_start, checked_fields, companion, embedded


class ARProcess(Tabulated):
    """A vector autoregression, VAR(p). Immutable.

    ``z[t] = intercept + coefficients[0] @ z[t - 1] + ... + coefficients[p - 1] @ z[t - p] + noise``

    Parameters
    ----------
    transition : array of shape (d, d), or (order, d, d)
        The coefficients. The process must be stable, except in states that no noise reaches.
    noise : array of shape (d, d)
        The covariance of the Gaussian noise added at each step. It may be singular.
    mean : array of shape (d,), optional
        Zero by default.

    Attributes
    ----------
    coefficients : array of shape (order, d, d)
        ``coefficients[lag - 1, target, source]``, as statsmodels' ``coefs``.
    noise : array of shape (d, d)
    names : tuple of str, or None
        The columns of the data frame that was fitted, if one was.
    n_samples : int or None
        The rows that were fitted, if any were.

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> ppa.ARProcess([[0.5]], [[3.0]]).covariance
    array([[4.]])
    """

    coefficients: Floats
    noise: Floats
    names: Names = None
    n_samples: int | None = None

    _KIND = "ARProcess"
    # Rows are measured from `_centre`, and `_offset` is then the intercept. Only a fit has one.
    _centre: Floats
    _offset: Floats | None = None
    # What the noise is multiplied by in forecasts, since residuals are smaller than errors.
    _inflation: float = 1.0
    _schema: dict[str, object] | None = None
    _notes: tuple[str, ...] = ()
    metadata_json: str = "{}"

    def __init__(
        self, transition: ArrayLike, noise: ArrayLike, *, mean: ArrayLike | None = None
    ) -> None:
        self._solve(transition, noise, mean, "transition")

    def _solve(
        self, transition: ArrayLike, noise: ArrayLike, mean: ArrayLike | None, name: str
    ) -> ARProcess:
        """Fills in a new process. Errors call its transition by `name`."""
        (q, precision), coefficients = as_matrix(noise, "noise"), as_coefficients(transition, name)
        a = companion(coefficients)
        state = core.stationary_covariance(a, embedded(q, coefficients), precision, name, True)
        if precision > EPSILON:
            # Rounding may have left negative eigenvalues, too large to pass as float64's own.
            root = core.covariance_root(q)
            q = root.T @ root
            state = core.stationary_covariance(a, embedded(q, coefficients), EPSILON, name, True)
        centre = np.zeros(len(q)) if mean is None else as_vector(mean, "mean")
        if len(centre) != len(q) or not np.isfinite(centre).all():
            raise ValueError(f"mean must hold {len(q)} finite numbers, one for each state")
        given = {"coefficients": coefficients, "noise": q, "_centre": centre}
        return self._holding({n: v.copy() for n, v in given.items()} | {"_stationary": state})

    def _holding(self, fields: dict[str, Any]) -> ARProcess:
        for name, value in fields.items():
            vars(self)[name] = read_only(value) if isinstance(value, np.ndarray) else value
        return self

    @classmethod
    def from_continuous(
        cls, drift: ArrayLike, noise: ArrayLike, *, step: float, mean: ArrayLike | None = None
    ) -> ARProcess:
        """The process that follows ``dz/dt = drift @ z`` and gets a kick of noise at each step.

        Parameters
        ----------
        drift : array of shape (d, d)
            Its eigenvalues must have negative real parts.
        noise : array of shape (d, d)
            The covariance of one kick. It is not scaled by `step`.
        step : float
            The time between rows.
        mean : array of shape (d,), optional

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.ARProcess.from_continuous([[-2.0]], [[1.0]], step=0.5).transition
        array([[0.36787944]])
        """
        transition = core.transition_over(as_matrix(drift, "drift")[0], as_real(step, "step"))
        return cls.__new__(cls)._solve(transition, noise, mean, "exp(step * drift)")

    @classmethod
    def fit(
        cls,
        z: Data,
        *,
        order: Order = 1,
        shrinkage: ShrinkageOrAuto = None,
        missing: Missing = None,
        trials: Trials = None,
        dim: Hashable | None = None,
    ) -> ARProcess:
        """Estimate a vector autoregression by least squares.

        `noise` is the covariance of the residuals, as ``np.cov`` has it. A series that grows or
        wanders can give a process that is not `stable`, which still forecasts.

        Parameters
        ----------
        z : array of shape (n, d), or a list or 3-D array of trajectories
        order : int or "auto"
            The number of lags. "auto" chooses by AIC plus ln(n) for each lag, from 1 up to
            ``12 * (n / 100) ** 0.25``, or fewer where the rows are few for the columns.
        shrinkage, missing, trials, dim
            As in `fit_lagged`.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> z = ppa.ARProcess([[[0.8]], [[-0.3]]], [[1.0]], mean=[5.0]).simulate(1_000_000, seed=0)
        >>> found = ppa.ARProcess.fit(z, order="auto")
        >>> print(found.coefficients.ravel().round(2), found.noise.round(2), found.mean.round(1))
        [ 0.8 -0.3] [[1.]] [5.]
        """
        fields = estimate(z, order, shrinkage, missing=missing, trials=trials, dim=dim)
        return cls.__new__(cls)._holding(fields)

    @property
    def order(self) -> int:
        """The number of lags."""
        return len(self.coefficients)

    @property
    def transition(self) -> Floats:
        """Shape (order d, order d): it moves the last `order` rows, latest first, on by a step."""
        return read_only(companion(self.coefficients))

    @property
    def intercept(self) -> Floats:
        """Shape (d,)."""
        constant: Floats = self._centre - self.coefficients.sum(axis=0) @ self._centre
        return constant if self._offset is None else constant + self._offset

    @property
    def stable(self) -> bool:
        """Whether there is a stationary state, as `mean`, `covariance` and the pairs need."""
        return not isinstance(self._stationary, str)

    @cached_property
    def mean(self) -> Floats:
        """Shape (d,): the stationary mean."""
        self._state_covariance()
        return self._centre if self._offset is None else read_only(self._recursion.fixed_point())

    @property
    def covariance(self) -> Floats:
        """Shape (d, d): the stationary covariance (see `lyapunov`)."""
        return self._state_covariance()[: len(self.noise), : len(self.noise)]

    @property
    def metadata(self) -> dict[str, Any]:
        """What was given to `save` as ``metadata=``, if this process was loaded from that file."""
        import json

        return dict(json.loads(self.metadata_json))

    @cached_property
    def _stationary(self) -> Floats | str:
        """The covariance of the last `order` rows, or why there is none."""
        noise, given = embedded(self.noise, self.coefficients), self._offset is None
        try:
            # A fitted sinusoid is marginal and has no noise, yet its variance is not zero.
            found = core.stationary_covariance(
                self.transition, noise, EPSILON, "the fit to z", given
            )
        except ValueError as error:
            return str(error)
        return read_only(found)

    def _state_covariance(self) -> Floats:
        if isinstance(self._stationary, str):
            raise ValueError(f"{self._stationary}. forecast and simulate(start=) still work")
        return self._stationary

    def lagged_covariance(self, lag: int, *, delays: int = 1) -> Floats:
        """Shape (2d, 2d): the joint covariance of a row (first) and the row `lag` steps later.

        With `delays`, each side is that many rows, as in `fit_lagged`.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.ARProcess([[0.5]], [[3.0]]).lagged_covariance(2)
        array([[4., 1.],
               [1., 4.]])
        """
        lag, delays = as_count(lag, "lag", least=0), as_count(delays, "delays")
        a, state, width = self.transition, self._state_covariance(), len(self.noise)
        if self.order == delays == 1:
            return core.lagged_covariance(a, state, lag)
        core.check_states(2 * delays * width)
        times = np.r_[0:-delays:-1, lag : lag + delays]
        gaps, places = np.unique(np.abs(steps := times[:, None] - times), return_inverse=True)
        later = [
            core.lagged_covariance(a, state, int(gap))[len(a) :, :width][:width].copy()
            for gap in gaps
        ]
        blocks = np.stack(later)[places.reshape(steps.shape)]
        blocks[steps < 0] = blocks[steps < 0].swapaxes(1, 2)
        return np.asarray(blocks.swapaxes(1, 2).reshape(len(times) * width, -1))

    def pairs(
        self,
        lag: int,
        *,
        delays: int = 1,
        reversible: bool = False,
        k: int | None = None,
        epsilon: float | None = None,
        shrinkage: Shrinkage = None,
        pca: Pca = None,
    ) -> Pairs:
        """What `fit_lagged` would find, with the same options, in an endless path.

        At a higher order the last row is not all that the past knows; ``delays=order`` is.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> round(ppa.oscillators().pairs(10).mutual_information, 4)
        15.1825
        """
        lag, delays, width = as_count(lag, "lag"), as_count(delays, "delays"), len(self.noise)
        pairs = from_covariance(
            self.lagged_covariance(lag, delays=delays),
            split=delays * width,
            mean=np.concatenate([self.mean] * (2 * delays)),
            reversible=reversible,
            k=k,
            epsilon=epsilon,
            shrinkage=shrinkage,
            pca=pca,
        )
        sides = [Part(0, range(delays)), Part(0, range(-lag, -lag - delays, -1))]
        layout = Rows([[np.empty((0, width))]], ["z"], [self._read_as], sides)
        return Pairs(with_input(dict(vars(pairs)), layout))

    @cached_property
    def _read_as(self) -> Schema:
        return Schema.of(self._schema or {})._replace(width=len(self.noise), names=self.names)

    def forecast(self, z: Data, steps: int, *, dim: Hashable | None = None) -> Forecast:
        """The rows expected after the end of a series, with their standard deviations.

        For a fitted process those allow for the degrees of freedom that the fit used, and equal
        the roots of the diagonals of statsmodels' ``mse``.

        Parameters
        ----------
        z : array of shape (n, d), or a list or 3-D array of trajectories
            Only the last `order` rows matter. Frames are matched by their columns' names.
        steps : int
        dim
            As in `fit_lagged`.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ahead = ppa.ARProcess([[0.5]], [[1.0]]).forecast([3.0, 8.0], 3)
        >>> print(ahead.mean.T, ahead.std.T.round(2))
        [[4. 2. 1.]] [[1.   1.12 1.15]]
        """
        steps, noise = as_count(steps, "steps", least=0), self.noise * self._inflation
        mean, std = forecast_from(z, self._read_as, dim, self._recursion, self.order, noise, steps)
        return Forecast(mean, std, self.names, self.n_samples, self._inflation)

    def simulate(
        self,
        steps: int,
        *,
        seed: Seed = None,
        paths: int | None = None,
        start: ArrayLike | None = None,
    ) -> Floats:
        """Draw sample paths.

        Parameters
        ----------
        steps : int
            The rows in a path, counting those of `start`.
        seed : int or numpy.random.Generator, optional
            A seed gives the same result on any number of threads.
        paths : int, optional
            Draw this many independent paths.
        start : array, optional
            The first row, of shape (d,) or (paths, d). At a higher order, the first `order` rows,
            of shape (order, d) or (paths, order, d). By default they are drawn from the stationary
            state.

        Returns
        -------
        array of shape (steps, d), or (paths, steps, d) if `paths` is given

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.oscillators().simulate(100, seed=0, paths=3).shape
        (3, 100, 20)
        >>> ppa.ARProcess([[0.5]], [[0.0]]).simulate(3, start=[8.0]).T
        array([[8., 4., 2.]])
        """
        steps, order = as_count(steps, "steps", least=0), len(self.coefficients)
        count = 1 if paths is None else as_count(paths, "paths", least=0)
        first = None if start is None else as_start(start, self._read_as, order, count)
        # The core mixes its own seed, and making a NumPy generator outlasts a short path.
        bits = seed if type(seed) is int and 0 <= seed < 2**64 else as_seed(seed)
        if order == 1 and (first is None or self.stable):
            drawn = self._simulator.paths(
                count, steps, bits, None if first is None else first[:, 0]
            )
        else:
            # Stepping all the last rows as one state would take `order` times the work and memory.
            drawn = self._white_noise.paths(count, steps, bits, None)
            if first is None:
                states = self._simulator.paths(count, 1, 2**64 - 1 - bits, None)
                first = states.reshape(count, order, len(self.noise))[:, ::-1]
            drawn[:, :order] = first[:, :steps]
            self._recursion.complete(drawn)
        return drawn.reshape(drawn.shape[1:]) if paths is None else drawn

    @cached_property
    def _simulator(self) -> core.Simulator:
        noise, mean = embedded(self.noise, self.coefficients), np.tile(self.mean, self.order)
        return core.Simulator(self.transition, noise, self._state_covariance(), mean)

    @cached_property
    def _white_noise(self) -> core.Simulator:
        zeros = np.zeros_like(self.noise)
        return core.Simulator(zeros, self.noise, self.noise, zeros[0])

    @cached_property
    def _recursion(self) -> core.Recursion:
        offset = np.zeros_like(self._centre) if self._offset is None else self._offset
        return core.Recursion(self.coefficients, self._centre, offset)

    def to_frame(self, of: str = "variables", *, backend: str = "pandas") -> Any:
        """The printed table as a data frame, or the coefficients.

        Parameters
        ----------
        of : {"variables", "coefficients"}
            The second has a row for each lag, target and source.
        backend : {"pandas", "polars", "pyarrow"}

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.ARProcess([[0.5]], [[3.0]]).to_frame("coefficients")
           lag target source  coefficient
        0    1      0      0          0.5
        """
        if not isinstance(of, str) or of not in ("variables", "coefficients"):
            raise ValueError(f"of is {of!r}; give 'variables' or 'coefficients'")
        names = np.array(variable_names(self.names, len(self.noise)), dtype=object)
        if of == "variables":
            return frame({"variable": names.tolist(), **self._statistics()}, backend)
        lags, targets, sources = np.indices(self.coefficients.shape).reshape(3, -1)
        columns = {
            "lag": lags + 1,
            "target": names[targets].tolist(),
            "source": names[sources].tolist(),
        }
        return frame(columns | {"coefficient": self.coefficients.flatten()}, backend)

    def _statistics(self) -> dict[str, Floats]:
        unknown = np.full(len(self.noise), np.nan)
        return {
            "long-run mean": self.mean if self.stable else unknown,
            "long-run std": np.sqrt(self.covariance.diagonal()) if self.stable else unknown,
            "noise std": np.sqrt(self.noise.diagonal()),
        }

    def _report(self, most_rows: int | None) -> Report:
        names, found = variable_names(self.names, len(self.noise)), self._statistics()
        columns = {"variable": names[:most_rows]}
        columns |= {heading: cells(values[:most_rows], ".4g") for heading, values in found.items()}
        columns["long-run mean"] = located(found["long-run mean"], found["long-run std"])[
            :most_rows
        ]
        title = f"ARProcess of order {self.order} in {counted(len(names), 'variable')}"
        if self.n_samples is not None:
            title += f", from {counted(self.n_samples, 'row')}"
        notes = [*more_rows(len(names) - len(columns["variable"])), *self._notes]
        if not self.stable:
            notes.append("It has no stationary state, and so no mean or pairs; it still forecasts.")
        return Report(title, dict(columns), notes)

    def save(self, path: File, *, metadata: dict[str, Any] | None = None) -> None:
        """Write an ``.npz`` file for `load`, as `Pairs.save` does.

        Examples
        --------
        >>> import io, ppa_rs as ppa
        >>> ppa.oscillators().save(file := io.BytesIO())
        >>> ppa.load(io.BytesIO(file.getvalue())).coefficients.shape
        (1, 20, 20)
        """
        from .._base.storage import metadata_fields, write

        write(path, self._KIND, self.__getstate__() | metadata_fields(metadata))

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"ARProcess is immutable, so {name} cannot be changed; make a new one")

    __delattr__ = __setattr__

    def __getstate__(self) -> dict[str, Any]:
        return {name: v for name, v in vars(self).items() if name in ARProcess.__annotations__}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self._holding(checked_fields(saved, ARProcess.__annotations__))
