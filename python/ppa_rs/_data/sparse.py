"""SciPy's sparse matrices and arrays, as tables that the core reads in place."""

import numpy as np

from .arrays import Columns, Data, as_numbers


def read_sparse(matrix: Data, name: str, width: int | None) -> Columns:
    """Other formats than CSR, and other types than floats, cost a copy of the stored entries."""
    import scipy.sparse

    if matrix.ndim == 1:
        matrix = matrix.reshape((1, -1) if width and width > 1 else (-1, 1))
    if matrix.ndim != 2 or matrix.shape[1] >= 2**31:
        raise ValueError(
            f"{name} is sparse with shape {matrix.shape}; give two axes, samples and then fewer "
            "than 2**31 variables"
        )
    rows = matrix.tocsr()
    values, precision = as_numbers(rows.data, name)
    if values.dtype.kind != "f":
        values = values.astype(np.float64)
    rows = scipy.sparse.csr_array((values, rows.indices, rows.indptr), shape=rows.shape)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return Columns((rows,), (precision,))
