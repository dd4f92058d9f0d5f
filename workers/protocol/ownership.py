"""Which worker keeps which stored rows.

A matrix's rows are dealt to the workers in spans, so a block is decoded and kept by one worker
while one sample still uses them all.
"""

import zlib
from collections.abc import Iterator

from hicserve.workers.protocol.views import View
from hicserve.workers.protocol.windows import BLOCK

_LONGEST_SPAN = 2048


def deal(view: View, workers: int) -> tuple[int, int]:
    """The rows in a span, and a shift: span k is with worker ``(shift + k) % workers``."""
    span = min(_LONGEST_SPAN, round_down(view.n_bins // (4 * workers)))
    return span, zlib.crc32(f"{view.file.identity}{view.group}".encode(errors="replace"))


def owned(
    lo: int, hi: int, span: int, shift: int, worker: int, workers: int
) -> Iterator[tuple[int, int]]:
    """A worker's parts of rows `lo` to `hi`. An empty range goes to the owner of `lo`."""
    first = lo // span + (worker - shift - lo // span) % workers
    for start in range(first * span, max(hi, lo + 1), workers * span):
        yield max(lo, start), min(hi, start + span)


def round_down(rows: int) -> int:
    """To a power of two, and at least a block, so that smaller cuts nest in larger ones."""
    return max(BLOCK, 1 << max(rows, 1).bit_length() - 1)
