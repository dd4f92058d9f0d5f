"""One worker's open files: few, lazily opened, and each tied to one version."""

import contextlib
import os
from collections.abc import Callable, Iterator

import numpy as np

from hicserve._arrays import Floats
from hicserve._limits import descriptor_share
from hicserve._memory.lru import Lru
from hicserve.errors import FileChangedError, HicserveError, UnreadableFileError
from hicserve.workers.protocol.files import FileVersion, is_remote
from hicserve.workers.protocol.windows import Rect, View
from hicserve.workers.readers.formats import open_file
from hicserve.workers.readers.interface import ContactFile, Matrix, Resources, Rows

_OPEN_MATRICES = 256


class Library:
    """All reading goes through here, so that every failure names its sample."""

    def __init__(self, resources: Resources, on_change: Callable[[str], None]) -> None:
        self.resources = resources
        self.notes: set[tuple[str, str]] = set()
        self._on_change = on_change
        # Keyed by identity: HDF5 would answer a second open of one file from the first's cache.
        self._files: Lru[str, tuple[FileVersion, ContactFile]] = Lru(
            descriptor_share(64), self._close
        )
        self._matrices: Lru[tuple[str, str], Matrix] = Lru(_OPEN_MATRICES)
        self._in_use: dict[FileVersion, str] = {}
        self._read: set[FileVersion] = set()

    def use(self, sample: str, version: FileVersion) -> None:
        """Record that the current job depends on this version."""
        self._in_use[version] = sample

    def confirm(self) -> None:
        """End a job: raise if a file that it used has changed since it was planned."""
        used, self._in_use = self._in_use, {}
        read, self._read = self._read, set()
        changed = [version for version in used if not _is_current(version, version in read)]
        for version in changed:
            self._retire(version)
        if changed:
            raise FileChangedError(
                f"The file of sample {used[changed[0]]!r} is changing. Try again when it rests."
            )

    def close_changed(self) -> None:
        """Let go of replaced and deleted files, whose disk space an open handle would hold."""
        for _, (version, _) in self._files.items():
            if not _is_current(version):
                self._retire(version)

    @contextlib.contextmanager
    def reading(self, sample: str, version: FileVersion) -> Iterator[ContactFile]:
        """An open file. What its libraries raise becomes a typed error."""
        self.use(sample, version)
        self._read.add(version)
        try:
            entry = self._files.get(version.identity)
            if entry is not None and entry[0].key != version.key:
                self._retire(entry[0])
                entry = None
            if entry is None:
                opened = open_file(version, self.resources)
                entry = self._files.put(version.identity, (version, opened))
            yield entry[1]
        except MemoryError:
            raise
        except Exception as error:
            if isinstance(error, HicserveError) and not isinstance(error, UnreadableFileError):
                self._files.drop(version.identity)
                raise type(error)(f"Sample {sample!r}: {error}") from None
            raise UnreadableFileError(
                f"Sample {sample!r} cannot be read: {str(error).rstrip('.')}. "
                "Restore the file or write it again."
            ) from None

    def rows(self, view: View, rect: Rect) -> Iterator[Rows]:
        """Stored rows, with at least their pixels in the rectangle's columns."""
        with self.reading(view.sample, view.file) as file:
            yield from self._matrix(file, view).rows(view.field, rect)

    def weights(self, view: View, lo: int, hi: int) -> Floats:
        """What multiplies bins `lo` to `hi`. The caller must not change it."""
        if view.weight is None or lo == hi:
            return np.ones(hi - lo)
        page = self.resources.page
        first, last = lo // page, (hi - 1) // page
        name = (view.file.key, view.group, view.weight, view.divisive)
        pages = [self.resources.pages.get((name, number)) for number in range(first, last + 1)]
        if any(values is None for values in pages):
            with self.reading(view.sample, view.file) as file:
                end = min((last + 1) * page, view.n_bins)
                stored = self._matrix(file, view).weights(view.weight, first * page, end)
            joined = 1 / stored if view.divisive else stored
            for number, start in enumerate(range(0, len(joined), page), first):
                values = joined[start : start + page].copy()
                self.resources.pages.put((name, number), values, values.nbytes)
        else:
            joined = pages[0] if first == last else np.concatenate(pages)  # type: ignore[assignment, arg-type]
        return joined[lo - first * page : hi - first * page]

    def note(self, view: View, text: str) -> None:
        self.notes.add((view.key, text))

    def note_lower_pixels(self, view: View) -> None:
        self.note(
            view, "it stores the upper triangle, so its pixels below the diagonal are ignored"
        )

    def _matrix(self, file: ContactFile, view: View) -> Matrix:
        name = (view.file.key, view.group)
        return self._matrices.get(name) or self._matrices.put(name, file.matrix(view.group))

    def _retire(self, version: FileVersion) -> None:
        self._files.drop(version.identity)
        self._on_change(version.key)

    def _close(self, entry: tuple[FileVersion, ContactFile]) -> None:
        version, file = entry
        for name, _ in self._matrices.items():
            if name[0] == version.key:
                self._matrices.drop(name)
        with contextlib.suppress(OSError, RuntimeError):
            file.close()


def _is_current(version: FileVersion, was_read: bool = False) -> bool:
    if is_remote(version.location):
        return True  # each range request carries the ETag instead
    if was_read:
        # On NFS, stat may answer from a cache that is a minute old. Opening a file refreshes it.
        with contextlib.suppress(OSError):
            os.close(os.open(version.location, os.O_RDONLY))
    try:
        return FileVersion.of_path(version.location) == version
    except OSError:
        return False
