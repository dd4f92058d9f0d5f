"""Where on a genome a window may start."""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from hicserve._client.arguments import Regions, as_window_queries
from hicserve._genome.chromosomes import Chromosomes
from hicserve._genome.regions import Region
from hicserve._genome.units import parse_bp
from hicserve.errors import InvalidRequestError, UnknownChromosomeError


class Filters(TypedDict, total=False):
    """The keyword arguments that all samplers take."""

    chroms: Iterable[str] | None
    exclude_chroms: Iterable[str] | None
    blacklist: Regions | None
    masked: Regions | None
    max_masked: float | None


class WindowStarts:
    """The allowed first bins, as runs: `runs[k]` is (chromosome, first bin, end bin)."""

    def __init__(
        self,
        chromsizes: Mapping[str, int],
        size: int | str,
        resolution: int | str,
        *,
        chroms: Iterable[str] | None = None,
        exclude_chroms: Iterable[str] | None = None,
        blacklist: Regions | None = None,
        masked: Regions | None = None,
        max_masked: float | None = None,
    ) -> None:
        self.chromosomes = Chromosomes(chromsizes)
        self.size, self.resolution = parse_bp(size), parse_bp(resolution)
        if self.size < 1 or self.resolution < 1:
            raise InvalidRequestError("size and resolution must be positive.")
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
            allowed = self._covered(chrom, banned.get(chrom, [])) == 0
            if max_masked is not None:
                allowed &= self._covered(chrom, unusable.get(chrom, [])) <= max_masked
            edges = np.flatnonzero(np.diff(allowed, prepend=False, append=False)).reshape(-1, 2)
            runs.append(np.insert(edges, 0, chrom, axis=1))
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

    def in_bins(self, name: str, length: int | str) -> int:
        count, rest = divmod(parse_bp(length), self.resolution)
        if count < 1 or rest:
            raise InvalidRequestError(f"{name} must be a multiple of {self.resolution:,} bp.")
        return count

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

    def _covered(self, chrom: int, regions: list[Region]) -> NDArray[np.float64]:
        """For each window that fits, the fraction of its bins that touch any of `regions`."""
        length, step = self.chromosomes.lengths[chrom], self.resolution
        width, starts = -(-self.size // step), max(0, (length - self.size) // step + 1)
        touched = np.zeros(starts + width, bool)
        for region in regions:
            touched[1 + max(0, region.start // step) : 1 + max(0, -(-region.end // step))] = True
        before = np.cumsum(touched)
        return np.asarray((before[width:] - before[:starts]) / width)
