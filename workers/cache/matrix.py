"""A matrix whose counts come from the cache where it has them, and from another where not."""

from collections.abc import Iterator

from hicserve._arrays import Array, Floats
from hicserve.workers.cache.blocks import BlockCache
from hicserve.workers.cache.tiles import WIDTH, Tile
from hicserve.workers.matrix.interface import Matrix, enclosing_area, zeros
from hicserve.workers.protocol.windows import BLOCK, Rect
from hicserve.workers.readers.interface import Rows

_SCRATCH_CELLS = 1 << 21


class CachedMatrix(Matrix):
    def __init__(self, inner: Matrix, cache: BlockCache) -> None:
        super().__init__(inner.view, inner.notes)
        self._inner = inner
        self._cache = cache
        self._key = inner.view.key

    def rows(self, area: Rect) -> Iterator[Rows]:
        return self._inner.rows(area)

    def weights(self, lo: int, hi: int) -> Floats:
        return self._inner.weights(lo, hi)

    def counts(self, rects: list[Rect], reach: int) -> list[Array]:
        """Every stored row is decoded at most once.

        A block on the diagonal is kept `reach` far out, so the next such window finds it whole.
        """
        symmetric, cache = self.view.symmetric, self._cache
        lo, hi, left, right = enclosing_area(rects, symmetric)

        def numbers(block: int) -> range:
            """The tiles of a block that hold the stored columns."""
            first = block * BLOCK
            nearest = first if symmetric and left < first else left
            return range((nearest - first) // WIDTH, (right - 1 - first) // WIDTH + 1)

        found: list[tuple[int, int, Tile]] = []
        missed = []
        blocks = range(lo // BLOCK, (hi - 1) // BLOCK + 1)
        for block in blocks:
            tiles = cache.tiles(self._key, block)
            try:
                found += [(block, number, tiles[number]) for number in numbers(block)]
            except KeyError:
                missed.append(block)
        cache.hits += len(blocks) - len(missed)
        cache.misses += len(missed)
        if missed and cache.admits(self._key, missed, small=reach < BLOCK // 2):
            wanted = range(numbers(missed[-1]).start, numbers(missed[0]).stop)
            for block, tiles in self._decode(missed, wanted, reach):
                found += [(block, number, tiles[number]) for number in numbers(block)]
            missed = []

        kind = max([tile.kind for _, _, tile in found], default=0)
        if missed:
            runs = [(max(lo, a * BLOCK), min(hi, b * BLOCK), left, right) for a, b in _runs(missed)]
            outs = self._inner.scatter(runs, rects, kind)
        else:
            outs = zeros(rects, kind)
        for (top, _, start, _), out in zip(rects, outs, strict=True):
            for block, number, tile in found:
                first = block * BLOCK
                tile.paste(first, first + number * WIDTH, out, top, start, symmetric)
        return outs

    def _decode(
        self, blocks: list[int], numbers: range, reach: int
    ) -> Iterator[tuple[int, dict[int, Tile]]]:
        """Decode whole blocks into the cache."""
        if 0 in numbers:
            nearest = 0 if self.view.symmetric else min(numbers.start, (1 - reach) // WIDTH)
            numbers = range(nearest, max(numbers.stop, (reach + BLOCK - 2) // WIDTH + 1))
        left, right = numbers.start * WIDTH, numbers.stop * WIDTH
        for start, end in _runs(blocks, max(1, _SCRATCH_CELLS // (BLOCK * (right - left)))):
            rects = [
                (first, min(first + BLOCK, self.view.n_bins), first + left, first + right)
                for first in range(start * BLOCK, end * BLOCK, BLOCK)
            ]
            area = (rects[0][0], rects[-1][1], rects[0][2], rects[-1][3])
            for block, strip in enumerate(self._inner.scatter([area], rects), start):
                tiles = {number: Tile(strip, number * WIDTH - left) for number in numbers}
                yield block, self._cache.add(self._key, block, tiles)


def _runs(numbers: list[int], longest: int = 1 << 62) -> list[list[int]]:
    """Ascending numbers as half-open runs."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number and number - runs[-1][0] < longest:
            runs[-1][1] += 1
        else:
            runs.append([number, number + 1])
    return runs
