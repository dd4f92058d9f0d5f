"""What a file format must provide."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from hicserve._arrays import Array, Floats, Ints
from hicserve._genome.bins import Bins
from hicserve._memory.lru import Lru
from hicserve._memory.shared import SharedMarks, SharedPages, SharedTables
from hicserve._store import Store
from hicserve.workers.protocol.files import Contents, Description
from hicserve.workers.protocol.windows import Rect

# Weights and row indexes are kept in pages of this many bins.
PAGE = 8192


class Rows(NamedTuple):
    """Consecutive stored rows with at least one pixel, already checked against the bin table.

    Row ``first + k`` is ``starts[k]`` to ``starts[k + 1]`` of `columns` and `values`. It may be
    unsorted and may repeat a column.
    """

    first: int
    starts: Ints
    columns: Array  # int32
    values: Array  # int32 or float64


@dataclass
class ReaderSettings:
    """What the readers of one worker share."""

    pages: Lru[Hashable, Array]  # of weights and indexes
    chunks: Lru[Hashable, Array]  # just inflated, since neighbouring reads share their ends
    fast: bool
    remote_timeout: float
    store: Store | None = None  # for the bytes of remote files
    fetched: SharedPages = field(default_factory=SharedPages)  # those bytes, in memory
    verified: SharedMarks = field(default_factory=SharedMarks)  # rows that fit their index
    unpacked: Store | None = None  # for files that cannot be read as they are
    tables: SharedTables = field(default_factory=SharedTables)


def read_paged(
    pages: Lru[Hashable, Array],
    name: str,
    lo: int,
    hi: int,
    read: Callable[[int, int], Array],
    size: int = PAGE,
) -> Array:
    """Elements `lo` to `hi` of an array that is kept in pages. `read` may stop at its end."""
    first, end, found = lo // size, (hi - 1) // size + 1, []
    for number in range(first, end):
        if (page := pages.get((name, number))) is None:
            found.append(rest := read(number * size, end * size))
            for later, start in enumerate(range(0, len(rest), size), number):
                page = rest[start : start + size].copy()
                pages.put((name, later), page, page.nbytes)
            break
        found.append(page)
    joined = found[0] if len(found) == 1 else np.concatenate(found)
    return joined[lo - first * size : hi - first * size]


class Pixels(Protocol):
    """One resolution of one sample, in global bin numbers."""

    def rows(self, field: str, rect: Rect) -> Iterator[Rows]:
        """The rectangle's stored rows in bounded pieces. Other columns may come along."""

    def weights(self, name: str, lo: int, hi: int) -> Floats:
        """A weight column as stored."""


class ContactFile(Protocol):
    """An open map, made from a `ByteSource` that it then owns, its version and `ReaderSettings`.

    A group names a sample, or one level of it, in the format's own way.
    """

    def contents(self, group: str) -> Contents: ...

    def check(self, group: str) -> None:
        """Raise if no level of a sample can be read. It is quicker than `describe`."""

    def describe(self, group: str) -> Description: ...

    def bins(self, group: str) -> Bins: ...

    def pixels(self, group: str) -> Pixels: ...

    def close(self) -> None: ...
