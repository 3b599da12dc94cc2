"""Many views, given as a list or a dict of tables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from .._base.options import as_lags
from .arrays import Data
from .foreign import is_xarray
from .reader import read_rows
from .rows import Rows
from .tables import is_frame

Views: TypeAlias = Sequence[Data] | Mapping[Any, Data] | Data


def view_names(count: int) -> tuple[str, ...]:
    """Views that have no names go by their places."""
    return tuple(map(str, range(count)))


def view_labels(count: int, keys: Iterable[str] | None) -> list[str]:
    """What messages call them."""
    return [f"views[{key!r}]" for key in (range(count) if keys is None else keys)]


class Given(NamedTuple):
    tables: list[Data]
    keys: tuple[str, ...] | None
    """Of a dict, as text."""

    @classmethod
    def of(cls, views: Views) -> Given:
        """A 3-D array has a view at each place along its first axis."""
        if isinstance(views, Mapping):
            keys = tuple(map(str, views))
            if len(set(keys)) < len(keys):
                raise ValueError(f"views has keys that read alike: {list(views)}; name them apart")
            return cls(list(views.values()), keys)
        axes = 0 if is_frame(views) else len(getattr(views, "shape", ()))
        if axes > 2 and is_xarray(views):
            raise TypeError(
                f"views is one xarray; split it along the dimension that holds the views, as in "
                f"list(views.transpose({views.dims[0]!r}, ...))"  # type: ignore[union-attr]
            )
        if not isinstance(views, list | tuple) and axes < 3:
            raise TypeError(
                f"views is one {type(views).__name__}; give a list or a dict of two or more tables"
            )
        return cls(list(views), None)

    @property
    def names(self) -> tuple[str, ...]:
        return self.keys or view_names(len(self.tables))

    def read(self, lags: Any = None, **options: Any) -> Rows:
        """With the options of `read_rows`."""
        if (count := len(self.tables)) < 2:
            raise ValueError(
                f"views holds {'one' if count else 'no'} table, so there is nothing to compare; "
                "give two or more. For the components of one table, see principal_components"
            )
        labels = view_labels(count, self.keys)
        parts = None if lags is None else list(zip(labels, self._lags(lags), strict=True))
        rows = read_rows(dict(zip(labels, self.tables, strict=True)), parts, **options)
        if parts is not None and not rows.length:
            raise ValueError(f"lags span {sum(rows.reach)} steps, which leaves no rows; use fewer")
        return rows

    def _lags(self, lags: Any) -> list[tuple[int, ...]]:
        if not isinstance(lags, Mapping):
            raise TypeError(
                f"lags is {lags!r}; give a dict from a view's name or place to its lags, such as "
                "{0: [0, 1, 2]}"
            )
        given = {str(view): own for view, own in lags.items()}
        if unknown := sorted(given.keys() - set(self.names)):
            raise ValueError(
                f"lags has the key {unknown[0]!r}, but the views are {list(self.names)}"
            )
        return [as_lags(given.get(name), f"lags[{name!r}]") for name in self.names]
