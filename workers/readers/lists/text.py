"""A list as blocks of whole lines, and what its first lines say of the others."""

import itertools
import re
from collections.abc import Generator, Iterator
from typing import NamedTuple

from hicserve._genome.units import format_bytes
from hicserve._messages import quote
from hicserve.errors import LimitError, UnreadableFileError
from hicserve.workers import progress
from hicserve.workers.protocol.files import ListHeader
from hicserve.workers.protocol.layouts import DIP_C, LAYOUTS, NAMES, PAIRS, ListLayout
from hicserve.workers.readers.byte_source import ByteSource
from hicserve.workers.readers.streaming import read_through

LONGEST_LINE = 4 * 10**6
_LONGEST_HEADER = 100 * 10**6
# Real lists unpack to 3 to 15 times their size.
_MOST_UNPACKED, _MOST_EXPANSION = 256 * 10**6, 200
_BGZIP = re.compile(rb"\x1f\x8b\x08\x04.{6}\x06\x00BC\x02\x00(..)", re.DOTALL)
_BGZIP_END, _BGZIP_BLOCK = b"\x03" + bytes(9), 1 << 16
# Also byte order marks, which joined files have in their middle, and the Ctrl-Z of Windows' copy.
_REMARKS = re.compile(rb"(?:#[^\r\n]*+|[ \t\x1a]*+(?:[\r\n]|\Z)|\xef\xbb\xbf)*+")
_LINE = re.compile(rb"[^\r\n]*")
# hickit writes "#chromosome:".
_LENGTH = re.compile(rb"#chrom(?:size|osome):[ \t]*(\S+)[ \t]+(\S*)")
_COLUMNS = re.compile(rb"#columns:([^\r\n]*)")
_ASSEMBLY = re.compile(rb"#genome_assembly:[ \t]*(\S+)")
_WEIGHTS = {"count", "counts", "score"}


class Lines(NamedTuple):
    text: bytes  # which ends with a line, unless the file ends without
    done: float  # the share of the file that has been read


class Head(NamedTuple):
    layout: ListLayout
    header: ListHeader
    columns: list[str]  # their names. The first row may lack the last ones
    width: int  # all the cells of that row
    separators: bytes  # between cells. Unless it is the tab alone, several count as one
    lines: int  # before the first row


def read_lines(source: ByteSource, piece: int) -> Generator[Lines, None, None]:
    rest, total = b"", 0
    for data, done in read_through(source, piece):
        data = data if total else data.removeprefix(b"\xef\xbb\xbf")
        if (zero := data.find(b"\0")) >= 0:
            raise _no_text(total + zero)
        total += len(data)
        if total > max(_MOST_UNPACKED, _MOST_EXPANSION * done * source.size):
            raise LimitError(
                f"it unpacks to over {_MOST_EXPANSION} times its size, which is the limit past "
                f"{format_bytes(_MOST_UNPACKED)}. If it is a real list, gunzip it."
            )
        end = data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1
        if len(rest) + (len(first_line(data)) if end else len(data)) > LONGEST_LINE:
            raise LimitError(f"it has a line of over {format_bytes(LONGEST_LINE)}. Is it text?")
        if end:
            yield Lines(b"".join((rest, memoryview(data)[:end])), done)
        rest = data[end:] if end else rest + data
    if rest:
        yield Lines(rest, 1.0)


def _no_text(zero: int) -> UnreadableFileError:
    """Zeros within a cell that is not read would hide all the rows whose place they take."""
    return UnreadableFileError(
        f"it has a zero byte at offset {zero:,}, so it is an unfinished download, or not UTF-8 "
        "text. Of archives, only gzip is read"
    )


def check_end(source: ByteSource) -> None:
    """bgzip that is cut between two blocks is sound gzip, also with zeros in place of the rest."""
    if source.size < 28 or not _BGZIP.match(source.read(0, 18)):
        return
    length = min(source.size, _BGZIP_BLOCK)
    tail = bytes(source.read(source.size - length, length))
    # If no block reaches the end, plain gzip was joined on.
    ends = (
        block.start() + int.from_bytes(block[1], "little") + 1 for block in _BGZIP.finditer(tail)
    )
    is_cut = tail.endswith(bytes(8)) or any(end >= length for end in ends)
    if is_cut and not tail.endswith(_BGZIP_END):
        raise UnreadableFileError("it is truncated: the empty block that ends bgzip is missing")


def first_line(text: bytes, start: int = 0) -> bytes:
    found = _LINE.match(text, start)
    assert found is not None
    return found[0]


def bad_line(number: int, line: bytes, fault: str) -> UnreadableFileError:
    return UnreadableFileError(f"line {number:,} {fault}: {quote(line.decode(errors='replace'))}")


def read_head(blocks: Iterator[Lines]) -> tuple[Head, Iterator[Lines]]:
    """Also gives the blocks from the first row on."""
    top = bytearray()
    for text, done in blocks:
        progress.report()
        start = after_remarks(text, 0)
        if NAMES.match(names := first_line(text, start)):
            top += b"#columns: %s\r" % names
            start = after_remarks(text, start + len(names))
        top += text[:start]
        if len(top) > _LONGEST_HEADER:
            raise LimitError(f"its header is over {format_bytes(_LONGEST_HEADER)}. Shorten it.")
        if start < len(text):
            rows = itertools.chain([Lines(text[start:], done)], blocks)
            return _understand(bytes(top), first_line(text, start)), rows
    # That line ends a header. Without it, this may be the start of any list.
    if not (columns := columns_in(bytes(top))) or not top.endswith((b"\n", b"\r")):
        raise UnreadableFileError(
            "it has no rows, and no whole #columns: line, so it may be cut short. An empty list "
            "needs that line"
        )
    return _understand(bytes(top), " ".join(columns).encode()), blocks


def after_remarks(text: bytes, start: int) -> int:
    found = _REMARKS.match(text, start)
    assert found is not None
    return found.end()


def _understand(top: bytes, row: bytes) -> Head:
    lines = top.count(b"\n")
    layout = next((k for k in LAYOUTS if re.match(k.row, row.lstrip())), None)
    if named := columns_in(top):
        layout, names = layout or PAIRS, named
    elif layout is not None:
        names = layout.columns.split()
    else:
        fault = "is no row of 4DN pairs, HiC-Pro, Juicer (without scores) or Dip-C"
        raise bad_line(lines + 1, row, fault)
    separators = b"\t ," if layout is DIP_C else b"\t" if named and b"\t" in row else b"\t "
    width = len(cells_of(row, separators))
    columns = names[:width]
    if not layout.binned:
        if not {"chr1", "pos1", "chr2", "pos2"} <= set(columns):
            raise bad_line(lines + 1, row, "lacks one of the columns chr1, pos1, chr2 and pos2")
        for name in _WEIGHTS.intersection(columns):
            raise UnreadableFileError(f"it has a column {name!r}, but each row must be one contact")
    assembly = found[1].decode(errors="replace") if (found := _ASSEMBLY.search(top)) else "unknown"
    qualities = {"mapq1", "mapq2"} <= set(columns)
    assembly_name = None if assembly == "unknown" else assembly
    header = ListHeader(lengths_in(top), assembly_name, qualities, layout.binned)
    return Head(layout, header, names, width, separators, lines)


def columns_in(remarks: bytes) -> list[str]:
    names = found[1] if (found := _COLUMNS.search(remarks)) else b""
    return names.decode(errors="replace").lower().replace("chrom", "chr").split()


def lengths_in(remarks: bytes) -> dict[str, int]:
    return as_lengths(_LENGTH.findall(remarks))


def cells_of(row: bytes, separators: bytes) -> list[bytes]:
    cells = re.split(b"[%s]" % separators, row)
    return cells if separators == b"\t" else list(filter(None, cells))


def as_lengths(pairs: list[tuple[bytes, bytes]]) -> dict[str, int]:
    """A name may be repeated with the same length."""
    sizes: dict[str, int] = {}
    for raw, length in pairs:
        name = raw.decode(errors="replace")
        if not (length.isdigit() and len(length) <= 11 and int(length)):
            shown = quote(length.decode(errors="replace"))
            raise UnreadableFileError(f"it gives {quote(name)} the length {shown}")
        if sizes.setdefault(name, int(length)) != int(length):
            raise UnreadableFileError(f"it gives {quote(name)} two lengths")
    return sizes
