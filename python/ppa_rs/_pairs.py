"""The result of a fit, and what can be asked of it."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from . import _ppa_core as core
from . import _stack
from ._foreign import is_remote
from ._input import Data, Floats, Table, as_table, check_indexes, is_later_by
from ._options import Missing, as_count, as_real, drops_missing

if TYPE_CHECKING:
    from os import PathLike

    from ._remote.rows import RemoteRows

# The trailing axes of each array field: k pairs, p and q variables, c confounds, d = p + q.
_AXES = {
    "correlations": "k",
    "information": "k",
    "x_map": "kp",
    "y_map": "kq",
    "x_loadings": "kp",
    "y_loadings": "kq",
    "x_mean": "p",
    "y_mean": "q",
    "x_spread": "p",
    "y_spread": "q",
    "confound_mean": "c",
    "confound_coefficients": "cd",
}
_FINITE = (-sys.float_info.max, sys.float_info.max)
_RANGES = {
    **dict.fromkeys(("correlations", "loadings"), (-1.000001, 1.000001)),
    **dict.fromkeys(("rank", "rows_dropped", "confound_rank", "lag"), (0, 2**62)),
    **dict.fromkeys(("shrinkage", "reversible", "decayed"), (0, 1)),
    **dict.fromkeys(("spread", "n_samples"), (0, sys.float_info.max)),
    "information": (0, np.inf),
}


class Pairs:
    """Principal pairs, most informative first. Immutable; made by `fit` and its relatives.

    Pair i is ``u[i] = x_map[i] @ (x - x_mean)`` and ``v[i] = y_map[i] @ (y - y_mean)``. Each has
    unit variance, and is correlated only with its partner.

    For a stack, the arrays, `rank`, the counts and the bits have its leading axes, missing pairs
    are padded with zeros, and ``pairs[i]`` is one problem.

    Attributes
    ----------
    correlations : array of shape (k,)
        In [0, 1], descending. For a reversible fit, signed and by descending size.
    information : array of shape (k,)
        Bits per pair, ``-log2(1 - r**2) / 2``; ``inf`` for an exact pair.
    x_map, y_map : arrays of shape (k, p) and (k, q)
    x_loadings, y_loadings : arrays of shape (k, p) and (k, q)
        Each variable's correlation with each pair. A pair's largest x loading is positive.
    x_mean, y_mean, x_spread, y_spread : arrays of shape (p,) and (q,)
        Means and standard deviations. The spread of a constant column is 0.
    rank : (int, int)
        The directions kept on each side.
    n_samples : int, float or None
        The rows used, counted by their weights.
    rows_dropped : int
        Incomplete rows skipped.
    x_names, y_names : tuple of str, or None
    shrinkage : (float, float)
        With shrinkage, correlations, bits and loadings are those of the shrunk covariance.
    lag : int or None
    reversible : bool

    Examples
    --------
    >>> import ppa_rs as ppa
    >>> ppa.fit([1, 2, 3, 4, 5], [1, 3, 2, 5, 4])
    1 principal pair of 1 + 1 columns, from 5 rows: 0.737 bits (0.458 unbiased)
    pair       r   bits  running share  x variance  y variance
       1  0.8000  0.737         100.0%      100.0%      100.0%
    """

    correlations: Floats
    information: Floats
    x_map: Floats
    y_map: Floats
    x_loadings: Floats
    y_loadings: Floats
    x_mean: Floats
    y_mean: Floats
    x_spread: Floats
    y_spread: Floats
    rank: tuple[int, int]
    n_samples: float | None = None
    rows_dropped: int = 0
    x_names: tuple[str, ...] | None = None
    y_names: tuple[str, ...] | None = None
    shrinkage: tuple[float, float] = (0.0, 0.0)
    lag: int | None = None
    reversible: bool = False
    decayed: bool = False
    confound_mean: Floats | None = None
    confound_coefficients: Floats | None = None
    confound_names: tuple[str, ...] | None = None
    confound_rank: int = 0

    def __init__(self, fields: dict[str, Any]) -> None:
        object.__setattr__(self, "__dict__", fields)

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"Pairs is immutable, so {name} cannot be changed; fit again")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name)

    def __len__(self) -> int:
        return len(self.correlations)

    def __getitem__(self, key: Any) -> Pairs:
        return Pairs(_stack.select(self, key))

    @property
    def mutual_information(self) -> Any:
        """The bits in the pairs held; ``inf`` when one is exact. An array for a stack."""
        bits = self.information.sum(axis=-1)
        return bits if bits.ndim else float(bits)

    def _refuse_stack(self, what: str) -> None:
        if self.correlations.ndim > 1:
            raise ValueError(f"{what} works on one problem, not a stack; pick one with pairs[i]")

    @property
    def frontier(self) -> Floats:
        """Shape (k,): the running sum of the bits. No k numbers from each side keep more."""
        return np.cumsum(self.information, axis=-1)

    @property
    def unbiased_information(self) -> Any:
        """The bits less their small-sample bias, which is exact for independent Gaussian rows.

        It can be negative. It is None where the bias is unknown: with no sample count, with pairs
        cut off, with shrinkage, and for lagged or decayed rows.
        """
        if self.n_samples is None or self.lag or self.decayed or any(self.shrinkage):
            return None
        if self.correlations.ndim > 1:
            return _stack.unbiased_information(self)
        bias = core.bias_in_bits(self.n_samples - self.confound_rank, *self.rank)
        if bias is None or len(self.correlations) < min(self.rank):
            return None
        return self.mutual_information - bias

    @property
    def timescales(self) -> Floats | None:
        """Shape (k,): ``-lag / ln|r|`` in rows, or None without a lag.

        These are relaxation times only if the dynamics are reversible.
        """
        if self.lag is None:
            return None
        # Near r = 1 the bits know 1 - r² better than r does.
        with np.errstate(divide="ignore", over="ignore"):
            near_one = 0.5 * np.log1p(-np.exp2(-2 * self.information))
            logs = np.where(self.information > 1, near_one, np.log(np.abs(self.correlations)))
            return self.lag / np.abs(logs)

    def top(self, k: int | None = None, *, fraction: float | None = None) -> Pairs:
        """The leading `k` pairs, or the fewest that keep `fraction` of the bits.

        With infinite pairs, `fraction` keeps those and that share of the finite rest.

        Examples
        --------
        >>> import numpy as np, ppa_rs as ppa
        >>> matrix = np.eye(4) + np.diag([0.9, 0.1], 2) + np.diag([0.9, 0.1], -2)
        >>> ppa.from_covariance(matrix, split=2).top(fraction=0.9).correlations
        array([0.9])
        """
        if (k is None) == (fraction is None):
            raise TypeError("top needs either a number of pairs or fraction=, and not both")
        count = self._count_for(fraction) if k is None else as_count(k, "k", least=0)
        held = self.correlations.shape[-1]
        if count > held:
            raise ValueError(f"k is {count}, but there are only {held} pairs; ask for no more")
        leading = {
            name: getattr(self, name)[(..., slice(count), *[slice(None)] * (len(axes) - 1))]
            for name, axes in _AXES.items()
            if axes[0] == "k"
        }
        return Pairs(vars(self) | leading)

    def _count_for(self, fraction: float | None) -> int:
        self._refuse_stack("top(fraction=)")
        fraction = as_real(fraction, "fraction")
        if not 0 < fraction <= 1:
            raise ValueError(f"fraction is {fraction}; give a share of the bits in (0, 1]")
        finite = self.information[np.isfinite(self.information)]
        kept = np.concatenate([[0.0], np.cumsum(finite)])
        return len(self.information) - len(finite) + int(np.searchsorted(kept, fraction * kept[-1]))

    def encode_x(
        self, x: Data, *, confounds: Data | None = None, missing: Missing = None
    ) -> Floats:
        """The latent numbers u of rows of x: shape (n, p) to (n, k).

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.fit([1, 2, 3], [1, 3, 2]).encode_x([2, 4])
        array([[0.],
               [2.]])
        """
        return self._encode("x", x, self.x_mean, self.x_map, confounds, missing)

    def encode_y(
        self, y: Data, *, confounds: Data | None = None, missing: Missing = None
    ) -> Floats:
        """The latent numbers v of rows of y: shape (n, q) to (n, k).

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.fit([1, 2, 3], [1, 3, 2]).encode_y([1])
        array([[-1.]])
        """
        return self._encode("y", y, self.y_mean, self.y_map, confounds, missing)

    def _encode(
        self,
        side: str,
        rows: Data,
        mean: Floats,
        map_: Floats,
        confounds: Data | None,
        missing: Missing,
    ) -> Floats:
        # Encoding a few rows is all overhead, so the usual case goes straight to the core.
        usual = confounds is None and missing is None and self.confound_mean is None
        if usual and core.is_plain(rows) and rows.shape[1:] == mean.shape:
            return core.affine((rows,), (side,), mean, map_, None)
        return self._apply({side: map_}, self._read(confounds, missing, **{side: rows}))

    def predict(self, x: Data, *, confounds: Data | None = None, missing: Missing = None) -> Floats:
        """y as well as these pairs can tell it: shape (n, p) to (n, q).

        With all the pairs this is least squares. The most informative pairs need not explain the
        most variance; `summary` shows both.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.fit([1, 2, 3], [1, 3, 2]).predict([4])
        array([[3.]])
        """
        tables = self._read(confounds, missing, x=x)
        decoder = (self.y_loadings * self.y_spread).T * self.correlations
        if not isinstance(tables, dict):
            _, centre, matrix = self._linear({"x": decoder @ self.x_map})
            if self.confound_coefficients is not None:
                matrix[:, len(self.x_mean) :] += self.confound_coefficients.T[len(self.x_mean) :]
            return tables.affine(centre, matrix, self.y_mean)
        latent = self._apply({"x": self.x_map}, tables)
        parts = [(latent, np.zeros(len(self.x_map)), decoder)]
        if self.confound_mean is not None and self.confound_coefficients is not None:
            on_y = self.confound_coefficients[:, len(self.x_mean) :]
            parts.append((tables["confounds"], self.confound_mean, on_y.T))  # type: ignore[arg-type]
        parts = [part for part in parts if len(part[1])]
        if not parts:
            return np.tile(self.y_mean, (len(latent), 1))
        inputs, centres, matrices = zip(*parts, strict=True)
        labels = ["x"] * len(inputs)
        return core.affine(
            inputs, labels, np.concatenate(centres), np.hstack(matrices), self.y_mean
        )

    def score(
        self, x: Data, y: Data, *, confounds: Data | None = None, missing: Missing = None
    ) -> Floats:
        """Shape (k,): each pair's signed correlation on these rows, which is the held-out check.

        A pair that does not vary on these rows scores 0.

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.fit([1, 2, 3], [1, 3, 2]).score([1, 2, 3], [6, 5, 4]).round(6)
        array([-1.])
        """
        tables = self._read(confounds, missing, x=x, y=y)
        if not isinstance(tables, dict):
            both = {
                "x": np.vstack([self.x_map, np.zeros_like(self.x_map)]),
                "y": np.vstack([np.zeros_like(self.y_map), self.y_map]),
            }
            return tables.column_correlations(*self._linear(both)[1:])
        u, v = self._apply({"x": self.x_map}, tables), self._apply({"y": self.y_map}, tables)
        if len(u) < 2:
            raise ValueError(f"x and y have {len(u)} usable rows; a correlation needs at least 2")
        return core.column_correlations(u, v)

    def signal(
        self, x: Data, y: Data, *, confounds: Data | None = None, missing: Missing = None
    ) -> Floats:
        """Shape (n, k): the best estimate of the signal that x and y share (see `signal_noise`).

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.from_covariance([[1, 0.25], [0.25, 1]], split=1).signal([1.0], [1.0])
        array([[0.8]])
        """
        self._refuse_stack("signal")
        size = np.abs(self.correlations)[:, None]
        gain, sign = np.sqrt(size) / (1 + size), np.copysign(1.0, self.correlations)[:, None]
        maps = {"x": gain * self.x_map, "y": gain * sign * self.y_map}
        return self._apply(maps, self._read(confounds, missing, x=x, y=y))

    def _read(
        self, confounds: Data | None, missing: Missing, **sides: Data
    ) -> dict[str, Table] | RemoteRows:
        """New rows, checked against the columns that were fitted."""
        self._refuse_stack("a method that takes rows")
        widths = {"x": len(self.x_mean), "y": len(self.y_mean)}
        if self.confound_mean is not None:
            if confounds is None:
                raise ValueError("this fit removed confounds; pass confounds= for these rows too")
            sides["confounds"], widths["confounds"] = confounds, len(self.confound_mean)
        elif confounds is not None:
            raise ValueError("confounds were given, but the fit had none; leave them out")
        names = {"x": self.x_names, "y": self.y_names, "confounds": self.confound_names}
        if is_remote(*sides.values()):
            from ._remote.rows import side_by_side

            return side_by_side(sides, None, drops_missing(missing), widths, names)
        tables = {side: as_table(v, side, widths[side], names[side]) for side, v in sides.items()}
        if len(tables) > 1 and not (self.lag and is_later_by(self.lag, *tables.values())):
            check_indexes(**tables)
        if drops_missing(missing):
            complete = core.complete_rows(list(tables.values()), list(tables), True)
            return {name: table[complete] for name, table in tables.items()}
        return tables

    def _apply(self, maps: dict[str, Floats], tables: dict[str, Table] | RemoteRows) -> Floats:
        """The sum of each side's map applied to its rows, centred and free of the confounds."""
        labels, centre, matrix = self._linear(maps)
        if not isinstance(tables, dict):
            return tables.affine(centre, matrix, np.zeros(len(matrix)))
        inputs = [tables[label] for label in labels]
        return core.affine(inputs, labels, centre, matrix, None)

    def _linear(self, maps: dict[str, Floats]) -> tuple[list[str], Floats, Floats]:
        """The arguments that `_apply` reads, and their centre and matrix side by side."""
        centres = [self.x_mean if side == "x" else self.y_mean for side in maps]
        if self.confound_mean is not None and self.confound_coefficients is not None:
            on_x, on_y = np.split(self.confound_coefficients.T, [len(self.x_mean)])
            removed = sum(map_ @ (on_x if side == "x" else on_y) for side, map_ in maps.items())
            maps = maps | {"confounds": np.negative(removed)}
            centres.append(self.confound_mean)
        return list(maps), np.concatenate(centres), np.concatenate(list(maps.values()), axis=1)

    def summary(self) -> str:
        """A table of each pair's r, bits, running share, and the variance that it explains.

        The variance is a share of each side's, with every column standardised. Notes below the
        table say when rows or directions were dropped.
        """
        from ._summary import describe

        return describe(self).text()

    def to_frame(self, of: str = "pairs", *, backend: str = "pandas") -> Any:
        """The table of `summary` as a data frame, or the loadings or maps by variable.

        Parameters
        ----------
        of : {"pairs", "x_loadings", "y_loadings", "x_map", "y_map"}
            ``"pairs"`` has a row per pair; the others a row per variable and a column per pair.
        backend : {"pandas", "polars", "pyarrow"}

        Examples
        --------
        >>> import ppa_rs as ppa
        >>> ppa.fit([1, 2, 3], [1, 3, 2]).to_frame().round(3)
           pair    r   bits  running share  x variance  y variance
        0     1  0.5  0.208            1.0         1.0         1.0
        """
        from ._summary import as_frame

        return as_frame(self, of, backend)

    def __repr__(self) -> str:
        from ._summary import describe

        return describe(self, most_rows=20).text()

    def _repr_html_(self) -> str:
        from ._summary import describe

        return describe(self, most_rows=20).html()

    def save(self, path: str | PathLike[str]) -> None:
        """Write an ``.npz`` file for `load` at exactly `path`, replacing it atomically."""
        from ._storage import write

        write(path, "pairs", vars(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Pairs._restore, (vars(self),)

    @staticmethod
    def _restore(saved: dict[str, Any]) -> Pairs:
        """Pairs from saved fields, which must fit together."""
        fields = {name: tuple(v) if isinstance(v, list) else v for name, v in saved.items()}
        sizes: dict[str | int, int] = {}
        leading = range(np.ndim(fields["correlations"]) - 1)
        for name, axes in _AXES.items():
            if name in fields or not hasattr(Pairs, name):
                array = fields[name] = np.require(np.asarray(fields[name]), np.float64, "A").view()
                array.flags.writeable = False
                for axis, size in zip([*leading, *axes], array.shape, strict=True):
                    if sizes.setdefault(axis, size) != size:
                        raise ValueError(f"{name} does not fit the other arrays")
        if leading:
            _stack.restore_counts(fields)
        if np.shape(fields["rank"])[-1] != 2 or not fields.keys() <= Pairs.__annotations__.keys():
            raise ValueError("the fields are not those of Pairs")
        pairs = Pairs(fields)
        pairs._check_values()
        return pairs

    def _check_values(self) -> None:
        """Refuse what no fit gives, so that a damaged file fails when opened and not when used."""
        for name, values in vars(self).items():
            if name.endswith("_names"):
                shape = np.shape(getattr(self, name.replace("names", "mean")))
                valid = values is None or [type(label) for label in values] == [str] * shape[-1]
            elif values is None:
                valid = getattr(Pairs, name) is None
            else:
                least, most = _RANGES.get(name.removeprefix("x_").removeprefix("y_"), _FINITE)
                valid = bool(np.all((np.asarray(values) >= least) & (np.asarray(values) <= most)))
                if not isinstance(values, np.ndarray):
                    valid &= np.shape(values) == ((2,) if name in ("rank", "shrinkage") else ())
            if not valid:
                raise ValueError(f"{name} holds what no fit gives")
        for count in (*np.ravel(self.rank)[:2], self.lag or 1):
            as_count(count, "a rank or the lag", least=0)
