"""One worker's open files: few, lazily opened, and each tied to one version."""

import contextlib
import hashlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from hicserve._limits import descriptor_share
from hicserve._memory.lru import Lru
from hicserve.errors import FileChangedError, HicserveError, UnavailableError, UnreadableFileError
from hicserve.workers import front_end, progress
from hicserve.workers.protocol.files import FileVersion, host_of, is_remote
from hicserve.workers.protocol.jobs import AskForHost, Postponed
from hicserve.workers.protocol.windows import Rect
from hicserve.workers.readers.byte_source import NO_DESCRIPTORS, error_number, may_pass
from hicserve.workers.readers.cooler.detached import DetachedLevels
from hicserve.workers.readers.cooler.pixels import CoolerPixels
from hicserve.workers.readers.interface import ContactFile, Pixels, ReaderSettings, Rows
from hicserve.workers.readers.sources import open_file, open_source

Opened = TypeVar("Opened")

_OPEN_LEVELS, _REMEMBERED_LEVELS = 256, 1 << 15
_HASHED_AT_ONCE = 4 << 20


class OpenFiles:
    """All reading goes through here, so that every failure names its sample."""

    def __init__(self, settings: ReaderSettings) -> None:
        self.settings = settings
        # Keyed by identity: HDF5 would answer a second open of one file from the first's cache.
        self._files: Lru[str, tuple[FileVersion, Any]] = Lru(descriptor_share(64), self._close)
        self._levels: Lru[tuple[str, str], Pixels] = Lru(_OPEN_LEVELS)
        self._detached = DetachedLevels(settings)
        # For each level, whether it was opened more than once. Only then does detaching it pay.
        self._reopened: Lru[tuple[str, str], bool] = Lru(_REMEMBERED_LEVELS)
        self._in_use: dict[FileVersion, str] = {}
        self._read: set[FileVersion] = set()
        self._turns: dict[str, bool] = {}

    def use(self, sample: str, version: FileVersion) -> None:
        """Record that the current job depends on this version."""
        self._in_use[version] = sample

    def take_turn(self, location: str) -> None:
        """Before a job uses a remote host: postpone it, if too many others may be waiting there."""
        if (host := host_of(location)) is not None:
            if host not in self._turns:
                self._turns[host] = front_end.ask(AskForHost(host))
            if not self._turns[host]:
                raise Postponed

    def confirm_reads(self) -> None:
        """Raise if a file has changed that was just read, before others are given its content."""
        self._confirm({version: self._in_use[version] for version in self._read})

    def confirm(self) -> None:
        """End a job: raise if a file that it used has changed since it was planned."""
        used, self._in_use = self._in_use, {}
        self._turns.clear()
        self._confirm(used)

    def _confirm(self, used: dict[FileVersion, str]) -> None:
        read, self._read = self._read, set()
        changed = [version for version in used if not version.is_current(version in read)]
        for version in changed:
            self._files.drop(version.identity)
        if changed:
            raise FileChangedError(
                f"The file of {used[changed[0]]!r} is changing. Try again when it rests."
            )

    def close_changed(self, location: str | None = None) -> None:
        """Let go of replaced and deleted files, whose disk space an open handle would hold."""
        for _, (version, _) in self._files.items():
            if location in (None, version.location) and not version.is_current():
                self._files.drop(version.identity)

    def reading(self, sample: str, version: FileVersion) -> AbstractContextManager[ContactFile]:
        return self.using("Sample", sample, version, lambda: open_file(version, self.settings))

    @contextlib.contextmanager
    def using(
        self, kind: str, name: str, version: FileVersion, open_it: Callable[[], Opened]
    ) -> Iterator[Opened]:
        """An open file."""
        with self.typed_errors(kind, name, version):
            entry = self._files.get(version.identity)
            if entry is not None and not _serves(entry[0], version):
                self._files.drop(entry[0].identity)
                entry = None
            if entry is None:
                # A busy worker never tidies, and would hold each file that this one replaced.
                self.close_changed(version.location)
                entry = self._files.put(version.identity, (version, open_it()))
            yield entry[1]

    def sha256(self, name: str, version: FileVersion, piece: range) -> bytes:
        digest = hashlib.sha256()
        with (
            self.typed_errors("File", name, version),
            contextlib.closing(open_source(version, self.settings)) as source,
        ):
            for at in piece[::_HASHED_AT_ONCE]:
                digest.update(source.read(at, min(_HASHED_AT_ONCE, piece.stop - at)))
                progress.report()
        return digest.digest()

    def rows(
        self, sample: str, version: FileVersion, group: str, field: str, area: Rect
    ) -> Iterator[Rows]:
        is_open = self._levels.get((version.key, group)) is not None
        if (detached := self._detached.get(version, group, field, is_open)) is not None:
            with self.typed_errors("Sample", sample, version):
                yield from detached.rows(field, area)
            return
        with self.reading_level(sample, version, group) as level:
            yield from level.rows(field, area)
            if self._reopened.get((version.key, group)) and isinstance(level, CoolerPixels):
                self._detached.add(version, group, field, level)

    @contextlib.contextmanager
    def typed_errors(self, kind: str, name: str, version: FileVersion) -> Iterator[None]:
        """For reading a file: what its libraries raise becomes a typed error."""
        self.take_turn(version.location)
        self.use(name, version)
        self._read.add(version)
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:
            if isinstance(error, HicserveError) and not isinstance(error, UnreadableFileError):
                self._files.drop(version.identity)
                error.args = (f"{kind} {name!r}: {error}",)
                raise
            fault = f"{kind} {name!r} cannot be read: {str(error).rstrip('.')}."
            if not may_pass(error):
                raise UnreadableFileError(f"{fault} Restore the file or write it again.") from None
            self._files.drop(version.identity)  # a stale handle would fail for ever
            if error_number(error) in NO_DESCRIPTORS:
                raise UnavailableError(f"{fault} If this lasts, raise ulimit -n.") from None
            passing = UnreadableFileError(f"{fault} Check its storage and permissions.")
            passing.errno = error_number(error)
            raise passing from None

    @contextlib.contextmanager
    def reading_level(self, sample: str, version: FileVersion, group: str) -> Iterator[Pixels]:
        """As `reading`, for one resolution in the file."""
        with self.reading(sample, version) as file:
            name = (version.key, group)
            if (level := self._levels.get(name)) is None:
                level = self._levels.put(name, file.pixels(group))
                self._reopened.put(name, self._reopened.get(name) is not None)
            yield level

    def _close(self, entry: tuple[FileVersion, Any]) -> None:
        version, file = entry
        for name, _ in self._levels.items():
            if name[0] == version.key:
                self._levels.drop(name)
        with contextlib.suppress(OSError, RuntimeError):
            file.close()


def _serves(opened: FileVersion, wanted: FileVersion) -> bool:
    """A URL that was signed anew takes the place of one that may have expired."""
    return opened == wanted if is_remote(wanted.location) else opened.key == wanted.key
