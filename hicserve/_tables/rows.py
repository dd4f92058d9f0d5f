"""From a table's cells to regions, a column at a time."""

import functools
import re
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from hicserve._genome.regions import Point, Region, RegionPair, split_region
from hicserve._messages import quote
from hicserve._tables.cells import Table, join_column, split_column
from hicserve._tables.grammar import STRANDS, is_digits, position
from hicserve._tables.layouts import Roles, is_pair
from hicserve.errors import InvalidRequestError, TableError

Value = TypeVar("Value")
Positions: TypeAlias = NDArray[np.int64]

# Far past any genome, and below the limit that Region checks.
_SURELY_VALID = 2**40
_HUGE = 2**62
_PLAIN_LOCI = re.compile(r"(?:[\w.]++:[0-9]++-[0-9]++\n)*+")
_SCORE = re.compile(r",[^,\n]*\n")


def to_regions(table: Table, roles: Roles, one_based: bool) -> list[Any]:
    first = _side(table, roles, "", one_based)
    if not is_pair(roles):
        return first
    pairs = zip(first, _side(table, roles, "2", one_based), strict=True)
    return list(map(tuple.__new__, repeat(RegionPair), pairs))


def _side(table: Table, roles: Roles, side: str, one_based: bool) -> list[Region]:
    columns = {role: table.column(k) for role, k in roles.items()}
    if f"scored_locus{side}" in columns:
        columns[f"locus{side}"] = _SCORE.sub("\n", columns[f"scored_locus{side}"])
    if f"locus{side}" in columns:
        names, starts, ends = _loci(table, columns[f"locus{side}"])
    else:
        names = split_column(columns[f"chrom{side}" if f"chrom{side}" in columns else "chrom"])
        if f"pos{side}" in columns:
            starts = _positions(table, columns[f"pos{side}"])
            ends = starts + (not one_based)
        else:
            starts, ends = (_positions(table, columns[role + side]) for role in ("start", "end"))
    if one_based:
        if not starts.all():
            raise TableError(
                f"{table.place(int(starts.argmin()))} starts at 0, but starts were to count from "
                "1. If they count from 0, give one_based=False."
            )
        starts = starts - 1
    strands: Iterable[str] = repeat("+")
    if f"strand{side}" in columns:
        strands = _each_distinct(table, _strand, split_column(columns[f"strand{side}"]))
    return _regions(table, _each_distinct(table, _chrom, names), starts, ends, strands)


def _regions(
    table: Table, chroms: list[str], starts: Positions, ends: Positions, strands: Iterable[str]
) -> list[Region]:
    # Region's constructor takes longer than all the rest, so only doubtful rows go through it.
    regions = list(map(object.__new__, repeat(Region, len(starts))))
    fields: dict[str, Iterable[Any]] = {
        "chrom": chroms,
        "start": starts.data,
        "end": ends.data,
        "strand": strands,
    }
    for name, values in fields.items():
        deque(map(vars(Region)[name].__set__, regions, values), maxlen=0)
    doubtful: Iterable[int] = np.flatnonzero((starts >= ends) | (ends > _SURELY_VALID)).tolist()
    for k in doubtful:
        row = regions[k]
        kind = Point if row.start == row.end <= _SURELY_VALID else Region
        try:
            regions[k] = kind(row.chrom, row.start, row.end, row.strand)
        except InvalidRequestError as error:
            raise TableError(f"{table.place(k)}: {error}") from None
    return regions


def _positions(table: Table, column: str) -> Positions:
    if is_digits(column):
        # A number that is too long is read as the largest integer.
        return np.fromstring(column, np.int64, sep="\n").clip(max=_HUGE)
    return _array(_each(table, position, split_column(column)))


def _loci(table: Table, column: str) -> tuple[list[str], Positions, Positions]:
    if _PLAIN_LOCI.fullmatch(column):
        parts = split_column(column.replace(":", "\n").replace("-", "\n"))
        starts, ends = (_positions(table, join_column(parts[k::3])) for k in (1, 2))
        return parts[::3], starts, ends
    loci = _each(table, _locus, split_column(column))
    starts, ends = _array(locus[1] for locus in loci), _array(locus[2] for locus in loci)
    return [locus[0] for locus in loci], starts, ends


def _array(positions: Iterable[int]) -> Positions:
    return np.fromiter(map(min, positions, repeat(_HUGE)), np.int64)


def _each(table: Table, parse: Callable[[str], Value], cells: Sequence[str]) -> list[Value]:
    values: list[Value] = []
    try:
        for cell in cells:
            values.append(parse(cell))
    except InvalidRequestError as error:
        raise TableError(f"{table.place(len(values))}: {error}") from None
    return values


def _each_distinct(table: Table, parse: Callable[[str], Value], cells: list[str]) -> list[Value]:
    try:
        return list(map(functools.cache(parse), cells))
    except InvalidRequestError:
        return _each(table, parse, cells)  # which names the row


def _chrom(cell: str) -> str:
    chrom = cell.strip()
    if chrom.lower() in ("", "total", "sum") or chrom.startswith("#"):
        raise InvalidRequestError(f"{quote(chrom)} is no chromosome. Complete or remove the row.")
    return chrom


def _strand(cell: str) -> str:
    if cell.strip().lower() not in STRANDS:
        raise InvalidRequestError(f"A strand is '+' or '-', not {quote(cell)}.")
    return STRANDS[cell.strip().lower()]


def _locus(cell: str) -> tuple[str, int, int]:
    chrom, start, end = split_region(cell)
    if end is None or min(start, end) < 0:
        raise InvalidRequestError(f"{quote(cell)} needs a start and an end of 0 or more.")
    return chrom, start, end
