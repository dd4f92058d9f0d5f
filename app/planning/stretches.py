"""Outputs whose items are stretches of a genome, or of tracks."""

import math
import zlib
from abc import abstractmethod
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Self

from hicserve._wire.inputs import DNA, Tracks
from hicserve.app.dispatch.routing import Router
from hicserve.app.planning.plan import Output, PlacedJobs
from hicserve.workers.protocol.inputs import FillDNA, FillInputs, FillTracks, Stretch
from hicserve.workers.protocol.jobs import SegmentRef

# What a job may read and write, in bases and bytes: some milliseconds of work.
_JOB = 16 << 20
_PER_STRETCH = 1 << 16
# A track's decoded pages are kept by one worker for each span of this many bases.
_TRACK_SPAN = 1 << 23


@dataclass(frozen=True)
class StretchOutput(Output):
    """Item k holds `length` bases or bins of each file in ``stretches[k]``."""

    stretches: list[list[Stretch]]
    length: int

    def items(self, start: int, end: int) -> Self:
        return replace(self, leading=(end - start,), stretches=self.stretches[start:end])

    def jobs(self, router: Router, segment: SegmentRef, offset: int) -> PlacedJobs:
        owned: defaultdict[int | None, list[tuple[list[Stretch], int]]] = defaultdict(list)
        for number, item in enumerate(self.stretches):
            owned[self._worker(router, item[0])].append((item, offset + number * self.item_nbytes))
        cost = self.item_nbytes + len(self.stretches[0]) * (self._bases + _PER_STRETCH)
        step = max(1, _JOB // cost)
        return [
            (worker, self._job(segment.number, items[k : k + step]))
            for worker, items in owned.items()
            for k in range(0, len(items), step)
        ]

    @property
    def _bases(self) -> int:
        return self.length

    def _worker(self, router: Router, stretch: Stretch) -> int | None:
        return None

    @abstractmethod
    def _job(self, segment: int, items: list[tuple[list[Stretch], int]]) -> FillInputs: ...


@dataclass(frozen=True)
class DNAOutput(StretchOutput):
    wanted: DNA | None  # None for the letters themselves
    indexes: dict[str, bytes]

    def _job(self, segment: int, items: list[tuple[list[Stretch], int]]) -> FillInputs:
        used = {item[0].file.identity for item, _ in items}
        indexes, dna = {identity: self.indexes[identity] for identity in used}, self.wanted
        if dna is None:
            return FillDNA(segment, items, self.length, self.dtype, False, indexes, None, False, 0)
        encoding = dna.channels, dna.one_hot, _or_nan(dna.unknown)
        return FillDNA(
            segment, items, self.length, self.dtype, dna.channels_last, indexes, *encoding
        )


@dataclass(frozen=True)
class TracksOutput(StretchOutput):
    wanted: Tracks

    @property
    def _bases(self) -> int:
        return self.length * self.wanted.resolution

    def _worker(self, router: Router, stretch: Stretch) -> int | None:
        place = zlib.crc32(f"{stretch.file.identity}{stretch.chrom}".encode(errors="replace"))
        return router.keeper(place + stretch.start // _TRACK_SPAN)

    def _job(self, segment: int, items: list[tuple[list[Stretch], int]]) -> FillInputs:
        tracks = self.wanted
        binning = tracks.resolution, _or_nan(tracks.missing), tracks.transform or []
        return FillTracks(segment, items, self.length, self.dtype, tracks.channels_last, *binning)


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value
