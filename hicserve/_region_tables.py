"""Finding the rows of a region table, and what its columns mean."""

import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from hicserve._genome.units import parse_bp
from hicserve._messages import quote
from hicserve._tables import read_lines, split_line
from hicserve.errors import InvalidRequestError, TableError

_DELIMITERS = ("\t", ";", ",", "|", None)
_REMARK = re.compile(r'\s*"?(#|(track|browser)(\s|$))')
_NUMBER = re.compile(r"[+-]?\d[\d,.'\s]*([eE][+-]?\d+)?")
_GROUPED = re.compile(r"\d{1,3}([\s']\d{3})+")
_DOTTED = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")
_THOUSANDS = re.compile(r"(0|[1-9]\d{0,2}(,\d{3})*),[1-9]\d{0,2}(,\d{3})+")
_CHROM = re.compile(r"chr\S+|\d{1,2}|[XYM]|MT", re.IGNORECASE)

_CHROMS = ("chrom", "chr", "chromosome", "seqname", "seqnames")
_STARTS, _ENDS = ("start", "chromstart"), ("end", "chromend", "stop")
_SINGLE = [_CHROMS, _STARTS, _ENDS]
_PAIRED = [
    [*(name + suffix for name in names for suffix in suffixes), *juicer]
    for suffixes, axis in (("1a", "x"), ("2b", "y"))
    for names, juicer in ((_CHROMS, ()), (_STARTS, [f"{axis}1"]), (_ENDS, [f"{axis}2"]))
]


class Row(NamedTuple):
    number: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


class Layout(NamedTuple):
    """Column numbers: chrom, start and end of each side, each side's strand, and the split."""

    sides: list[tuple[int, ...]]
    strands: list[int | None]
    split: int | None


class Table(NamedTuple):
    name: str
    unit: str
    rows: list[Row]
    layout: Layout

    def place(self, row: Row) -> str:
        return f"{self.name}, {self.unit} {row.number}"


def position(text: str) -> int:
    if _DOTTED.fullmatch(text):
        raise InvalidRequestError(f"The dot in {text} is ambiguous. Write plain digits.")
    if _GROUPED.fullmatch(text):
        text = re.sub(r"\D", "", text)
    # A decimal comma, as in "1000,0" or "1,5E+06", cannot be a separator of thousands.
    value = parse_bp(re.sub(r",(?=\d{1,2}$|\d*[eE])", ".", text.removeprefix("+")))
    if value < 0:
        raise InvalidRequestError(f"The position {text} is negative.")
    return value


def frame_table(frame: Any) -> Table:
    layout = _named_layout([str(column) for column in frame.columns])
    if layout is None:
        raise TableError(
            f"The DataFrame needs the columns chrom, start and end, or chrom1 to end2, but has "
            f"{quote(list(frame.columns))}."
        )
    cells = frame.astype(str).where(frame.notna(), "").itertuples(index=False)
    return Table("The DataFrame", "row", [Row(k, list(c)) for k, c in enumerate(cells)], layout)


def text_table(path: str | os.PathLike[str]) -> Table:
    name, lines = os.fspath(path), read_lines(path)
    header_line, header, delimiter = _find_header(lines)
    layout = _named_layout(header)
    lines = [(number, line) for number, line in lines if not _REMARK.match(line)]
    if layout is None:
        delimiter = max(
            _DELIMITERS, key=lambda d: sum(_is_data(split_line(line, d)) for _, line in lines[:200])
        )
    rows: list[Row] = []
    for number, line in lines:
        cells = split_line(line, delimiter)
        if layout is None and not _is_data(cells):
            spaced = split_line(line, None)  # tabs and spaces may be mixed
            if _is_data(spaced) and (rows or _CHROM.fullmatch(spaced[0])):
                cells = spaced
            elif not rows and not _is_broken_data(cells, spaced):
                continue  # a title, or a header that we do not know
        if number <= header_line or cells == header:
            continue
        if layout is not None and len(cells) > len(header) and delimiter == ",":
            raise TableError(
                f"{name}, line {number} has more cells than the header. Quote its commas."
            )
        if layout is None and delimiter == "," and '"' not in line and _has_bare_thousands(cells):
            raise TableError(
                f"{name}, line {number}: the commas in {quote(line)} may separate columns or "
                "thousands. Write plain digits, or add a header."
            )
        rows.append(Row(number, cells))
    if not rows:
        raise TableError(
            f"{name} has no lines of chrom, start and end. Give a BED, BEDPE or CSV file."
        )
    return Table(name, "line", rows, layout or _guess_layout(name, rows))


def _is_data(cells: list[str]) -> bool:
    return len(cells) >= 3 and all(_NUMBER.fullmatch(cell) for cell in cells[1:3])


def _is_broken_data(cells: list[str], spaced: list[str]) -> bool:
    """Whether a line above the first region is a faulty region rather than a title."""
    if len(cells) >= 3 and any(_NUMBER.fullmatch(cell) for cell in cells[1:3]):
        return True
    return any(
        len(split) > 1 and _CHROM.fullmatch(split[0]) and split[1][:1].isdigit()
        for split in (cells, spaced)
    )


def _has_bare_thousands(cells: list[str]) -> bool:
    return any(_THOUSANDS.fullmatch(",".join(cells[1:end])) for end in range(4, len(cells) + 1))


def _find_header(lines: list[tuple[int, str]]) -> tuple[int, list[str], str | None]:
    """A header above the first region: its line number, cells and delimiter."""
    for index, (number, line) in enumerate(lines[:200]):
        for delimiter in _DELIMITERS:
            cells = split_line(line.removeprefix("#").lstrip(" "), delimiter)
            if _is_data(cells) and _CHROM.fullmatch(cells[0]) and not _REMARK.match(line):
                return 0, [], None
            layout = _named_layout(cells)
            if layout is None:
                continue
            below = next((text for _, text in lines[index + 1 :] if not _REMARK.match(text)), "")
            for used in (delimiter, *_DELIMITERS):
                if _NUMBER.fullmatch(Row(0, split_line(below, used)).cell(layout.sides[0][2])):
                    return number, cells, used
            if not _REMARK.match(line):
                return number, cells, delimiter
    return 0, [], None


def _named_layout(header: list[str]) -> Layout | None:
    names = [re.sub(r"[\W_]", "", cell).lower() for cell in header]

    def find(*wanted: str) -> int | None:
        return next((names.index(name) for name in wanted if name in names), None)

    for groups, strands in ((_PAIRED, ("strand1", "strand2")), (_SINGLE, ("strand",))):
        columns = [column for group in groups if (column := find(*group)) is not None]
        if len(columns) == len(groups):
            sides = [tuple(columns[k : k + 3]) for k in range(0, len(columns), 3)]
            if len(sides) == 1 and len(names) > 5 and sum(n in _CHROMS for n in names) == 2:
                return None  # a pair whose sides are named alike is read by position
            split = find("split", "fold", "set", "name")
            return Layout(
                sides, list(map(find, strands)), max(columns) + 1 if split is None else split
            )
    return None


def _guess_layout(name: str, rows: list[Row]) -> Layout:
    """BEDPE has a chromosome and two positions in columns 4 to 6, where BED has anything else."""
    chroms = {row.cells[0] for row in rows}
    # A bare number is a chromosome only in a file whose chromosomes are written so.
    bare = any(_CHROM.fullmatch(chrom) and not chrom.lower().startswith("chr") for chrom in chroms)

    def is_chrom(text: str) -> bool:
        return (
            text in chroms
            or text.lower().startswith("chr")
            or (bare and bool(_CHROM.fullmatch(text)))
        )

    spans = [row for row in rows if _is_span(row.cells[3:])]
    paired = [row for row in rows if _is_data(row.cells[3:]) and is_chrom(row.cells[3])]
    if 2 * len(paired) >= len(rows):
        columns = _strand_columns(rows, (8, 9, 6, 7))
        strands: list[int | None] = [*columns[:2]] if len(columns) > 1 else [None, None]
        return Layout([(0, 1, 2), (3, 4, 5)], [8, 9] if {8, 9} & set(columns) else strands, 6)
    if len(spans) == len(rows) or any(not row.cells[3].isdigit() for row in paired):
        raise TableError(
            f"{name}, line {(paired or spans)[0].number} is a pair of regions, or one with two "
            "scores. Add a header that names the columns, and keep BED and BEDPE apart."
        )
    return Layout([(0, 1, 2)], [next(iter(_strand_columns(rows, (5, 3, 4))), None)], 3)


def _is_span(cells: list[str]) -> bool:
    try:
        return _is_data(cells) and position(cells[1]) < position(cells[2])
    except InvalidRequestError:
        return False


def _strand_columns(rows: list[Row], candidates: tuple[int, ...]) -> list[int]:
    def mostly(column: int, test: Callable[[str], bool]) -> bool:
        return 2 * sum(test(row.cell(column)) for row in rows) >= len(rows)

    return [
        column
        for column in candidates
        if mostly(column, lambda cell: cell in ("+", "-", ".", "", "\N{MINUS SIGN}"))
        and any(row.cell(column) in ("+", "-") for row in rows)
    ]
