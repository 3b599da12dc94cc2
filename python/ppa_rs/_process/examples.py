"""Processes whose pairs are known."""

from __future__ import annotations

import numpy as np

from .._base import core
from .._base.options import as_count, as_real
from .autoregressive import ARProcess


def oscillators(
    n: int = 10,
    *,
    step: float = 1.0,
    friction: float = 0.05,
    coupling: float = 0.2,
    self_coupling: float = 0.01,
    position_noise: float = 1.0,
    momentum_noise: float = 0.0,
) -> ARProcess:
    """A ring of damped, coupled harmonic oscillators with thermal noise: the example of Tegmark's
    "Optimal Latent Representations", whose values are the defaults.

    The state is the n positions followed by the n momenta. With unit masses,
    ``dp/dt = -K q - friction * p``, where K has ``self_coupling / 2 + coupling`` on its diagonal
    and ``-coupling / 2`` for each neighbour.

    Parameters
    ----------
    n : int
    step : float
        The time between rows, τ.
    friction : float
        γ.
    coupling, self_coupling : float
        α² and ω².
    position_noise, momentum_noise : float
        The standard deviation σ of the noise added at each step.

    Returns
    -------
    ARProcess

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> ppa.oscillators(3, friction=0.1).transition.shape
    (6, 6)
    """
    n = as_count(n, "n")
    core.check_states(2 * n)
    kicks = [_at_least_zero(position_noise, "position_noise")]
    kicks.append(_at_least_zero(momentum_noise, "momentum_noise"))
    same = np.eye(n)
    neighbours = np.roll(same, 1, axis=0) + np.roll(same, -1, axis=0)
    springs = _at_least_zero(coupling, "coupling") * (same - neighbours / 2)
    springs += _at_least_zero(self_coupling, "self_coupling") / 2 * same
    drift = np.block([[0 * same, same], [-springs, -_at_least_zero(friction, "friction") * same]])
    return ARProcess.from_continuous(drift, np.diag(np.repeat(kicks, n) ** 2), step=step)


def _at_least_zero(value: float, name: str) -> float:
    value = as_real(value, name)
    if not 0 <= value < 1e150:
        raise ValueError(f"{name} is {value}; give a number from 0 up to 1e150")
    return value
