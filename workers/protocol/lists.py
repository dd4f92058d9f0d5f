"""How a contact list is read, and the jobs that come before its pixels."""

from typing import NamedTuple

from hicserve._arrays import Ints
from hicserve._genome.bins import Bins
from hicserve.workers.protocol.jobs import FileJob

# In the keys of indexes, tiles and weights, and in records. Change it only with the counts.
METHOD = "list 2"
# What may become of a row.
FATES = ("kept", "unmapped", "duplicate", "low_mapq", "unknown_chromosome", "mirrored")


class Frame(NamedTuple):
    """Where a list's rows lie: on chromosomes or, for a binned one, in bins that have `ids`."""

    bins: Bins  # of one base pair, unless there are ids
    ids: Ints | None = None


class ListReading(NamedTuple):
    """All but the file that decides a list's counts.

    The front end offers it under a key. A level's group is that key, a slash and its resolution.
    """

    frame: Frame
    min_mapq: int


class RowCounts(NamedTuple):
    fates: dict[str, int]
    unknown: list[str]  # the first few names that have no length


class ReadSizes(FileJob[dict[str, int]]):
    """The lengths in a sizes file or a .fai."""


class ReadBinTable(FileJob[Frame]):
    """The .bed of a HiC-Pro matrix."""


class Prepare(FileJob[float | RowCounts | None]):
    """Go on for a moment with indexing a list, or with unpacking a map, which has no row counts.

    The result is the share that is done, until all is. The worker keeps the work between jobs.
    """
