"""Where on a genome a window may start."""

import copy
import itertools
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, Self, TypedDict

import numpy as np
from numpy.typing import NDArray

from hicserve._client.arguments import Regions, as_window_queries
from hicserve._genome.chromosomes import Chromosomes
from hicserve._genome.misspellings import is_minor, misspelt
from hicserve._genome.regions import Joined, Region, split_region, unjoined
from hicserve._genome.stretches import Stretch
from hicserve._genome.units import parse_bp
from hicserve._messages import choices, quote
from hicserve._training.footprint import Footprint
from hicserve.errors import InvalidRequestError, UnknownChromosomeError

UNBOUNDED = 2**62
_NOWHERE = np.array([], np.int64), np.array([-(2**62)])


class Filters(TypedDict, total=False):
    """The keyword arguments that all samplers take."""

    chroms: Iterable[str] | None
    exclude_chroms: Iterable[str] | None
    blacklist: Regions | None
    within: Regions | None
    masked: Regions | None
    max_masked: float | None
    first_bins: list[list[int]]  # only these runs of (chromosome's number, first bin, end bin)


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
        within: Regions | None = None,
        masked: Regions | None = None,
        max_masked: float | None = None,
        first_bins: list[list[int]] | None = None,
    ) -> None:
        self.chromosomes = Chromosomes(chromsizes)
        self.size, self.resolution = positive(size, resolution)
        if self.size < self.resolution:
            raise InvalidRequestError(
                f"size is in base pairs, and {self.size:,} is less than one bin. "
                f"For {self.size:,} bins, give {self.size * self.resolution:,}."
            )
        self.cover, self._max_masked = cover, max_masked
        if (masked is None) != (max_masked is None) or not 0 <= (max_masked or 0) <= 1:
            raise InvalidRequestError(
                "Give max_masked, a fraction, together with masked=client.masked_regions(...)."
            )
        everything = range(len(self.chromosomes.names))
        wanted = set(everything if chroms is None else self._indices(chroms))
        wanted -= set(self._indices(() if exclude_chroms is None else exclude_chroms))
        blacklist, within, masked = (
            None if r is None else _listed(r) for r in (blacklist, within, masked)
        )
        # What makes the same again, with no file among it.
        self.arguments: dict[str, Any] = {
            "chromsizes": self.chromosomes.sizes,
            "size": self.size,
            "resolution": self.resolution,
            "chroms": [self.chromosomes.names[chrom] for chrom in sorted(wanted)],
            "blacklist": blacklist,
            "within": within,
            "masked": masked,
            "max_masked": max_masked,
            "first_bins": first_bins,
        }
        self._refuse_misspelt(blacklist or [], "blacklist")
        self._refuse_misspelt(within or [], "within")
        self._banned = self._intervals(blacklist, 1)
        self._within = None if within is None else _reaches(self._spans(within, 1))
        self._masked = self._intervals(masked, self.resolution)
        self._footprint = Footprint(self.resolution)
        whole = ((chrom, self._starts(chrom)) for chrom in sorted(wanted))
        self.runs = self._runs(first_bins or [[c, own.start, own.stop] for c, own in whole if own])
        if not len(self.runs):
            raise InvalidRequestError(
                f"No window of {self.size:,} bp fits. Use a smaller size, or looser filters."
            )

    @property
    def filtered(self) -> bool:
        """Whether anything but a chromosome's ends keeps a window out."""
        return bool(self._banned or self._masked or self._within)

    @property
    def facts(self) -> list[int]:
        """What decides the windows, beside the runs and the lengths."""
        return []

    def narrowed(self, footprint: Footprint) -> Self:
        """Those of these starts at which the whole footprint obeys the filters."""
        narrow = copy.copy(self)
        narrow._footprint = footprint
        narrow.runs = narrow._runs(self.runs.tolist())
        return narrow

    def region(self, chrom: int, first_bin: int, strand: Literal["+", "-"] = "+") -> Region:
        start = int(first_bin) * self.resolution
        return Region(self.chromosomes.names[chrom], start, start + self.size, strand)

    def window(self, chrom: int, first_bin: int) -> Region | Joined:
        return self.region(chrom, first_bin)

    def runs_on(self, chrom: int) -> NDArray[np.int64]:
        return self.runs[slice(*self.runs[:, 0].searchsorted([chrom, chrom + 1])), 1:]

    def holds(self, chroms: Any, firsts: Any) -> Any:
        """Whether a run has this chromosome and first bin, or each of two arrays of them."""
        edges = ((self.runs[:, :1] << 40) + self.runs[:, 1:]).ravel()
        return edges.searchsorted((chroms << 40) + firsts, side="right") % 2 == 1

    def allows(self, side: Region | Joined) -> bool:
        (region,) = side.pieces
        chrom = self.chromosomes.index(region.chrom)
        first, rest = divmod(region.start, self.resolution)
        # Jitter moves by the map's bins, which may be finer than the sampler's.
        at = region.start
        return bool(self.holds(chrom, first) and (not rest or self._obeys(chrom, at, at)))

    def bound(self, piece: Stretch) -> int:
        """The first base after an allowed piece that `within` or `blacklist` keeps out."""
        chrom, start = self.chromosomes.index(piece.chrom), max(piece.start, 0)
        banned = self._banned.get(chrom, _NOWHERE[0])[::2]
        bound = banned[banned.searchsorted(start) :][:1].min(initial=UNBOUNDED)
        if self._within is not None:
            starts, reaches = self._within.get(chrom, _NOWHERE)
            bound = min(bound, reaches[starts.searchsorted(start, side="right")])
        return int(bound)

    def _runs(self, candidates: list[list[int]]) -> NDArray[np.int64]:
        """What obeys of these runs. Each is halved until it is decided, so no bin has a cost."""
        runs = [np.empty((0, 3), np.int64)]
        for chrom, own in itertools.groupby(candidates, lambda run: run[0]):
            open_runs, kept = np.array([*own], np.int64)[:, 1:], []
            while len(open_runs):
                first, last = (open_runs - [0, 1]).T * self.resolution
                every, some = self._obeys(chrom, np.array([first, last]), np.array([last, first]))
                kept.append(open_runs[every])
                lo, hi = open_runs[some & ~every].T
                open_runs = np.column_stack([lo, (lo + hi) // 2, (lo + hi) // 2, hi]).reshape(-1, 2)
            edges, uses = np.unique(np.concatenate(kept), return_counts=True)
            runs.append(np.insert(edges[uses == 1].reshape(-1, 2), 0, chrom, axis=1))
        return np.concatenate(runs)

    def _obeys(self, chrom: int, early: Any, late: Any) -> Any:
        """Whether all that the footprints from two starts span obeys the filters.

        If so, those from all starts between them do. With the two swapped it judges what the
        footprints share, and if that fails, they all do. Padding is no bin.
        """
        footprint = self._footprint
        (first, inner_end), (inner_first, end) = (self._map_span(chrom, s) for s in (early, late))
        limit = _rounded_up(self.chromosomes.lengths[chrom], footprint.resolution)
        obeys = (end <= limit) | footprint.padded
        if chrom in self._banned:
            banned, low, high = self._banned[chrom], first - footprint.reach, end + footprint.reach
            # Footprints that share nothing all fail if all that lies between them is banned.
            has_room = _overlap(banned, high - 1, low + 1) < low - high + 2
            obeys &= np.where(low < high, _overlap(banned, low, high) == 0, has_room)
        if self._within is not None:
            starts, reaches = self._within.get(chrom, _NOWHERE)
            length = self.chromosomes.lengths[chrom]
            low, high = (
                np.maximum(first - footprint.reach, 0),
                np.minimum(end + footprint.reach, length),
            )
            obeys &= reaches[starts.searchsorted(low, side="right")] >= high
        if chrom in self._masked:  # of the map alone: DNA and tracks have no masked bins
            first, end, low, high = np.clip([first, end, inner_first, inner_end], 0, limit)
            share = _overlap(self._masked[chrom], first, end) / np.maximum(high - low, 1)
            obeys &= np.minimum(share, 1) <= self._max_masked
        return obeys

    def _map_span(self, chrom: int, starts: Any) -> tuple[Any, Any]:
        return self._footprint.map_span(starts, self.size)

    def _indices(self, names: Iterable[str]) -> list[int]:
        # A misspelt held-out chromosome must not end up in the training set.
        return [
            self.chromosomes.index(str(n)) for n in ([names] if isinstance(names, str) else names)
        ]

    def _refuse_misspelt(self, regions: list[Any], argument: str) -> None:
        """A list for the whole genome may go beyond these chromosomes, but a slip is a leak."""
        names: dict[str, None] = {}
        whole: list[str] = []
        for side in (unjoined(side) for query in regions for side in filter(None, query)):
            if not isinstance(side, str):
                names[str(side.chrom)] = None
            elif self.chromosomes.find(side) is None:
                names[split_region(side)[0] if ":" in side else side] = None
                whole += [side] * (":" not in side and not is_minor(side))
        for name in whole + misspelt(names, self.chromosomes):
            raise UnknownChromosomeError(
                f"{argument} has the chromosome {quote(name)}, which matches none, and so would "
                f"have no effect. Rename it, or remove it. {choices(self.chromosomes.names)}"
            )

    def _intervals(self, regions: Any, step: int) -> dict[int, NDArray[np.int64]]:
        """By chromosome, the regions' edges in order: widened to `step`, and joined."""
        lengths = self.chromosomes.lengths
        return {
            chrom: _joined(spans).clip(0, _rounded_up(lengths[chrom], self.resolution))
            for chrom, spans in self._spans(regions, step).items()
        }

    def _spans(self, regions: Any, step: int) -> dict[int, list[tuple[int, int]]]:
        if not regions:
            return {}
        found: dict[int, list[tuple[int, int]]] = {}
        for query in regions:
            for side in filter(None, query):
                try:
                    chrom, region = self.chromosomes.locate(side)
                except UnknownChromosomeError:
                    continue
                span = region.start // step * step, _rounded_up(region.end, step)
                found.setdefault(chrom, []).append(span)
        if not found:
            raise InvalidRequestError(
                "No region of a filter is on these chromosomes. Check the assembly."
            )
        return found

    def _starts(self, chrom: int) -> range:
        """The first bins of the windows that no filter has been applied to."""
        length, step = self.chromosomes.lengths[chrom], self.resolution
        if self.cover is None:
            return range((length - self.size) // step + 1)
        return self.cover.starts(-(-length // step))


def _listed(regions: Any) -> list[Any]:
    return [] if hasattr(regions, "__len__") and not len(regions) else as_window_queries(regions)


def _rounded_up(length: int, step: int) -> int:
    return -(-length // step) * step


def _joined(spans: list[tuple[int, int]]) -> NDArray[np.int64]:
    edges: list[int] = []
    for start, end in sorted(spans):
        if edges and start <= edges[-1]:
            edges[-1] = max(edges[-1], end)
        else:
            edges += start, end
    return np.array(edges, np.int64)


def _reaches(spans: dict[int, list[tuple[int, int]]]) -> dict[int, tuple[Any, Any]]:
    """The starts in order, and how far the regions before each reach. They are not joined."""
    tables = {chrom: np.array(sorted(own), np.int64).T for chrom, own in spans.items()}
    return {
        c: (t[0], np.maximum.accumulate(np.append(_NOWHERE[1], t[1]))) for c, t in tables.items()
    }


def _overlap(edges: NDArray[np.int64], start: Any, end: Any) -> Any:
    """How many bases from each start to its end lie within the intervals."""
    lengths = np.diff(edges, prepend=edges[0])
    lengths[::2] = 0
    before = lengths.cumsum()
    return np.interp(end, edges, before) - np.interp(start, edges, before)


def positive(size: int | str, resolution: int | str) -> tuple[int, int]:
    """Both, in base pairs."""
    lengths = parse_bp(size), parse_bp(resolution)
    if min(lengths) < 1:
        raise InvalidRequestError("size and resolution must be positive.")
    return lengths
