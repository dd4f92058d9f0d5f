"""From lines to positions along the genome, or to bin numbers and counts."""

import contextlib
import io
import warnings
from typing import NamedTuple

import numpy as np

from hicserve._arrays import Array, Floats, Ints
from hicserve._genome.misspellings import renamed
from hicserve._messages import choices, quote
from hicserve.errors import UnreadableFileError
from hicserve.workers.protocol.lists import FATES, ListReading, RowCounts
from hicserve.workers.readers.lists import kernels
from hicserve.workers.readers.lists.kernels import CELL, LINES, SLOT, START, TAKEN
from hicserve.workers.readers.lists.text import (
    Head,
    after_remarks,
    bad_line,
    cells_of,
    columns_in,
    first_line,
    lengths_in,
)

_WANTED = ("chr1", "chr2", "pos1", "pos2", "mapq1", "mapq2", "pair_type")
_UNMAPPED = ("!", "*")
_MOST_UNKNOWN_NAMES = 250_000
_CELLS_OF_A_CONTACT = 7  # in the narrowest layout with strands
# So many rows on so many chromosomes, all within this share of their starts, hold bin numbers.
_TELLING_ROWS, _TELLING_CHROMOSOMES, _NEAR_THE_START = 100, 3, 1 / 500
_PIXEL = np.dtype([("ids", np.int64, 2), ("count", np.float64)])


class Parsed(NamedTuple):
    ends: Ints  # (2, rows)
    in_trans: Array
    values: Floats | None = None


class PairParser:
    def __init__(self, head: Head, reading: ListReading) -> None:
        self._head, self._min_mapq = head, reading.min_mapq
        self._chromosomes = reading.frame.bins.chromosomes
        self._origins = np.array(reading.frame.bins.offsets, np.int64)
        self._most_names = len(self._chromosomes.names) + _MOST_UNKNOWN_NAMES
        self._reach = np.zeros(2 * self._most_names, np.int64)
        self._columns = _places(head.columns[: head.width])
        # A row may differ from the first, but not as one that is cut short or joined to the next.
        self._fewest = max(max(self._columns) + 1, min(head.width, _CELLS_OF_A_CONTACT))
        self._most = head.width + min(head.width, _CELLS_OF_A_CONTACT) - 2
        self._cuts = np.empty(2 * self._most + 2, np.int64)
        self._separates = np.zeros(256, bool)
        self._separates[list(head.separators + b"\r\n")] = True
        slots = 1 << (2 * self._most_names).bit_length()
        self._hashes, self._meanings = np.zeros(slots, np.uint64), np.empty(slots, np.int32)
        self._names: list[str] = []
        self._unknown: list[str] = []
        self._state = np.zeros(CELL + 1, np.int64)
        self._state[LINES] = head.lines
        self._out = np.empty((2, 0), np.int64)

    def parse(self, lines: bytes) -> Parsed:
        head, state = self._head, self._state
        if not lines.endswith((b"\n", b"\r")):
            if (row := lines[after_remarks(lines, 0) :]) and len(
                cells_of(row, head.separators)
            ) < head.width:
                raise bad_line(state[LINES] + 1, lines, "is cut short, so the file is truncated")
            lines += b"\n"
        text = np.frombuffer(lines, np.uint8)
        marked = np.zeros(len(text) + -len(text) % 64, bool)
        np.less_equal(text, max(head.separators + b"\r"), marked[: len(text)])
        gaps = np.packbits(marked, bitorder="little").view("<u8")
        if self._out.shape[1] * self._fewest < len(text):
            self._out = np.empty((2, 2 * len(text) // self._fewest + 1), np.int64)
        ends, in_trans = out = self._out, np.empty(self._out.shape[1], bool)
        state[START], state[TAKEN] = 0, 0
        shape = self._separates, head.separators == b"\t", self._columns, self._fewest, self._most
        tables = self._hashes, self._meanings, self._origins, self._reach, self._cuts
        while stop := kernels.parse_rows(text, gaps, *shape, self._min_mapq, *tables, *out, state):
            if (
                stop != kernels.NEW_NAME
                and (end := after_remarks(lines, state[START])) > state[START]
            ):
                self._pass_over(lines[state[START] : end])
                continue
            cell = lines[slice(*self._cuts[2 * state[CELL] :][:2])].decode(errors="replace")
            if fault := self._learn(cell) if stop == kernels.NEW_NAME else self._fault(stop, cell):
                raise bad_line(state[LINES] + 1, first_line(lines, state[START]), fault)
        return Parsed(ends[:, : state[TAKEN]].copy(), in_trans[: state[TAKEN]].copy())

    def finish(self) -> RowCounts:
        """Raises if the map would have none of the rows, or plainly not the list's."""
        fates = dict(zip(FATES, self._state[:LINES].tolist(), strict=False))
        kept, lengths = fates["kept"], np.diff(self._origins)
        reach = self._reach[: len(lengths)]
        if fates["unknown_chromosome"] > kept and not reach.all():
            raise UnreadableFileError(
                f"most of its rows have names that match no length, such as "
                f"{quote(self._unknown[0])}. Give chromsizes with its names. "
                + choices(self._chromosomes.names, most=5)
            )
        unknown = dict(zip(self._unknown, self._reach[kernels.NO_LENGTH :: -1], strict=False))
        if lost := renamed(unknown, self._names, self._chromosomes):
            raise UnreadableFileError(
                f"the name {quote(lost[0])} matches no length, and may stand for a "
                f"chromosome that lacks rows, such as {quote(lost[1])}. Rename it, or give it "
                "a length"
            )
        if not kept and any(fates.values()):
            why = ", ".join(f"{count:,} {fate}" for fate, count in fates.items() if count)
            raise UnreadableFileError(f"all of its rows are dropped ({why})")
        used = np.count_nonzero(reach)
        telling = kept >= _TELLING_ROWS and used >= _TELLING_CHROMOSOMES
        if telling and (reach < lengths * _NEAR_THE_START).all():
            raise UnreadableFileError(
                f"its greatest position is {reach.max():,}, so it seems to hold bin "
                "numbers. Positions must be in base pairs"
            )
        return RowCounts(fates, self._unknown[:5])

    def _pass_over(self, remarks: bytes) -> None:
        """Joined lists have a header each, and are all read by the first."""
        head, known, fault = self._head, self._chromosomes, ""
        if (names := columns_in(remarks)) and names != head.columns:
            used = [0, 1, 2, 3, 6] + [4, 5] * bool(self._min_mapq)
            places = _places(names)
            fault = "columns" if any(places[k] != self._columns[k] for k in used) else ""
        for name, length in lengths_in(remarks).items():
            place = known.find(name)
            if head.header.chromsizes if place is None else known.lengths[place] != length:
                fault = "lengths"
        if fault:
            raise UnreadableFileError(
                f"line {self._state[LINES] + 1:,} begins another list's header, which has "
                f"other {fault}. Serve the lists as separate files"
            )
        self._state[START] += len(remarks)
        self._state[LINES] += remarks.count(b"\n")

    def _learn(self, name: str) -> str:
        """Give a new name its meaning, or say what is wrong."""
        found = kernels.NO_PLACE if name in _UNMAPPED else self._chromosomes.find(name)
        unknown = kernels.NO_LENGTH - len(self._unknown)
        self._meanings[self._state[SLOT]] = unknown if found is None else found
        self._unknown += [name] * (found is None)
        self._names.append(name)
        if len(self._names) > self._most_names:
            return f"comes after {_MOST_UNKNOWN_NAMES:,} names that match no length"
        return "" if name else "has no chromosome"

    def _fault(self, stop: int, cell: str) -> str:
        if stop == kernels.OUTSIDE:
            chrom = self._state[SLOT]
            name, length = self._chromosomes.names[chrom], self._chromosomes.lengths[chrom]
            cause = "are the lengths another assembly's" if int(cell) else "does it count from 0"
            return f"has {int(cell):,} on {quote(name)}, which is 1 to {length:,} ({cause}?)"
        return {
            kernels.WRONG_WIDTH: f"does not have the {self._head.width} columns of the first row",
            kernels.NO_POSITION: "has a position that is no whole number from 1 up",
            kernels.NO_QUALITY: "has a mapping quality that is no whole number",
        }[stop]


def _places(columns: list[str]) -> tuple[int, ...]:
    return tuple(columns.index(name) if name in columns else -1 for name in _WANTED)


class PixelParser:
    """For HiC-Pro's matrix."""

    def __init__(self, head: Head, reading: ListReading) -> None:
        assert reading.frame.ids is not None
        self._order = np.argsort(reading.frame.ids)
        self._ids = reading.frame.ids[self._order]
        self._offsets = np.array(reading.frame.bins.offsets)
        self._lines, self._rows = head.lines, 0

    def parse(self, lines: bytes) -> Parsed:
        if isinstance(parsed := self._try(lines), str):
            each = lines.splitlines()
            lo, hi = 0, len(each)
            while hi - lo > 1:
                middle = (lo + hi) // 2
                bad = isinstance(self._try(b"\n".join(each[lo:middle])), str)
                lo, hi = (lo, middle) if bad else (middle, hi)
            raise bad_line(self._lines + hi, each[lo], str(self._try(each[lo])))
        self._lines += lines.count(b"\n")
        self._rows += parsed.ends.shape[1]
        return parsed

    def finish(self) -> RowCounts:
        return RowCounts({"kept": self._rows}, [])

    def _try(self, lines: bytes) -> Parsed | str:
        with contextlib.suppress(ValueError), warnings.catch_warnings(action="ignore"):
            table = np.loadtxt(io.StringIO(lines.decode("latin-1"), None), _PIXEL, ndmin=1)
            places = np.minimum(self._ids.searchsorted(table["ids"].T), len(self._ids) - 1)
            if (self._ids[places] != table["ids"].T).any():
                return "has an id that is not in its .bed"
            if np.isfinite(table["count"]).all():
                ends = np.ascontiguousarray(self._order[places])
                one, other = self._offsets.searchsorted(ends, side="right")
                return Parsed(ends, one != other, table["count"].copy())
        return "is not two ids and a count"
