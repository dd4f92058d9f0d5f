"""Cutting windows into jobs, which any worker may take.

The cuts are rough, since a worker hands back what it has not reached after a while.
"""

import functools
import itertools
import pickle
from collections.abc import Callable, Sequence

import numpy as np

from hicserve._arrays import Ints
from hicserve.workers.protocol.jobs import Fill, SegmentRef
from hicserve.workers.protocol.views import View
from hicserve.workers.protocol.windows import BLOCK, Windows

# Sizes in cells. They keep a share's scratch memory small, and a job to some milliseconds, so
# that a small request never waits long behind a bulk one.
_SHARE = 1 << 21
_SMALLEST_JOB, _LARGEST_JOB = 1 << 20, 9 << 20
_PER_WINDOW = 1 << 15
_PER_DECODED_ROW = 4000
_PER_TRANSFORMED_CELL = 3
_MOST_ROWS = 4096  # of a share

# A view with steps holds arrays, and so cannot be a key.
_pack_plain: Callable[..., bytes] = functools.lru_cache(1 << 14)(pickle.dumps)


class Router:
    """The pool keeps it told how many workers are idle, and whether they have been decoding."""

    def __init__(self) -> None:
        self.idle = 0
        self.decoding = True
        self._requests = itertools.count()

    def fill_jobs(
        self,
        views: Sequence[View],
        view_of: Ints,
        windows: Windows,
        offsets: range,
        segment: SegmentRef,
        dtype: str,
    ) -> list[tuple[None, Fill]]:
        """The jobs that write each window at its byte offset.

        All views have the same steps, and without steps all windows have one shape.
        """
        table, places, rows = windows.table, [*offsets], None
        height, width = table.item(0, 2), table.item(0, 3)
        steps, decoding = views[0].steps, self.decoding
        packed = [pickle.dumps(view) if steps else _pack_plain(view) for view in views]
        cost = height * width + _PER_WINDOW + decoding * max(height, width) * _PER_DECODED_ROW
        cost *= len(table)
        # Steps are worth an idle worker, but not a longer queue: their results may be cached.
        with_steps = cost + bool(steps) * len(table) * height * width * _PER_TRANSFORMED_CELL
        large = not steps and (height * width > _SHARE // 2 or max(height, width) > _MOST_ROWS)
        count = max(-(-cost // _LARGEST_JOB), min(self.idle, with_steps // _SMALLEST_JOB))
        if large or (count > 1 and decoding):
            lo, hi = windows.stored_rows(np.array([view.symmetric for view in views])[view_of])
            item = np.arange(len(lo))
            if large:
                step = min(_MOST_ROWS, max(1, _SHARE // (height + width) // BLOCK) * BLOCK)
                item, lo, hi = _cut(lo, hi, step)
            # Neighbours in a file share chunks and tiles.
            order = np.lexsort((lo, view_of[item]))
            item, rows = item[order], np.column_stack((lo, hi))[order].tolist()
            view_of, windows = view_of[item], windows[item]
            table = windows.table
            places = (item * offsets.step + offsets.start).tolist()
        whole = Fill(
            segment.number,
            dtype,
            dict(enumerate(packed)),
            view_of.tolist(),
            places,
            table.tobytes(),
            rows,
            windows.axes,
        )
        count = min(count, len(table))
        if count == 1:
            return [(None, whole)]
        cuts = [len(table) * k // count for k in range(count + 1)]
        jobs = [(None, whole.part(start, end)) for start, end in itertools.pairwise(cuts)]
        # Requests take turns job by job. If all began with the same sample, every worker would
        # wait for the same file's bytes and tiles.
        sample = next(self._requests) % len(views) if decoding else 0
        first = -(-sample * count // len(views))
        return jobs[first:] + jobs[:first]


def _cut(lo: Ints, hi: Ints, step: int) -> tuple[Ints, Ints, Ints]:
    """Ranges, cut at the multiples of `step`: each piece's range number, start and end."""
    first = lo // step
    counts = np.maximum((hi - 1) // step - first, 0) + 1
    item = np.arange(len(lo)).repeat(counts)
    start = (np.arange(len(item)) + (first + counts - counts.cumsum())[item]) * step
    return item, np.maximum(start, lo[item]), np.minimum(start + step, hi[item])
