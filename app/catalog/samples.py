"""What the front end knows of one version of a file. Workers find it out, once."""

import hashlib
import socket
import time
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from hicserve._genome.bins import Bins
from hicserve._messages import choices, quote
from hicserve._warnings import Notice
from hicserve._wire.options import Options
from hicserve.app.catalog.discovery import Entry
from hicserve.app.catalog.list_levels import ListLevels
from hicserve.app.dispatch.pool import WorkerPool
from hicserve.app.dispatch.tasks import Memo, gather
from hicserve.errors import FieldError, ResolutionError, UnreadableFileError, WeightError
from hicserve.workers.protocol import jobs
from hicserve.workers.protocol.files import Contents, Description, FileVersion, Level, is_remote
from hicserve.workers.protocol.lists import RowCounts
from hicserve.workers.protocol.views import View

# A longer column of a remote file is checked only where windows lie.
_FEW_WEIGHTS = 1 << 14
_DESCRIBED_AT_ONCE = 25
# Equal bin tables are one object, so that a batch resolves each region once for all samples.
_SHARED_BINS: weakref.WeakValueDictionary[bytes, Bins] = weakref.WeakValueDictionary()


def shared_bins(bins: Bins) -> Bins:
    return _SHARED_BINS.setdefault(bins.digest, bins)


class KnownFile:
    """Everything here is dropped when the file changes."""

    def __init__(self, version: FileVersion, pool: WorkerPool) -> None:
        self.version = version
        self.checked = time.monotonic()
        self.memo = Memo()
        self.pool = pool
        # By a list's key, once it is indexed. A gzipped map, once it is unpacked, has "".
        self.prepared: dict[str, RowCounts | None] = {}
        self._faults: dict[str, str] = {}
        self._described: dict[str, Description] = {}

    async def contents(self, entry: Entry) -> Contents:
        job = jobs.ListContents(entry.name, self.version, entry.group)
        return await self.memo.get(("contents", entry.group), lambda: self.pool.run_one(job))

    async def faults(self, entry: Entry, groups: dict[str, str]) -> dict[str, str]:
        """Why each group cannot be read, for those that cannot. `groups` are by sample name."""
        new = {name: group for name, group in groups.items() if group not in self._faults}
        if new:
            job = jobs.CheckSamples(entry.name, self.version, entry.group, new)
            self._faults |= dict.fromkeys(new.values(), "") | await self.pool.run_one(job)
        return {name: self._faults[group] for name, group in groups.items() if self._faults[group]}

    async def describe_ahead(self, entry: Entry, groups: list[str]) -> None:
        """Many in each job, which costs more than a cell. `describe` raises for those left out."""
        new = [group for group in groups if group not in self._described]
        some = (new[k : k + _DESCRIBED_AT_ONCE] for k in range(0, len(new), _DESCRIBED_AT_ONCE))
        asked = (jobs.DescribeSamples(entry.name, self.version, entry.group, own) for own in some)
        for found in await self.pool.run((None, job) for job in asked):
            self._described |= found

    async def describe(self, name: str, group: str) -> Description:
        if group in self._described:
            return self._described[group]
        job = jobs.DescribeSample(name, self.version, group)
        return await self.memo.get(("description", group), lambda: self.pool.run_one(job))


@dataclass(frozen=True, eq=False)
class Sample:
    """A merged sample has `members`. Its `file` is the first one's, and serves only for bins."""

    name: str
    format: str
    entry: Entry
    file: KnownFile
    description: Description
    members: tuple["Sample", ...] = ()
    listed: ListLevels | None = None  # if it is a contact list
    sources: dict[str, "Source"] = field(default_factory=dict)  # by `source_key`

    @property
    def any_resolution(self) -> bool:
        return all(one.listed and one.listed.any_resolution for one in self.members or [self])

    @property
    def rows(self) -> RowCounts | None:
        """Of a list, once it has been read."""
        return self.file.prepared.get(self.listed.key) if self.listed else None

    @property
    def part(self) -> str:
        """What of its file is served: a group or, of a list, the way that it is read."""
        return self.entry.group + (self.listed.key if self.listed else "")

    @property
    def content(self) -> str:
        """All that decides the counts, alike on every machine."""
        return self.file.version.content + (self.listed.key if self.listed else "")

    @property
    def resolutions(self) -> list[int]:
        return [resolution for resolution in self.description.levels if resolution is not None]

    @property
    def coarsest(self) -> Level:
        return next(reversed(self.description.levels.values()))

    @property
    def weights(self) -> list[str]:
        return sorted(
            {name for level in self.description.levels.values() for name in level.weights}
        )

    @property
    def problems(self) -> list[str]:
        if self.members:
            return []
        broken = self.description.broken.items()
        found = [f"Level {label} cannot be read: {reason}." for label, reason in broken]
        for level in self.description.levels.values():
            where = f" at {level.resolution}" if len(self.description.levels) > 1 else ""
            found += [f"Column {name!r}{where} is all NaN." for name in level.empty_weights]
            found += [f"Column {name!r}{where} did not converge." for name in level.unconverged]
            if level.wrong_bin_size:
                found.append(
                    f"Its bin-size says {level.wrong_bin_size}, but its bins are "
                    f"{level.resolution} bp wide. They are served as that."
                )
        if self.rows and (count := self.rows.fates.get("unknown_chromosome")):
            names = ", ".join(map(quote, self.rows.unknown))
            found.append(Notice.DROPPED_ROWS(count=count, names=names))
        return found

    def level(self, resolution: int | None) -> Level:
        levels = self.description.levels
        if resolution is None and self.any_resolution:
            raise ResolutionError(f"Sample {self.name!r} has every resolution, so set one.")
        if resolution is None and len(levels) == 1:
            return self.coarsest
        if resolution in levels:
            return levels[resolution]
        if resolution is not None and self.listed and self.listed.any_resolution:
            return self.listed.level(resolution)
        if str(resolution) in self.description.broken:
            raise UnreadableFileError(
                f"Resolution {resolution} of sample {self.name!r} cannot be read: "
                f"{self.description.broken[str(resolution)]}. {choices(self.resolutions)}"
            )
        if self.members and not levels:
            fault = "has no resolution that all its members store. Set one, with derive=True."
        elif not self.resolutions:
            fault = "has bins of variable size. Leave resolution out. "
            fault += "A recipe needs bins of one size, and so another map."
        elif resolution is None:
            fault = f"has several resolutions, so set one. {choices(self.resolutions)}"
        else:
            fault = f"has no resolution {resolution}. {choices(self.resolutions)} "
            if resolution < self.resolutions[0]:
                fault += "derive makes only coarser ones."
            elif any(resolution % size == 0 for size in self.resolutions):
                fault += "Or use derive=True, which sums it exactly from a finer one."
            else:
                fault += "None divides it, but derive='approximate' shares pixels out by area."
        raise ResolutionError(f"Sample {self.name!r} {fault}")

    def pixels_behind(self, level: Level) -> int | None:
        """How many stored pixels, or rows of a list, reading all of a level takes."""
        return self.rows.fates["kept"] if self.rows else level.n_pixels

    def view_for(self, level: Level, options: Options) -> View:
        weights = options.balance, options.divisive_weights
        return self.view(level, *weights, options.field, options.derive, options.needs_count_scale)

    def view(
        self,
        level: Level,
        balance: bool | str | list[str],
        divisive: bool | None = None,
        field: str = "count",
        derive: bool | str = False,
        count_scale: bool = False,
    ) -> View:
        """A view of what the file holds. The last two arguments only decide an error's advice."""
        assert not self.members
        wanted = weight_columns(balance)
        weight = next((name for name in wanted if name in level.weights), None)
        if wanted and weight is None:
            weight = " or ".join(wanted)
            advice = f"To compute weights, use {options_to_compute(wanted, derive)}. "
            others = f"{choices(level.weights, weight)} {advice * ('weight' not in level.weights)}"
            if count_scale:
                suited = [name for name in level.weights if name != "weight"]
                others = f"The transform needs weights on the scale of counts. {choices(suited)} "
            raise WeightError(
                f"Sample {self.name!r} has no weight column {quote(weight)} at this resolution. "
                f"{others}For raw counts, use balance=False."
            )
        if field not in level.fields:
            raise FieldError(
                f"Sample {self.name!r} has no pixel column {quote(field)}. "
                + choices(level.fields, field)
            )
        divides = weight is not None and (level.weights[weight] if divisive is None else divisive)
        place = self.name, self.file.version, level.group, level.n_bins, level.symmetric
        return View(*place, field, weight, divides)

    async def bins(self, level: Level) -> Bins:
        if listed := self.members[0].listed if self.members else self.listed:
            return shared_bins(listed.bins(level.resolution))

        async def load() -> Bins:
            job = jobs.LoadBins(self.name, self.file.version, level.group)
            return shared_bins(await self.file.pool.run_one(job))

        return await self.file.memo.get(("bins", level.bins_key), load)

    async def source(self, level: Level, view: View) -> "Source":
        bins = await self.bins(level)
        source = Source(self, level, bins, view, origin_of(self.name, view.file, level.group))
        if source.unchecked and (not is_remote(view.file.location) or level.n_bins <= _FEW_WEIGHTS):
            await source.check_weights(range(len(bins.chromsizes)))
        return source


@dataclass(eq=False)
class Source:
    """A sample at one resolution, with one weight and field."""

    sample: Sample
    level: Level
    bins: Bins
    view: View
    origin: tuple[str, ...]
    derived: Mapping[str, Any] = field(default_factory=dict)  # the fields of its `Reading` on that
    offered: Sequence[jobs.Offer] = ()  # workers may ask for them for as long as this lives
    remarks: Sequence[str] = ()  # warnings for every window

    def __post_init__(self) -> None:
        view, bins, chroms = self.view, self.bins, range(len(self.bins.chromsizes))
        self.key = view.key
        self.reading: dict[str, Any] = {
            "resolution": self.level.resolution,
            "weight": view.weight,
            "divisive_weights": None if view.weight is None else view.divisive,
            "version": digest(self.sample.content),
            **self.derived,
        }
        self.unconverged = frozenset(self.level.unconverged.get(view.weight or "", ()))
        # The chromosomes without a usable weight, and those that were not yet looked at for that.
        self.unweighted: set[int] = set()
        self.unchecked = set(chroms if view.weight else ())
        # The chromosomes on which a window may deserve a warning or an error.
        self.flawed = {*self.unconverged, *(bins.holes.chroms.tolist() if bins.holes else ())}
        if self.remarks or (bins.resolution is not None and not bins.uniform):
            self.flawed.update(chroms)

    @cached_property
    def scale(self) -> str:
        """What its values are balanced by, as far as that decides their size."""
        weight, level = self.view.weight, self.level
        if weight != "weight":
            return f"the column {weight!r}"
        # With one chromosome, the two ways agree.
        within = weight in level.cis_only and len(self.bins.chromsizes) > 1
        return (
            f"a {'divisive ' * self.view.divisive}{'cis-only' if within else 'genome-wide'} weight"
        )

    async def check_weights(self, chroms: range) -> None:
        """Find which of these chromosomes have no usable weight."""
        file, view = self.sample.file, self.view
        job = jobs.FindUnweighted(view, self.bins.offsets[chroms.start : chroms.stop + 1])
        key = ("weights", view.group, view.weight, view.computed_weights, chroms)
        found = [chroms[k] for k in await file.memo.get(key, lambda: file.pool.run_one(job))]
        self.unweighted.update(found)
        self.flawed.update(found)
        self.unchecked.difference_update(chroms)


def weight_columns(balance: bool | str | list[str]) -> list[str]:
    """The columns that will do, best first. Raw counts need none."""
    if isinstance(balance, bool):
        return ["weight"] * balance
    return [balance] if isinstance(balance, str) else balance


def options_to_compute(wanted: list[str], derive: bool | str) -> str:
    missing = ["balance=True"] * ("weight" not in wanted) + ["derive=True"] * (not derive)
    return " and ".join(missing)


async def load_bins(samples: Sequence[Sample], levels: Sequence[Level]) -> list[Bins]:
    """The bins of each sample's level. The thousands of cells in a file mostly share theirs."""
    pairs = list(zip(samples, levels, strict=True))
    distinct = {(sample.file, level.bins_key): (sample, level) for sample, level in pairs}
    await gather(sample.bins(level) for sample, level in distinct.values())
    return [await sample.bins(level) for sample, level in pairs]


def origin_of(name: str, file: FileVersion, group: str | None = None) -> tuple[str, ...]:
    """An entry in a manifest's origins. A file without groups has its version in their place.

    A mount changes a file's device, and signing changes a URL's query, so those are left out.
    """
    place = file.identity.partition(":")[2].partition("?")[0]
    stamp = digest(f"{place}|{file.changed_ns}")
    return name, group or digest(file.content), digest(socket.gethostname()), stamp


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=6).hexdigest()
