"""Principal Pair Analysis: the few numbers from x and from y that keep the most mutual information.

Also known as canonical correlation analysis (CCA), and as VAMP or TICA when lagged.

Examples
--------
>>> import ppa_rs as ppa
>>> pairs = ppa.fit([1, 2, 3, 4, 5], [1, 3, 2, 5, 4])
>>> print(pairs.correlations.round(3), round(pairs.mutual_information, 3))
[0.8] 0.737
"""

from . import _runtime
from ._decompositions import PrincipalComponents, SignalNoise, principal_components, signal_noise
from ._fit import fit, fit_lagged, from_covariance, mutual_information
from ._frontiers import frontiers, retained_information
from ._inference.copula import gaussianize
from ._inference.folds import cross_validate
from ._inference.intervals import bootstrap
from ._inference.results import HeldOut, Intervals, Significance
from ._inference.step_down import significance
from ._load import load
from ._pairs import Pairs
from ._process import ARProcess, lyapunov, oscillators
from ._rolling import rolling_covariance, rolling_information
from ._runtime import build_info, set_threads
from ._streams import Covariance, LaggedCovariance

_runtime.limit_memory_to_the_machine()
_runtime.register_with_threadpoolctl()

__version__ = build_info()["version"]

__all__ = [
    "ARProcess",
    "Covariance",
    "HeldOut",
    "Intervals",
    "LaggedCovariance",
    "Pairs",
    "PrincipalComponents",
    "SignalNoise",
    "Significance",
    "bootstrap",
    "build_info",
    "cross_validate",
    "fit",
    "fit_lagged",
    "from_covariance",
    "frontiers",
    "gaussianize",
    "load",
    "lyapunov",
    "mutual_information",
    "oscillators",
    "principal_components",
    "retained_information",
    "rolling_covariance",
    "rolling_information",
    "set_threads",
    "signal_noise",
    "significance",
]
