"""Finding the files to serve, and naming them. It polls, so it works on any file system."""

import contextlib
import errno
import functools
import itertools
import logging
import os
import re
import stat
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from hicserve._messages import without_secrets
from hicserve.app.catalog.sheet import SheetRow, read_sheet
from hicserve.app.catalog.versions import stable_version
from hicserve.errors import StartupError, UnavailableError
from hicserve.workers.protocol.files import FileVersion, is_remote
from hicserve.workers.protocol.formats import (
    FORMATS,
    GZIP,
    LISTS,
    Format,
    format_by_content,
    format_by_name,
    kind_by_name,
    name_in_url,
)

logger = logging.getLogger("hicserve")

_UNFINISHED_SUFFIXES = (".partial", ".part", ".tmp", ".crdownload", "~")
_MATRIX = re.compile(r"(.*)\.matrix(?:\.gz)?(\?.*)?", re.DOTALL)
_BIN_TABLES = ("_abs.bed", ".bed", "_abs.bed.gz", ".bed.gz")
# Any other error says nothing of what a folder holds.
_NO_FOLDER = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES)


class Companion(NamedTuple):
    """A file that says where a contact list's rows lie."""

    location: str
    kind: str  # "sizes", "genome" or "bins"; empty if there is no such file
    version: FileVersion | None = None  # so that an entry changes with it


@dataclass
class Entry:
    """A file, or a group in one, and the names that it answers to, shortest first."""

    location: str
    group: str
    names: list[str]
    folder: str = ""  # tells it from a namesake below another path
    metadata: dict[str, str] = field(default_factory=dict)  # for clients, so without secrets
    name: str = ""  # the first of `names` that is its alone
    kind: str = "map"  # that of its format
    # These count only if it turns out to be a contact list.
    min_mapq: str = "0"  # as it was written
    chromsizes: Companion | None = None
    bin_tables: tuple[Companion, ...] = ()  # the first that exists

    def name_of(self, member: str) -> str:
        """The sample name of a cell or group in the file; "" is the file's own sample."""
        return f"{self.name}/{member}" if member else self.name


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    by_name: dict[str, list[Entry]] = field(default_factory=dict)
    versions: dict[str, FileVersion] = field(default_factory=dict)  # of local files that exist
    inputs: dict[str, "Listing"] = field(default_factory=dict)  # of each other kind than maps


def normal(name: str) -> str:
    """One spelling of accents, since macOS stores them decomposed."""
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())


class Scanner:
    """Walks the served paths. It reads a few bytes of files with unknown suffixes, and no more."""

    def __init__(
        self, paths: list[str], sheet: Path | None, chromsizes: str | None = None, min_mapq: int = 0
    ) -> None:
        self._chromsizes, self._min_mapq = chromsizes, min_mapq
        if chromsizes and os.path.isfile(os.path.expanduser(chromsizes)):
            self._chromsizes = os.path.abspath(os.path.expanduser(chromsizes))
        self._paths = [path for path in paths if not _is_sheet(path)]
        self._sheets = [Path(path) for path in paths if _is_sheet(path)]
        self._sheets += [sheet] if sheet else []
        self.sheet_versions: dict[str, FileVersion] = {}  # as they were last read
        # Each file's format and each folder's names, as this scan and the one before found them.
        self._sniffed: dict[FileVersion, tuple[Format | None, bool]] = {}
        self._sniffed_before: dict[FileVersion, tuple[Format | None, bool]] = {}
        self._listed: dict[str, list[str]] = {}
        self._listed_before: dict[str, list[str]] = {}
        for path in self._paths:
            if not is_remote(path) and not os.path.exists(_split_uri(path)[0]):
                raise StartupError(
                    f"{without_secrets(path)} does not exist. Give a folder, a file, or a URL "
                    "that starts with https://, http:// or s3://."
                )
        try:
            self.rows = self._read_sheets()
        except UnavailableError as error:
            raise StartupError(str(error)) from None

    def scan(self) -> Listing:
        self.rows = self._read_sheets()
        listing = Listing()
        found: dict[tuple[str, str], Entry] = {}
        self._sniffed_before, self._sniffed = self._sniffed, {}
        self._listed_before, self._listed = self._listed, {}
        for path in self._paths:
            location, group = _split_uri(path)
            if not is_remote(location) and self._is_folder(location):
                entries = list(self._walk(location, listing.versions))
            else:
                entries = [_single(location, group, self._kind(location))]
            for entry in entries:
                found.setdefault((entry.location, entry.group), entry)
        named = []
        for name, uri, metadata in self.rows:
            location, group = _split_uri(uri)
            kind = self._kind(location)
            shown = {key: without_secrets(cell) for key, cell in metadata.items()}
            named.append(Entry(location, group, [normal(name)], "", shown, kind=kind))
        for entry in named:
            found.pop((entry.location, entry.group), None)
        entries = [*named, *found.values()]
        for entry in entries:
            _noted_version(entry.location, listing)
        listing.inputs = {format.kind: Listing() for format in FORMATS if format.kind != "map"}
        for kind, own in {"map": listing, **listing.inputs}.items():
            own.entries = [entry for entry in entries if entry.kind == kind]
            _assign_names(own)
        companion = functools.cache(functools.partial(self._companion, listing))
        usual = companion(self._chromsizes, "/") if self._chromsizes else None
        for entry, row, folder in itertools.zip_longest(entries, self.rows, self._folders):
            written = row.metadata if row else {}
            cells = {key.lower(): cell for key, cell in written.items() if cell != "NA"}
            sizes = cells.get("chromsizes")
            entry.chromsizes = companion(sizes, folder) if sizes else usual
            entry.min_mapq = cells.get("min_mapq", str(self._min_mapq))
            entry.bin_tables = _bin_tables(entry.location, listing)
        return listing

    def _companion(self, listing: Listing, given: str, folder: Path | str) -> Companion:
        """What `chromsizes` stands for: a URL, a path from this folder, or a genome's name."""
        location = given if is_remote(given) else os.path.join(folder, os.path.expanduser(given))
        if not (is_remote(location) or os.path.isfile(location)):
            genomes = listing.inputs["genome"].by_name.get(normal(given), [])
            if len(genomes) != 1:
                return Companion(given, "")
            location = genomes[0].location
        kind = "genome" if self._kind(location) == "genome" else "sizes"
        return Companion(location, kind, _noted_version(location, listing))

    def sheets_changed(self, known: dict[str, FileVersion]) -> bool:
        try:
            return any(FileVersion.of_path(path) != version for path, version in known.items())
        except OSError:
            return True

    def _read_sheets(self) -> list[SheetRow]:
        """A sheet that is being saved may lack rows, or be gone for a moment."""
        rows: list[SheetRow] = []
        self._folders: list[Path] = []  # of each row's sheet
        try:
            for sheet in self._sheets:
                self.sheet_versions[str(sheet)] = stable_version(str(sheet), sheet.name)
                rows += read_sheet(sheet)
                self._folders += [sheet.parent] * (len(rows) - len(self._folders))
        except OSError as error:
            raise UnavailableError(f"The sample sheet cannot be read: {error}.") from None
        return rows

    def _kind(self, location: str) -> str:
        """Of a file that was asked for by name, and so is listed whatever it is."""
        kind = kind_by_name(location)
        if not kind and os.path.isfile(location):
            with contextlib.suppress(OSError):
                format, _ = self._sniff(FileVersion.of_path(location))
                kind = format.kind if format else ""
        return kind or "map"

    def _sniff(self, version: FileVersion) -> tuple[Format | None, bool]:
        if (found := self._sniffed_before.get(version)) is None:
            found = _format_of(version.location)
        self._sniffed[version] = found
        return found

    def _kind_in_folder(self, name: str, version: FileVersion) -> str:
        """Of a file whose suffix does not say. Gzip must be unpacked to tell a map from others."""
        format, gzipped = self._sniff(version)
        if format is None:
            return ""
        if format.vague_names:
            return format.kind if re.search(format.vague_names, name) else ""
        return "" if gzipped and format.kind != "genome" else format.kind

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

    def _walk(self, root: str, versions: dict[str, FileVersion]) -> Iterator[Entry]:
        pending = [("", frozenset({os.path.realpath(root)}))]
        while pending:
            prefix, above = pending.pop()
            for name in self._list(os.path.join(root, prefix)):
                path = os.path.join(root, prefix + name)
                if name.startswith(".") or name.endswith(_UNFINISHED_SUFFIXES):
                    continue
                kind = kind_by_name(name)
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
                    if kind := kind or self._kind_in_folder(name, version):
                        versions[path] = version
                except OSError:
                    # A broken link is listed, with its reason.
                    if self._is_folder(path):
                        pending.append((f"{prefix}{name}/", above))
                        continue
                if kind:
                    folder = normal(os.path.basename(root))
                    yield Entry(path, "/", _names(prefix + name), folder, kind=kind)


def _is_sheet(path: str) -> bool:
    if is_remote(path) or not path.lower().endswith((".tsv", ".csv")):
        return False
    with contextlib.suppress(OSError):
        return not os.path.isfile(path) or _format_of(path)[0] is not LISTS
    return True


def _format_of(path: str) -> tuple[Format | None, bool]:
    """Also whether it is gzipped."""
    with open(path, "rb") as file:
        gzipped = file.peek(len(GZIP)).startswith(GZIP)
        return format_by_content(file), gzipped


def _noted_version(location: str, listing: Listing) -> FileVersion | None:
    if location not in listing.versions and not is_remote(location):
        with contextlib.suppress(OSError):
            listing.versions[location] = FileVersion.of_path(location)
    return listing.versions.get(location)


def _bin_tables(location: str, listing: Listing) -> tuple[Companion, ...]:
    if not (matrix := _MATRIX.fullmatch(location)):
        return ()
    places = (f"{matrix[1]}{ending}{matrix[2] or ''}" for ending in _BIN_TABLES)
    return tuple(Companion(place, "bins", _noted_version(place, listing)) for place in places)


def _split_uri(uri: str) -> tuple[str, str]:
    location, _, group = uri.rpartition("::")
    if not location or "]" in group or os.path.exists(uri):
        location, group = uri, ""
    if not is_remote(location):
        location = os.path.abspath(os.path.expanduser(location))
    elif "?" in group:
        # The query belongs to the file, and may be a secret.
        group, _, query = group.partition("?")
        location += f"?{query}"
    return location, "/" + group.strip("/")


def _names(relative: str) -> list[str]:
    full = normal(relative)
    unzipped = full[:-3] if full.lower().endswith(".gz") else full
    short = unzipped.removesuffix(PurePosixPath(unzipped).suffix)
    return [short, full] if unzipped == full else [short, unzipped, full]


def _single(location: str, group: str, kind: str) -> Entry:
    name, folder = Path(location).name, Path(location).parent.name
    if is_remote(location):
        path = PurePosixPath(location.partition("?")[0].partition("//")[2].partition("/")[2])
        name, folder = name_in_url(location) or "remote", unquote(path.parent.name)
    names = _names(name)
    if group.startswith("/cells/"):
        names = [f"{name}/{group.removeprefix('/cells/')}" for name in names]
    elif group != "/":
        names[-1] += f"::{group}"
    return Entry(location, group, names, normal(folder), kind=kind)


def _needs_preparing(entry: Entry) -> bool:
    name = entry.names[-1]
    vague = re.search(LISTS.vague_names, name.rpartition("/")[2])
    format = format_by_name(name) or (vague and LISTS)
    return entry.kind == "map" and (name.endswith(".gz") or format is LISTS)


def _assign_names(listing: Listing) -> None:
    """Give each entry a name of its own, and leave shared names pointing at all their owners.

    A list or a gzipped map leaves its short names to a map that is ready to be read.
    """
    needs = [(entry, _needs_preparing(entry)) for entry in listing.entries]
    held = {name for entry, later in needs if not later for name in entry.names}
    for entry in (entry for entry, later in needs if later):
        entry.names[:-1] = [name for name in entry.names[:-1] if name not in held]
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
