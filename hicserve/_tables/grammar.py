"""How the lines and cells of a region table are written."""

import re
from itertools import islice, pairwise

from hicserve._genome.units import parse_bp
from hicserve._messages import quote
from hicserve._tables.cells import SPACES, Grammar
from hicserve._tables.text import Text
from hicserve.errors import InvalidRequestError

DELIMITERS = ("\t", ";", ",", "|", SPACES)
NUMBER = re.compile(r"[+-]?\d[\d,.'\s]*([eE][+-]?\d+)?")
_AMOUNT = r" ?\d[\d,.]*(e\+?\d+)? ?[kmg]?(bp?)? ?"
LOCUS = re.compile(rf"\S+ ?:{_AMOUNT}-{_AMOUNT}", re.IGNORECASE)
CHROM = re.compile(r"chr\S+|\d{1,2}|[XYM]|MT", re.IGNORECASE)
SIGNS = ("+", "-", "\N{MINUS SIGN}")
STRAND_WORDS = {
    **dict.fromkeys(("plus", "forward", "fwd", "f", "watson"), "+"),
    **dict.fromkeys(("minus", "reverse", "rev", "r", "crick"), "-"),
}
STRANDS = STRAND_WORDS | {
    **dict.fromkeys(("+", ".", "*", "?", "", "1", "+1", "1.0"), "+"),
    **dict.fromkeys(("-", "\N{MINUS SIGN}", "-1", "-1.0"), "-"),
}
REGION_TABLE = Grammar(
    # A spreadsheet's errors start with "#", and are no remarks.
    remark=r'"?(?:#(?!N/A|REF!|VALUE!|NAME\?)|(?:track|browser)(?: |$|\t\w+=))',
    is_row=lambda cells: any(a.isdigit() and b.isdigit() for a, b in pairwise(cells)),
)

# A sample ends after so many lines that look like rows, or so many of any kind.
_SAMPLE_ROWS, _SAMPLE_LINES = 50, 1000
_TWO_NUMBERS = re.compile(r"\d\W+\d")
_GROUPED = re.compile(r"\d{1,3}([\s']\d{3})+")
_DOTTED = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")
_DECIMAL_COMMA = re.compile(r",(?=\d{1,2}$|\d*[eE])")


def first_lines(text: Text, first: int = 0) -> list[tuple[int, str]]:
    """Enough lines to tell a layout by, with their indices, and without remarks."""
    sample: list[tuple[int, str]] = []
    numeric = 0
    for index, line in enumerate(islice(text.lines, first, None), first):
        if not REGION_TABLE.ignores(line):
            sample.append((index, line))
            numeric += bool(_TWO_NUMBERS.search(line))
            if numeric == _SAMPLE_ROWS or len(sample) == _SAMPLE_LINES:
                break
    return sample


def position(cell: str) -> int:
    """A cell as a number of base pairs."""
    if cell.isdigit():
        return parse_bp(cell)
    text = cell.strip()
    if _DOTTED.fullmatch(text):
        raise InvalidRequestError(f"The dot in {text} is ambiguous. Write plain digits.")
    if _GROUPED.fullmatch(text):
        text = re.sub(r"\D", "", text)
    # A decimal comma, as in "1000,0" or "1,5E+06", cannot be a separator of thousands.
    value = parse_bp(_DECIMAL_COMMA.sub(".", text.removeprefix("+")))
    if value < 0:
        raise InvalidRequestError(f"The position {quote(text)} is negative.")
    return value


def is_digits(column: str) -> bool:
    """Whether every cell of a column is plain digits."""
    others = column.encode(errors="replace").translate(None, b"0123456789\n")
    return not others and "\n\n" not in column and not column.startswith("\n")


def is_span(cells: list[str], start: int, end: int) -> bool:
    """Whether these two cells of a row could be a start and an end."""
    try:
        return all(NUMBER.fullmatch(cells[k]) for k in (start, end)) and position(
            cells[start]
        ) < position(cells[end])
    except (IndexError, InvalidRequestError):
        return False
