"""From names to samples, kept current as files come, go and change."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

from hicserve import _clock
from hicserve._messages import choices, quote
from hicserve._wire.options import Options
from hicserve.app.catalog.discovery import Entry, Listing, Scanner, normal
from hicserve.app.catalog.samples import KnownFile, Sample, Source
from hicserve.app.catalog.stable_versions import is_stable, stable_version
from hicserve.app.dispatch.pool import Pool
from hicserve.app.dispatch.tasks import Memo, gather
from hicserve.app.dispatch.timeouts import timeout
from hicserve.errors import (
    AmbiguousSampleError,
    FieldError,
    FileChangedError,
    IncompatibleSamplesError,
    OutOfRangeError,
    ResolutionError,
    UnavailableError,
    UnknownChromosomeError,
    UnknownSampleError,
    UnreadableFileError,
    WeightError,
)
from hicserve.workers.protocol.files import FileVersion, is_remote
from hicserve.workers.protocol.jobs import StatRemote

Value = TypeVar("Value")

# Requests start a scan in the background after this long, and wait for one after twice that.
# An idle server never scans, and a slow file system is scanned less often.
_RESCAN = 0.75
_SCAN_SHARE = 0.1
_REMOTE_RECHECK = 1.5
_ATTEMPTS = 4
# The refusals that another version of a file might not give.
_LACKING = (
    FieldError,
    IncompatibleSamplesError,
    OutOfRangeError,
    ResolutionError,
    UnknownChromosomeError,
    UnknownSampleError,
    UnreadableFileError,
    WeightError,
)
# The local files that the current request took to be as they were last seen.
_RECALLED: ContextVar[set[KnownFile] | None] = ContextVar("recalled", default=None)


class Catalog:
    def __init__(self, scanner: Scanner, pool: Pool, patience: float) -> None:
        self._scanner = scanner
        self._pool = pool
        self._patience = patience
        self._listing = Listing(inputs={"genome": Listing(), "track": Listing()})
        self._scanned = float("-inf")
        self._interval = _RESCAN
        self._scan: asyncio.Task[None] | None = None
        self._files: dict[str, KnownFile] = {}
        self._opening = Memo()
        self._resolved: dict[str, Sample] = {}

    async def entries(self) -> list[Entry]:
        await self._refresh(self._interval / 4)
        return self._listing.entries

    async def listing(self, fresh: bool) -> Listing:
        await self._refresh(self._interval / 4 if fresh else 2 * self._interval)
        return self._listing

    async def sample(self, name: str) -> Sample:
        return (await self.samples([name]))[name]

    async def samples(self, names: Iterable[str]) -> dict[str, Sample]:
        await self._refresh(2 * self._interval)
        found = {name: self._resolved.get(name) for name in names}
        stale = [
            name for name, sample in found.items() if not (sample and self._holds(sample.file))
        ]
        if stale:
            found.update(zip(stale, await gather(map(self._resolve, stale)), strict=True))
        return {name: sample for name, sample in found.items() if sample}

    async def sources(self, names: Iterable[str], options: Options) -> dict[str, Source]:
        """Each named sample at the options' resolution, weight and field."""
        samples = await self.samples(names)
        balance = tuple(options.balance) if isinstance(options.balance, list) else options.balance
        key = (options.resolution, balance, options.divisive_weights, options.field)
        new = [sample for sample in samples.values() if key not in sample.sources]
        if new:
            levels = [(sample, sample.level(options.resolution)) for sample in new]
            views = [sample.view(level, *key[1:]) for sample, level in levels]
            distinct = {(sample.file, level.bins_key): (sample, level) for sample, level in levels}
            await gather(sample.bins(level) for sample, level in distinct.values())
            made = await gather(
                sample.source(level, view)
                for (sample, level), view in zip(levels, views, strict=True)
            )
            for source in made:
                source.sample.sources.setdefault(key, source)
        return {name: sample.sources[key] for name, sample in samples.items()}

    async def retry_on_change(self, attempt: Callable[[], Awaitable[Value]]) -> Value:
        """Run a request again if a file changed under it, so that it sees one version of each.

        A refusal runs no job that would notice a change, so its own files are looked at here.
        """
        for _ in range(_ATTEMPTS - 1):
            recalled: set[KnownFile] = set()
            token = _RECALLED.set(recalled)
            try:
                return await attempt()
            except FileChangedError:
                pass
            except _LACKING:
                if not recalled or not await self._blocking(partial(_any_changed, [*recalled])):
                    raise
            finally:
                _RECALLED.reset(token)
            await self.recheck()
        return await attempt()

    async def recheck(self) -> None:
        """Look at all files again, now."""
        for known in self._files.values():
            known.checked = float("-inf")
        await self._refresh(0)

    async def file(self, entry: Entry) -> KnownFile:
        known = self._files.get(entry.location)
        if known is not None and self._holds(known):
            return known
        try:
            return await self._opening.get(entry.location, lambda: self._open(entry))
        finally:
            self._opening.forget(entry.location)

    async def member(self, entry: Entry, member: str) -> Sample:
        """The file's own sample, or the cell or group named `member`."""
        known = await self.file(entry)
        contents = await known.contents(entry)
        name = entry.name_of(member)
        if member not in contents.members:
            names = [entry.name_of(cell) for cell in contents.members]
            raise UnknownSampleError(f"No sample {quote(name)}. {choices(names, name)}")
        description = await known.describe(name, contents.members[member])
        return Sample(name, contents.format, entry, known, description)

    def _holds(self, known: KnownFile) -> bool:
        location = known.version.location
        if self._files.get(location) is not known:
            return False
        if is_remote(location):
            return time.monotonic() - known.checked < _REMOTE_RECHECK
        if (recalled := _RECALLED.get()) is not None:
            recalled.add(known)
        return True

    async def _open(self, entry: Entry) -> KnownFile:
        location = entry.location
        version = self._listing.versions.get(location)
        if is_remote(location):
            job = StatRemote(entry.name, FileVersion(location, location, "", 0), "/")
            version = await self._pool.run_one(job)
        elif version is None or not is_stable(version):
            try:
                version = await self._blocking(lambda: stable_version(location, entry.name))
            except UnavailableError:
                raise
            except OSError as error:
                raise UnreadableFileError(
                    f"Sample {entry.name!r} cannot be read: {error.strerror}. Check its path."
                ) from None
        known = self._files.get(location)
        if known is None or known.version != version:
            known = self._files[location] = KnownFile(version, self._pool)
        known.checked = time.monotonic()
        return known

    async def _resolve(self, name: str) -> Sample:
        found = self._find(name)
        if found is None:
            await self._refresh(self._interval / 4)
            found = self._find(name)
        if found is None:
            names = [entry.name for entry in self._listing.entries]
            raise UnknownSampleError(f"No sample {quote(name)}. {choices(names, name)}")
        listing = self._listing
        sample = await self.member(*found)
        if listing.by_name is self._listing.by_name:
            self._resolved[name] = sample
        return sample

    def _find(self, name: str) -> tuple[Entry, str] | None:
        """The entry with the longest name that `name` starts with, and the rest of `name`."""
        parts = name[:4096].split("/")
        for cut in range(len(parts), 0, -1):
            prefix = normal("/".join(parts[:cut]))
            entries = self._listing.by_name.get(prefix, [])
            if len(entries) > 1:
                names = [entry.name for entry in entries]
                raise AmbiguousSampleError(f"Several files are named {prefix!r}. {choices(names)}")
            if entries:
                return entries[0], "/".join(parts[cut:])
        return None

    async def _refresh(self, max_age: float) -> None:
        """Return once the listing is from a scan that began at most `max_age` seconds ago."""
        oldest = time.monotonic() - max_age
        while True:
            due = self._scanned < max(oldest, time.monotonic() - self._interval)
            if due and (self._scan is None or self._scan.done()):
                self._scan = asyncio.create_task(self._rescan())
            if self._scanned >= oldest or self._scan is None:
                return
            scan = self._scan  # another request may start the next before this one wakes
            try:
                async with timeout(self._patience):
                    await asyncio.wait([scan])
            except TimeoutError:
                raise UnavailableError(
                    "The served folders do not answer. Check their storage."
                ) from None
            scan.result()

    async def _rescan(self) -> None:
        started, awake = time.monotonic(), _clock.now()
        listing = await asyncio.to_thread(self._scanner.scan)
        if listing.entries == self._listing.entries:
            listing.entries, listing.by_name = self._listing.entries, self._listing.by_name
        else:
            self._resolved.clear()
        self._listing, self._scanned = listing, started
        self._interval = max(_RESCAN, (_clock.now() - awake) / _SCAN_SHARE)
        for location, known in list(self._files.items()):
            if not is_remote(location) and listing.versions.get(location) != known.version:
                del self._files[location]

    async def _blocking(self, call: Callable[[], Value]) -> Value:
        try:
            async with timeout(self._patience + 5):
                return await asyncio.to_thread(call)
        except TimeoutError:
            raise UnavailableError("A served file does not answer. Check its storage.") from None


def _any_changed(files: list[KnownFile]) -> bool:
    """This blocks. A file that cannot be looked at is left to the next scan."""
    try:
        return any(FileVersion.of_path(known.version.location) != known.version for known in files)
    except OSError:
        return False
