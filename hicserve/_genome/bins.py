"""A bin table: from base pairs to bins and back."""

import bisect
import hashlib
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from hicserve._arrays import Ints
from hicserve._genome.chromosomes import Chromosomes
from hicserve._genome.regions import Region
from hicserve.errors import OutOfRangeError, RegionError


class Bins:
    """The bins of one resolution.

    A regular grid is held as arithmetic. Any other table keeps its `edges`, the start and end
    of each bin, and `resolution` is then only its nominal bin size, if it has one.
    """

    def __init__(
        self,
        chromsizes: dict[str, int],
        offsets: list[int],
        resolution: int | None,
        edges: tuple[Ints, Ints] | None = None,
    ) -> None:
        self.chromsizes = chromsizes
        self.offsets = offsets
        self.resolution = resolution
        self.edges = edges
        digest = hashlib.blake2b(repr((chromsizes, offsets, resolution)).encode())
        for column in edges or ():
            digest.update(column.data)
        self.digest = digest.digest()

    @cached_property
    def chromosomes(self) -> Chromosomes:
        return Chromosomes(self.chromsizes)

    def cover(self, chrom: int, start: int, end: int) -> tuple[int, int]:
        """The global bins that overlap `start` to `end`, continued past the chromosome's ends."""
        first, size = self.offsets[chrom], self.resolution
        if self.edges is None:
            assert size is not None
            return first + start // size, first + (end - 1) // size + 1
        last, length = self.offsets[chrom + 1], self.chromosomes.lengths[chrom]
        starts, ends = (column[first:last] for column in self.edges)
        lo = first + int(np.searchsorted(ends, start, side="right"))
        hi = first + int(np.searchsorted(starts, end, side="left"))
        if size is not None and start < 0:
            lo += start // size
        if size is not None and end > length:
            hi += -((length - end) // size)
        return lo, hi

    def extent(self, chrom: int, region: Region, count: int | None, pad: bool) -> tuple[int, int]:
        """The global bins of a window's axis: those of `region`, or `count` from its start."""
        name, length = self.chromosomes.names[chrom], self.chromosomes.lengths[chrom]
        outside = region.start < 0 or region.end > length
        if outside and not pad:
            raise OutOfRangeError(
                f"Region {region} passes an end of {name}, which is {length:,} bp long. "
                "Shorten it, or use edge='pad'."
            )
        if outside and self.resolution is None and (region.start < 0 or count is None):
            raise OutOfRangeError(
                f"Region {region} passes an end of {name} ({length:,} bp), and bins of variable "
                "size cannot be continued. Start within it, and set the shape with bins=."
            )
        lo, hi = self.cover(chrom, region.start, region.end)
        if hi <= lo:
            raise RegionError(f"The sample has no bins in {region}. Choose another region.")
        if count is None:
            return lo, hi
        if not pad and lo + count > self.offsets[chrom + 1]:
            raise OutOfRangeError(
                f"{count:,} bins from {name}:{region.start} pass the end of {name}, which is "
                f"{length:,} bp long. Ask for fewer, or use edge='pad'."
            )
        return lo, lo + count

    def span(self, chrom: int, lo: int, hi: int) -> tuple[int, int]:
        """The base pairs that global bins `lo` to `hi` cover, padding included."""
        first, last, size = self.offsets[chrom], self.offsets[chrom + 1], self.resolution or 0
        if self.edges is None:
            end = (hi - first) * size
            return (lo - first) * size, self.chromosomes.lengths[chrom] if hi == last else end
        starts, ends = self.edges
        head, tail = (min(max(bin_id, first), last - 1) for bin_id in (lo, hi - 1))
        return int(starts[head]) + (lo - head) * size, int(ends[tail]) + (hi - 1 - tail) * size

    def starts(self, chrom: int, lo: int, hi: int) -> Ints:
        """Where global bins `lo` to `hi` of one chromosome start."""
        if self.edges is not None:
            return self.edges[0][lo:hi]
        return (np.arange(lo, hi, dtype=np.int64) - self.offsets[chrom]) * (self.resolution or 0)

    def by_chromosome(self, lo: int, hi: int) -> Iterator[tuple[int, int, int]]:
        """Global bins `lo` to `hi`, as a chromosome and a range for each that they touch."""
        while lo < min(hi, self.offsets[-1]):
            chrom = bisect.bisect_right(self.offsets, lo) - 1
            end = min(hi, self.offsets[chrom + 1])
            yield chrom, lo, end
            lo = end
