"""Region tables whose header names the columns."""

from typing import Any, NamedTuple

from hicserve._messages import quote
from hicserve._tables.cells import Table, join_column, read_header, read_table, split_line
from hicserve._tables.grammar import CHROM, DELIMITERS, REGION_TABLE, first_lines, is_span
from hicserve._tables.layouts import PLAIN, Roles, fits
from hicserve._tables.names import HOW_TO_NAME, Reading, Wishes, by_names, plain_names
from hicserve._tables.text import Text
from hicserve.errors import TableError

_BED = PLAIN["BED"].roles
_LINES_SEARCHED = 200
# A title may look like a region, but not this many do.
_MOST_ROWS_ABOVE = 5


class Found(NamedTuple):
    table: Table
    reading: Reading
    header: list[str]


def from_frame(frame: Any, wishes: Wishes) -> Found:
    header = [str(name) for name in frame.columns]
    reading = Reading(wishes.order) if wishes.order else by_names(header, wishes)
    if reading is None:
        needed = quote(wishes.names) if wishes.names else "chrom, start and end, or chrom1 to end2"
        raise TableError(
            f"The DataFrame needs the columns {needed}, but has {quote(header)}. {HOW_TO_NAME}"
        )
    cells = frame.astype(str).where(frame.notna(), "")
    columns = [
        join_column([c.replace("\n", " ") for c in column.tolist()]) for _, column in cells.items()
    ]
    return Found(Table("The DataFrame", "row", range(len(frame)), columns), reading, header)


def from_header(text: Text, wishes: Wishes) -> Found | None:
    """None if no line above the regions is a header that is understood."""
    rows_above = 0
    for index, line in enumerate(text.lines[:_LINES_SEARCHED]):
        for delimiter in DELIMITERS:
            cells = split_line(line.lstrip("# "), delimiter)
            if by_names(cells, wishes):
                if found := _below(text, index, delimiter, wishes):
                    return found
            elif fits(_BED, cells) and not REGION_TABLE.ignores(line):
                rows_above += 1
                if rows_above > _MOST_ROWS_ABOVE or (
                    CHROM.fullmatch(cells[0]) and not wishes.names
                ):
                    return None
    return None


def has_row_names(roles: Roles, rows: list[list[str]]) -> bool:
    """Whether rows that have one cell more than their header start with it, as R writes them."""
    if not any(fits(roles, cells[1:]) for cells in rows):
        return False
    if "chrom" not in roles or not any(fits(roles, cells) for cells in rows):
        return True
    if "end" in roles and not any(is_span(c[1:], roles["start"], roles["end"]) for c in rows):
        return False
    # Both readings give numbers, so the one that gives chromosomes is right.
    chroms = [cells[roles["chrom"] : roles["chrom"] + 2] for cells in rows]
    chroms = [pair for pair in chroms if len(pair) == 2]
    if all(moved.lower().startswith("chr") for _, moved in chroms):
        return True
    return (
        len({cells[0] for cells in rows}) == len(rows)
        and not all(unmoved.lower().startswith("chr") for unmoved, _ in chroms)
        and all(moved != "0" and (len(moved) < 3 or not moved.isdigit()) for _, moved in chroms)
    )


def _below(text: Text, index: int, delimiter: str, wishes: Wishes) -> Found | None:
    header, first = read_header(text, index, delimiter, REGION_TABLE)
    reading = by_names(header, wishes)
    if reading is None:
        return None
    lines = [line for _, line in first_lines(text, first) if line != text.lines[index]]
    # A header that was typed by hand may not have the delimiter of its rows.
    for used in (delimiter, *DELIMITERS):
        rows = [cells for line in lines if (cells := split_line(line, used))]
        longer = max(map(len, rows), default=0) == len(header) + 1
        # In a CSV, an unquoted comma adds a cell too. R quotes its row names.
        named = longer and (used != "," or lines[0].startswith('"'))
        moved = named and has_row_names(reading.roles, rows)
        if (
            "locus" in reading.roles
            and not wishes.place_regions
            and any(fits(_BED, c) for c in rows)
        ):
            return None  # a BED file, whose rows have a locus as a label
        if moved or any(fits(reading.roles, cells) for cells in rows):
            break
    else:
        if REGION_TABLE.ignores(text.lines[index]) or "locus" in reading.roles:
            return None  # a remark or a title that has a header's words
        used, moved = delimiter, False
    alike = plain_names(header[:3]) == plain_names(header[3:])
    if alike and not moved and not wishes.names and any(c[6:] for c in rows):
        return None  # BEDPE, whose further columns are known by their order
    table = read_table(text, first, used, REGION_TABLE, text.lines[index])
    if moved:
        table = table._replace(columns=table.columns[1:])
    if used == ",":
        table.refuse_cells_beyond(len(header), used)
    return Found(table, reading, header)
