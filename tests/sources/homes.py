"""The places where an array can live, for the tests of sources."""

import uuid

import numpy as np
import pytest

# Small enough that the tests' arrays come in many blocks.
MEMORY = 40_000


def uneven_chunks(X):
    return tuple(max(n * 2 // 5, 1) for n in X.shape)


def memmap(X, folder, order="C"):
    path = folder / f"{uuid.uuid4()}.npy"
    np.save(path, np.asarray(X, order=order))
    return np.load(path, mmap_mode="r")


def hdf5(X, folder, **options):
    file = pytest.importorskip("h5py").File(folder / f"{uuid.uuid4()}.h5", "w")
    return file.create_dataset("X", data=X, **options)


def zarr(X, folder):
    chunks = tuple(max(n // 2, 1) for n in X.shape)
    store = pytest.importorskip("zarr").storage.MemoryStore()
    return pytest.importorskip("zarr").create_array(store, data=X, chunks=chunks)


def dask(X, folder=None, chunks=None):
    return pytest.importorskip("dask.array").from_array(X, chunks or uneven_chunks(X))


def device(X, folder=None, name="device1"):
    """On a device from which NumPy cannot read, as from a GPU."""
    xp = pytest.importorskip("array_api_strict")
    return xp.asarray(X, device=xp.Device(name))


HOMES = {
    "memmap": memmap,
    "Fortran memmap": lambda X, folder: memmap(X, folder, "F"),
    "hdf5": hdf5,
    "chunked hdf5": lambda X, folder: hdf5(X, folder, chunks=uneven_chunks(X), compression="lzf"),
    "zarr": zarr,
    "dask": dask,
    "device": device,
}


def memory_for(home):
    """A device needs several times a block's size for its temporaries."""
    return 4 * MEMORY if home == "device" else MEMORY


class Recorded:
    """A chunked file that notes its reads, and may fail at one."""

    def __init__(self, X, chunks=None, before_read=None):
        self.X, self.shape, self.dtype, self.ndim = X, X.shape, X.dtype, X.ndim
        self.chunks, self.before_read, self.reads = chunks, before_read, []

    def __getitem__(self, index):
        if self.before_read:
            self.before_read(len(self.reads))
        self.reads.append(index)
        return self.X[index].copy()

    @property
    def n_passes(self):
        return sum(self.X[index].size for index in self.reads) / self.X.size
