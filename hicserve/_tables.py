"""Text tables, as people and spreadsheets save them."""

import csv
import gzip
import os
import re
import zlib
from pathlib import Path

from hicserve.errors import TableError

_LINE_END = re.compile(r"\r\n|\r|\n")


def read_lines(path: str | os.PathLike[str]) -> list[tuple[int, str]]:
    """The lines that hold something, with their numbers. The file may be gzipped."""
    data = Path(path).read_bytes()
    try:
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
        text = _decode(data)
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise TableError(f"{path} is damaged ({error}). Save it again.") from None
    if "\0" in text.rstrip("\0\x1a"):
        raise TableError(f"{path} is not text. Save it as TSV or CSV.")
    lines = enumerate(_LINE_END.split(text.rstrip("\0\x1a").replace("\ufeff", "")), start=1)
    return [(number, line) for number, line in lines if line.strip(' \t,;"\xa0')]


def split_line(line: str, delimiter: str | None) -> list[str]:
    """A line's cells, unquoted and trimmed. A `delimiter` of None is any run of spaces."""
    if delimiter is None:
        cells = [cell.strip('"') for cell in line.split()]
    elif '"' in line:
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            cells = [line]
    else:
        cells = line.split(delimiter)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _decode(data: bytes) -> str:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return data.decode("utf-16")
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")
