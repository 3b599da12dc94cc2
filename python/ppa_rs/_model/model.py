"""What every fitted model holds, however many views it has."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, NoReturn

from .._base import FORMAT_VERSION, File
from .._data.arrays import Floats, Names
from .fields import Fields


class Model:
    """Each field is described in `fields.FIELDS`, and has its type and any default here."""

    _KIND: ClassVar[str]
    """What a saved file calls it."""
    _NOUN: ClassVar[str] = "pair"
    correlations: Floats
    information: Floats
    rank: tuple[int, ...]
    doubted_directions: tuple[int, ...] = (0, 0)
    held_out_correlations: Floats | None = None
    n_samples: float | None = None
    rows_dropped: int = 0
    shrinkage: tuple[float, ...] = (0.0, 0.0)
    lag: int | None = None
    backward: bool = False
    """Whether `swapped` has made x the future of a lagged fit."""
    weight_kind: str | None = None
    """If the rows were weighted: "counts" or "relative"."""
    decayed: bool = False
    fractional_weights: bool = False
    pca_sides: tuple[bool, ...] = (False, False)
    confound_mean: Floats | None = None
    confound_coefficients: Floats | None = None
    confound_names: Names = None
    confound_rank: int = 0
    grouped: bool = False
    metadata_json: str = "{}"
    trials: str | None = None
    absent_dates: int = 0
    irregular_dates: bool = False
    """Whether lags counted rows because their dates lie on no grid."""
    confound_schema: dict[str, Any] | None = None
    confound_mean_remainder: Floats | None = None

    def __init__(self, fields: Fields) -> None:
        object.__setattr__(self, "__dict__", fields)

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(
            f"{type(self).__name__} is immutable, so {name} cannot be changed; fit again"
        )

    __delattr__ = __setattr__

    def __len__(self) -> int:
        return len(self.correlations)

    @property
    def _prefixes(self) -> Mapping[str, str]:
        """For each view, by its name in messages, what the names of its fields begin with."""
        return {"x": "x", "y": "y"}

    @property
    def metadata(self) -> dict[str, Any]:
        """What was given to `save` as ``metadata=``, if this model was loaded from that file."""
        import json

        return dict(json.loads(self.metadata_json))

    def save(self, path: File, *, metadata: dict[str, Any] | None = None) -> None:
        """Write an ``.npz`` file for `load`.

        Parameters
        ----------
        path : path, or a file opened with mode "wb"
            A path is used exactly as given, and any old file there is replaced atomically.
        metadata : dict, optional
            Anything that JSON can hold. It comes back as `metadata`, in place of the present one.

        Examples
        --------
        >>> import os, tempfile, ppa_rs as ppa
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     ppa.fit([1, 2, 3], [1, 3, 2]).save(f"{folder}/result")
        ...     os.listdir(folder)
        ['result']
        """
        from .._base.storage import metadata_fields, write

        write(path, self._KIND, vars(self) | metadata_fields(metadata))

    def __getstate__(self) -> Fields:
        return vars(self) | {"version": FORMAT_VERSION}
