"""The header of the npy format, for arrays that are streamed."""

import io
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from hicserve.errors import UnavailableError


def header(shape: tuple[int, ...], dtype: str) -> bytes:
    """What precedes the values of a C-ordered array."""
    buffer = io.BytesIO()
    described = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(buffer, described)
    return buffer.getvalue()


def read_into(stream: IO[bytes], array: np.ndarray[Any, Any]) -> None:
    """Read an npy stream straight into an array of its shape and dtype.

    The header is only compared with the one announced, never evaluated.
    """
    shape, dtype = array.shape, array.dtype.name
    prefix = stream.read(10)
    text = stream.read(int.from_bytes(prefix[8:], "little"))
    # Versions of numpy pad the header differently.
    expected = header(shape, dtype)
    if prefix[:8] != expected[:8] or text.rstrip() != expected[10:].rstrip():
        raise UnavailableError(f"The reply is not the {dtype} array of shape {shape} announced.")
    unread = array.reshape(-1).view(np.uint8).data
    while unread:
        count = stream.readinto(unread)  # type: ignore[attr-defined]
        if not count:
            raise UnavailableError(f"The reply ended {len(unread):,} bytes early.")
        unread = unread[count:]
