"""The raw chunks of one HDF5 dataset, inflated with libdeflate."""

import os
import re
import struct
from collections.abc import Callable
from functools import partial
from typing import Any, Self, TypeAlias

import deflate
import h5py
import numpy as np

from hicserve._arrays import Array
from hicserve.errors import UnreadableFileError
from hicserve.workers.readers.cooler.layout import DEFLATE, SHUFFLE, Layout

# Before HDF5 1.10.10 and 1.12.3, listing n chunks takes n * n steps.
_MOST_LISTED_SLOWLY = 4000
# libdeflate goes byte by byte once it nears the end of its input, and a chunk's last few bytes
# stand for whole planes of zeros. With these after them, it is up to twelve times as fast.
_PADDING = bytes(64)
_PIXEL_VALUES = re.compile(r"/pixels/(?!bin[12]_id$)[^/]*$")
_CHOSEN_FILL = h5py.h5d.FILL_VALUE_USER_DEFINED

# From a length and an offset to the file's bytes.
ReadAt: TypeAlias = Callable[[int, int], bytes]


class Chunks:
    """HDF5 looks each chunk up at first. A busy local column earns a table of their places."""

    def __init__(self, handle: Any, layout: Layout, local: bool) -> None:
        """It is `local` if HDF5's offsets are those of a descriptor of the planned file."""
        self.handle = handle
        self.layout = layout
        self._name, self._length, dtype, self._size, filters = layout
        self._dtype = np.dtype(dtype)
        self._filters = list(filters or ())
        self.count = -(-self._length // self._size) if self._size else 0
        self._may_tabulate = local and filters is not None
        self._lookups_left = 16 + self.count // 8 if self._may_tabulate else -1
        self._table: Array | None = None
        self._read_at: ReadAt
        self._gaps_checked = False

    @classmethod
    def detached(cls, layout: Layout, table: bytes, read_at: ReadAt) -> Self:
        """Chunks that need no HDF5, from the `table` of others."""
        chunks = cls(None, layout, local=False)
        chunks._table, chunks._read_at = np.frombuffer(table, np.uint64).reshape(-1, 3), read_at
        return chunks

    @property
    def _dataset(self) -> Any:
        return h5py.Dataset(self.handle, readonly=True)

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
                if DEFLATE in applied
                else bytearray(data)
            )
        except deflate.DeflateError:
            plain = bytearray()
        if len(plain) != nbytes or skipped >> len(self._filters):
            raise UnreadableFileError(f"chunk {number} of {self._name} is damaged")
        if SHUFFLE in applied:
            return np.ndarray((self._dtype.itemsize, self._size), np.uint8, plain)
        return np.frombuffer(plain, self._dtype)

    def table(self) -> bytes | None:
        """Where each chunk is, if all can be read without HDF5."""
        if not self._may_tabulate:
            return None
        table = self._tabulate()
        lengths = table[1::3]
        # A last chunk of full size may be unfiltered.
        if 0 in lengths or (self._filters and lengths[-1:] == [self._size * self._dtype.itemsize]):
            return None
        return struct.pack(f"{len(table)}Q", *table)

    def check_gaps(self) -> None:
        """A chunk that was never written holds the fill value; one that is lost must not.

        The two look alike, so pixels' values may lack a chunk only if their writer chose a fill.
        """
        if self._gaps_checked:
            return
        self._list_chunks()
        if (
            _PIXEL_VALUES.search(self._name)
            and self.handle.get_num_chunks() < self.count
            and self.handle.get_create_plist().fill_value_defined() != _CHOSEN_FILL
        ):
            raise UnreadableFileError(f"a chunk of {self._name} is lost, or was never written")
        self._gaps_checked = True

    def _look_up(self, number: int) -> tuple[int, bytes] | None:
        """The filters that a chunk skips, and its bytes. None if it was never written."""
        handle, start = self.handle, (number * self._size,)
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
            descriptor = h5py.h5i.get_file_id(handle).get_vfd_handle()
            self._table = np.array(self._tabulate(), np.uint64).reshape(-1, 3)
            self._read_at = partial(os.pread, descriptor)
        return found

    def _list_chunks(self) -> list[Any]:
        """The chunks that were written; none if this HDF5 would take too long to say."""
        handle = self.handle
        chunks: list[Any] = []
        if hasattr(handle, "chunk_iter"):
            handle.chunk_iter(chunks.append)
        elif self.count <= _MOST_LISTED_SLOWLY:
            chunks += map(handle.get_chunk_info, range(handle.get_num_chunks()))
        starts = [chunk.chunk_offset[0] for chunk in chunks] + [self._length]
        if starts != sorted(set(starts)):
            raise self._damaged_index()
        return chunks

    def _damaged_index(self) -> UnreadableFileError:
        return UnreadableFileError(f"the chunk index of {self._name} is damaged")

    def _tabulate(self) -> list[int]:
        """Each chunk's offset, length and skipped filters. Those never written have no length."""
        table = [0] * (3 * self.count)
        for (start,), skipped, offset, length in self._list_chunks():
            at = 3 * (start // self._size)
            table[at : at + 3] = offset, length, skipped
        return table
