"""Pictures of pairs. Each function draws on ``ax``, by default a new figure's, and returns it.

They need Matplotlib: ``pip install "ppa-rs[plot]"``.
"""

from .._base.exports import publish
from ._curves import curves
from ._inference import held_out, loading_intervals, null_distribution, selection
from ._information import frontier, information
from ._loadings import correlation_circle, loadings
from ._map import loadings_map
from ._scatter import scatter
from ._series import forecast, response, transfer
from ._timescales import timescales
from ._views import keep_path, pairwise, view_scores

__all__ = [
    "correlation_circle",
    "curves",
    "forecast",
    "frontier",
    "held_out",
    "information",
    "keep_path",
    "loading_intervals",
    "loadings",
    "loadings_map",
    "null_distribution",
    "pairwise",
    "response",
    "scatter",
    "selection",
    "timescales",
    "transfer",
    "view_scores",
]

publish(globals(), __name__)
