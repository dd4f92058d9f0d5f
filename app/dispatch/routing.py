"""Cutting windows into jobs, and choosing each job's worker.

With the cache on, a matrix's stored rows are dealt to the workers in spans, so a block is
decoded and kept by one worker while one sample still uses them all. A window that crosses spans
is written in L-shaped shares by their owners. With the cache off, any free worker will do.
"""

import itertools
import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from hicserve._arrays import Ints
from hicserve.workers.protocol.jobs import Fill, SegmentRef
from hicserve.workers.protocol.views import View
from hicserve.workers.protocol.windows import BLOCK, Window, Windows, stored_rows

_LONGEST_SPAN = 2048
# Sizes in cells. They keep a share's scratch memory small, and a job to some milliseconds, so
# that a small request never waits long behind a bulk one.
_SHARE = 1 << 21
_JOB = 1 << 22
_PER_WINDOW = 1 << 14
_PER_DECODED_ROW = 2000
_PER_TRANSFORMED_CELL = 4
_UNCUT = 1 << 40


class Router:
    def __init__(self, workers: int, cached: bool) -> None:
        self._workers = workers
        self._cached = cached

    def owner(self, view: View, row: int) -> int | None:
        """The worker that keeps this stored row."""
        span, shift, _ = self._deal(view)
        return (shift + row // span) % self._workers if self._cached else None

    def home(self, view: View, window: Window) -> int | None:
        """The worker for a window that must be in one place."""
        return self.owner(view, stored_rows(window.inside, view.symmetric)[0])

    def fill_jobs(
        self,
        views: Sequence[View],
        view_of: Ints,
        windows: Windows,
        offsets: Ints,
        segment: SegmentRef,
        dtype: str,
    ) -> Iterator[tuple[int | None, Fill]]:
        """The jobs that write each window at its byte offset.

        All views have the same steps, and without steps all windows have one shape.
        """
        span, shift, symmetric = np.array([self._deal(view) for view in views])[view_of].T
        lo, hi = windows.stored_rows(symmetric != 0)
        if views[0].steps:
            item, costs = np.arange(len(lo)), windows.size.prod(axis=1) * _PER_TRANSFORMED_CELL
        else:
            height, width = windows.size[0].tolist()
            step = span if self._cached and self._workers > 1 else np.full_like(span, _UNCUT)
            if height * width > _SHARE // 2:
                step = np.minimum(span, _round_down(_SHARE // (height + width)))
            per_row = height * width // np.maximum(hi - lo, 1)
            item, lo, hi = _cut(lo, hi, step)
            costs = (hi - lo) * per_row[item]
        costs += _PER_WINDOW
        if self._cached:
            owners = (shift[item] + lo // span[item]) % self._workers
        else:
            owners, costs = np.zeros_like(lo), costs + (hi - lo) * _PER_DECODED_ROW

        shares = np.empty((len(item), 4 + len(Window._fields)), np.int64)
        shares[:, 0], shares[:, 1], shares[:, 2] = view_of[item], lo, hi
        shares[:, 3], shares[:, 4:] = offsets[item], windows.table[item]
        # Neighbours in a file share chunks and tiles.
        order = np.lexsort((lo, shares[:, 0], owners))
        shares = shares[order]
        for worker, start, end in self._runs(owners[order].tolist(), costs[order].tolist()):
            some = shares[start:end]
            used = {number: views[number] for number in set(some[:, 0].tolist())}
            yield worker if self._cached else None, Fill(segment, dtype, used, some)

    def _runs(self, owners: list[int], costs: list[int]) -> Iterator[tuple[int, int, int]]:
        """Each worker's shares, in runs of about equal cost."""
        end = 0
        for worker, group in itertools.groupby(owners):
            start, end = end, end + len(list(group))
            total = sum(costs[start:end])
            most = total / max(round(total / _JOB), 1 if self._cached else self._workers)
            spent = 0
            for number in range(start, end - 1) if most < total else ():
                spent += costs[number]
                if spent >= most:
                    yield worker, start, number + 1
                    start, spent = number + 1, 0
            yield worker, start, end

    def _deal(self, view: View) -> tuple[int, int, bool]:
        """The rows in a span, which worker has the first, and whether the matrix is mirrored."""
        span = min(_LONGEST_SPAN, _round_down(view.n_bins // (4 * self._workers)))
        shift = zlib.crc32(f"{view.file.identity}{view.group}".encode(errors="replace"))
        return span, shift, view.symmetric


def _cut(lo: Ints, hi: Ints, step: Ints) -> tuple[Ints, Ints, Ints]:
    """Ranges, cut at the multiples of their step: each piece's range number, start and end."""
    first = lo // step
    counts = np.maximum((hi - 1) // step - first, 0) + 1
    item = np.arange(len(lo)).repeat(counts)
    step = step[item]
    start = (np.arange(len(item)) + (first + counts - counts.cumsum())[item]) * step
    return item, np.maximum(start, lo[item]), np.minimum(start + step, hi[item])


def _round_down(rows: int) -> int:
    """To a power of two, and at least a block, so that smaller cuts nest in larger ones."""
    return max(BLOCK, 1 << max(rows, 1).bit_length() - 1)
