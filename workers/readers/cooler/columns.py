"""Slices of one-dimensional HDF5 datasets: raw chunks where we can, h5py where we cannot."""

import itertools
from functools import cached_property
from typing import Any

import h5py
import numpy as np

from hicserve._arrays import Array
from hicserve.errors import UnreadableFileError
from hicserve.workers.readers.cooler.chunks import Chunks
from hicserve.workers.readers.cooler.filters import UNSHUFFLE, unshuffle
from hicserve.workers.readers.cooler.remote import RemoteStream
from hicserve.workers.readers.interface import ReaderSettings

_serial = itertools.count()


class Column:
    """A numeric dataset. `remote` is its file, if that is on a host."""

    def __init__(
        self, chunks: Chunks, settings: ReaderSettings, remote: RemoteStream | None = None
    ) -> None:
        self.chunks = chunks
        self._name, self.length, dtype, self._size, filters = chunks.layout
        self._dtype = np.dtype(dtype)
        self._fast = settings.fast and filters is not None
        self._recent = settings.chunks
        self._remote = remote
        self._serial = next(_serial)

    @cached_property
    def dataset(self) -> Any:
        return h5py.Dataset(self.chunks.handle, readonly=True)

    def read(self, lo: int, hi: int) -> Array:
        """Elements `lo` to `hi`, in a new array in native byte order."""
        out = self._read(lo, hi, self._dtype)
        return out if out.dtype.isnative else out.astype(out.dtype.newbyteorder())

    def read_ids(self, lo: int, hi: int, bound: int) -> Array:
        """As `read`, for bin numbers, in int32. Kernels can trust them to be in range(bound)."""
        if self._fast and self._dtype in (np.int32, np.int64) and np.little_endian:
            # Negative and huge numbers both become too large, as unsigned ones.
            ids = self._read(lo, hi, np.dtype(np.uint32))
        else:
            ids = self.read(lo, hi).astype(np.int64).view(np.uint64)
        if lo < hi and ids.max() >= min(bound, 2**31):
            raise UnreadableFileError(f"{self._name} names a bin that is not in its table")
        return ids.view(np.int32) if ids.itemsize == 4 else ids.astype(np.int32)

    def _read(self, lo: int, hi: int, dtype: np.dtype[Any]) -> Array:
        if not 0 <= lo <= hi <= self.length:
            raise UnreadableFileError(f"{self._name} is shorter than its table")
        out = np.empty(hi - lo, dtype)
        if self._remote:
            self._remote.fetch_slices([(self.dataset, lo, hi)])
        if lo < hi:
            (self._read_chunks if self._fast else self._read_generally)(out, lo, hi)
        return out

    def _read_generally(self, out: Array, lo: int, hi: int) -> None:
        out[:] = self.dataset[lo:hi]
        if self._size and not self._remote and not out.all():
            self.chunks.check_gaps()

    def _read_chunks(self, out: Array, lo: int, hi: int) -> None:
        size, words = self._size, out.view(f"u{out.itemsize}")
        join = UNSHUFFLE.get((self._dtype.itemsize, out.itemsize), unshuffle)
        end = (hi - 1) // size + 1
        for number in range(lo // size, end):
            base = number * size
            whole = lo <= base and base + size <= hi
            chunk = None if whole else self._recent.get((self._serial, number))
            if chunk is None:
                chunk = self.chunks.inflate(number)
                if not whole:
                    self._recent.put((self._serial, number), chunk, chunk.nbytes)
            skip = lo - base if base < lo else 0
            target = slice(base + skip - lo, base + size - lo)
            if chunk.ndim == 2:
                join(chunk, skip, words[target])
            elif chunk.itemsize == out.itemsize:
                words[target] = chunk[skip : hi - base].view(words.dtype)
            else:
                words[target] = np.minimum(chunk[skip : hi - base].view(np.uint64), 2**32 - 1)
