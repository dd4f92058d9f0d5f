"""Coolers that are read without HDF5, by the tables of their chunks.

Opening a cooler through HDF5 takes several times as long as reading a single cell, and only a few
hundred can stay open. A detached one holds no descriptor between reads, and a few kilobytes. The
worker that describes a cell has it open anyway, and so leaves its tables for whichever reads it.
"""

import contextlib
import os
import pickle
from collections.abc import Iterator
from functools import cached_property
from typing import TypeAlias

from hicserve._memory.shared import file_number
from hicserve.errors import FileChangedError
from hicserve.workers.protocol.files import FileVersion
from hicserve.workers.protocol.windows import Rect
from hicserve.workers.readers.cooler.chunks import Chunks
from hicserve.workers.readers.cooler.columns import Column
from hicserve.workers.readers.cooler.layout import Layout
from hicserve.workers.readers.cooler.pixels import ROW_COLUMNS, CoolerPixels
from hicserve.workers.readers.interface import ReaderSettings, Rows

# For each column by its path: the fields of its `Layout`, and its `Chunks.table`.
Tables: TypeAlias = dict[str, tuple[tuple[object, ...], bytes]]

_BUDGET = 64 << 20
_BYTES_A_LEVEL = 6000
# Listing more chunks than this costs more than opening a level once more, or now and then.
_MOST_SHARED, _MOST_KEPT = 300, 10_000


def share_tables(
    settings: ReaderSettings, name: str, n_bins: int, columns: dict[str, Chunks]
) -> None:
    """Let all workers read the level with this name, which has its file's version, detached."""
    if tables := _tables(columns, _MOST_SHARED):
        data = pickle.dumps((n_bins, tables))
        if len(data) <= settings.tables.ROOM:
            settings.tables.put(file_number(name), data)


def _tables(columns: dict[str, Chunks], most: int) -> Tables:
    """None of them, unless all can be had. Damage is reported by the reads that meet it."""
    tables: Tables = {}
    if sum(chunks.count for chunks in columns.values()) > most:
        return {}
    for path, chunks in columns.items():
        try:
            table = chunks.table()
        except (OSError, ValueError, RuntimeError):
            table = None
        if table is None:
            return {}
        tables[path] = tuple(chunks.layout), table
    return tables


class DetachedLevel:
    def __init__(
        self,
        version: FileVersion,
        group: str,
        n_bins: int,
        tables: Tables,
        settings: ReaderSettings,
    ) -> None:
        self.version = version
        self.tables = tables
        self.nbytes = _BYTES_A_LEVEL + sum(len(table) for _, table in tables.values())
        self._name = version.key + group
        self._n_bins = n_bins
        self._settings = settings
        self._descriptors: list[int] = []  # one for each read in progress

    def rows(self, field: str, area: Rect) -> Iterator[Rows]:
        descriptor = os.open(self.version.location, os.O_RDONLY | os.O_NONBLOCK)
        self._descriptors.append(descriptor)
        try:
            if FileVersion.of_status(self.version.location, os.fstat(descriptor)) != self.version:
                raise FileChangedError("its file is changing. Try again when it rests.")
            yield from self._pixels.rows(field, area)
        finally:
            self._descriptors.remove(descriptor)
            os.close(descriptor)

    @cached_property
    def _pixels(self) -> CoolerPixels:
        return CoolerPixels(self._column, self._name, self._n_bins, self._settings)

    def _column(self, path: str) -> Column:
        layout, table = self.tables[path]
        return Column(Chunks.detached(Layout._make(layout), table, self._read_at), self._settings)

    def _read_at(self, length: int, offset: int) -> bytes:
        return os.pread(self._descriptors[-1], length, offset)


class DetachedLevels:
    """The first that fit. Replacing them would have every epoch list all chunks again."""

    def __init__(self, settings: ReaderSettings) -> None:
        self._settings = settings
        self._levels: dict[tuple[str, str, str], DetachedLevel] = {}
        self._nbytes = 0

    def get(
        self, version: FileVersion, group: str, field: str, is_open: bool
    ) -> DetachedLevel | None:
        """Unless the level `is_open` here, the tables that a worker has shared will do too."""
        name = version.location, group, field
        level = self._levels.get(name)
        if level is not None and level.version != version:
            self._nbytes -= self._levels.pop(name).nbytes
            level = None
        if level is None and not is_open:
            shared = self._settings.tables.get(file_number(version.key + group))
            level = self._keep(version, group, field, *pickle.loads(shared)) if shared else None
        return level if level is not None and f"pixels/{field}" in level.tables else None

    def add(self, version: FileVersion, group: str, field: str, level: CoolerPixels) -> None:
        if (version.location, group, field) not in self._levels and self._nbytes < _BUDGET:
            columns = {}
            with contextlib.suppress(OSError, KeyError, ValueError, RuntimeError):
                paths = (*ROW_COLUMNS, f"pixels/{field}")
                columns = {path: level.column(path).chunks for path in paths}
            self._keep(version, group, field, level.n_bins, _tables(columns, _MOST_KEPT))

    def _keep(
        self, version: FileVersion, group: str, field: str, n_bins: int, tables: Tables
    ) -> DetachedLevel:
        level = DetachedLevel(version, group, n_bins, tables, self._settings)
        if self._nbytes < _BUDGET:
            self._levels[version.location, group, field] = level
            self._nbytes += level.nbytes
        return level
