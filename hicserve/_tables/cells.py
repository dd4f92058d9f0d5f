"""From a table's lines to its cells."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, compress, count, islice, repeat, zip_longest
from typing import NamedTuple

from hicserve._messages import quote
from hicserve._tables.text import Text
from hicserve.errors import TableError

# As a delimiter, any run of spaces and tabs.
SPACES = " "
# Rows become columns a few at a time, while they are in the processor's cache.
_ROWS_AT_ONCE = 256


class Grammar:
    """What a kind of table takes for a remark, and for a row."""

    def __init__(self, remark: str, is_row: Callable[[list[str]], bool]) -> None:
        self.is_row = is_row
        ignored = rf'[ \t,;"\xa0]*$|[^\S\n]*(?:{remark})'
        self.ignores = re.compile(ignored).match
        self.ignored_lines = re.compile(rf"\n(?={ignored})", re.MULTILINE).finditer


class Table(NamedTuple):
    """Cells, not yet trimmed, and each row's number in its source.

    A column is one string, with a line break after each cell. That takes a tenth of the memory of
    a list, and lets a whole column be checked and converted at once.
    """

    name: str
    unit: str
    numbers: Sequence[int]
    columns: list[str]

    def column(self, index: int) -> str:
        return self.columns[index] if index < len(self.columns) else "\n" * len(self.numbers)

    def cells(self, column: int) -> list[str]:
        return split_column(self.column(column))

    def rows(self, most: int | None = None) -> Iterator[list[str]]:
        most = len(self.numbers) if most is None else most
        return map(_trimmed, zip(*(c.split("\n", most)[:-1] for c in self.columns), strict=True))

    def place(self, index: int) -> str:
        return f"{self.name}, {self.unit} {self.numbers[index]}"

    def refuse_cells_beyond(self, width: int, delimiter: str) -> None:
        for column in self.columns[width:]:
            if filled := re.search(r"\S", column):
                place = self.place(column.count("\n", 0, filled.start()))
                raise TableError(
                    f"{place} has more cells than the header. Quote any {delimiter!r}."
                )


def join_column(cells: Sequence[str]) -> str:
    return "\n".join(cells) + "\n" if cells else ""


def split_column(column: str) -> list[str]:
    cells = column.split("\n")
    cells.pop()
    return cells


def to_columns(rows: Iterable[Sequence[str]]) -> list[str]:
    """Short rows are filled up with empty cells."""
    rows, height = iter(rows), 0
    columns: list[list[str]] = []
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        parts = list(map(join_column, zip_longest(*some, fillvalue="")))
        columns += (["\n" * height] for _ in parts[len(columns) :])
        for column, part in zip(columns, chain(parts, repeat("\n" * len(some))), strict=False):
            column.append(part)
        height += len(some)
    return ["".join(column) for column in columns]


def split_line(line: str, delimiter: str) -> list[str]:
    """One line's cells, unquoted and trimmed."""
    if '"' not in line:
        return line.split() if delimiter == SPACES else _trimmed(line.split(delimiter))
    try:
        return _trimmed(next(_reader([line], delimiter, line)))
    except csv.Error:  # a cell is longer than the module allows
        return [cell.strip('"') for cell in split_line(line.replace('"', ""), delimiter)]


def read_header(text: Text, index: int, delimiter: str, grammar: Grammar) -> tuple[list[str], int]:
    """The names that start on the line with this index, and the index of the line below them."""
    if grammar.ignores(text.lines[index]):
        return split_line(text.lines[index].lstrip("# "), delimiter), index + 1
    return _read_row(text, index, delimiter, grammar)


def read_table(
    text: Text, first: int, delimiter: str, grammar: Grammar, header: str | None = None
) -> Table:
    """The rows from the line with index `first` on, without remarks and repeats of `header`."""
    wanted = _wanted_lines(text, first, grammar, header)
    numbers: Sequence[int] = range(first + 1, first + 1 + wanted.count(1))
    if wanted.rstrip(b"\0").count(0) > first:
        numbers = list(compress(count(1), wanted))
    try:
        # An open quote takes the line below it, so the last line is given one too.
        lines = chain(compress(text.lines, wanted), [""])
        columns = to_columns(_reader(lines, delimiter, text.content))
        if all(column.count("\n") == len(numbers) + 1 for column in columns[:1]):
            return Table(text.name, "line", numbers, [column[:-1] for column in columns])
    except csv.Error:
        pass
    rows, below = {}, first
    for number in numbers:
        if number > below:
            rows[number], below = _read_row(text, number - 1, delimiter, grammar)
    return Table(text.name, "line", list(rows), to_columns(rows.values()))


def _wanted_lines(text: Text, first: int, grammar: Grammar, header: str | None) -> bytearray:
    wanted = bytearray(b"\1") * len(text.lines)
    wanted[0] = not grammar.ignores(text.lines[0])
    index = offset = 0
    for match in grammar.ignored_lines(text.content):
        index += text.content.count("\n", offset, match.end())
        wanted[index], offset = 0, match.end()
    if header is not None and text.lines.count(header) > 1:
        for index in compress(count(), map(header.__eq__, text.lines)):
            wanted[index] = 0
    wanted[:first] = bytes(first)
    return wanted


def _read_row(text: Text, index: int, delimiter: str, grammar: Grammar) -> tuple[list[str], int]:
    """A row, which quotes may carry over several lines, and the index of the line below it."""
    line = text.lines[index]
    if '"' not in line or len(line) > csv.field_size_limit() or _is_closed(line, delimiter):
        return split_line(line, delimiter), index + 1
    padding = re.compile(rf'" +(?={re.escape(delimiter)}|$)')
    lines = (padding.sub('"', text.lines[k]) + "\n" for k in range(index, len(text.lines)))
    # Only a strict reader tells a quote that closes the cell from one in a later row's text.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        cells = next(reader)
    except csv.Error:
        if line.count('"') == 1:
            return split_line(line.replace('"', ""), delimiter), index + 1
    else:
        inside = [part for cell in cells if "\n" in cell for part in cell.split("\n")]
        if not any(grammar.is_row(split_line(part, delimiter)) for part in inside):
            joined = (" ".join(filter(str.strip, cell.split("\n"))) for cell in cells)
            return _trimmed(joined), index + reader.line_num
    raise TableError(
        f'{text.name}, line {index + 1}: a quote (") in {quote(line)} does not close before the '
        "next row. Close it or remove it."
    )


def _is_closed(line: str, delimiter: str) -> bool:
    return len(list(_reader([line, ""], delimiter, line))) == 2


def _reader(lines: Iterable[str], delimiter: str, content: str) -> Iterator[list[str]]:
    if delimiter == SPACES and ("\t" in content or not content.isascii()):
        lines = map(" ".join, map(str.split, lines))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _trimmed(cells: Iterable[str]) -> list[str]:
    trimmed = [cell.strip() for cell in cells]
    while trimmed and not trimmed[-1]:
        trimmed.pop()
    return trimmed
