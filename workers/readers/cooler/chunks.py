"""The raw chunks of one HDF5 dataset, inflated with libdeflate."""

import copy
import itertools
import os
from collections.abc import Callable
from functools import cache, partial
from typing import Any, Self, TypeAlias

import deflate
import h5py
import numpy as np

from hicserve._arrays import Array
from hicserve.errors import UnreadableFileError

_SHUFFLE, _DEFLATE = h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE
# Before HDF5 1.10.10 and 1.12.3, listing n chunks takes n * n steps.
_MOST_LISTED_SLOWLY = 4000
# libdeflate goes byte by byte once it nears the end of its input, and a chunk's last few bytes
# stand for whole planes of zeros. With these after them, it is up to twelve times as fast.
_PADDING = bytes(64)
_hdf5_type = cache(h5py.h5t.py_create)

# From a length and an offset to the file's bytes.
ReadAt: TypeAlias = Callable[[int, int], bytes]


def known_filters(filters: list[Any], stored: Any, dtype: np.dtype[Any]) -> list[int] | None:
    """The filter pipeline, if we can undo it and the `stored` type needs no conversion."""
    codes = [code for code, *_ in filters]
    if codes not in ([], [_SHUFFLE], [_DEFLATE], [_SHUFFLE, _DEFLATE]):
        return None
    if _SHUFFLE in codes and tuple(filters[0][2]) != (dtype.itemsize,):
        return None
    if isinstance(stored, h5py.h5t.TypeEnumID):
        stored = stored.get_super()
    if dtype.itemsize > 8 or not stored.equal(_hdf5_type(dtype)):
        return None
    return codes


class Chunks:
    """HDF5 looks each chunk up at first. A busy local column earns a table of their places."""

    def __init__(
        self, dataset: Any, dtype: np.dtype[Any], size: int, filters: list[int], local: bool
    ) -> None:
        self._dataset = dataset
        self._name: str = dataset.name
        self._length = len(dataset)
        self._dtype = dtype
        self._size = size
        self._filters = filters
        self.count = -(-self._length // size) if size else 0
        self._may_tabulate = local and hasattr(os, "pread")
        self._lookups_left = 16 + self.count // 8 if self._may_tabulate else -1
        self._table: Array | None = None
        self._read_at: ReadAt
        self._gaps_checked = False

    def inflate(self, number: int) -> Array:
        """A chunk's values, or its byte planes if it is shuffled."""
        offset, length, skipped = (0, 0, 0) if self._table is None else self._table[number].tolist()
        if length:
            data = self._read_at(length, offset)
        elif (found := self._look_up(number)) is None:
            return np.full(self._size, self._dataset.fillvalue, self._dtype)
        else:
            skipped, data = found
        applied = self._filters
        if skipped:
            applied = [code for bit, code in enumerate(applied) if not skipped >> bit & 1]
        nbytes = self._size * self._dtype.itemsize
        if applied and len(data) == nbytes and (number + 1) * self._size > self._length:
            # A dataset may keep its last, partial chunk unfiltered. Only HDF5 knows if it does.
            values, tail = np.zeros(self._size, self._dtype), self._dataset[number * self._size :]
            values[: len(tail)] = tail
            return values
        try:
            plain = (
                deflate.zlib_decompress(data + _PADDING, nbytes)
                if _DEFLATE in applied
                else bytearray(data)
            )
        except deflate.DeflateError:
            plain = bytearray()
        if len(plain) != nbytes or skipped >> len(self._filters):
            raise UnreadableFileError(f"chunk {number} of {self._name} is damaged")
        if _SHUFFLE in applied:
            return np.ndarray((self._dtype.itemsize, self._size), np.uint8, plain)
        return np.frombuffer(plain, self._dtype)

    def detached(self, read_at: ReadAt) -> Self | None:
        """A copy that needs no HDF5, if it can be had."""
        if (
            self._may_tabulate
            and self._table is None
            and self.count
            and (found := self._look_up(0))
        ):
            self._tabulate(0, found[1])
        if self._table is None or not self._table[:, 1].all():
            return None
        if self._filters and self._table[-1, 1] == self._size * self._dtype.itemsize:
            return None  # it may be unfiltered
        alone: Self = copy.copy(self)
        alone._dataset, alone._read_at = None, read_at
        return alone

    def check_gaps(self) -> None:
        """A chunk that was never written holds the fill value; one that is lost must not."""
        if not self._gaps_checked:
            self._list_chunks()
            self._gaps_checked = True

    def _look_up(self, number: int) -> tuple[int, bytes] | None:
        """The filters that a chunk skips, and its bytes. None if it was never written."""
        handle, start = self._dataset.id, (number * self._size,)
        try:
            found: tuple[int, bytes] = handle.read_direct_chunk(start)
        except (RuntimeError, OSError, ValueError):
            if handle.get_chunk_info_by_coord(start).byte_offset is not None:
                raise
            if not self._gaps_checked and handle.get_num_chunks() >= self.count:
                raise self._damaged_index() from None
            self.check_gaps()
            return None
        self._lookups_left -= 1
        if self._lookups_left == 0:
            self._tabulate(number, found[1])
        return found

    def _list_chunks(self) -> list[Any]:
        """The chunks that were written; none if this HDF5 would take too long to say."""
        handle = self._dataset.id
        chunks: list[Any] = []
        if hasattr(handle, "chunk_iter"):
            handle.chunk_iter(chunks.append)
        elif self.count <= _MOST_LISTED_SLOWLY:
            chunks += map(handle.get_chunk_info, range(handle.get_num_chunks()))
        starts = [-1, *(chunk.chunk_offset[0] for chunk in chunks), self._length]
        if chunks and any(a >= b for a, b in itertools.pairwise(starts)):
            raise self._damaged_index()
        return chunks

    def _damaged_index(self) -> UnreadableFileError:
        return UnreadableFileError(f"the chunk index of {self._name} is damaged")

    def _tabulate(self, number: int, data: bytes) -> None:
        table = np.zeros((self.count, 3), np.uint64)
        for start, skipped, offset, length in self._list_chunks():
            table[start[0] // self._size] = offset, length, skipped
        # The dataset may be behind an external link, so the descriptor is that of its own file.
        descriptor = h5py.h5i.get_file_id(self._dataset.id).get_vfd_handle()
        # Versions of HDF5 differ on whether an offset counts a user block, so one is tried.
        if os.pread(descriptor, len(data), int(table[number, 0])) == data:
            self._table, self._read_at = table, partial(os.pread, descriptor)
