"""A bin table: from base pairs to bins and back."""

import bisect
import hashlib
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from hicserve._arrays import Ints
from hicserve._genome.chromosomes import Chromosomes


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

    @cached_property
    def limits(self) -> Ints:
        """Three rows: each chromosome's first bin, its end bin, and its length in base pairs."""
        return np.array([self.offsets[:-1], self.offsets[1:], self.chromosomes.lengths], np.int64)

    def cover(self, chroms: Any, start: Any, end: Any) -> tuple[Any, Any]:
        """The global bins that overlap `start` to `end`, continued past the chromosome's ends.

        Here and in `span`, the arguments are numbers, or arrays of one shape.
        """
        size = self.resolution
        if self.edges is None:
            first = self.limits[0].take(chroms)
            return first + start // size, first - -end // size
        chroms, start, end = map(np.asarray, (chroms, start, end))
        lo, hi = np.empty_like(start), np.empty_like(end)
        for chrom in np.unique(chroms):
            on, (first, last) = chroms == chrom, self.offsets[chrom : chrom + 2]
            lo[on] = first + self.edges[1][first:last].searchsorted(start[on], side="right")
            hi[on] = first + self.edges[0][first:last].searchsorted(end[on], side="left")
        if size is None:
            return lo, hi
        beyond = np.minimum(self.limits[2][chroms] - end, 0)
        return lo + np.minimum(start, 0) // size, hi - beyond // size

    def span(self, chroms: Any, lo: Any, hi: Any) -> tuple[Any, Any]:
        """The base pairs that global bins `lo` to `hi` cover, padding included."""
        (first, last, length), size = self.limits[:, chroms], self.resolution or 0
        if self.edges is None:
            return (lo - first) * size, np.where(hi == last, length, (hi - first) * size)
        starts, ends = self.edges
        head, tail = (np.minimum(np.maximum(end, first), last - 1) for end in (lo, hi - 1))
        return starts[head] + (lo - head) * size, ends[tail] + (hi - 1 - tail) * size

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
