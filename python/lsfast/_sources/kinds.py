"""Telling where an array lives, without importing the packages that it may come from."""

import math
import mmap
import sys
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Home: TypeAlias = Literal["memory", "file", "dask", "device"]

# The defaults of max_memory.
FILE_MEMORY = 2**29
DEVICE_MEMORY = 2**32


def _is_instance(value: object, package: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(package), name, ()))


def is_data_array(value: object) -> bool:
    return _is_instance(value, "xarray", "DataArray")


def is_variable(value: object) -> bool:
    return _is_instance(value, "xarray", "Variable")


def unwrapped(value: Any) -> Any:
    """The array inside an xarray object, or its ``Variable`` if it has yet to be read."""
    value = value.variable if is_data_array(value) else value
    if is_variable(value) and (value._in_memory or not hasattr(value._data, "get_duck_array")):
        return value.data
    return value


def home_of(array: Any) -> Home:
    """A memory map counts as memory, since the compiled passes can read it in place."""
    if isinstance(array, np.ndarray) or not hasattr(array, "shape"):
        return "memory"
    if _is_instance(array, "dask.array", "Array"):
        return "dask"
    if hasattr(array, "__dlpack__") and (device := getattr(array, "device", None)) is not None:
        kind = getattr(device, "type", None) or getattr(device, "platform", None)
        return "memory" if kind == "cpu" else "device"
    sliceable = isinstance(getattr(array, "dtype", None), np.dtype) and hasattr(
        array, "__getitem__"
    )
    held = hasattr(array, "iloc") or hasattr(array, "nnz")  # pandas, and sparse arrays
    return "file" if sliceable and not held else "memory"


def is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def needs_blocks(array: Any, max_memory: int | None) -> bool:
    """Whether to take the array in blocks. A file that fits ``max_memory`` is better read once."""
    if (home := home_of(array)) in ("dask", "device"):
        return True
    if home == "memory" and not isinstance(array, np.ndarray):
        return False
    if math.prod(array.shape) * array.dtype.itemsize <= (max_memory or FILE_MEMORY) // 2:
        return False
    return home == "file" or is_mapped(array)


def to_host(array: Any) -> Any:
    """What NumPy can take as it is. The masked arrays that some files give keep their masks."""
    if (home := home_of(array)) == "dask":
        return array.compute()
    if home == "file":
        whole = array[(slice(None),) * len(array.shape)]
        return np.asanyarray(whole)
    if _is_instance(array, "torch", "Tensor"):
        # NumPy lacks PyTorch's narrow floats, such as bfloat16.
        narrow = array.is_floating_point() and array.element_size() < 4
        return (array.float() if narrow else array).numpy(force=True)
    if home == "memory":
        return array
    if _is_instance(array, "cupy", "ndarray"):
        return array.get()
    on_cpu = array.__dlpack_device__()[0] == 1
    host: NDArray[Any] = np.from_dlpack(array) if on_cpu else np.asarray(array)
    return host


def chunk_shape(array: Any) -> tuple[int, ...]:
    """The pieces in which a file stores the array; single cells if it is contiguous."""
    if is_variable(array):
        preferred = array.encoding.get("preferred_chunks", {})
        chunks = [preferred.get(dim, 1) for dim in array.dims]
    else:
        chunks = getattr(array, "chunks", None) or [1] * len(array.shape)
    return tuple(min(int(np.max(c)), n) for c, n in zip(chunks, array.shape, strict=True))


def taken(array: Any, places: NDArray[np.intp], axis: int) -> Any:
    """The slices at some places along an axis. What is not in memory is not read yet."""
    if isinstance(array, np.ndarray):
        return array.take(places, axis)
    return array[(*[slice(None)] * axis, places)]


def transposed(array: Any, order: list[int]) -> Any:
    """A view, also of an array that is not in memory."""
    if order == sorted(order):
        return array
    return array.transpose(*([array.dims[a] for a in order] if is_variable(array) else order))
