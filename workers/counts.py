"""Raw counts of rectangles, from the cache where it has them and from the file where not."""

from collections.abc import Iterator

import numpy as np

from hicserve.workers import kernels
from hicserve.workers.arrays import Array, Floats
from hicserve.workers.cache import BlockCache
from hicserve.workers.library import Library
from hicserve.workers.tiles import DTYPES, WIDTH, Tile
from hicserve.workers.windows import BLOCK, Rect, View, stored_rows

_SCRATCH_CELLS = 1 << 20

# Which rectangle, whether mirrored, a tile's number, and its part in stored rows and columns.
_Need = tuple[int, bool, int, int, int, int, int]


class CountReader:
    def __init__(self, library: Library, cache: BlockCache) -> None:
        self._library = library
        self._cache = cache

    def read(self, view: View, rects: list[Rect], reach: int) -> list[Array]:
        """Each rectangle's counts, in a new array of some exact dtype.

        Every stored row is decoded at most once. `reach` is the side of the whole window: a
        block on the diagonal is kept that far out, so the next such window finds it whole.
        """
        spans = [stored_rows(rect, view.symmetric) for rect in rects]
        lo, hi = min(span[0] for span in spans), max(span[1] for span in spans)
        needs = _needs(rects, spans, view.symmetric) if self._cache.budget else {}
        key = view.key
        found, missed = {}, []
        for block in range(lo // BLOCK, (hi - 1) // BLOCK + 1):
            tiles = self._cache.tiles(key, block)
            if tiles and all(need[2] in tiles for need in needs[block]):
                found[block] = tiles
            else:
                missed.append(block)
        self._cache.hits += len(found)
        self._cache.misses += len(missed)
        if missed and self._cache.admits(key, missed, small=reach < BLOCK // 2):
            found.update(self._decode(view, missed, needs, reach))
            missed = []

        kinds = (found[block][need[2]].kind for block in found for need in needs[block])
        dtype = DTYPES[-1 if missed else max(kinds)]
        outs = [np.zeros((r1 - r0, c1 - c0), dtype) for r0, r1, c0, c1 in rects]
        for block, tiles in found.items():
            first = block * BLOCK
            for index, mirrored, number, i0, i1, j0, j1 in needs[block]:
                r0, _, c0, _ = rects[index]
                top, left = (j0 - r0, i0 - c0) if mirrored else (i0 - r0, j0 - c0)
                origin = first + number * WIDTH
                part = (i0 - first, i1 - first, j0 - origin, j1 - origin)
                tiles[number].paste(*part, outs[index], top, left, mirrored)
        for start, end in _runs(missed):
            self._scatter(view, max(lo, start * BLOCK), min(hi, end * BLOCK), rects, outs)
        return outs

    def _decode(
        self, view: View, blocks: list[int], needs: dict[int, list[_Need]], reach: int
    ) -> Iterator[tuple[int, dict[int, Tile]]]:
        """Decode whole blocks into the cache."""
        numbers = {need[2] for block in blocks for need in needs[block]}
        nearest, farthest = min(numbers), max(numbers)
        if nearest <= 0 <= farthest:
            farthest = max(farthest, (reach + BLOCK - 2) // WIDTH)
            nearest = nearest if view.symmetric else min(nearest, (1 - reach) // WIDTH)
        width = (farthest + 1 - nearest) * WIDTH
        for start, end in _runs(blocks, longest=max(1, _SCRATCH_CELLS // (BLOCK * width))):
            rects = []
            for first in range(start * BLOCK, end * BLOCK, BLOCK):
                left = first + nearest * WIDTH
                rects.append((first, min(first + BLOCK, view.n_bins), left, left + width))
            strips = [np.zeros((r1 - r0, width)) for r0, r1, _, _ in rects]
            self._scatter(view, rects[0][0], rects[-1][1], rects, strips)
            for block, strip in enumerate(strips, start):
                tiles = {
                    number: Tile(strip, left, left + WIDTH)
                    for number, left in enumerate(range(0, width, WIDTH), nearest)
                }
                yield block, self._cache.add(view.key, block, tiles)

    def _scatter(self, view: View, lo: int, hi: int, rects: list[Rect], outs: list[Floats]) -> None:
        """Add stored rows `lo` to `hi` into the rectangles."""
        # Either axis of a mirrored rectangle may lie in the stored columns.
        if view.symmetric:
            left = min(max(r0, c0) for r0, _, c0, _ in rects)
            right = max(max(r1, c1) for _, r1, _, c1 in rects)
        else:
            left, right = min(rect[2] for rect in rects), max(rect[3] for rect in rects)
        for rows in self._library.rows(view, (lo, hi, left, right)):
            for (top, _, c0, _), out in zip(rects, outs, strict=True):
                if kernels.scatter(*rows, out, top, c0, view.symmetric):
                    self._library.note_lower_pixels(view)


def _needs(
    rects: list[Rect], spans: list[tuple[int, int]], symmetric: bool
) -> dict[int, list[_Need]]:
    """For each block, the parts of its tiles that cover the rectangles, each cell once.

    A block's first tile holds its own square on the diagonal in full, both halves.
    """
    needs: dict[int, list[_Need]] = {}
    for index, ((r0, r1, c0, c1), (lo, hi)) in enumerate(zip(rects, spans, strict=True)):
        for block in range(lo // BLOCK, (hi - 1) // BLOCK + 1):
            first = block * BLOCK
            last = first + BLOCK
            areas = [
                (False, max(r0, first), min(r1, last), max(c0, first) if symmetric else c0, c1)
            ]
            if symmetric:
                areas.append((True, max(c0, first), min(c1, last), max(r0, last), r1))
            parts = needs.setdefault(block, [])
            for mirrored, i0, i1, j0, j1 in areas:
                while i0 < i1 and j0 < j1:
                    number = (j0 - first) // WIDTH
                    end = min(j1, first + (number + 1) * WIDTH)
                    parts.append((index, mirrored, number, i0, i1, j0, end))
                    j0 = end
    return needs


def _runs(numbers: list[int], longest: int = 1 << 62) -> list[list[int]]:
    """Ascending numbers as half-open runs."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number and number - runs[-1][0] < longest:
            runs[-1][1] += 1
        else:
            runs.append([number, number + 1])
    return runs
