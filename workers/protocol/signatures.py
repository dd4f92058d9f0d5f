"""Telling a file's format from its first bytes."""

import io

_HDF5 = b"\x89HDF\r\n\x1a\n"


def sniff(file: io.RawIOBase | io.BufferedIOBase) -> str:
    """One of "hdf5", "hic", "gzip", "empty" and "other"."""
    head = file.read(len(_HDF5))
    if not head:
        return "empty"
    if head.startswith(b"HIC\0"):
        return "hic"
    if head.startswith(b"\x1f\x8b"):
        return "gzip"
    # After a user block, the signature is at 512 bytes, or twice that, and so on.
    offset = 512
    while head and head != _HDF5 and offset <= 1 << 24:
        file.seek(offset)
        head = file.read(len(_HDF5))
        offset *= 2
    return "hdf5" if head == _HDF5 else "other"
