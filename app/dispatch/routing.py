"""Cutting windows into jobs, and choosing each job's worker.

With the cache on, a matrix's stored rows are dealt to the workers in spans, so a block is
decoded and kept by one worker while one sample still uses them all. A window that crosses spans
is written in L-shaped shares by their owners. With the cache off, any free worker will do.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator

from hicserve.app.settings import Settings
from hicserve.workers.protocol.jobs import Fill, Piece, Recipe, SegmentRef
from hicserve.workers.protocol.windows import BLOCK, View, Window, stored_rows

_LONGEST_SPAN = 2048
# Sizes in cells. They keep a share's scratch memory small, and a job to some milliseconds, so
# that a small request never waits long behind a bulk one.
_SHARE = 1 << 21
_JOB = 1 << 22
_PER_WINDOW = 1 << 14
_PER_DECODED_ROW = 2000
_PER_TRANSFORMED_CELL = 4


class Router:
    def __init__(self, settings: Settings) -> None:
        self._workers = settings.workers
        self._cached = settings.cache_size > 0

    def owner(self, view: View, row: int) -> int | None:
        """The worker that keeps this stored row."""
        return self._holder(*self._deal(view), row)

    def home(self, view: View, window: Window) -> int | None:
        """The worker for a window that must be in one place."""
        return self.owner(view, stored_rows(window.inside, view.symmetric)[0])

    def fill_jobs(
        self, windows: Iterable[tuple[Recipe, Window, int]], segment: SegmentRef, dtype: str
    ) -> list[tuple[int | None, Fill]]:
        """The jobs that write each window at its byte offset."""
        owned: defaultdict[int | None, list[tuple[int, int, int, Piece]]] = defaultdict(list)
        deals: dict[int, tuple[int, int]] = {}
        for recipe, window, offset in windows:
            view = recipe.view
            span, shift = deals.get(id(view)) or deals.setdefault(id(view), self._deal(view))
            for lo, hi, cost in self._shares(recipe, window, span):
                worker = self._holder(span, shift, lo)
                owned[worker].append((id(view), lo, cost, (recipe, window, lo, hi, offset)))
        jobs = []
        for worker, pieces in owned.items():
            # Neighbours in a file share chunks and tiles.
            pieces.sort(key=lambda piece: piece[:2])
            most = _JOB
            if worker is None:
                most = min(most, sum(piece[2] for piece in pieces) // self._workers)
            spent = most
            for _, _, cost, piece in pieces:
                if spent >= most:
                    jobs.append((worker, Fill(segment, dtype, [])))
                    spent = 0
                jobs[-1][1].pieces.append(piece)
                spent += cost
        return jobs

    def _deal(self, view: View) -> tuple[int, int]:
        """The rows in a span, and which worker has the first."""
        span = min(_LONGEST_SPAN, _round_down(view.n_bins // (4 * self._workers)))
        return span, zlib.crc32(f"{view.file.identity}{view.group}".encode(errors="replace"))

    def _holder(self, span: int, shift: int, row: int) -> int | None:
        return (shift + row // span) % self._workers if self._cached else None

    def _shares(self, recipe: Recipe, window: Window, span: int) -> Iterator[tuple[int, int, int]]:
        """Ranges of stored rows that make up a window, each with its estimated cost."""
        lo, hi = stored_rows(window.inside, recipe.view.symmetric)
        cells = window.height * window.width
        per_row = 0 if self._cached else _PER_DECODED_ROW
        if recipe.steps or lo == hi:
            yield lo, hi, _PER_WINDOW + cells * _PER_TRANSFORMED_CELL + (hi - lo) * per_row
            return
        step = span if self._cached and self._workers > 1 else recipe.view.n_bins
        if cells > _SHARE // 2:
            step = min(_round_down(_SHARE // (window.height + window.width)), span)
        per_row += cells // (hi - lo)
        while lo < hi:
            end = min(hi, (lo // step + 1) * step)
            yield lo, end, _PER_WINDOW + (end - lo) * per_row
            lo = end


def _round_down(rows: int) -> int:
    """To a power of two, and at least a block, so that smaller cuts nest in larger ones."""
    return max(BLOCK, 1 << max(rows, 1).bit_length() - 1)
