"""The picture of loadings on the grid that their variables came from."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .._model.pairs import Pairs
from ._style import BLUE, axes, pair_index, plain, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LONGITUDE = ("lon", "longitude")
_HORIZONTAL = (*_LONGITUDE, "x")


def loadings_map(
    pairs: Pairs,
    *,
    pair: int = 0,
    side: Literal["x", "y"] = "x",
    at: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot one side's correlations with one pair on its grid, such as latitude and longitude.

    Cells with no value, such as land, are grey. A grid of one dimension gives a line. It needs
    xarray.

    Parameters
    ----------
    pairs : Pairs
        Fitted to an xarray. Lagged copies add a dimension, "lag".
    pair : int, default 0
        The pair's index. Labels count from 1, so index 0 is "pair 1".
    side : {"x", "y"}
    at : dict, optional
        A coordinate for each dimension beyond two, such as ``{"depth": 50}``.

    Examples
    --------
    >>> import numpy as np, xarray as xr, ppa_rs as ppa, ppa_rs.plot
    >>> values = np.random.default_rng(0).normal(size=(100, 3, 2))
    >>> field = xr.DataArray(values, dims=("time", "lon", "lat"))
    >>> ppa.plot.loadings_map(ppa.fit(field, values[:, 0, 0])).get_xlabel()
    'lon'
    """
    pair = pair_index(pairs, pair)
    if side not in ("x", "y"):
        raise ValueError(f'side is {side!r}; give "x" or "y"')
    field = pairs.to_xarray(f"{side}_loadings").isel(pair=pair).unstack().sel(at or {})
    field = field.squeeze() if field.size > 1 else field
    if field.ndim not in (1, 2):
        raise ValueError(
            f"{side} has the dimensions {field.dims}, but a map has one or two; pick a coordinate "
            "for each of the others with at="
        )
    field = field.sortby([d for d in field.dims if field[d].dtype.kind in "iufMm"])
    *vertical, horizontal = sorted(field.dims, key=lambda d: str(d).lower() in _HORIZONTAL)
    if str(horizontal).lower() in _LONGITUDE:
        field = _in_one_piece(field, horizontal)
    for d in field.dims:
        field = _with_holes(field, d)
    values = field.transpose(*vertical, horizontal).to_numpy()
    ax, label = axes(ax), f"Correlation with pair {pair + 1}"
    across = _along(ax.xaxis, field[horizontal])
    if not vertical:
        ax.axhline(0, color="black", linewidth=0.8)
        ax.plot(across, values, color=BLUE)
        ax.set_ylabel(label)
        return ax
    up, limit = _along(ax.yaxis, field[vertical[0]]), np.nan_to_num(np.abs(values)).max() or 1.0
    mesh = ax.pcolormesh(
        across, up, values, shading="nearest", cmap="RdBu_r", vmin=-limit, vmax=limit
    )
    mesh.set_rasterized(True)
    ax.set_facecolor("0.7")
    ax.figure.colorbar(mesh, ax=ax, label=label)
    return ax


def _in_one_piece(field: Any, lon: Any) -> Any:
    """A region that lies across the end of the longitudes, as the Pacific does at 180°."""
    degrees = field[lon].to_numpy()
    if degrees.dtype.kind not in "iuf" or len(degrees) < 3:
        return field
    steps = np.diff(degrees)
    if not 0 < 1.5 * (degrees[0] + 360 - degrees[-1]) < steps.max():
        return field
    turned = degrees + 360 * (np.arange(len(degrees)) <= steps.argmax())
    turned -= 360 * (turned.max() > 360)
    return field.assign_coords({lon: (lon, turned, field[lon].attrs)}).sortby(lon)


def _with_holes(field: Any, dim: Any) -> Any:
    """Where an even grid skips places, the cells beside them would be stretched to cover them."""
    places = field[dim].to_numpy()
    if places.dtype.kind not in "iuf" or len(places) < 3 or field.ndim < 2:
        return field
    steps = np.diff(places)
    even = np.isclose(steps, step := steps.min(), rtol=0.01)
    holes = steps > 1.9 * step
    if not step or not holes.any() or not (even | holes).all() or even.mean() < 0.75:
        return field
    edges = np.r_[places[:-1][holes] + step, places[1:][holes & (steps > 2.5 * step)] - step]
    return field.reindex({dim: np.union1d(places, edges)})


def _along(axis: Any, coordinate: Any) -> Any:
    """Labels an axis, and gives the places on it of a dimension's entries."""
    units = coordinate.attrs.get("units")
    axis.set_label_text(plain(f"{coordinate.name} ({units})" if units else coordinate.name))
    if coordinate.dtype.kind in "iufMm":
        return coordinate.to_numpy()
    places, step = np.arange(coordinate.size), 1 + coordinate.size // 12
    axis.set_ticks(places[::step], list(map(shortened, coordinate.to_numpy()[::step])))
    return places
