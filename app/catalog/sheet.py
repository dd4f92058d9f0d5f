"""The sample sheet: names, paths and metadata."""

import os
from pathlib import Path
from typing import NamedTuple

from hicserve._messages import quote
from hicserve._tables import read_lines, split_line
from hicserve.errors import TableError
from hicserve.workers.protocol.files import is_remote


class SheetRow(NamedTuple):
    name: str
    uri: str
    metadata: dict[str, str]


def read_sheet(path: Path) -> list[SheetRow]:
    """The rows below the header. Relative paths start from the sheet's folder."""
    lines = iter(read_lines(path))
    header, delimiter = next(filter(None, (_as_header(line) for _, line in lines)), ([], ""))
    if not header:
        raise TableError(f"{path} has no header with the columns 'name' and 'path'. Add one.")
    keys = [cell.lower() if cell.lower() in ("name", "path") else cell for cell in header]
    rows: dict[str, SheetRow] = {}
    for number, line in lines:
        while line.count('"') % 2 and (rest := next(lines, None)):  # a cell with a line break
            line = f"{line} {rest[1]}"
        cells = split_line(line, delimiter)
        if line.lstrip().startswith("#") or cells == header:
            continue
        place = f"{path}, line {number}"
        if len(cells) > len(keys):
            raise TableError(f"{place} has more cells than the header. Quote any {delimiter!r}.")
        values = {key: cell for key, cell in zip(keys, cells, strict=False) if key and cell}
        name, uri = values.pop("name", ""), values.pop("path", "")
        if not name or not uri:
            raise TableError(f"{place} needs both a name and a path: {quote(line)}.")
        if name in rows:
            raise TableError(f"{place} repeats the name {quote(name)}. Rename one.")
        if not is_remote(uri):
            uri = os.path.join(path.parent, os.path.expanduser(uri))
        rows[name] = SheetRow(name, uri, values)
    return list(rows.values())


def _as_header(line: str) -> tuple[list[str], str] | None:
    for delimiter in "\t,;|":
        cells = split_line(line.lstrip("# "), delimiter)
        if {"name", "path"} <= {cell.lower() for cell in cells}:
            return cells, delimiter
    return None
