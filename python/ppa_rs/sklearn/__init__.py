"""Principal Pair Analysis as scikit-learn estimators. Needs the ``sklearn`` extra."""

# The check for scikit-learn comes before the imports that need it.
# ruff: noqa: E402

from .._base.exports import publish
from .._base.extras import require

require("sklearn", "sklearn", "ppa_rs.sklearn")

from ._pairs import PPA
from ._sparse import SparsePPA
from ._views import MultisetPPA

__all__ = ["PPA", "MultisetPPA", "SparsePPA"]

publish(globals(), __name__)
