"""Outputs whose items are stretches of a genome, or of tracks."""

import math
from abc import abstractmethod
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


@dataclass(frozen=True)
class StretchOutput(Output):
    """Item k holds `length` bases or bins of each file in ``stretches[k]``."""

    stretches: list[list[Stretch]]
    length: int

    def items(self, start: int, end: int) -> Self:
        return replace(self, leading=(end - start,), stretches=self.stretches[start:end])

    def jobs(self, router: Router, segment: SegmentRef, offset: int) -> PlacedJobs:
        items = [(item, offset + k * self.item_nbytes) for k, item in enumerate(self.stretches)]
        cost = self.item_nbytes + len(self.stretches[0]) * (self._bases + _PER_STRETCH)
        step = max(1, min(_JOB // cost, -(-len(items) // max(router.idle, 1))))
        starts = range(0, len(items), step)
        return [(None, self._job(segment.number, items[k : k + step])) for k in starts]

    @property
    def _bases(self) -> int:
        return self.length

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

    def _job(self, segment: int, items: list[tuple[list[Stretch], int]]) -> FillInputs:
        tracks = self.wanted
        binning = tracks.resolution, _or_nan(tracks.missing), tracks.transform or []
        return FillTracks(segment, items, self.length, self.dtype, tracks.channels_last, *binning)


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value
