"""Cutting windows into jobs, and choosing each job's worker.

With the cache on, a window is written in L-shaped shares by the owners of its stored rows. With
the cache off, any free worker will do.
"""

import functools
import itertools
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from hicserve._arrays import Ints
from hicserve.workers.protocol.jobs import Fill, SegmentRef
from hicserve.workers.protocol.ownership import deal, round_down
from hicserve.workers.protocol.views import View
from hicserve.workers.protocol.windows import Window, Windows, stored_rows

# Sizes in cells. They keep a share's scratch memory small, and a job to some milliseconds, so
# that a small request never waits long behind a bulk one.
_SHARE = 1 << 21
_JOB = 1 << 22
_PER_WINDOW = 1 << 14
_PER_DECODED_ROW = 2000
_PER_TRANSFORMED_CELL = 4
_WINDOWS_A_WORKER = 3
_MOST_JOBS_IN_ONE = 4
_UNCUT = 1 << 40
_KEPT_VIEWS = 1 << 14

# How a view's rows are dealt, whether it is mirrored, and its pickle.
_Prepared: TypeAlias = tuple[tuple[int, int, bool], bytes]


class Router:
    def __init__(self, workers: int, cached: bool) -> None:
        self._workers = workers
        self._cached = cached
        # A view with steps holds arrays, and so cannot be a key.
        self._prepare_plain: Callable[..., _Prepared] = functools.lru_cache(_KEPT_VIEWS)(
            self._prepare
        )

    def owner(self, view: View, row: int) -> int | None:
        """The worker that keeps this stored row."""
        span, shift = deal(view, self._workers)
        return (shift + row // span) % self._workers if self._cached else None

    def keeper(self, number: int) -> int | None:
        """The worker that keeps anything else with this number."""
        return number % self._workers if self._cached else None

    def home(self, view: View, window: Window) -> int | None:
        """The worker for a window that must be in one place."""
        return self.owner(view, stored_rows(window.inside, view.symmetric)[0])

    def fill_jobs(
        self,
        views: Sequence[View],
        view_of: Ints,
        windows: Windows,
        offsets: range,
        segment: SegmentRef,
        dtype: str,
    ) -> Iterator[tuple[int | None, Fill]]:
        """The jobs that write each window at its byte offset.

        All views have the same steps, and without steps all windows have one shape.
        """
        prepare: Callable[[View], _Prepared] = (
            self._prepare if views[0].steps else self._prepare_plain
        )
        deals, packed = zip(*[prepare(view) for view in views], strict=True)
        if self._is_for_all(views[0], windows):
            whole = (dict(enumerate(packed)), view_of.tolist(), [*offsets], windows.table.tobytes())
            for worker in range(self._workers):
                yield worker, Fill(segment.number, dtype, *whole, None, (worker, self._workers))
            return
        span, shift, symmetric = np.array(deals).take(view_of, axis=0).T
        lo, hi = windows.stored_rows(symmetric != 0)
        if views[0].steps:
            item, costs = np.arange(len(lo)), windows.size.prod(axis=1) * _PER_TRANSFORMED_CELL
        else:
            height, width = windows.size[0].tolist()
            step = span if self._cached and self._workers > 1 else np.full_like(span, _UNCUT)
            if height * width > _SHARE // 2:
                step = np.minimum(span, round_down(_SHARE // (height + width)))
            per_row = height * width // np.maximum(hi - lo, 1)
            item, lo, hi = _cut(lo, hi, step)
            costs = (hi - lo) * per_row[item]
        costs += _PER_WINDOW
        if self._cached:
            owners = (shift[item] + lo // span[item]) % self._workers
        else:
            owners, costs = np.zeros_like(lo), costs + (hi - lo) * _PER_DECODED_ROW

        # Neighbours in a file share chunks and tiles.
        order = np.lexsort((lo, view_of[item], owners))
        item, rows = item[order], np.column_stack((lo, hi))[order].tolist()
        numbers, table = view_of[item].tolist(), windows.table[item]
        places = (item * offsets.step + offsets.start).tolist()
        for worker, start, end in self._runs(owners[order].tolist(), costs[order].tolist()):
            some = slice(start, end)
            used = {number: packed[number] for number in numbers[some]}
            shares = numbers[some], places[some], table[some].tobytes(), rows[some]
            yield worker if self._cached else None, Fill(segment.number, dtype, used, *shares)

    def _is_for_all(self, view: View, windows: Windows) -> bool:
        """Whether all workers have a short job in these windows, as in a usual training batch.

        Each then picks its own shares, which spares the one front end that work.
        """
        if view.steps or not self._cached or len(windows) < _WINDOWS_A_WORKER * self._workers:
            return False
        cells = windows.table.item(0, 2) * windows.table.item(0, 3)
        most = 2 * _JOB * min(self._workers, _MOST_JOBS_IN_ONE)
        return cells <= _SHARE // 2 and len(windows) * (cells + _PER_WINDOW) <= most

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

    def _prepare(self, view: View) -> _Prepared:
        return (*deal(view, self._workers), view.symmetric), pickle.dumps(view)


def _cut(lo: Ints, hi: Ints, step: Ints) -> tuple[Ints, Ints, Ints]:
    """Ranges, cut at the multiples of their step: each piece's range number, start and end."""
    first = lo // step
    counts = np.maximum((hi - 1) // step - first, 0) + 1
    item = np.arange(len(lo)).repeat(counts)
    step = step[item]
    start = (np.arange(len(item)) + (first + counts - counts.cumsum())[item]) * step
    return item, np.maximum(start, lo[item]), np.minimum(start + step, hi[item])
