"""What is known of a window before it is read, and so what a transform can ask of it."""

import math
from typing import NamedTuple

from hicserve.errors import TransformError


class Cost(NamedTuple):
    """What a step takes on one window, at most."""

    nbytes: int  # at its peak, beyond what the window held before it
    work: int = 0  # multiplications, where they are many more than the pixels


class WindowShape(NamedTuple):
    """A window between two steps of a transform."""

    shape: tuple[int, ...]
    read: tuple[int, ...]  # the shape before any step
    on_diagonal: bool  # rows and columns are the same bins, in the same order
    binned: bool = True  # a pixel is one pair of bins, and its raw count is at hand
    located: bool = True  # a pixel covers whole bins of known position
    untouched: bool = True  # no step has run

    @property
    def pixels(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """What a worker holds: the values, the counts, and each bin's number and weight."""
        return 8 * (self.pixels + math.prod(self.read)) + 16 * sum(self.read)

    def rearranged(self, *shape: int) -> "WindowShape":
        """This window as an array whose axes are no longer the genome's."""
        return WindowShape(shape, self.read, on_diagonal=False, binned=False, located=False)

    def matrix(self) -> tuple[int, int]:
        """The height and width, for a step that needs a matrix."""
        if len(self.shape) != 2:
            raise TransformError("it needs a matrix, but an earlier step made a vector")
        return self.shape[0], self.shape[1]

    def require_located(self) -> None:
        if not self.located:
            raise TransformError(
                "it needs genomic positions; put it before resize, upper_triangle, band and stripes"
            )

    def require_binned(self) -> None:
        if not self.binned:
            raise TransformError(
                "it works on single bins; put it before pool, resize, upper_triangle, band and "
                "stripes"
            )

    def require_diagonal(self) -> int:
        """The side, for a step that needs a square on the main diagonal."""
        height, width = self.matrix()
        if not self.on_diagonal or height != width:
            raise TransformError(
                "it needs a square window on the diagonal, with the same rows and columns"
            )
        return height
