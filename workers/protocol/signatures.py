"""Telling a file's format from its first bytes."""

import gzip
import io
import re
import zlib

# How many first bytes `is_genome` wants.
HEAD = 4096

GZIP = b"\x1f\x8b"
# Each signature, with the byte order that it stands for.
TWO_BIT = {b"\x43\x27\x41\x1a": "<", b"\x1a\x41\x27\x43": ">"}
BIGWIG = {b"\x26\xfc\x8f\x88": "<", b"\x88\x8f\xfc\x26": ">"}
BIGBED = {b"\xeb\xf2\x89\x87": "<", b"\x87\x89\xf2\xeb": ">"}
FASTA = re.compile(rb"(?:\xef\xbb\xbf)?\s*>")

_HDF5 = b"\x89HDF\r\n\x1a\n"
# A first line of nucleotides tells a genome from proteins, and from other text that starts with >.
_NUCLEOTIDES = re.compile(
    FASTA.pattern + rb"[^\r\n]*+\s*+(?:>|[ACGTUNRYKMSWBDHVX*.-]*+[ \t]*+(?:[\r\n]|\Z))", re.I
)


def sniff(file: io.RawIOBase | io.BufferedIOBase) -> str:
    """One of "hdf5", "hic", "genome", "bigwig", "gzip", "empty" and "other"."""
    head = file.read(len(_HDF5))
    if not head:
        return "empty"
    if head.startswith(b"HIC\0"):
        return "hic"
    if head.startswith(GZIP):
        return "genome" if is_genome(head + (file.read(HEAD) or b"")) else "gzip"
    # After a user block, the signature is at 512 bytes, or twice that, and so on.
    offset = 512
    while head and head != _HDF5 and offset <= 1 << 24:
        file.seek(offset)
        head = file.read(len(_HDF5))
        offset *= 2
    if head == _HDF5:
        return "hdf5"
    file.seek(0)
    head = file.read(HEAD) or b""
    return "bigwig" if is_bigwig(head) else "genome" if is_genome(head) else "other"


def is_bigwig(head: bytes) -> bool:
    return head[:4] in BIGWIG


def is_genome(head: bytes) -> bool:
    """Whether a file's first `HEAD` bytes are those of 2bit or nucleotide FASTA, gzipped or not."""
    if head.startswith(GZIP):
        head = unzip_head(head)
    return head[:4] in TWO_BIT or _NUCLEOTIDES.match(head) is not None


def unzip_head(head: bytes) -> bytes:
    """The start of what a gzip file holds, or nothing if that is damaged."""
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(head)).read1(HEAD)
    except (OSError, EOFError, zlib.error):
        return b""
