"""Windows in global bin numbers, one at a time or as columns, and the stored rows behind them."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from hicserve._arrays import Array, Ints

# Stored rows are decoded, cached and assigned to workers in multiples of this.
BLOCK = 128
# The key of a window that only holds a place in a result. It is NaN whatever the steps.
BLANK = -1

# First row, end row, first column, end column.
Rect: TypeAlias = tuple[int, int, int, int]


class Window(NamedTuple):
    """A rectangle between two chromosomes, which may overhang them."""

    row: int
    column: int
    height: int
    width: int
    # The part that lies on the chromosomes. It may be empty.
    top: int
    left: int
    bottom: int
    right: int
    row_chrom: int
    column_chrom: int
    flip_rows: int
    flip_columns: int
    key: int = 0  # the random number of its training example

    @property
    def inside(self) -> Rect:
        return self.top, self.bottom, self.left, self.right

    @property
    def padded(self) -> bool:
        return self.bottom - self.top != self.height or self.right - self.left != self.width

    def strip(self, first: int, height: int) -> "Window":
        """The window that gives `height` rows of this one's result, from row `first`."""
        row = self.row + (self.height - first - height if self.flip_rows else first)
        top, bottom = (min(max(end, self.top), self.bottom) for end in (row, row + height))
        return self._replace(row=row, height=height, top=top, bottom=bottom)

    def transposed(self) -> "Window":
        """Rows and columns change places. Their fields come in pairs."""
        return Window._make([*(self[k ^ 1] for k in range(12)), self.key])


class Windows:
    """Many windows, as a table whose columns are the fields of `Window`.

    Each property but `keys` is (windows, 2): the rows' value, then the columns'.
    """

    __slots__ = ("table",)

    def __init__(self, table: Ints) -> None:
        self.table = table

    @classmethod
    def from_axes(cls, lo: Ints, hi: Ints, limits: Ints | None, chroms: Ints, flips: Ints) -> Self:
        """Bins `lo` to `hi`, on chromosomes whose first and end bins are ``limits[:2]``.

        Without `limits`, none overhangs.
        """
        inside = (lo, hi) if limits is None else np.clip((lo, hi), limits[0], limits[1])
        return cls(np.concatenate((lo, hi - lo, *inside, chroms, flips, lo[:, :1] * 0), axis=1))

    first = property(lambda self: self.table[:, 0:2])
    size = property(lambda self: self.table[:, 2:4])
    inside_first = property(lambda self: self.table[:, 4:6])
    inside_end = property(lambda self: self.table[:, 6:8])
    chroms = property(lambda self: self.table[:, 8:10])
    flips = property(lambda self: self.table[:, 10:12])
    keys = property(lambda self: self.table[:, 12])

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, chosen: Any) -> "Windows":
        return Windows(self.table[chosen])

    def __iter__(self) -> Iterator[Window]:
        return map(Window._make, self.table.tolist())

    def are_padded(self) -> Array:
        return np.asarray((self.inside_end - self.inside_first != self.size).any(axis=1))

    def are_on_diagonal(self) -> Array:
        return np.asarray((self.table[:, 0:12:2] == self.table[:, 1::2]).all(axis=1))

    def stored_rows(self, symmetric: Array | bool) -> tuple[Ints, Ints]:
        """`stored_rows` for each."""
        top, left, bottom, right = self.table[:, 4:8].T
        mirrored = symmetric & (top < bottom) & (left < right)
        lo = np.where(mirrored, np.minimum(top, left), top)
        return lo, np.where(
            mirrored, np.minimum(bottom, right), np.where(left < right, bottom, top)
        )


def stored_rows(rect: Rect, symmetric: bool) -> tuple[int, int]:
    """The rows of the pixel table behind a rectangle. A mirrored (i, j) is in row min(i, j)."""
    r0, r1, c0, c1 = rect
    if r0 == r1 or c0 == c1:
        return r0, r0
    return (min(r0, c0), min(r1, c1)) if symmetric else (r0, r1)


def stored_area(rect: Rect, symmetric: bool) -> Rect:
    """The rows and columns of the pixel table behind a rectangle that is not empty."""
    r0, r1, c0, c1 = rect
    return (min(r0, c0), min(r1, c1), max(r0, c0), max(r1, c1)) if symmetric else rect


def share(rect: Rect, lo: int, hi: int, symmetric: bool) -> list[Rect]:
    """The cells of a rectangle that stored rows `lo` to `hi` decide: at most an L shape."""
    r0, r1, c0, c1 = rect
    parts = [(max(r0, lo), min(r1, hi), max(c0, lo) if symmetric else c0, c1)]
    if symmetric:
        parts.append((max(r0, hi), r1, max(c0, lo), min(c1, hi)))
    return [part for part in parts if part[0] < part[1] and part[2] < part[3]]
