"""The pixels and weights of one cooler."""

from collections.abc import Callable, Iterator

import numpy as np

from hicserve._arrays import Array, Floats, Ints
from hicserve._memory.shared import file_number
from hicserve.errors import UnreadableFileError
from hicserve.workers.jit import kernel
from hicserve.workers.protocol.windows import Rect
from hicserve.workers.readers.cooler.columns import Column
from hicserve.workers.readers.cooler.remote import RemoteStream
from hicserve.workers.readers.interface import PAGE, ReaderSettings, Rows, read_paged

# What reading rows takes, besides a field.
ROW_COLUMNS = ("indexes/bin1_offset", "pixels/bin1_id", "pixels/bin2_id")
# Pixels read at once: few enough for the CPU's cache, or enough to save range requests.
_PIECE, _REMOTE_PIECE = 1 << 18, 1 << 23
_SMALLEST_PAGE = 256
_BAD_INDEX = "its index of rows (bin1_offset) disagrees with its pixel table"


class CoolerPixels:
    def __init__(
        self,
        open_column: Callable[[str], Column],
        name: str,
        n_bins: int,
        settings: ReaderSettings,
        remote: RemoteStream | None = None,
    ) -> None:
        self.n_bins = n_bins
        self._open = open_column
        self._name = name
        self._settings = settings
        self._remote = remote
        self._columns: dict[str, Column] = {}
        index, owners, others = map(self.column, ROW_COLUMNS)
        self._n_pixels = others.length
        # Only bin1_id can show that the index is right. One worker compares each row with it, and
        # marks the row's number, counted from here.
        self._base = file_number(name)
        if index.length == 0 or owners.length != self._n_pixels:
            raise UnreadableFileError(_BAD_INDEX)
        # A usual page would take in all chunks of a short index, such as a cell's.
        size = index.chunks.layout.chunk_length
        self._page = size if _SMALLEST_PAGE <= size < PAGE and not remote else PAGE

    def weights(self, name: str, lo: int, hi: int) -> Floats:
        column = self.column(f"bins/{name}")
        if column.length != self.n_bins:
            raise UnreadableFileError(f"its column {name!r} does not have a value for each bin")
        return column.read(lo, hi).astype(np.float64, copy=False)

    def rows(self, field: str, rect: Rect) -> Iterator[Rows]:
        lo, hi = rect[:2]
        index = read_paged(
            self._settings.pages, self._name, lo, hi + 1, self._read_starts, self._page
        )
        if index[0] < 0 or index[-1] > self._n_pixels or (index[1:] < index[:-1]).any():
            raise UnreadableFileError(_BAD_INDEX)
        piece = _REMOTE_PIECE if self._remote else _PIECE
        row, base = 0, self._base + lo
        while row < hi - lo:
            end = max(row + 1, int(index.searchsorted(index[row] + piece, side="right")) - 1)
            starts = index[row : end + 1]
            first, last = int(starts[0]), int(starts[-1])
            unverified = not self._settings.verified.cover(base + row, base + end)
            if self._remote:
                names = ["bin2_id", field, *["bin1_id"] * unverified]
                datasets = [self.column(f"pixels/{name}").dataset for name in names]
                self._remote.fetch_slices([(one, first, last) for one in datasets], for_window=True)
            if unverified:
                self._verify(lo + row, starts)
            if first < last:
                columns = self.column("pixels/bin2_id").read_ids(first, last, self.n_bins)
                values = self.column(f"pixels/{field}").read(first, last)
                wide = np.int32 if np.can_cast(values.dtype, np.int32) else np.float64
                yield Rows(lo + row, starts - first, columns, values.astype(wide, copy=False))
            row = end

    def _verify(self, row: int, starts: Ints) -> None:
        """Check that these rows hold just their own pixels, and that none lies next to them."""
        first, last = max(int(starts[0]) - 1, 0), min(int(starts[-1]) + 1, self._n_pixels)
        owners = self.column("pixels/bin1_id").read_ids(first, last, self.n_bins)
        end = row + len(starts) - 1
        if not _agrees(owners, starts - first, row):
            raise UnreadableFileError(_BAD_INDEX)
        self._settings.verified.add(self._base + row, self._base + end)

    def _read_starts(self, lo: int, hi: int) -> Ints:
        """``bin1_offset[lo:hi]``. An index that stops early is continued with empty rows."""
        index = self.column("indexes/bin1_offset")
        starts = np.full(min(hi, self.n_bins + 1) - lo, self._n_pixels, np.int64)
        a, b = (min(edge, index.length) for edge in (lo, lo + len(starts)))
        starts[: b - a] = index.read(a, b)
        return starts

    def column(self, path: str) -> Column:
        if path not in self._columns:
            self._columns[path] = self._open(path)
        return self._columns[path]


@kernel("b1(i4[::1], i8[::1], i8)")
def _agrees(owners: Array, starts: Ints, row: int) -> bool:
    count = len(starts) - 1
    wrong = 0
    for k in range(count):
        own = owners[starts[k] : starts[k + 1]]
        for p in range(len(own)):
            wrong += own[p] != row + k
    before = starts[0] == 0 or owners[0] < row
    after = starts[count] == len(owners) or owners[len(owners) - 1] >= row + count
    return bool(wrong == 0 and before and after)
