"""Pictures of pairs. Each function takes ``ax=`` and returns the axes.

They need Matplotlib: ``pip install "ppa-rs[plot]"``.
"""

from ._inference import held_out, loading_intervals, null_distribution

__all__ = ["held_out", "loading_intervals", "null_distribution"]
