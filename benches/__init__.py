"""Benchmarks: `python -m benches` runs the fixed cases, `python -m benches.sweep` random shapes."""

import os

# These pin OpenBLAS to one kernel, which would handicap every rival. It reads them as NumPy loads.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
