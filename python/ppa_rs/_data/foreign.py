"""Recognises other libraries' arrays without importing anything, and fetches their values."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.extras import packages_of

_JAX = frozenset({"jax", "jaxlib"})
_DLPACK_HOST = (1, 3)  # Ordinary and pinned memory.
_MOST_BYTES_GATHERED = 2**30


def is_dask(values: object) -> bool:
    return (
        "dask" in packages_of(values) and hasattr(values, "to_delayed") and hasattr(values, "ndim")
    )


def is_xarray(values: object) -> bool:
    return "xarray" in packages_of(values) and hasattr(values, "coords")


def is_foreign(values: object) -> bool:
    """Whether this is a Dask collection, or an array of a library that has devices."""
    if isinstance(values, np.ndarray | np.generic):
        return False
    if not packages_of(values).isdisjoint({"torch", "cupy"}) or is_dask(values):
        return hasattr(values, "shape")
    return hasattr(type(values), "__array_namespace__") and hasattr(values, "__dlpack_device__")


def is_on_device(values: Any) -> bool:
    """Whether this is an array whose memory NumPy cannot read."""
    if not is_foreign(values) or is_dask(values):
        return False
    packages = packages_of(values)
    if "torch" in packages:
        return bool(values.device.type != "cpu")
    if packages & _JAX:
        return any(device.platform != "cpu" for device in values.devices())
    if values.__dlpack_device__()[0] not in _DLPACK_HOST:
        return True
    try:  # A simulated device has host memory, but refuses to show it.
        np.asarray(values)
    except RuntimeError:
        return True
    return False


def is_remote(*arguments: Any) -> bool:
    """Whether rows are to be summed where they lie: on a cluster, or on a device with float64."""
    for values in arguments:
        if values is None or type(values) is np.ndarray or "pandas" in packages_of(values):
            continue
        if is_xarray(values):
            values = getattr(values, "data", None)
        elif type(values).__name__ == "Flat":
            values = values.values
        if is_dask(values) or (is_on_device(values) and _has_float64(values)):
            return True
    return False


def _has_float64(values: Any) -> bool:
    packages = packages_of(values)
    if "torch" in packages:
        return bool(values.device.type != "mps")
    if "cupy" in packages or packages & _JAX:
        return True
    info = values.__array_namespace__().__array_namespace_info__()
    return "float64" in info.dtypes(device=values.device)


def to_numpy(values: Any, name: str = "the array") -> tuple[NDArray[Any], float]:
    """A foreign array's values, not copied if they are on the host.

    Also the machine epsilon of a type that NumPy lacks, such as bfloat16, and otherwise 0.
    """
    packages = packages_of(values)
    if is_dask(values):
        return to_numpy(_gathered(values, name))
    if "torch" in packages:
        if str(values.layout) != "torch.strided":
            raise TypeError(f"{name} is a sparse tensor; pass {name}.to_dense()")
        if values.is_floating_point() and values.element_size() < 4:
            precision = sys.modules["torch"].finfo(values.dtype).eps
            return values.float().numpy(force=True), float(precision)
        return values.numpy(force=True), 0.0
    if "cupy" in packages:
        return values.get(), 0.0
    if packages.isdisjoint(_JAX) and is_on_device(values):
        if np.lib.NumpyVersion(np.__version__) < "2.1.0":
            raise ImportError("reading from this library's devices needs NumPy 2.1; upgrade NumPy")
        return np.from_dlpack(values, device="cpu"), 0.0
    return np.asanyarray(values), 0.0


def _gathered(collection: Any, name: str) -> Any:
    if not hasattr(collection, "chunks") or not collection.nbytes <= _MOST_BYTES_GATHERED:
        raise TypeError(
            f"{name} is a Dask collection of over 1 GiB or of unknown size, and this call needs "
            "all its rows in memory; call .compute() on it, or on a sample. Take all arguments "
            "from one computed frame, as a merge or a sort orders its rows anew on each run"
        )
    return collection.compute()
