"""Principal Pair Analysis: the few numbers from x and from y that keep the most mutual information.

Also known as canonical correlation analysis (CCA), and as VAMP or TICA when lagged.

Examples
--------
>>> import ppa_rs as ppa
>>> pairs = ppa.fit([1, 2, 3, 4, 5], [1, 3, 2, 5, 4])
>>> print(pairs.correlations.round(3), round(pairs.mutual_information, 3))
[0.8] 0.737
"""

from typing import TYPE_CHECKING

from ._api.old_pickles import accept_format_1_pickles as _accept_format_1_pickles
from ._api.pairs import fit, fit_lagged, mutual_information
from ._base import runtime as _runtime
from ._base.exports import publish as _publish
from ._base.runtime import build_info, set_threads

# typing.get_type_hints looks for the names in the classes' annotations here.
from ._data.arrays import Floats, Names  # noqa: F401
from ._data.labels import Indices  # noqa: F401
from ._fit.covariance import from_covariance
from ._fit.streams import Covariance, LaggedCovariance
from ._model.components import Components
from ._model.pairs import Pairs
from ._model.pairwise import Pairwise

_runtime.limit_memory_to_the_machine()
_runtime.register_with_threadpoolctl()

__version__ = build_info()["version"]

# ruff: noqa: F405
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

if TYPE_CHECKING:
    from ._api.deferred import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'ppa_rs' has no attribute {name!r}")
        from ._api import deferred

        return globals().setdefault(name, getattr(deferred, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_publish(globals(), __name__)
_accept_format_1_pickles()
