"""An individual's two haplotypes, by the rules of ``bcftools consensus``."""

import bisect
import functools
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hicserve._arrays import Array, Ints
from hicserve._client.connections import Cancellation
from hicserve._genome.stretches import Stretch
from hicserve._messages import quote
from hicserve._variants.changes import NO_ALLELE, change_of
from hicserve._variants.letters import as_codes, is_bases
from hicserve._variants.reference import Reference
from hicserve._variants.rows import Row, Vcf
from hicserve._variants.spool import Spool
from hicserve.errors import TableError

_ROWS_A_BLOCK = 512
_LONG = 1 << 14  # a longer deletion is not read from the genome
_SPARE = 1024  # bases, for the deletions among those that deletions pull in


class _Calls(NamedTuple):
    """Rows that a haplotype carries. The bases from `start` to `end` become `size` of `codes`."""

    start: Ints
    end: Ints
    size: Ints
    anchored: Ints  # 1 for a plain indel, whose first base is before `start`
    offset: Ints
    codes: Array


class Haplotypes:
    """The file is read and checked once, and its calls then lie in a temporary one."""

    def __init__(
        self, path: str, individual: str | None, wanted: Sequence[int], reference: Reference
    ) -> None:
        self._reference, self._spool, vcf = reference, Spool(), Vcf(path)
        # By chromosome and haplotype: each block's last position, and its place in the spool.
        self._blocks: dict[tuple[str, int], list[tuple[int, int]]] = defaultdict(list)
        pending: dict[tuple[str, int], list[Any]] = defaultdict(list)
        self._hash = hashlib.sha256()
        reached: dict[str, int] = {}
        rows = (row for row in vcf.rows(vcf.column_of(individual)) if any(_called(row.genotype)[0]))
        for row in reference.checked(rows, vcf.lengths):
            if (found := reference.find(row.chrom)) is None:
                continue
            if row.pos < reached.get(chrom := found[0], 0):
                raise TableError(f"{row} is out of order. Sort the file with bcftools sort.")
            reached[chrom] = row.pos
            for haplotype, call in self._carried(row, wanted):
                pending[key := (chrom, haplotype)].append(call)
                if len(pending[key]) == _ROWS_A_BLOCK:
                    self._keep(key, pending.pop(key))
        for key, calls in pending.items():
            self._keep(key, calls)
        self.digest = self._hash.hexdigest()

    def read(
        self, wanted: Sequence[tuple[Stretch, int, int]], cancellation: Cancellation | None
    ) -> Iterator[Array]:
        """For each stretch and haplotype, as many codes from its start, on the "+" strand.

        The third number is a position. Bases pulled in from there on are padding.
        """
        found = [self._within(*one) for one in wanted]
        spans = [span for _, own, _ in found for span in own]
        rest = self._reference.codes(spans, cancellation)
        for (stretch, *_), (calls, own, allowed) in zip(wanted, found, strict=True):
            length = sum(end - start for _, start, end in own)
            codes = _applied(calls, rest[:length], stretch.length)
            codes[allowed:] = as_codes("?")
            yield codes
            rest = rest[length:]

    def _carried(self, row: Row, wanted: Sequence[int]) -> Iterator[tuple[int, Any]]:
        (numbers, phased), alts = _called(row.genotype), [".", *row.alt.split(",")]
        if not all(0 <= number < len(alts) for number in numbers):
            raise TableError(f"{row} has the genotype {quote(row.genotype)}, and no such alleles.")
        numbers = tuple(0 if alts[number] in NO_ALLELE else number for number in numbers)
        if not phased and len(set(numbers)) > 1:
            raise TableError(
                f"{row} has the unphased genotype {quote(row.genotype)}, so its haplotype is "
                "unknown. Phase the file, or leave such rows out."
            )
        for haplotype in wanted:
            if haplotype < len(numbers) and (number := numbers[haplotype]):
                yield haplotype, self._call(row, number - 1, alts[number].upper())

    def _call(self, row: Row, number: int, alt: str) -> tuple[int, int, str, bool]:
        ref, start = row.ref.upper(), row.pos - 1
        literal = is_bases(alt) and not (row.is_bare_insertion or row.has_blank_anchor(alt))
        if len(ref) == len(alt) and literal:
            return start, start + len(ref), alt, False
        change = change_of(row, number, alt)
        if isinstance(change, str):
            raise TableError(f"{row} is {quote(alt)}, but {change}. Mend it, or leave it out.")
        if change.kind != "replace":
            raise TableError(
                f"{row} is {quote(alt)}, but a haplotype takes only bases and <DEL> with its END. "
                "Leave such rows out, or score them with a VariantLoader."
            )
        if not literal:
            self._reference.check_within(row, row.chrom, change.end)
            return change.start, change.end, change.bases, change.start > start
        anchored = ref[0] == alt[0] and (change.start == change.end or not change.bases)
        return start + anchored, start + len(ref), alt[anchored:], anchored

    def _keep(self, key: tuple[str, int], calls: list[Any]) -> None:
        starts, ends, bases, anchored = zip(*calls, strict=True)
        self._blocks[key].append((starts[-1] - anchored[-1], len(self._spool)))
        table = np.array([starts, ends, list(map(len, bases)), anchored], np.int64)
        self._spool.append((table, codes := as_codes("".join(bases))))
        self._hash.update(repr(key).encode() + table.astype("<i8").tobytes() + codes.tobytes())

    def _within(
        self, stretch: Stretch, haplotype: int, bound: int
    ) -> tuple[_Calls, list[Any], int]:
        """The calls, the spans that they count along, and how many bases precede the `bound`."""
        blocks = self._blocks.get((self._reference.locate(stretch.chrom)[0], haplotype), [])
        first, limit = bisect.bisect(blocks, (stretch.start,)), stretch.end + _SPARE
        read: list[Any] = []
        while True:
            wanted = blocks[first + len(read) : bisect.bisect(blocks, (limit,)) + 1]
            read += [self._spool[place] for _, place in wanted]
            calls = _first_to_come(read, stretch.start, limit)
            needed = stretch.end + int((calls.end - calls.start - calls.size).sum())
            if needed <= limit:
                break
            limit = needed + _SPARE
        allowed = max(0, bound - stretch.start + _growth(calls, bound))
        long = calls.end - calls.start > _LONG
        cuts = np.column_stack([calls.start[long], calls.end[long]]).ravel().tolist()
        edges = [stretch.start, *cuts, int(calls.end.max(initial=limit))]
        unread = np.where(long, calls.end - calls.start, 0)
        origin = stretch.start + unread.cumsum()
        calls = calls._replace(start=calls.start + unread - origin, end=calls.end - origin)
        spans = zip(edges[::2], edges[1::2], strict=True)
        return calls, [(stretch.chrom, *span) for span in spans], allowed


@functools.lru_cache(1024)
def _called(genotype: str | None) -> tuple[tuple[int, ...], bool]:
    """Each haplotype's allele, where a missing one is REF, and whether they are phased."""
    if genotype is None:
        return (1, 1), True
    cells = re.split("[/|]", genotype := genotype.lstrip("/|"))
    numbers = (int(cell) if cell.isdecimal() else 0 if cell == "." else -1 for cell in cells)
    return tuple(numbers), "/" not in genotype


def _first_to_come(blocks: list[tuple[Ints, Array]], first: int, limit: int) -> _Calls:
    """Of the rows that begin in a range, those that overlap no earlier one which is applied.

    An indel's unchanged first base may be the last of the row before, unless that one inserts.
    """
    table = np.hstack([np.empty((4, 0), np.int64), *(own for own, _ in blocks)])
    table = np.vstack([table, table[2].cumsum() - table[2]])
    table = table[:, slice(*(table[0] - table[3]).searchsorted([first, limit]))]
    start, end, size, anchored, _ = table
    kept = np.ones(len(start), bool)
    kept[1:] = (start - anchored)[1:] >= np.maximum.accumulate(end)[:-1]
    last = 0
    for k in np.flatnonzero(~kept).tolist():
        last = k - 1 if kept[k - 1] else last
        inserts = size[last] > end[last] - start[last]
        kept[k] = start[k] - (anchored[k] and inserts) >= end[last]
    codes = np.concatenate([as_codes(""), *(own for _, own in blocks)])
    return _Calls._make([*table[:, kept], codes])


def _growth(calls: _Calls, bound: int) -> int:
    """The bases gained before a position. An indel across it gives none: it may spell the rest."""
    gains = calls.size - (calls.end - calls.start)
    across = np.where(gains != 0, np.minimum(calls.start - bound, 0), 0)
    return int(np.where(calls.end <= bound, gains, across).sum())


def _applied(calls: _Calls, genome: Array, length: int) -> Array:
    single = (calls.size == 1) & (calls.end - calls.start == 1)
    genome[calls.start[single]] = calls.codes[calls.offset[single]]
    others = (own[~single].tolist() for own in (calls.start, calls.end, calls.offset, calls.size))
    parts: list[Any] = []
    at = 0
    for start, end, offset, size in zip(*others, strict=True):
        parts += genome[at:start], calls.codes[offset : offset + size]
        at = end
    return np.concatenate([*parts, genome[at:]])[:length]
