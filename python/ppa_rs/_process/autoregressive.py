"""The first-order vector autoregression: fitting it, its exact pairs, and simulating it."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from .._base import core
from .._base.options import (
    Missing,
    Pca,
    Seed,
    Shrinkage,
    ShrinkageOrAuto,
    as_count,
    as_real,
    as_seed,
    as_solver,
    is_auto,
)
from .._data.arrays import EPSILON, Data, Floats, Names, as_floats, as_matrix, as_vector, read_only
from .._data.reader import read_series
from .._data.tables import as_table, is_frame
from .._fit.covariance import from_covariance
from .._fit.rows import fit_rows
from .._inference.shrinkage import chosen_shrinkage
from .._model.decomposition import views
from .._model.fields import named
from .._model.pairs import Pairs


class ARProcess:
    """The stationary process ``z' - mean = transition @ (z - mean) + noise``. Immutable.

    Parameters
    ----------
    transition : array of shape (d, d)
        Its spectral radius must be below 1.
    noise : array of shape (d, d)
        The covariance of the Gaussian noise added at each step. It may be singular.
    mean : array of shape (d,), optional
        Zero by default.

    Attributes
    ----------
    transition, noise, mean : arrays
    covariance : array of shape (d, d)
        The stationary covariance (see `lyapunov`).
    names : tuple of str, or None
        The columns of the data frame that was fitted, if one was.

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> ppa.ARProcess([[0.5]], [[3.0]]).covariance
    array([[4.]])
    """

    transition: Floats
    noise: Floats
    mean: Floats
    covariance: Floats
    names: Names = None

    def __init__(
        self, transition: ArrayLike, noise: ArrayLike, *, mean: ArrayLike | None = None
    ) -> None:
        self._solve(transition, noise, mean, "transition")

    def _solve(
        self, transition: ArrayLike, noise: ArrayLike, mean: ArrayLike | None, name: str
    ) -> ARProcess:
        """Fills in a new process. Errors call its transition by `name`."""
        a, (q, precision) = as_matrix(transition, name)[0], as_matrix(noise, "noise")
        covariance = core.lyapunov(a, q, precision, name, "noise")
        if precision > EPSILON:
            # Rounding may have left negative eigenvalues, too large to pass as float64's own.
            root = core.covariance_root(q)
            q = root.T @ root
            covariance = core.lyapunov(a, q, EPSILON, name, "noise")
        centre = np.zeros(len(a)) if mean is None else as_vector(mean, "mean")
        if len(centre) != len(a) or not np.isfinite(centre).all():
            raise ValueError(f"mean must hold {len(a)} finite numbers, one for each state")
        self.__setstate__({"transition": a, "noise": q, "mean": centre, "covariance": covariance})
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
        cls, z: Data, *, shrinkage: ShrinkageOrAuto = None, missing: Missing = None
    ) -> ARProcess:
        """Estimate a process by least squares (a first-order vector autoregression).

        A series that grows or wanders can give a spectral radius of 1 or more, which is refused.

        Parameters
        ----------
        z : array of shape (n, d), or a list or 3-D array of trajectories
        shrinkage, missing
            As in `fit_lagged`.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> z = ppa.ARProcess([[0.8]], [[1.0]], mean=[5.0]).simulate(1_000_000, seed=0)
        >>> found = ppa.ARProcess.fit(z)
        >>> print(found.transition.round(2), found.noise.round(2), found.mean.round(1))
        [[0.8]] [[1.]] [5.]
        """
        # A process is held as covariances, whose rounding would swamp any weaker direction, and the
        # transition would then amplify that error to the size of the states.
        epsilon = 1e-12
        rows = read_series(z, 1, missing=missing, in_memory=is_auto(shrinkage))
        if (empty := rows.schemas[0].empty) is not None:
            raise ValueError(f"column {empty.argmax()} of z has no value at all; leave it out")
        if is_auto(shrinkage):
            shrinkage, _ = chosen_shrinkage(rows, epsilon=epsilon)
        solver = as_solver(None, epsilon, shrinkage, None, regression=True)
        pairs = Pairs(fit_rows(rows, solver))
        matrices, mean = core.fitted_process(pairs, views(pairs)[1].mixing())
        state = dict(zip(("transition", "noise", "covariance"), matrices, strict=True))
        process = cls.__new__(cls)
        process.__setstate__(state | {"mean": mean, "names": pairs.x_names})
        return process

    def lagged_covariance(self, lag: int) -> Floats:
        """Shape (2d, 2d): the joint covariance of the state now (first) and `lag` steps later.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.ARProcess([[0.5]], [[3.0]]).lagged_covariance(2)
        array([[4., 1.],
               [1., 4.]])
        """
        lag = as_count(lag, "lag", least=0)
        return core.lagged_covariance(self.transition, self.covariance, lag)

    def pairs(
        self,
        lag: int,
        *,
        reversible: bool = False,
        k: int | None = None,
        epsilon: float | None = None,
        shrinkage: Shrinkage = None,
        pca: Pca = None,
    ) -> Pairs:
        """The exact pairs of the state now and `lag` steps later. Options are as in `fit_lagged`.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> round(ppa.oscillators().pairs(10).mutual_information, 4)
        15.1825
        """
        lag = as_count(lag, "lag")
        pairs = from_covariance(
            self.lagged_covariance(lag),
            split=len(self.mean),
            mean=np.tile(self.mean, 2),
            reversible=reversible,
            k=k,
            epsilon=epsilon,
            shrinkage=shrinkage,
            pca=pca,
        )
        return Pairs(vars(pairs) | named(self.names, self.names) | {"lag": lag})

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
            The rows in a path, counting the first.
        seed : int or numpy.random.Generator, optional
            A seed gives the same result on any number of threads.
        paths : int, optional
            Draw this many independent paths.
        start : array of shape (d,) or (paths, d), optional
            The first row. By default it is drawn from the stationary state.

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
        steps = as_count(steps, "steps", least=0)
        count = 1 if paths is None else as_count(paths, "paths", least=0)
        first_rows = None if start is None else self._first_rows(start, count)
        # The core mixes its own seed, and making a NumPy generator outlasts a short path.
        bits = seed if type(seed) is int and 0 <= seed < 2**64 else as_seed(seed)
        drawn = self._simulator.paths(count, steps, bits, first_rows)
        return drawn.reshape(drawn.shape[1:]) if paths is None else drawn

    def _first_rows(self, start: ArrayLike, paths: int) -> Floats:
        if is_frame(start):
            table = np.asarray(as_table(start, "start", len(self.mean), self.names))
            start = table[0] if len(table) == 1 else table
        rows, states = np.atleast_1d(as_floats(start, "start")[0]), len(self.mean)
        if rows.shape not in ((states,), (paths, states)):
            raise ValueError(
                f"start has shape {rows.shape}; give one state, of shape ({states},), or one for "
                f"each path, of shape ({paths}, {states})"
            )
        if not np.isfinite(rows).all():
            place = np.argwhere(~np.isfinite(rows))[0].tolist()
            raise ValueError(f"start has {rows[tuple(place)]} at {place}; give finite numbers")
        if paths * states >= 2**60:  # NumPy could not even describe the array.
            raise MemoryError(f"paths is {paths}, more than any memory holds; ask for fewer")
        return np.broadcast_to(rows, (paths, states))

    @cached_property
    def _simulator(self) -> core.Simulator:
        return core.Simulator(self.transition, self.noise, self.covariance, self.mean)

    def __repr__(self) -> str:
        states = len(self.mean)
        return f"<ARProcess of {states} state{'s' * (states > 1)}>"

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"ARProcess is immutable, so {name} cannot be changed; make a new one")

    __delattr__ = __setattr__

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_simulator"}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        for name, value in fields.items():
            vars(self)[name] = (
                read_only(value.copy("K")) if isinstance(value, np.ndarray) else value
            )
