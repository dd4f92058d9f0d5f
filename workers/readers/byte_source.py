"""Bytes by offset, so that a reader need not know where its file is."""

import os
import stat
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeAlias

from hicserve.errors import UnreadableFileError

_LARGEST_MERGED_READ = 1 << 22


class ByteSource(Protocol):
    """A read gives every byte asked for, or raises `UnreadableFileError`.

    Offsets and lengths may come straight from a file, so a source calls `check_range` before it
    allocates anything.
    """

    @property
    def size(self) -> int: ...

    def read(self, offset: int, length: int) -> bytes | bytearray: ...

    def read_into(self, offset: int, buffer: memoryview) -> None:
        """Fill a flat buffer of bytes."""

    def close(self) -> None: ...


# From a suffix such as ".fai" to the file of that name beside a source, if there is one.
Sidecar: TypeAlias = Callable[[str], ByteSource | None]


class LocalFile:
    """A file opened read-only. It is not mapped, since truncating it would then kill us."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._file = open(path, "rb", buffering=0, opener=_open_at_once)  # noqa: SIM115
        self._position_lock = threading.Lock()
        status = os.fstat(self._file.fileno())
        if not stat.S_ISREG(status.st_mode):
            self._file.close()
            raise UnreadableFileError("it is not a regular file")
        self.size = status.st_size

    def read(self, offset: int, length: int) -> bytearray:
        return read_new(self, offset, length)

    def read_into(self, offset: int, buffer: memoryview) -> None:
        check_range(self, offset, len(buffer))
        with self._position_lock:
            self._file.seek(offset)
            while len(buffer):
                count = self._file.readinto(buffer)
                if not count:
                    raise UnreadableFileError("it was truncated after it was opened")
                buffer = buffer[count:]

    def close(self) -> None:
        self._file.close()


def local_sidecar(path: str | os.PathLike[str]) -> Sidecar:
    """The files beside `path`. One that cannot be opened counts as absent."""

    def find(suffix: str) -> ByteSource | None:
        try:
            return LocalFile(os.fspath(path) + suffix)
        except OSError:
            return None

    return find


def check_range(source: ByteSource, offset: int, length: int) -> None:
    if offset < 0 or length < 0 or offset + length > source.size:
        raise UnreadableFileError(
            f"it is truncated or damaged: it has {source.size:,} bytes, "
            f"but refers to {length:,} at offset {offset:,}"
        )


def read_new(source: ByteSource, offset: int, length: int) -> bytearray:
    """`read`, for a source that has `read_into`."""
    check_range(source, offset, length)
    data = bytearray(length)
    source.read_into(offset, memoryview(data))
    return data


def read_ranges(source: ByteSource, ranges: Iterable[tuple[int, int]]) -> Iterator[memoryview]:
    """The bytes of each (offset, length) in turn. Adjacent ranges are fetched in one read."""

    def fetch(start: int, end: int, lengths: list[int]) -> Iterator[memoryview]:
        data = memoryview(source.read(start, end - start) if lengths else b"")
        for length in lengths:
            yield data[:length]
            data = data[length:]

    start = end = 0
    lengths: list[int] = []
    for offset, length in ranges:
        check_range(source, offset, length)
        if offset != end or end + length - start > _LARGEST_MERGED_READ:
            yield from fetch(start, end, lengths)
            start, lengths = offset, []
        lengths.append(length)
        end = offset + length
    yield from fetch(start, end, lengths)


def _open_at_once(path: str, flags: int) -> int:
    """Opening a named pipe would otherwise wait for a writer."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))
