"""Region tables without a known header, which are read by the order of their columns."""

import re
from collections.abc import Iterable
from itertools import compress, count

from hicserve._messages import quote
from hicserve._tables.cells import SPACES, Table, read_table, split_line, to_columns
from hicserve._tables.grammar import (
    CHROM,
    DELIMITERS,
    LOCUS,
    NUMBER,
    REGION_TABLE,
    SIGNS,
    first_lines,
    is_digits,
    is_span,
)
from hicserve._tables.headed import Found, has_row_names
from hicserve._tables.layouts import PLAIN, PlainLayout, Roles, fits
from hicserve._tables.names import HOW_TO_NAME, Reading, Wishes, further_roles, plain_names
from hicserve._tables.text import Text
from hicserve.errors import TableError

_BED, _BEDPE = PLAIN["BED"], PLAIN["BEDPE"]
_MISSING = re.compile(r"n/?a|<na>|nan|null|none|-?inf(inity)?|[-.?]?|#\S+[!?]|#n/a", re.IGNORECASE)
_NUMBERED_CHROM = re.compile(r"chr(\d+[LR]?|[IVX]+|[YMWZ])")
_THOUSANDS = re.compile(
    r"[^,]*,(0|[1-9]\d{0,2}(,\d{3})*),[1-9]\d{0,2}(,\d{3})+(,|$)|[^,]*:\d+-\d{1,3},\d{3}(?!\d)"
)
_START_AND_END = re.compile(r"\w*(start|begin|from)(bp|pos\w*)? \w*(end|stop|to)(bp|pos\w*)?")


def from_order(text: Text, wishes: Wishes) -> Found:
    sample = first_lines(text)
    candidates = [wishes.order] if wishes.order else [layout.roles for layout in PLAIN.values()]
    top = 1 if sample and _is_numbering(sample[0][1]) else 0
    delimiter = _delimiter([line for _, line in sample[top:]], candidates, indexed=bool(top))
    rows = [split_line(line, delimiter) for _, line in sample]
    # pandas and R write their own row numbers below such a header, and give them no name.
    moved = top == 1 and not wishes.order and _has_index(rows[0], rows[1:])
    rows = [cells[moved:] for cells in rows]

    layout = None if wishes.order else _layout(rows[top:])
    roles = wishes.order or (layout.roles if layout else {})
    side = {role: column for role, column in roles.items() if not role.endswith("2")}
    starts = (k for k in range(top, len(rows)) if side and _opens(side, rows[k], sample[k][1]))
    first = next(starts, None)
    if first is None:
        raise not_understood(text, "has no lines of chrom, start and end")
    for (index, line), cells in zip(sample[top:first], rows[top:first], strict=True):
        if _is_of_other_kind(side, cells, line.split()):
            raise TableError(
                f"{text.name}, line {index + 1}: {quote(line)} is a region that is written unlike "
                "those below it. Write them all one way, or start a title with '#'."
            )
        if _is_broken_row(side, cells, line.split(), delimiter):
            raise TableError(
                f"{text.name}, line {index + 1}: {quote(line)} is neither a header nor a whole "
                "region. Complete or remove it."
            )
    above = _header_line(text, sample[first][0], delimiter, len(rows[first]))
    table = read_table(text, sample[first][0], delimiter, REGION_TABLE, above or None)
    table = table._replace(columns=table.columns[moved:])
    if delimiter == "," and (side.get("start") == 1 or side.get("locus") == 0):
        _refuse_bare_thousands(text, table)
    if delimiter != SPACES and not moved:
        table = _with_spaced_rows(text, table, side)
    if layout is None:
        return Found(table, Reading(roles), [])

    header, rows = split_line(above.lstrip("# "), delimiter), rows[first:]
    if layout in (_BED, _BEDPE):
        _refuse_row_numbers(table, rows)
    if layout is _BED:
        _refuse_pairs(table)
        if header and not top:
            _refuse_other_spans(text.name, above, header, rows)
    named = further_roles(roles, plain_names(header)) if len(header) == len(rows[0]) else {}
    named.pop("split", None)
    roles = _strand_roles(table, layout) | named | roles
    return Found(table, Reading(roles, layout.one_based), header)


def not_understood(text: Text, complaint: str) -> TableError:
    shown = [f"line {index + 1} is {quote(line)}" for index, line in first_lines(text)[:2]]
    if not shown:
        return TableError(f"{text.name} {complaint}. Give a BED, BEDPE or CSV file.")
    return TableError(f"{text.name} {complaint}: {', and '.join(shown)}. {HOW_TO_NAME}")


def _is_numbering(line: str) -> bool:
    """Whether this is the header that pandas or R gives to columns without names."""
    names = re.findall(r'[^\s,;|"]+', line)
    return len(names) >= 3 and any(
        names == [f"{letter}{k + first}" for k in range(len(names))]
        for letter, first in (("", 0), ("V", 1), ("X", 1))
    )


def _has_index(header: list[str], rows: list[list[str]]) -> bool:
    return header[0] == "" or max(map(len, rows), default=0) == len(header) + 1


def _delimiter(lines: list[str], candidates: list[Roles], indexed: bool) -> str:
    scores = {}
    for delimiter in DELIMITERS:
        rows = [split_line(line, delimiter) for line in lines]
        scores[delimiter] = sum(
            any(fits(roles, cells) or (indexed and fits(roles, cells[1:])) for roles in candidates)
            for cells in rows
        )
        if 2 * scores[delimiter] > len(lines):
            break
    return max(scores, key=scores.__getitem__)


def _layout(rows: list[list[str]]) -> PlainLayout | None:
    fitting = {}
    for name, layout in PLAIN.items():
        roles = layout.roles
        fitting[name] = [cells for cells in rows if fits(roles, cells)]
    chroms = {cells[0] for cells in fitting["BED"]}
    seconds = _chromosomes_among((cells[3] for cells in fitting["BEDPE"]), chroms)
    fitting["BEDPE"] = [cells for cells in fitting["BEDPE"] if cells[3] in seconds]
    most = max(map(len, fitting.values()))
    return next((PLAIN[name] for name in PLAIN if 2 * len(fitting[name]) >= most > 0), None)


def _chromosomes_among(cells: Iterable[str], chroms: set[str]) -> set[str]:
    # A bare number is a chromosome only in a file whose chromosomes are written so.
    bare = any(CHROM.fullmatch(chrom) and not chrom.lower().startswith("chr") for chrom in chroms)
    return {
        cell
        for cell in set(cells)
        if cell in chroms or cell.lower().startswith("chr") or (bare and CHROM.fullmatch(cell))
    }


def _opens(side: Roles, cells: list[str], line: str) -> bool:
    """Whether this line is the first region, and not a title."""
    spaced = line.split()
    return fits(side, cells) or (fits(side, spaced) and bool(CHROM.fullmatch(spaced[0])))


def _is_of_other_kind(side: Roles, cells: list[str], spaced: list[str]) -> bool:
    """Whether a line is a locus above rows of BED, or a row of BED above loci."""
    if "locus" in side:
        return fits(_BED.roles, spaced) and bool(CHROM.fullmatch(spaced[0]))
    return any(map(LOCUS.fullmatch, cells[:1] + spaced[:1]))


def _is_broken_row(side: Roles, cells: list[str], spaced: list[str], delimiter: str) -> bool:
    """Whether a line above the first region is a faulty region rather than a title or header."""
    if "locus" in side:
        return any(re.match(r"\S+:\d", cell) or _NUMBERED_CHROM.fullmatch(cell) for cell in cells)
    places = [side[role] for role in ("start", "end", "pos") if role in side]
    if len(cells) > max(places):
        values = [cells[k] for k in places]
        if any(map(NUMBER.fullmatch, values)):
            return True
        if any(values) and all(map(_MISSING.fullmatch, values)):
            return True
    for split in (cells, spaced):
        chrom, *rest = split[side["chrom"] :] or [""]
        if rest and CHROM.fullmatch(chrom) and rest[0][:1].isdigit():
            return True
    chrom, *rest = cells[side["chrom"] :] or [""]
    # A title's first word may be "chr1", and in the header of pairs "chr2" follows it.
    words = bool(rest) and (delimiter == SPACES or "chr2" in rest)
    return bool(_NUMBERED_CHROM.fullmatch(chrom)) and not words


def _header_line(text: Text, first: int, delimiter: str, width: int) -> str:
    """The line above the first region, if it may name the columns."""
    line = next((line for line in reversed(text.lines[:first]) if line.strip()), "")
    names = len(split_line(line.lstrip("# "), delimiter))
    if REGION_TABLE.ignores(line):
        return line if names == width and delimiter != SPACES else ""
    return line if names >= (max(3, width - 1) if delimiter == SPACES else 3) else ""


def _with_spaced_rows(text: Text, table: Table, side: Roles) -> Table:
    """Split again the rows that were typed with spaces among the delimiters."""
    if "end" not in side or is_digits(table.column(side["end"])):
        return table
    mended = {}
    for index, end in enumerate(table.cells(side["end"])):
        if not end.isdigit():
            spaced = split_line(text.lines[table.numbers[index] - 1], SPACES)
            if fits(side, spaced):
                mended[index] = spaced
    if not mended:
        return table
    rows = (
        mended[index] if index in mended and not fits(side, cells) else cells
        for index, cells in enumerate(table.rows())
    )
    return table._replace(columns=to_columns(rows))


def _refuse_bare_thousands(text: Text, table: Table) -> None:
    # Such commas make a fourth cell, or else cut a locus.
    if len(table.columns) < 4 and ":" not in table.column(0):
        return
    for index, number in enumerate(table.numbers):
        line = text.lines[number - 1]
        if _THOUSANDS.match(line.replace(" ", "")) and '"' not in line:
            raise TableError(
                f"{table.place(index)}: the commas in {quote(line)} may separate columns or "
                "thousands. Write plain digits, or add a header."
            )


def _refuse_row_numbers(table: Table, rows: list[list[str]]) -> None:
    spans = sum(is_span(cells, 2, 3) for cells in rows)
    if 2 * spans > len(rows) and has_row_names(_BED.roles, rows):
        raise TableError(
            f"{table.place(0)}: the first column of {quote(rows[0])} looks like row numbers or "
            f"names, and the second like chromosomes. {HOW_TO_NAME}"
        )


def _refuse_pairs(table: Table) -> None:
    """A BED file has no chromosome and two positions in its columns 4 to 6."""
    if not re.search(r"\d", table.column(5)):
        return
    names = [cell.strip() for cell in table.cells(3)]
    chroms = _chromosomes_among(names, {cell.strip() for cell in set(table.cells(0))})
    index = None
    if not all(map(str.isdigit, chroms)):
        pairs = (
            fits(_BEDPE.roles, c) and c[3] in chroms and not c[3].isdigit() for c in table.rows()
        )
        index = next(compress(count(), pairs), None)
    if index is None and all(is_span(c, 4, 5) for most in (10, None) for c in table.rows(most)):
        index = 0
    if index is not None:
        raise TableError(
            f"{table.place(index)} is a pair of regions, or one with two scores. Add a header "
            "that names the columns, or give columns=, and keep BED and BEDPE apart."
        )


def _refuse_other_spans(name: str, line: str, header: list[str], rows: list[list[str]]) -> None:
    """Below a header that is not understood, the rows must have only one start and end."""
    if _START_AND_END.fullmatch(" ".join(plain_names(header)[1:3])):
        return
    # If columns 2 and 3 are bins or a midpoint, the true end comes later, and is larger.
    if any(all(is_span(cells, 2, end) for cells in rows) for end in range(3, len(rows[0]))):
        raise TableError(
            f"{name}: the header {quote(line)} is not understood, and more than one pair of "
            f"columns could be the start and the end. {HOW_TO_NAME}"
        )


def _strand_roles(table: Table, layout: PlainLayout) -> Roles:
    def holds_strands(column: int) -> bool:
        cells = table.cells(column) if column < len(table.columns) else []
        signs = {cell for cell in set(cells) if cell.strip() in (*SIGNS, ".", "")}
        if not any(sign.strip() in SIGNS for sign in signs):
            return False
        return 2 * sum(map(signs.__contains__, cells)) >= len(cells)

    for columns in layout.strands:
        # The format's own place for strands needs one column of signs, and any other needs all.
        if (any if columns == layout.strands[0] else all)(map(holds_strands, columns)):
            return dict(zip(("strand", "strand2"), columns, strict=False))
    return {}
