"""The public names that are imported on first use: a plain fit needs none, and they would double
the time of ``import ppa_rs``."""

from .._base.exports import publish
from .._fit.decompositions import (
    PrincipalComponents,
    SignalNoise,
    principal_components,
    signal_noise,
)
from .._fit.rolling import rolling_covariance, rolling_information
from .._inference.calls import bootstrap, cross_validate, significance
from .._inference.copula import gaussianize
from .._inference.results import HeldOut, Intervals, Significance
from .._model.sparse import SparsePairs
from .._nonlinear.bound import InformationBound, information_bound
from .._nonlinear.fit import fit_nonlinear
from .._nonlinear.pairs import NonlinearPairs
from .._process.autoregressive import ARProcess
from .._process.equations import lyapunov
from .._process.examples import oscillators
from .._process.forecasts import Forecast
from .._process.information import frontiers, retained_information
from .._process.transfer import TransferEntropy, transfer_entropy
from .saved import load
from .sparse import fit_sparse
from .views import fit_views, pairwise

__all__ = [
    "ARProcess",
    "Forecast",
    "HeldOut",
    "InformationBound",
    "Intervals",
    "NonlinearPairs",
    "PrincipalComponents",
    "SignalNoise",
    "Significance",
    "SparsePairs",
    "TransferEntropy",
    "bootstrap",
    "cross_validate",
    "fit_nonlinear",
    "fit_sparse",
    "fit_views",
    "frontiers",
    "gaussianize",
    "information_bound",
    "load",
    "lyapunov",
    "oscillators",
    "pairwise",
    "principal_components",
    "retained_information",
    "rolling_covariance",
    "rolling_information",
    "signal_noise",
    "significance",
    "transfer_entropy",
]

publish(globals(), "ppa_rs")
