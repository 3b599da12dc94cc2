"""Optional libraries: recognising their objects without importing them, and importing on demand."""

import functools
import importlib
from typing import Any

_DISTRIBUTIONS = {"sklearn": "scikit-learn", "array_api_compat": "array-api-compat"}


def packages_of(value: object) -> frozenset[str]:
    """The top-level packages that define a value's class and its ancestors."""
    kind: type = type(value)
    return _packages(kind)


@functools.lru_cache(maxsize=256)
def _packages(kind: type) -> frozenset[str]:
    return frozenset(str(ancestor.__module__).partition(".")[0] for ancestor in kind.__mro__)


def require(module: str, extra: str, purpose: str) -> Any:
    """Import an optional module, or say which extra brings it."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ImportError as error:
        distribution = _DISTRIBUTIONS.get(package, package)
        raise ImportError(
            f"{purpose} needs {distribution}; install ppa-rs[{extra}], "
            f"or run: pip install {distribution}",
            name=package,
        ) from error
