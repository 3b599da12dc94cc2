"""Principal Pair Analysis: the few numbers from x and from y that keep the most mutual information.

Also known as canonical correlation analysis (CCA), and as VAMP or TICA when lagged.

Examples
--------
>>> import ppa_rs as ppa
>>> pairs = ppa.fit([1, 2, 3, 4, 5], [1, 3, 2, 5, 4])
>>> print(pairs.correlations.round(3), round(pairs.mutual_information, 3))
[0.8] 0.737
"""

from . import _saved
from ._api import fit, fit_lagged, mutual_information
from ._api_sparse import fit_sparse
from ._api_views import fit_views, pairwise
from ._base import runtime as _runtime
from ._base.runtime import build_info, set_threads

# typing.get_type_hints looks for the names in the classes' annotations here.
from ._data.arrays import Floats, Names  # noqa: F401
from ._data.labels import Indices  # noqa: F401
from ._fit.covariance import from_covariance
from ._fit.decompositions import (
    PrincipalComponents,
    SignalNoise,
    principal_components,
    signal_noise,
)
from ._fit.rolling import rolling_covariance, rolling_information
from ._fit.streams import Covariance, LaggedCovariance
from ._inference.calls import bootstrap, cross_validate, significance
from ._inference.copula import gaussianize
from ._inference.results import HeldOut, Intervals, Significance
from ._model.components import Components
from ._model.pairs import Pairs
from ._model.pairwise import Pairwise
from ._model.sparse import SparsePairs
from ._nonlinear.bound import InformationBound, information_bound
from ._nonlinear.fit import fit_nonlinear
from ._nonlinear.pairs import NonlinearPairs
from ._process.autoregressive import ARProcess
from ._process.equations import lyapunov
from ._process.examples import oscillators
from ._process.forecasts import Forecast
from ._process.information import frontiers, retained_information
from ._process.transfer import TransferEntropy, transfer_entropy
from ._saved import load

_runtime.limit_memory_to_the_machine()
_runtime.register_with_threadpoolctl()

__version__ = build_info()["version"]

__all__ = [
    "ARProcess",
    "Components",
    "Covariance",
    "Forecast",
    "HeldOut",
    "InformationBound",
    "Intervals",
    "LaggedCovariance",
    "NonlinearPairs",
    "Pairs",
    "Pairwise",
    "PrincipalComponents",
    "SignalNoise",
    "Significance",
    "SparsePairs",
    "TransferEntropy",
    "bootstrap",
    "build_info",
    "cross_validate",
    "fit",
    "fit_lagged",
    "fit_nonlinear",
    "fit_sparse",
    "fit_views",
    "from_covariance",
    "frontiers",
    "gaussianize",
    "information_bound",
    "load",
    "lyapunov",
    "mutual_information",
    "oscillators",
    "pairwise",
    "principal_components",
    "retained_information",
    "rolling_covariance",
    "rolling_information",
    "set_threads",
    "signal_noise",
    "significance",
    "transfer_entropy",
]

_saved.publish(__name__)
_saved.accept_format_1_pickles({name: globals()[name] for name in __all__})
