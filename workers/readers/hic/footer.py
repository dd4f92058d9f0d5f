"""The two indexes at the end of a .hic file: of chromosome pairs, and of normalisation vectors."""

import array
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hicserve._arrays import Ints
from hicserve.workers.readers.byte_source import ByteSource, check_range
from hicserve.workers.readers.hic.cursor import SHORT_READ, Cursor
from hicserve.workers.readers.hic.header import Header

_PAIR = re.compile(r"([0-9]{1,9})_([0-9]{1,9})")
_LONGEST_REMOTE_READ, _REMOTE_SHARE = 1 << 23, 64  # bytes, and one part in so many of the file


class Vectors(NamedTuple):
    """The normalisation vectors of base-pair resolutions."""

    numbers: dict[tuple[int, str], int]  # for each resolution and name
    table: Ints  # rows of that number, chromosome, offset and bytes, sorted


def pair_key(first: int, second: int) -> int:
    return first << 32 | second


def read_pairs(source: ByteSource, header: Header) -> Ints:
    """Three rows: each pair's `pair_key`, ascending, and the offset and size of its record."""
    cursor = Cursor(source, "index of chromosome pairs", header.footer_at)
    found = array.array("q")
    for first, second, offset, size in _pairs(cursor, header):
        if first >= header.first_id:
            found.extend(
                (pair_key(first - header.first_id, second - header.first_id), offset, size)
            )
    table = np.array(found, np.int64).reshape(-1, 3)
    table = table[table[:, 0].argsort()].T.copy()
    if not np.diff(table[0]).all():
        raise cursor.damaged()
    return table


def read_vectors(source: ByteSource, header: Header, remote: bool) -> Vectors:
    """Unless the header says where their index is, it is found behind dozens of expected vectors.

    On a host, it is quicker to fetch those in a few long reads than to skip each.
    """
    longest = min(source.size // _REMOTE_SHARE, _LONGEST_REMOTE_READ) if remote else 0
    at = header.vector_index_at or header.footer_at
    cursor = Cursor(source, "index of normalisations", at, longest=max(longest, SHORT_READ))
    if not header.vector_index_at:
        for _ in _pairs(cursor, header):
            pass
        _skip_expected(cursor, header, named=False)
        _skip_expected(cursor, header, named=True)
    numbers: dict[tuple[int, str], int] = {}
    found = array.array("q")
    for _ in _entries(cursor):
        name, chrom, unit = cursor.text(), cursor.count(), read_unit(cursor)
        resolution, offset, size = cursor.numbers("iq" + header.size_form)
        if not header.has_id(chrom):
            raise cursor.damaged()
        check_range(source, offset, 0)
        if unit == "BP" and chrom >= header.first_id:
            number = numbers.setdefault((resolution, name), len(numbers))
            found.extend((number, chrom - header.first_id, offset, size))
    table = np.array(found, np.int64).reshape(-1, 4)
    # Of two vectors for one chromosome, other readers take the first.
    _, firsts = np.unique(table[:, 0] << 32 | table[:, 1], return_index=True)
    return Vectors(numbers, table[firsts])


def read_unit(cursor: Cursor) -> str:
    unit = cursor.text()
    if unit not in ("BP", "FRAG"):
        raise cursor.damaged()
    return unit


def _pairs(cursor: Cursor, header: Header) -> Iterator[tuple[int, int, int, int]]:
    (length,), count = cursor.numbers(header.size_form), cursor.count()
    if not length and not count:  # as in a download that was given its room and then broke off
        raise cursor.damaged()
    for _ in range(count):
        key = _PAIR.fullmatch(cursor.text())
        if not (key and int(key[1]) <= int(key[2]) and header.has_id(int(key[2]))):
            raise cursor.damaged()
        if int(key[1]) < header.first_id <= int(key[2]):  # the overview pairs only with itself
            raise cursor.damaged()
        offset, size = cursor.numbers("qi")
        yield int(key[1]), int(key[2]), offset, size


def _skip_expected(cursor: Cursor, header: Header, named: bool) -> None:
    for _ in _entries(cursor):
        if named:
            cursor.text()
        read_unit(cursor)
        cursor.skip(4)
        cursor.skip(cursor.count(header.size_form) * header.value_size)
        cursor.skip(cursor.count() * (4 + header.value_size))


def _entries(cursor: Cursor) -> range:
    """A file without normalisations may end before any of the footer's lists."""
    return range(0 if cursor.at_end else cursor.count())
