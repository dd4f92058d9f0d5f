"""What a .hic file says of itself at its start."""

from dataclasses import dataclass

from hicserve.errors import UnreadableFileError
from hicserve.workers.readers.byte_source import ByteSource, check_range
from hicserve.workers.readers.hic.cursor import Cursor

_VERSIONS = range(6, 10)
_MOST_ATTRIBUTES = _MOST_RESOLUTIONS = 1 << 12
_LONGEST_ATTRIBUTE = 1 << 24  # Juicer keeps its statistics and graphs there
_LONGEST_CHROMOSOME = 1 << 35


@dataclass(frozen=True)
class Header:
    version: int
    assembly: str
    chromsizes: dict[str, int]
    first_id: int  # the file's number for the first of them: 1 if the overview "All" is before it
    resolutions: list[int]  # in base pairs, finest first
    depth_base: int  # how version 9 spaces its blocks away from the diagonal
    footer_at: int
    vector_index_at: int  # 0 if the file does not say

    @property
    def size_form(self) -> str:
        """The `struct` format of most lengths."""
        return "q" if self.version >= 9 else "i"

    @property
    def value_size(self) -> int:
        """The bytes of a float in a vector."""
        return 4 if self.version >= 9 else 8

    def has_id(self, number: int) -> bool:
        return 0 <= number < self.first_id + len(self.chromsizes)


def read_header(source: ByteSource) -> Header:
    """It stops before the fragment sites, which can take many megabytes."""
    cursor = Cursor(source, "header", 0)
    magic, version, footer_at = cursor.numbers("4siq")
    if magic != b"HIC\0":
        raise UnreadableFileError("the file is not a Juicer .hic")
    if version not in _VERSIONS:
        raise UnreadableFileError(f"it is a .hic file of version {version}, and 6 to 9 are read")
    if footer_at == 0:
        raise UnreadableFileError("it has no footer, as happens when its writer is interrupted")
    check_range(source, footer_at, 8)
    assembly = cursor.text()
    vector_index_at = cursor.numbers("q8x")[0] if version >= 9 else 0

    depth_base = 2
    for _ in range(cursor.count(most=_MOST_ATTRIBUTES)):
        key, value = cursor.text(), cursor.text(_LONGEST_ATTRIBUTE)
        if key == "v9-depth-base" and version >= 9:
            depth_base = _depth_base(value)

    chromsizes: dict[str, int] = {}
    for _ in range(cursor.count()):
        name = cursor.text()
        if name in chromsizes:
            raise UnreadableFileError("two of its chromosomes have the same name")
        chromsizes[name] = cursor.count("q" if version >= 9 else "i", _LONGEST_CHROMOSOME)
    first = next(iter(chromsizes), "")
    if first_id := int(first.lower() == "all"):
        del chromsizes[first]

    resolutions = sorted(set(cursor.numbers(f"{cursor.count(most=_MOST_RESOLUTIONS)}i")))
    if not chromsizes or min(resolutions, default=1) < 1:
        raise cursor.damaged()
    return Header(
        version, assembly, chromsizes, first_id, resolutions, depth_base, footer_at, vector_index_at
    )


def _depth_base(text: str) -> int:
    """Juicer takes 0 and 1 for its default."""
    digits = text.strip().removeprefix("-")
    if not (digits.isdecimal() and len(digits) < 10):
        raise UnreadableFileError(f"its v9-depth-base, {text[:20]!r}, is not a whole number")
    return 2 if int(text) in (0, 1) else int(text)
