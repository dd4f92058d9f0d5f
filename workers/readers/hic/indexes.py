"""A .hic file's indexes, read when they are first needed and kept within the worker's budget."""

from collections.abc import Callable, Hashable

from hicserve._arrays import Array, Ints
from hicserve._memory.lru import Lru
from hicserve.workers.protocol.files import FileVersion, is_remote
from hicserve.workers.readers.byte_source import ByteSource
from hicserve.workers.readers.hic.footer import pair_key, read_pairs, read_vectors
from hicserve.workers.readers.hic.grid import Grid, RotatedGrid, read_index
from hicserve.workers.readers.hic.header import read_header

_OVERHEAD = 400  # the Python objects around a kept table, in bytes


class Indexes:
    """Chromosomes are numbered from 0, without the overview."""

    def __init__(
        self, source: ByteSource, version: FileVersion, pages: Lru[Hashable, Array]
    ) -> None:
        self.header = read_header(source)
        self._source = source
        self._name = version.key
        self._remote = is_remote(version.location)
        self._pages = pages
        self._numbers: dict[tuple[int, str], int] | None = None

    def pairs(self) -> Ints:
        return self._kept("pairs", lambda: read_pairs(self._source, self.header))

    def partners(self, first: int, seconds: range) -> list[int]:
        """Which of `seconds` have a record with `first`, and do not come before it."""
        keys, start = self.pairs()[0], pair_key(first, 0)
        lo, hi = keys.searchsorted((start + seconds.start, start + seconds.stop))
        return [key - start for key in keys[lo:hi].tolist()]

    def grid(self, first: int, second: int, resolution: int, n_bins: int) -> Grid:
        """The blocks of a pair that has a record. `n_bins` is that of `first`."""
        header = self.header

        def read() -> Ints:
            pairs = self.pairs()
            offset, size = pairs[1:, pairs[0].searchsorted(pair_key(first, second))].tolist()
            ids = first + header.first_id, second + header.first_id
            return read_index(self._source, (offset, size), ids, resolution, n_bins)

        index = self._kept((first, second, resolution), read)
        rotated = first == second and header.version >= 9
        return RotatedGrid(index, header.depth_base) if rotated else Grid(index)

    def normalisations(self, resolution: int) -> list[str]:
        return sorted(name for size, name in self._vector_numbers() if size == resolution)

    def vectors(self, resolution: int, name: str) -> dict[int, tuple[int, int]] | None:
        """For each chromosome that has this normalisation, its vector's offset and size."""
        number = self._vector_numbers().get((resolution, name))
        if number is None:
            return None
        table = self._kept("vectors", self._read_vectors)
        lo, hi = table[:, 0].searchsorted((number, number + 1))
        return {chrom: (offset, size) for _, chrom, offset, size in table[lo:hi].tolist()}

    def _vector_numbers(self) -> dict[tuple[int, str], int]:
        if self._numbers is None:
            self._keep("vectors", self._read_vectors())
        return self._numbers or {}

    def _read_vectors(self) -> Ints:
        self._numbers, table = read_vectors(self._source, self.header, self._remote)
        return table

    def _kept(self, key: Hashable, read: Callable[[], Ints]) -> Ints:
        table = self._pages.get((self._name, key))
        return self._keep(key, read()) if table is None else table

    def _keep(self, key: Hashable, table: Ints) -> Ints:
        return self._pages.put((self._name, key), table, table.nbytes + _OVERHEAD)
