"""Finding the files to serve, and naming them. It polls, so it works on any file system."""

import errno
import logging
import os
import stat
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from hicserve.app.catalog.sheet import SheetRow, read_sheet
from hicserve.errors import StartupError, TableError
from hicserve.workers.protocol.files import FileVersion, is_remote
from hicserve.workers.protocol.signatures import sniff

logger = logging.getLogger("hicserve")

# These are listed even when unreadable. Any other file is listed if its content says so.
_CONTACT_SUFFIXES = (".cool", ".mcool", ".scool", ".hic")
_PACKED_SUFFIXES = tuple(f"{suffix}.gz" for suffix in _CONTACT_SUFFIXES)
_UNFINISHED_SUFFIXES = (".partial", ".part", ".tmp", ".crdownload", "~")
# Any other error says nothing of what a folder holds.
_NO_FOLDER = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES)


@dataclass
class Entry:
    """A file, or a group in one, and the names that it answers to, shortest first."""

    location: str
    group: str
    names: list[str]
    folder: str = ""  # tells it from a namesake below another path
    metadata: dict[str, str] = field(default_factory=dict)
    name: str = ""  # the first of `names` that is its alone

    def name_of(self, member: str) -> str:
        """The sample name of a cell or group in the file; "" is the file's own sample."""
        return f"{self.name}/{member}" if member else self.name


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    by_name: dict[str, list[Entry]] = field(default_factory=dict)
    versions: dict[str, FileVersion] = field(default_factory=dict)  # of local files that exist


def normal(name: str) -> str:
    """One spelling of accents, since macOS stores them decomposed."""
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())


class Scanner:
    """Walks the served paths. It reads a few bytes of files with unknown suffixes, and no more."""

    def __init__(self, paths: list[str], sheet: Path | None) -> None:
        self._paths = [path for path in paths if not _is_sheet(path)]
        self._sheets = [Path(path) for path in paths if _is_sheet(path)]
        self._sheets += [sheet] if sheet else []
        self._sniffed: dict[FileVersion, bool] = {}
        self._complaint = ""
        # The names in each folder, as this scan and the one before found them.
        self._listed: dict[str, list[str]] = {}
        self._listed_before: dict[str, list[str]] = {}
        for path in self._paths:
            if not is_remote(path) and not os.path.exists(_split_uri(path)[0]):
                raise StartupError(f"{path} does not exist. Give a folder, a file or a URL.")
        try:
            self._rows = self._read_sheets()
        except OSError as error:
            raise StartupError(f"The sample sheet cannot be read: {error}.") from None

    def scan(self) -> Listing:
        try:
            self._rows, self._complaint = self._read_sheets(), ""
        except (OSError, TableError) as error:
            if str(error) != self._complaint:
                logger.warning("Keeping the previous sample sheet: %s", error)
            self._complaint = str(error)
        listing = Listing()
        found: dict[tuple[str, str], Entry] = {}
        sniffed, self._sniffed = self._sniffed, {}
        self._listed_before, self._listed = self._listed, {}
        for path in self._paths:
            location, group = _split_uri(path)
            if not is_remote(location) and self._is_folder(location):
                entries = list(self._walk(location, listing.versions, sniffed))
            else:
                entries = [_single(location, group)]
            for entry in entries:
                found.setdefault((entry.location, entry.group), entry)
        named = [
            Entry(*_split_uri(uri), [normal(name)], "", data) for name, uri, data in self._rows
        ]
        for entry in named:
            found.pop((entry.location, entry.group), None)
        listing.entries = [*named, *found.values()]
        for entry in listing.entries:
            if entry.location not in listing.versions and not is_remote(entry.location):
                try:
                    listing.versions[entry.location] = FileVersion.of_path(entry.location)
                except OSError:
                    continue
        _assign_names(listing)
        return listing

    def _read_sheets(self) -> list[SheetRow]:
        return [row for sheet in self._sheets for row in read_sheet(sheet)]

    def _is_folder(self, path: str) -> bool:
        try:
            return stat.S_ISDIR(os.stat(path).st_mode)
        except OSError as error:
            return error.errno not in _NO_FOLDER and os.path.join(path, "") in self._listed_before

    def _list(self, folder: str) -> list[str]:
        """A folder's names. While it fails to answer, they are those that it had."""
        try:
            self._listed[folder] = os.listdir(folder)
        except OSError as error:
            if error.errno in _NO_FOLDER:
                return []
            logger.warning("Keeping the previous names in %r: %s.", folder, error.strerror)
            self._listed[folder] = self._listed_before.get(folder, [])
        return self._listed[folder]

    def _walk(
        self, root: str, versions: dict[str, FileVersion], sniffed: dict[FileVersion, bool]
    ) -> Iterator[Entry]:
        pending = [("", frozenset({os.path.realpath(root)}))]
        while pending:
            prefix, above = pending.pop()
            for name in self._list(os.path.join(root, prefix)):
                path = os.path.join(root, prefix + name)
                if name.startswith(".") or name.endswith(_UNFINISHED_SUFFIXES):
                    continue
                wanted = name.lower().endswith(_CONTACT_SUFFIXES + _PACKED_SUFFIXES)
                try:
                    status = os.stat(path)
                    if stat.S_ISDIR(status.st_mode):
                        real = os.path.realpath(path)
                        # A link may lead back up, and a Zarr store is a million small files.
                        if real not in above and not name.endswith(".zarr"):
                            pending.append((f"{prefix}{name}/", above | {real}))
                        continue
                    if not stat.S_ISREG(status.st_mode):
                        continue
                    version = FileVersion.of_status(path, status)
                    if not wanted:
                        known = sniffed.get(version)
                        wanted = self._sniffed[version] = _is_map(path) if known is None else known
                    if wanted:
                        versions[path] = version
                except OSError:
                    # A broken link is listed, with its reason.
                    if self._is_folder(path):
                        pending.append((f"{prefix}{name}/", above))
                        continue
                if wanted:
                    yield Entry(path, "/", _names(prefix + name), normal(os.path.basename(root)))


def _is_sheet(path: str) -> bool:
    return path.lower().endswith((".tsv", ".csv")) and not is_remote(path)


def _is_map(path: str) -> bool:
    with open(path, "rb") as file:
        return sniff(file) in ("hdf5", "hic")


def _split_uri(uri: str) -> tuple[str, str]:
    location, _, group = uri.rpartition("::")
    if not location or "]" in group or os.path.exists(uri):
        location, group = uri, ""
    if not is_remote(location):
        location = os.path.abspath(os.path.expanduser(location))
    return location, "/" + group.strip("/")


def _names(relative: str) -> list[str]:
    full = normal(relative)
    return [full.removesuffix(PurePosixPath(full).suffix), full]


def _single(location: str, group: str) -> Entry:
    path = (
        PurePosixPath(unquote(urlsplit(location).path)) if is_remote(location) else Path(location)
    )
    short, full = _names(path.name)
    if group.startswith("/cells/"):
        short, full = (f"{name}/{group.removeprefix('/cells/')}" for name in (short, full))
    elif group != "/":
        full = f"{full}::{group}"
    return Entry(location, group, [short, full], normal(path.parent.name))


def _assign_names(listing: Listing) -> None:
    """Give each entry a name of its own, and leave shared names pointing at all their owners."""
    taken = Counter(entry.names[-1] for entry in listing.entries)
    for entry in listing.entries:
        if taken[entry.names[-1]] > 1 and entry.folder:
            entry.names += [f"{entry.folder}/{name}" for name in entry.names]
    seen: Counter[str] = Counter()
    taken = Counter(entry.names[-1] for entry in listing.entries)
    for entry in listing.entries:
        longest = entry.names[-1]
        if taken[longest] > 1:
            seen[longest] += 1
            entry.names.append(f"{longest}~{seen[longest]}")
        for name in dict.fromkeys(entry.names):
            listing.by_name.setdefault(name, []).append(entry)
    for entry in listing.entries:
        listing.by_name[entry.names[-1]] = [entry]
    for entry in listing.entries:
        entry.name = next(name for name in entry.names if listing.by_name[name] == [entry])
    listing.entries.sort(key=lambda entry: entry.name)
