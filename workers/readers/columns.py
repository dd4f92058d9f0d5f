"""Slices of one-dimensional HDF5 datasets: raw chunks where we can, h5py where we cannot."""

import itertools
from collections.abc import Callable
from typing import Any

import deflate
import h5py
import numpy as np

from hicserve.errors import UnreadableFileError
from hicserve.workers.arrays import Array
from hicserve.workers.jit import kernel
from hicserve.workers.readers.interface import Resources

_SHUFFLE, _DEFLATE = h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE
_serial = itertools.count()


class Column:
    """A numeric dataset. `announce` is told how many chunks a read still needs."""

    def __init__(
        self, dataset: Any, resources: Resources, announce: Callable[[int], None] | None = None
    ) -> None:
        if not isinstance(dataset, h5py.Dataset) or dataset.ndim != 1:
            raise UnreadableFileError(f"{dataset.name} is not a column")
        self.length: int = dataset.shape[0]
        self._dataset = dataset
        self._dtype = np.dtype(dataset.dtype.str)
        if self._dtype.kind not in "iufb":
            raise UnreadableFileError(f"{dataset.name} does not hold numbers")
        self._chunk: int = dataset.chunks[0] if dataset.chunks else 0
        self._filters = _known_filters(dataset) if resources.fast and self._chunk else None
        self._recent = resources.chunks
        self._announce = announce
        self._serial = next(_serial)
        self._gaps_checked = False

    def read(self, lo: int, hi: int) -> Array:
        """Elements `lo` to `hi`, in a new array in native byte order."""
        if not 0 <= lo <= hi <= self.length:
            raise UnreadableFileError(f"{self._dataset.name} is shorter than its table")
        out = np.empty(hi - lo, self._dtype)
        if lo < hi:
            try:
                self._read_into(out, lo, hi)
            finally:
                if self._announce:
                    self._announce(0)
        return out if out.dtype.isnative else out.astype(out.dtype.newbyteorder())

    def _read_into(self, out: Array, lo: int, hi: int) -> None:
        size = self._chunk
        numbers = range(lo // size, (hi - 1) // size + 1) if size else range(0)
        if self._filters is None:
            if self._announce:
                self._announce(len(numbers))
            out[:] = self._dataset[lo:hi]
            if size and self._announce is None and not out.all():
                self._check_gaps()
            return
        words = out.view(f"u{out.itemsize}")
        for number in numbers:
            base = number * size
            a, b = max(lo, base), min(hi, base + size)
            chunk = self._recent.get((self._serial, number))
            if chunk is None:
                if self._announce:
                    self._announce(numbers.stop - number)
                chunk = self._inflate(number)
                if b - a < size:
                    self._recent.put((self._serial, number), chunk, chunk.nbytes)
            if chunk.ndim == 1:
                out[a - lo : b - lo] = chunk[a - base : b - base]
            else:
                _UNSHUFFLE.get(out.itemsize, _unshuffle)(chunk, a - base, words[a - lo : b - lo])

    def _inflate(self, number: int) -> Array:
        """A chunk's values, or its byte planes if it is shuffled."""
        assert self._filters is not None
        try:
            skipped, data = self._dataset.id.read_direct_chunk((number * self._chunk,))
        except (RuntimeError, OSError, ValueError):
            if self._is_stored(number):
                raise
            self._check_gaps()
            return np.full(self._chunk, self._dataset.fillvalue, self._dtype)
        applied = self._filters
        if skipped:
            applied = [code for bit, code in enumerate(applied) if not skipped >> bit & 1]
        nbytes = self._chunk * self._dtype.itemsize
        try:
            plain = (
                deflate.zlib_decompress(data, nbytes) if _DEFLATE in applied else bytearray(data)
            )
        except deflate.DeflateError:
            plain = bytearray()
        if len(plain) != nbytes or skipped >> len(self._filters):
            raise UnreadableFileError(f"chunk {number} of {self._dataset.name} is damaged")
        if _SHUFFLE in applied:
            return np.ndarray((self._dtype.itemsize, self._chunk), np.uint8, plain)
        return np.frombuffer(plain, self._dtype)

    def _is_stored(self, number: int) -> bool:
        info = self._dataset.id.get_chunk_info_by_coord((number * self._chunk,))
        return info.byte_offset is not None

    def _check_gaps(self) -> None:
        """A chunk that was never written holds the fill value; one that is lost must not."""
        if self._gaps_checked:
            return
        offsets: list[int] = []
        self._dataset.id.chunk_iter(lambda chunk: offsets.append(chunk.chunk_offset[0]))
        ordered = all(a < b for a, b in itertools.pairwise(offsets))
        if not ordered or (offsets and offsets[-1] >= self.length):
            raise UnreadableFileError(f"the chunk index of {self._dataset.name} is damaged")
        self._gaps_checked = True


def _known_filters(dataset: Any) -> list[int] | None:
    """The filter pipeline, if the fast path can undo it and the type needs no conversion."""
    layout = dataset.id.get_create_plist()
    filters = [layout.get_filter(index) for index in range(layout.get_nfilters())]
    codes = [code for code, *_ in filters]
    if codes not in ([], [_SHUFFLE], [_DEFLATE], [_SHUFFLE, _DEFLATE]):
        return None
    if _SHUFFLE in codes and tuple(filters[0][2]) != (dataset.dtype.itemsize,):
        return None
    stored = dataset.id.get_type()
    if isinstance(stored, h5py.h5t.TypeEnumID):
        stored = stored.get_super()
    if dataset.dtype.itemsize > 8 or stored != h5py.h5t.py_create(np.dtype(dataset.dtype.str)):
        return None
    return codes


def _unshuffle(planes: Array, start: int, out: Array) -> None:
    out.view(np.uint8).reshape(len(out), -1)[:] = planes[:, start : start + len(out)].T


@kernel("void(u1[:, ::1], i8, u4[::1])")
def _unshuffle4(planes: Array, start: int, out: Array) -> None:
    a, b, c, d = planes[0, start:], planes[1, start:], planes[2, start:], planes[3, start:]
    for i in range(len(out)):
        out[i] = a[i] | b[i] << 8 | c[i] << 16 | d[i] << 24


@kernel("void(u1[:, ::1], i8, u8[::1])")
def _unshuffle8(planes: Array, start: int, out: Array) -> None:
    a, b, c, d = planes[0, start:], planes[1, start:], planes[2, start:], planes[3, start:]
    e, f, g, h = planes[4, start:], planes[5, start:], planes[6, start:], planes[7, start:]
    for i in range(len(out)):
        low = np.uint32(a[i] | b[i] << 8 | c[i] << 16 | d[i] << 24)
        high = np.uint32(e[i] | f[i] << 8 | g[i] << 16 | h[i] << 24)
        out[i] = np.uint64(low) | np.uint64(high) << np.uint64(32)


# These build words from their lowest byte up, as a little-endian machine stores them.
_UNSHUFFLE = {4: _unshuffle4, 8: _unshuffle8} if np.little_endian else {}
