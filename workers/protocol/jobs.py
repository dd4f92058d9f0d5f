"""The messages between the front end and a worker. `handlers` carries the jobs out."""

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from hicserve._arrays import Floats, Ints
from hicserve._genome.bins import Bins
from hicserve.errors import HicserveError
from hicserve.workers.protocol.files import Contents, Description, FileVersion
from hicserve.workers.protocol.views import View
from hicserve.workers.protocol.windows import Window, Windows

Result = TypeVar("Result")


class Job(Generic[Result]):
    """Work whose outcome is a `Result`. Running a job twice is harmless."""

    @property
    def subject(self) -> str:
        """The sample to name if the job fails."""
        raise NotImplementedError


class SegmentRef(NamedTuple):
    """A segment that the front end holds open. As a message it means "map", with no reply."""

    number: int
    size: int
    handle: int | str  # the front end's descriptor, or a tag


@dataclass
class FileJob(Job[Result]):
    sample: str
    file: FileVersion
    group: str

    @property
    def subject(self) -> str:
        return self.sample


class StatRemote(FileJob[FileVersion]):
    """The current version of a remote file."""


class ListContents(FileJob[Contents]):
    """The samples at or below a group."""


class DescribeSample(FileJob[Description]):
    """A sample's resolutions, weights and fields."""


class LoadBins(FileJob[Bins]):
    """One level's bin table, checked."""


@dataclass
class ViewJob(Job[Result]):
    view: View

    @property
    def subject(self) -> str:
        return self.view.sample


class AddUp(ViewJob[int | float]):
    """The sum of the stored pixels."""


class FindMasked(ViewJob[Ints]):
    """The runs of bins without a usable weight, as (runs, 2)."""


@dataclass
class SumDiagonals(ViewJob[tuple[Floats, dict[int, float]]]):
    """Over some rows of one chromosome: cis sums by distance, trans sums by chromosome."""

    offsets: list[int]
    chrom: int
    rows: tuple[int, int]


@dataclass
class CountValid(ViewJob[tuple[Floats, int]]):
    """On one chromosome: the unmasked pixels on each diagonal, and the unmasked bins."""

    bins: tuple[int, int]


@dataclass
class ReadSparse(ViewJob[bytes]):
    """A window as an npz file."""

    window: Window
    dtype: str
    max_pixels: int


@dataclass
class DrawTile(ViewJob[bytes]):
    """A HiGlass tile as JSON. `x` and `y` give the tile pixel of each bin from `corner` on."""

    corner: tuple[int, int]
    x: Ints
    y: Ints
    genome_ends: tuple[int, int]  # in tile pixels; negative if the tile starts past the genome


@dataclass
class Fill(Job[None]):
    """Write windows, or shares of them, into a segment.

    A row of `shares` holds a key of `views`, the first and the end stored row of the share, the
    byte offset of the whole window, and then the fields of that `Window`.
    """

    segment: SegmentRef
    dtype: str
    views: dict[int, View]
    shares: Ints

    @property
    def subject(self) -> str:
        return ", ".join(sorted(view.sample for view in self.views.values())[:5])


@dataclass
class PileUp(ViewJob[tuple[Floats, Ints]]):
    """The sum and the number of the finite values at each pixel of many windows."""

    windows: Windows


@dataclass
class EncodeJson(ViewJob[bytes]):
    window: Window
    dtype: str


@dataclass
class DrawHeatmap(ViewJob[bytes]):
    window: Window
    scale: str
    vmin: float | None
    vmax: float | None


class Forget(NamedTuple):
    """Unmap a segment. It has no reply."""

    number: int


class Counters(NamedTuple):
    """One worker's cache, in blocks since its start, and in bytes now."""

    hits: int = 0
    misses: int = 0
    decoded: int = 0
    size: int = 0


class Reply(NamedTuple):
    """The outcome of the oldest unanswered job. A worker's first reply says that it is ready."""

    result: Any = None
    error: HicserveError | None = None
    notes: dict[str, str] | None = None  # warnings, by the key of their view
    counters: Counters = Counters()
