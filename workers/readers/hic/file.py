"""Juicer .hic files, through hictkpy. A level's group is its resolution."""

import itertools
from collections.abc import Iterator

import numpy as np

from hicserve._arrays import Floats
from hicserve._extras import require
from hicserve._genome.bins import Bins
from hicserve.errors import UnreadableFileError, WeightError
from hicserve.workers.protocol.files import Contents, Description, Level
from hicserve.workers.protocol.windows import Rect
from hicserve.workers.readers.interface import Rows

_ROWS_AT_ONCE = 2048


class HicFile:
    def __init__(self, path: str) -> None:
        self._path = path
        self._hictkpy = require("hictkpy", "hic")
        self._file = self._hictkpy.MultiResFile(path)

    def close(self) -> None:
        del self._file  # hictkpy closes a file with its last reference

    def contents(self, group: str) -> Contents:
        if group != "/":
            raise UnreadableFileError(f"a .hic file has no group {group}")
        return Contents("hic", {"": "/"})

    def check(self, group: str) -> None:
        if not len(self._file.resolutions()):
            raise UnreadableFileError("it has no resolution in base pairs")

    def describe(self, group: str) -> Description:
        self.check(group)
        levels: dict[int | None, Level] = {}
        assembly = None
        for resolution in sorted(map(int, self._file.resolutions())):
            file, name = self._hictkpy.File(self._path, resolution), str(resolution)
            weights = dict.fromkeys(file.avail_normalizations(), True)
            levels[resolution] = Level(
                name, resolution, file.nbins(), True, weights, ["count"], name.encode()
            )
            assembly = file.attributes().get("assembly")
        return Description(None if assembly in ("", "unknown") else assembly, levels, {}, None)

    def bins(self, group: str) -> Bins:
        chromsizes, resolution = dict(self._file.chromosomes()), int(group)
        counts = (-(-length // resolution) for length in chromsizes.values())
        return Bins(chromsizes, [0, *itertools.accumulate(counts)], resolution)

    def pixels(self, group: str) -> "HicPixels":
        return HicPixels(self._path, self.bins(group))


class HicPixels:
    def __init__(self, path: str, bins: Bins) -> None:
        self._file = require("hictkpy", "hic").File(path, bins.resolution)
        self._bins = bins

    def weights(self, name: str, lo: int, hi: int) -> Floats:
        stored = self._file.weights(name, divisive=True)
        if stored is None or len(stored) != self._bins.offsets[-1]:
            raise WeightError(f"it has no complete normalisation {name!r}. Choose another.")
        return np.array(stored[lo:hi], np.float64)

    def rows(self, field: str, rect: Rect) -> Iterator[Rows]:
        lo, hi, left, right = rect
        for chrom, first, last in self._bins.by_chromosome(lo, hi):
            for r0 in range(first, last, _ROWS_AT_ONCE):
                r1 = min(r0 + _ROWS_AT_ONCE, last)
                # hictkpy answers only for rectangles that start on or above the diagonal.
                for other, c0, c1 in self._bins.by_chromosome(max(left, r0), right):
                    ranges = self._range(chrom, r0, min(r1, c1)), self._range(other, c0, c1)
                    found = self._file.fetch(*ranges, count_type="float64", query_type="BED")
                    pixels = found.to_csr(query_span="upper_triangle")
                    if pixels.nnz:
                        starts, columns = pixels.indptr, pixels.indices.astype(np.int32) + c0
                        yield Rows(r0, starts.astype(np.int64), columns, pixels.data.copy())

    def _range(self, chrom: int, lo: int, hi: int) -> str:
        start, end = map(int, self._bins.span(chrom, lo, hi))
        return f"{self._bins.chromosomes.names[chrom]}\t{start}\t{end}"
