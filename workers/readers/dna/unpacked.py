"""What a plain gzip file holds, read at random from a copy that is unpacked once into a folder.

The copy is the text, a checksum for each page of it, and a footer. Whatever is read is held to
its checksums, and a copy that fails is made again.
"""

import array
import contextlib
import errno
import gzip
import hashlib
import io
import os
import shutil
import struct
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import deflate

from hicserve.errors import FileChangedError, HicserveError, LimitError, UnreadableFileError
from hicserve.workers.readers.byte_source import ByteSource, LocalFile, check_range, read_new
from hicserve.workers.readers.dna.interface import Progress

_PAGE = 1 << 16
_FOOTER = struct.Struct("<QI")  # the text's size, and a checksum of the name and the checksums
_SPARE_ROOM = 1 << 26  # left on the disk for other programs
_ABANDONED_AFTER = 15.0  # seconds for which another process's partial copy has not grown
_ATTEMPTS = 3
ADVICE = "or compress the genome with bgzip, which needs no copy"


class Unpacked:
    """A `ByteSource`. Any number of processes may share the folder, and one does the work."""

    def __init__(self, source: ByteSource, folder: Path, version: str, progress: Progress) -> None:
        self._source = source
        self._progress = progress
        key = f"1 {source.size} {version}".encode(errors="surrogatepass")
        self._path = folder / f"{hashlib.sha256(key).hexdigest()[:32]}.unpacked"
        self._partial = self._path.with_suffix(".partial")
        self._copy = self._obtain()
        self._damaged = False
        self.size = self._copy.size

    def read(self, offset: int, length: int) -> bytearray:
        return read_new(self, offset, length)

    def read_into(self, offset: int, buffer: memoryview) -> None:
        check_range(self, offset, len(buffer))
        for _ in range(_ATTEMPTS):
            if not self._damaged and self._copy.read_into(offset, buffer):
                return
            self._damaged = True  # and stays so if making it again fails
            self._copy.file.close()
            self._copy = self._obtain(distrust=self._copy.identity)
            if self._copy.size != self.size:
                raise FileChangedError("The genome has changed since it was opened.")
            self._damaged = False
        raise self._refusal("the copy there keeps being damaged")

    def close(self) -> None:
        self._copy.file.close()
        self._source.close()

    def _obtain(self, distrust: object = None) -> "_Copy":
        try:
            if distrust is not None and distrust == _identity(self._path):
                self._path.unlink(missing_ok=True)
            attempts = 0
            while (copy := _Copy.open(self._path)) is None:
                if attempts == _ATTEMPTS:
                    raise self._refusal("the copy there keeps being deleted or damaged")
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                attempts += self._unpack_or_wait()
            return copy
        except HicserveError:
            raise
        except OSError as error:
            raise self._refusal(error.strerror or str(error)) from None

    def _unpack_or_wait(self) -> bool:
        """Whether this process had the turn, which goes to whoever creates the partial file.

        That needs no file locks, which cluster file systems often lack.
        """
        try:
            file = open(self._partial, "xb")  # noqa: SIM115
        except FileExistsError:
            self._wait()
            return False
        ours = os.fstat(file.fileno())

        def is_ours() -> bool:
            try:
                return os.path.samestat(ours, self._partial.stat())
            except FileNotFoundError:
                return False

        try:
            with file:
                finished_meanwhile = _Copy.open(self._path)
                if finished_meanwhile is not None:
                    finished_meanwhile.file.close()
                    return True
                whole = self._write(file, is_ours)
            if whole and is_ours():
                self._partial.replace(self._path)
        finally:
            if is_ours():
                self._partial.unlink()
        return True

    def _wait(self) -> None:
        """Until the partial file is gone. One that a dead process left is removed."""
        seen, since = None, 0.0
        while (now := _identity(self._partial)) is not None:
            self._progress()
            if now != seen:
                seen, since = now, time.monotonic()
            elif time.monotonic() - since > _ABANDONED_AFTER:
                self._partial.unlink(missing_ok=True)
            time.sleep(0.05)

    def _write(self, file: BinaryIO, is_ours: Callable[[], bool]) -> bool:
        checksums = array.array("I")
        stream = io.BufferedReader(_Stream(self._source, self._progress), 1 << 20)
        with gzip.GzipFile(fileobj=stream) as unzipped:
            while data := memoryview(_next_text(unzipped)):
                self._progress()
                if not is_ours():
                    return False
                if shutil.disk_usage(self._path.parent).free < _SPARE_ROOM:
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                file.write(data)
                pages = range(0, len(data), _PAGE)
                checksums.extend(deflate.crc32(data[at : at + _PAGE]) for at in pages)
        size, table = file.tell(), checksums.tobytes()
        file.write(table + _FOOTER.pack(size, deflate.crc32(self._path.name.encode() + table)))
        return True

    def _refusal(self, reason: str) -> LimitError:
        return LimitError(
            f"A plain gzip genome is unpacked once, to about four times its size, and that failed "
            f"in {self._path.parent}: {reason}. Make room there, choose another cache folder, "
            f"{ADVICE}."
        )


class _Copy:
    """A finished copy. On POSIX it stays readable if it is deleted."""

    def __init__(self, file: LocalFile, size: int, table: bytearray, identity: object) -> None:
        self.file = file
        self.size = size
        self.identity = identity
        self._checksums = array.array("I", table)

    @classmethod
    def open(cls, path: Path) -> "_Copy | None":
        """None if it is absent, or if its end is damaged."""
        identity = _identity(path)
        try:
            file = LocalFile(path)
        except FileNotFoundError:
            return None
        with contextlib.suppress(UnreadableFileError):
            size, checksum = _FOOTER.unpack(file.read(file.size - _FOOTER.size, _FOOTER.size))
            length = 4 * -(-size // _PAGE)
            if size + length + _FOOTER.size == file.size:
                table = file.read(size, length)
                if deflate.crc32(path.name.encode() + table) == checksum:
                    return cls(file, size, table, identity)
        file.close()
        return None

    def read_into(self, offset: int, buffer: memoryview) -> bool:
        """Whether the bytes are sound."""
        lo = offset - offset % _PAGE
        hi = min(-(-(offset + len(buffer)) // _PAGE) * _PAGE, self.size)
        pages = buffer if hi - lo == len(buffer) else memoryview(bytearray(hi - lo))
        try:
            self.file.read_into(lo, pages)
        except UnreadableFileError:
            return False
        if pages is not buffer:
            buffer[:] = pages[offset - lo : offset - lo + len(buffer)]
        return all(
            deflate.crc32(pages[at : at + _PAGE]) == self._checksums[(lo + at) // _PAGE]
            for at in range(0, hi - lo, _PAGE)
        )


class _Stream(io.RawIOBase):
    """A source from start to end, as `gzip` wants it."""

    def __init__(self, source: ByteSource, progress: Progress) -> None:
        self._source = source
        self._progress = progress
        self._position = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._progress()
        wanted = memoryview(buffer)[: self._source.size - self._position]
        try:
            self._source.read_into(self._position, wanted)
        except HicserveError:
            raise
        except OSError as error:  # which would otherwise be blamed on the cache folder
            raise UnreadableFileError(str(error)) from None
        self._position += len(wanted)
        return len(wanted)


def _next_text(unzipped: gzip.GzipFile) -> bytes:
    try:
        return unzipped.read(16 * _PAGE)
    except EOFError:
        raise UnreadableFileError("its gzip data is truncated") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise UnreadableFileError(f"its gzip data is damaged ({error})") from None


def _identity(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.lstat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
