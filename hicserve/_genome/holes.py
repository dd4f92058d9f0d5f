"""The stretches of a genome that a table of equal bins leaves out."""

from typing import Any

import numpy as np

from hicserve._arrays import Ints


class Holes:
    """Hole k is `starts[k]` to `ends[k]` of chromosome `chroms[k]`, before bin `next_bins[k]`.

    An `inner` hole has bins of its chromosome on both sides.
    """

    def __init__(self, limits: Ints, edges: tuple[Ints, Ints]) -> None:
        first, last, self._lengths = limits
        # What lies before each bin, and after each chromosome's last one.
        chroms = np.arange(len(first)).repeat(last - first + 1)
        starts = np.insert(edges[1], first, 0)
        ends = np.minimum(np.insert(edges[0], last, self._lengths), self._lengths[chroms])
        # Closed intervals leave one base pair between any two bins.
        found = np.flatnonzero(ends - starts > 1)
        self.chroms, self.starts, self.ends = chroms[found], starts[found], ends[found]
        self.next_bins = found - self.chroms
        self.inner = (self.next_bins > first[self.chroms]) & (self.next_bins < last[self.chroms])
        self._origins = np.cumsum(self._lengths) - self._lengths

    def __len__(self) -> int:
        return len(self.chroms)

    def first_in(self, chroms: Ints, start: Any, end: Any, inner_only: bool) -> Ints:
        """The number of the first hole that each region overlaps, or -1."""
        numbers = np.flatnonzero(self.inner | (not inner_only))
        if not len(numbers):
            return np.full(chroms.shape, -1)
        own = self._origins[self.chroms[numbers]]
        lo, hi = (
            self._origins[chroms] + np.clip(x, 0, self._lengths[chroms]) for x in (start, end)
        )
        after = (own + self.ends[numbers]).searchsorted(lo, side="right")
        nearest = np.minimum(after, len(numbers) - 1)
        overlaps = (after == nearest) & ((own + self.starts[numbers])[nearest] < hi)
        return np.where(overlaps, numbers[nearest], -1)
