"""Windows in global bin numbers, and how their pixels map to stored rows."""

from typing import NamedTuple, TypeAlias

from hicserve.workers.protocol.files import FileVersion

# Stored rows are decoded, cached and assigned to workers in multiples of this.
BLOCK = 128

# First row, end row, first column, end column.
Rect: TypeAlias = tuple[int, int, int, int]


class View(NamedTuple):
    """One matrix of one sample, and how to weight it."""

    sample: str
    file: FileVersion
    group: str
    n_bins: int
    symmetric: bool
    field: str
    weight: str | None
    divisive: bool

    @property
    def key(self) -> str:
        """Names the raw counts, which all weights and transforms share."""
        return f"{self.file.key}{self.group}|{self.field}"


class Window(NamedTuple):
    """A rectangle between two chromosomes, which may overhang them."""

    row: int
    column: int
    height: int
    width: int
    inside: Rect  # the part that lies on the chromosomes; it may be empty
    chroms: tuple[int, int]
    flip_rows: bool = False
    flip_columns: bool = False

    @property
    def padded(self) -> bool:
        r0, r1, c0, c1 = self.inside
        return r1 - r0 != self.height or c1 - c0 != self.width

    @property
    def on_diagonal(self) -> bool:
        rows = (self.chroms[0], self.row, self.height, self.flip_rows)
        return rows == (self.chroms[1], self.column, self.width, self.flip_columns)

    def strip(self, top: int, height: int) -> "Window":
        """The window that gives `height` rows of this one's result, from row `top`."""
        row = self.row + (self.height - top - height if self.flip_rows else top)
        r0, r1, c0, c1 = self.inside
        inside = (*clip(row, row + height, r0, r1), c0, c1)
        return self._replace(row=row, height=height, inside=inside)


def clip(lo: int, hi: int, first: int, last: int) -> tuple[int, int]:
    """The part of `lo` to `hi` between `first` and `last`."""
    return min(max(lo, first), last), min(max(hi, first), last)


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
