"""How alike each two of many views are."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.report import Report, Tabulated, cells, counted, frame, more_rows
from .._data.arrays import Floats
from .summary import per_view

MEASURES = {"bits": "bits", "mean_correlation": "mean r", "cka": "CKA"}
"""What tables and pictures call each."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Pairwise(Tabulated):
    """Three symmetric matrices with a row for each view; made by `pairwise`.

    An entry is NaN where the rows cannot support it. The diagonal has each view against itself.

    Attributes
    ----------
    bits : array of shape (m, m)
        The mutual information, as `fit` gives it for those two views.
    mean_correlation : array of shape (m, m)
        The mean of their canonical correlations. With `pca` this is SVCCA.
    cka : array of shape (m, m), or None for a stream
        Linear centred kernel alignment, debiased, so it is about 0 for unrelated views of any
        width. It weighs columns by their variance, and ignores `shrinkage` and `pca`.
    names : tuple of str
        The keys of a dict of views, or else "0", "1" and so on.
    rank : tuple of int
        The directions kept in each view.
    n_samples, rows_dropped
        As in `Pairs`.

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> ppa.pairwise({"a": [1, 2, 3, 4, 5], "b": [1, 3, 2, 5, 4], "c": [2, 1, 3, 4, 5]})
    3 views compared, from 5 rows
    view  with   bits  mean r     CKA
       a     b  0.737  0.8000  0.6258
       a     c  1.198  0.9000  0.9226
       b     c  0.322  0.6000  0.4710
    With so many directions for the rows, chance inflates the bits and r.
    """

    bits: Floats
    mean_correlation: Floats
    cka: Floats | None
    names: tuple[str, ...]
    rank: tuple[int, ...]
    n_samples: float
    rows_dropped: int = 0
    confound_rank: int = 0
    shrinkage: tuple[float, ...] = ()
    weight_kind: str | None = None

    def _measure(self, name: str) -> Floats:
        if not isinstance(name, str) or name not in MEASURES:
            raise ValueError(
                f"there is no measure {name!r}; give one of {', '.join(map(repr, MEASURES))}"
            )
        if (matrix := getattr(self, name)) is None:
            raise ValueError(
                "CKA needs the rows, which a stream does not keep; call pairwise on them"
            )
        return np.asarray(matrix)

    def _columns(self) -> dict[str, Any]:
        places = np.triu_indices(len(self.names), 1)
        first, second = ([self.names[view] for view in own] for own in places)
        found = {head: getattr(self, name) for name, head in MEASURES.items()}
        return {"view": first, "with": second} | {
            heading: matrix[places] for heading, matrix in found.items() if matrix is not None
        }

    def _report(self, most_rows: int | None) -> Report:
        columns = {heading: own[:most_rows] for heading, own in self._columns().items()}
        count = len(self.names) * (len(self.names) - 1) // 2
        notes = more_rows(count - len(columns["view"]))
        for heading in columns.keys() & MEASURES.values():
            columns[heading] = cells(columns[heading], ".3f" if heading == "bits" else ".4f")
        given = np.triu(~np.isnan(self.bits), 1)
        if given.sum() < count:
            notes.append(
                "Where two views' ranks add up to the rows or more, correlations would be 1 "
                "whatever they held, so none is given; use pca or shrinkage."
            )
        if self.shrinkage:
            del columns["bits"]
            columns = {
                name.replace("mean r", "mean shrunk r"): own for name, own in columns.items()
            }
            notes.append(f"With shrinkage {per_view(self.shrinkage, self.names)}.")
        elif (np.add.outer(self.rank, self.rank)[given] > self.n_samples / 10).any():
            notes.append("With so many directions for the rows, chance inflates the bits and r.")
        if flat := [name for name, rank in zip(self.names, self.rank, strict=True) if not rank]:
            notes.append(f"Nothing varies by more than rounding error in {', '.join(flat)}.")
        if self.rows_dropped:
            notes.append(f"Dropped {counted(self.rows_dropped, 'incomplete row')}.")
        if self.confound_rank:
            notes.append(f"Removed confounds of rank {self.confound_rank} from every view.")
        title = f"{len(self.names)} views compared, from {counted(self.n_samples, 'row')}"
        return Report(title, columns, notes)

    def to_frame(self, of: str | None = None, *, backend: str = "pandas") -> Any:
        """A row for each two views, or one of the matrices.

        Parameters
        ----------
        of : {"bits", "mean_correlation", "cka"}, optional
        backend : {"pandas", "polars", "pyarrow"}

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.pairwise({"a": [1, 2, 3], "b": [1, 3, 2]}).to_frame("mean_correlation").round(3)
          view    a    b
        0    a  1.0  0.5
        1    b  0.5  1.0
        """
        if of is None:
            return frame(self._columns(), backend)
        heading = "view" if "view" not in self.names else f"view ({max(self.names, key=len)})"
        matrix = dict(zip(self.names, self._measure(of), strict=True))
        return frame({heading: list(self.names), **matrix}, backend)
