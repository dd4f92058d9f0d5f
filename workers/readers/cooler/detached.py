"""Coolers that are read without HDF5, by the tables of their chunks.

Opening a cooler through HDF5 takes several times as long as reading a single cell, and only a few
hundred can stay open. A detached one holds no descriptor between reads, and a few kilobytes.
"""

import contextlib
import os
from collections.abc import Iterator

from hicserve.errors import FileChangedError
from hicserve.workers.protocol.files import FileVersion
from hicserve.workers.protocol.windows import Rect
from hicserve.workers.readers.cooler.pixels import CoolerPixels
from hicserve.workers.readers.interface import Rows

_BUDGET = 64 << 20
_BYTES_A_LEVEL, _BYTES_A_CHUNK = 6000, 24


class DetachedLevel:
    def __init__(self, version: FileVersion, level: CoolerPixels, field: str) -> None:
        self.version = version
        self._field = field
        self._descriptors: list[int] = []  # one for each read in progress
        self.pixels = None
        # Damage is reported by the reads that meet it.
        with contextlib.suppress(OSError, KeyError, ValueError, RuntimeError):
            self.pixels = level.detached(field, self._read_at)
        self.nbytes = _BYTES_A_LEVEL + _BYTES_A_CHUNK * (self.pixels.n_chunks if self.pixels else 0)

    def rows(self, area: Rect) -> Iterator[Rows]:
        assert self.pixels is not None
        descriptor = os.open(self.version.location, os.O_RDONLY | os.O_NONBLOCK)
        self._descriptors.append(descriptor)
        try:
            if FileVersion.of_status(self.version.location, os.fstat(descriptor)) != self.version:
                raise FileChangedError("its file is changing. Try again when it rests.")
            yield from self.pixels.rows(self._field, area)
        finally:
            self._descriptors.remove(descriptor)
            os.close(descriptor)

    def _read_at(self, length: int, offset: int) -> bytes:
        return os.pread(self._descriptors[-1], length, offset)


class DetachedLevels:
    """The first that fit. Replacing them would have every epoch list all chunks again."""

    def __init__(self) -> None:
        self._levels: dict[tuple[str, str, str], DetachedLevel] = {}
        self._nbytes = 0

    def get(self, version: FileVersion, group: str, field: str) -> DetachedLevel | None:
        name = version.location, group, field
        level = self._levels.get(name)
        if level is not None and level.version != version:
            self._nbytes -= self._levels.pop(name).nbytes
            return None
        return level if level is not None and level.pixels is not None else None

    def add(self, version: FileVersion, group: str, field: str, level: CoolerPixels) -> None:
        name = version.location, group, field
        if name not in self._levels and self._nbytes < _BUDGET:
            self._levels[name] = DetachedLevel(version, level, field)
            self._nbytes += self._levels[name].nbytes
