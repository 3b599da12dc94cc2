"""Pictures of pairs. Each function takes ``ax=`` and returns the axes.

They need Matplotlib: ``pip install "ppa-rs[plot]"``.
"""
