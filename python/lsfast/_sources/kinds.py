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


def is_dask_frame(value: object) -> bool:
    return any(_is_instance(value, "dask.dataframe", name) for name in ("DataFrame", "Series"))


def unwrapped(value: Any) -> Any:
    """The array inside an xarray object, or its ``Variable`` if it has yet to be read."""
    value = value.variable if is_data_array(value) else value
    if is_variable(value) and (value._in_memory or not hasattr(value._data, "get_duck_array")):
        return value.data
    return value


def home_of(array: Any) -> Home:
    """A memory map counts as memory, since the compiled passes can read it in place."""
    if isinstance(array, np.ndarray) or getattr(array, "shape", None) is None:
        return "memory"
    if _is_instance(array, "dask.array", "Array"):
        return "dask"
    if hasattr(array, "__dlpack__") and (device := getattr(array, "device", None)) is not None:
        kind = getattr(device, "type", None) or getattr(device, "platform", None)
        return "memory" if kind == "cpu" else "device"
    if hasattr(array, "iloc") or hasattr(array, "nnz") or is_dask_frame(array):
        return "memory"  # Frames and sparse arrays, which are not sliced as files are.
    typed = isinstance(getattr(array, "dtype", None), np.dtype)
    return "file" if typed and hasattr(array, "__getitem__") else "memory"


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


def _lists_arrays(value: Any) -> bool:
    first = value
    while isinstance(first, list | tuple) and first:
        first = first[0]
    return first is not value and bool(getattr(first, "shape", ()))


def to_host(array: Any) -> Any:
    """What NumPy can take as it is. The masked arrays that some files give keep their masks."""
    if _lists_arrays(array):
        return [to_host(unwrapped(part)) for part in array]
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
        # netCDF4 has a method instead, which gives a word for a contiguous variable.
        own = array.chunking() if hasattr(array, "chunking") else getattr(array, "chunks", None)
        chunks = list(own) if isinstance(own, list | tuple) else [1] * len(array.shape)
    return tuple(min(int(np.max(c)), n) for c, n in zip(chunks, array.shape, strict=True))


class _Rearranged:
    """A file with its axes in another order, and along some of them only chosen slices.

    NumPy would copy a memory map for this, and xarray would index a transposed file cell by cell.
    """

    def __init__(self, array: Any, order: list[int], places: dict[int, NDArray[np.intp]]) -> None:
        self._array, self._order, self._places = array, order, places
        self.shape = tuple(len(places[a]) if a in places else array.shape[a] for a in order)
        self.dtype, self.ndim = array.dtype, len(order)
        self.chunks = tuple(chunk_shape(array)[axis] for axis in order)

    def __getitem__(self, index: tuple[Any, ...]) -> Any:
        spans = dict(zip(self._order, index, strict=True))
        chosen = {axis: places[spans[axis]] for axis, places in self._places.items()}
        own = [chosen.get(axis, spans[axis]) for axis in range(self.ndim)]
        if isinstance(self._array, np.ndarray) and sum(map(np.ndim, own)) > 1:
            # NumPy pairs several lists of places, where xarray crosses them.
            lengths = zip(own, self._array.shape, strict=True)
            own = list(np.ix_(*(np.arange(length)[each] for each, length in lengths)))
        return np.asanyarray(self._array[tuple(own)]).transpose(self._order)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(to_host(self), dtype)


def rearranged(array: Any, order: list[int], places: dict[int, NDArray[np.intp]]) -> Any:
    """The slices at ``places`` along some axes, and then the axes in ``order``.

    What is not in memory is not read yet.
    """
    in_order = order == sorted(order)
    if in_order and not places:
        return array
    if home_of(array) == "file" or (places and is_mapped(array)):
        return _Rearranged(array, order, places)
    for axis, own in places.items():
        is_numpy = isinstance(array, np.ndarray)
        array = array.take(own, axis) if is_numpy else array[(*[slice(None)] * axis, own)]
    return array if in_order else array.transpose(*order)


def taken(array: Any, places: NDArray[np.intp], axis: int) -> Any:
    return rearranged(array, list(range(len(array.shape))), {axis: places})
