"""Where on a genome a window may start."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from hicserve._client.arguments import Regions, as_window_queries
from hicserve._genome.chromosomes import Chromosomes
from hicserve._genome.regions import Region
from hicserve._genome.units import parse_bp
from hicserve._messages import warn
from hicserve.errors import InvalidRequestError, UnknownChromosomeError


class Filters(TypedDict, total=False):
    """The keyword arguments that all samplers take."""

    chroms: Iterable[str] | None
    exclude_chroms: Iterable[str] | None
    blacklist: Regions | None
    masked: Regions | None
    max_masked: float | None


class Cover(NamedTuple):
    """Tiles whose middles reach every bin of a chromosome. All lengths are in bins."""

    stride: int
    margin: int
    middle: int

    def starts(self, bins: int) -> range:
        """From the first tile's first bin to the last tile's."""
        further = max(0, -((self.middle - bins) // self.stride))
        return range(-self.margin, further * self.stride - self.margin + 1)


class WindowStarts:
    """The allowed first bins, as runs: `runs[k]` is (chromosome, first bin, end bin).

    Without a `cover`, windows stay on their chromosome.
    """

    cover: Cover | None = None

    def __init__(
        self,
        chromsizes: Mapping[str, int],
        size: int | str,
        resolution: int | str,
        cover: Cover | None = None,
        /,
        *,
        chroms: Iterable[str] | None = None,
        exclude_chroms: Iterable[str] | None = None,
        blacklist: Regions | None = None,
        masked: Regions | None = None,
        max_masked: float | None = None,
    ) -> None:
        self.chromosomes = Chromosomes(chromsizes)
        self.size, self.resolution = positive(size, resolution)
        if self.size < self.resolution:
            doubt = (
                f"size is in base pairs, and {self.size:,} is less than one bin. "
                f"For {self.size:,} bins, give {self.size * self.resolution:,}."
            )
            warn([doubt])
        if cover is not None:
            self.cover = cover
        if (masked is None) != (max_masked is None) or not 0 <= (max_masked or 0) <= 1:
            raise InvalidRequestError(
                "Give max_masked, a fraction, together with masked=client.masked_regions(...)."
            )
        everything = range(len(self.chromosomes.names))
        wanted = set(everything if chroms is None else self._indices(chroms))
        wanted -= set(self._indices(() if exclude_chroms is None else exclude_chroms))
        banned, unusable = self._intervals(blacklist), self._intervals(masked)
        runs = [np.empty((0, 3), np.int64)]
        for chrom in sorted(wanted):
            allowed = self._touched(chrom, banned.get(chrom, [])) == 0
            if max_masked is not None:
                allowed &= self._touched(chrom, unusable.get(chrom, [])) <= max_masked
            edges = np.flatnonzero(np.diff(allowed, prepend=False, append=False)).reshape(-1, 2)
            runs.append(np.insert(edges + self._starts(chrom).start, 0, chrom, axis=1))
        self.runs: NDArray[np.int64] = np.concatenate(runs)
        if not len(self.runs):
            raise InvalidRequestError(
                f"No window of {self.size:,} bp fits. Use a smaller size, or looser filters."
            )

    def region(self, chrom: int, first_bin: int) -> Region:
        start = int(first_bin) * self.resolution
        return Region(self.chromosomes.names[chrom], start, start + self.size)

    def allows(self, region: Region) -> bool:
        chroms, firsts, ends = self.runs.T
        chrom, first = self.chromosomes.index(region.chrom), region.start // self.resolution
        return bool(np.any((chroms == chrom) & (firsts <= first) & (first < ends)))

    def _indices(self, names: Iterable[str]) -> list[int]:
        # A misspelt held-out chromosome must not end up in the training set.
        return [
            self.chromosomes.index(str(n)) for n in ([names] if isinstance(names, str) else names)
        ]

    def _intervals(self, regions: Any) -> dict[int, list[Region]]:
        if regions is None or (hasattr(regions, "__len__") and not len(regions)):
            return {}
        found: dict[int, list[Region]] = {}
        for query in as_window_queries(regions):
            for side in filter(None, query):
                try:
                    chrom, region = self.chromosomes.locate(side)
                except UnknownChromosomeError:
                    continue
                found.setdefault(chrom, []).append(region)
        if not found:
            raise InvalidRequestError(
                "No excluded region is on these chromosomes. Check the assembly."
            )
        return found

    def _starts(self, chrom: int) -> range:
        """The first bins of the windows that no filter has been applied to."""
        length, step = self.chromosomes.lengths[chrom], self.resolution
        if self.cover is None:
            return range((length - self.size) // step + 1)
        return self.cover.starts(-(-length // step))

    def _touched(self, chrom: int, regions: list[Region]) -> NDArray[np.float64]:
        """For each of `_starts`, the fraction of its bins that touch any of `regions`.

        Padding is no bin.
        """
        step, starts = self.resolution, self._starts(chrom)
        width, bins = -(-self.size // step), -(-self.chromosomes.lengths[chrom] // step)
        touched = np.zeros(1 + bins, bool)
        for region in regions:
            touched[1 + max(0, region.start // step) : 1 + max(0, -(-region.end // step))] = True
        before, firsts = np.cumsum(touched), np.arange(starts.start, starts.stop)
        lo, hi = firsts.clip(0, bins), (firsts + width).clip(0, bins)
        return np.asarray((before[hi] - before[lo]) / np.maximum(hi - lo, 1))


def positive(size: int | str, resolution: int | str) -> tuple[int, int]:
    """Both, in base pairs."""
    lengths = parse_bp(size), parse_bp(resolution)
    if min(lengths) < 1:
        raise InvalidRequestError("size and resolution must be positive.")
    return lengths
