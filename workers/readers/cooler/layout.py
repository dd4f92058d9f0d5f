"""How a column is stored. All calls are h5py's low-level ones, which are several times as fast."""

from functools import lru_cache
from typing import Any, NamedTuple

import h5py
import numpy as np

from hicserve.errors import UnreadableFileError
from hicserve.workers.readers.cooler.filters import lies_elsewhere, load_filters

SHUFFLE, DEFLATE = h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE


class Layout(NamedTuple):
    name: str
    length: int
    dtype: str
    chunk_length: int  # 0 if it has no chunks
    filters: tuple[int, ...] | None  # None unless we can decode its chunks ourselves


def read_layout(handle: Any, name: str) -> Layout:
    """Raise unless this is a column of numbers that lie in its own file."""
    if not isinstance(handle, h5py.h5d.DatasetID):
        raise UnreadableFileError(f"{name} is not a column")
    properties = handle.get_create_plist()
    chunked = properties.get_layout() == h5py.h5d.CHUNKED
    if not chunked and lies_elsewhere(properties):
        raise UnreadableFileError(f"{name} lies in another file")
    shape: tuple[int, ...] = handle.shape or ()
    if len(shape) != 1:
        raise UnreadableFileError(f"{name} is not a column")
    dtype, filters = _decoding(handle.get_type().encode(), *load_filters(properties))
    if dtype[1] not in "iufb":
        raise UnreadableFileError(f"{name} does not hold numbers")
    if not chunked:
        return Layout(name, shape[0], dtype, 0, None)
    return Layout(name, shape[0], dtype, properties.get_chunk()[0], filters)


@lru_cache(64)
def _decoding(encoded_type: bytes, *filters: Any) -> tuple[str, tuple[int, ...] | None]:
    """The dtype, and the filters if we can undo them and the type needs no conversion."""
    stored = h5py.h5t.decode(encoded_type)
    dtype, codes = np.dtype(stored.dtype.str), tuple(code for code, *_ in filters)
    if isinstance(stored, h5py.h5t.TypeEnumID):
        stored = stored.get_super()
    known = (
        dtype.kind in "iufb"
        and dtype.itemsize <= 8
        and stored.equal(h5py.h5t.py_create(dtype))
        and codes in ((), (SHUFFLE,), (DEFLATE,), (SHUFFLE, DEFLATE))
        and (SHUFFLE not in codes or tuple(filters[0][2]) == (dtype.itemsize,))
    )
    return dtype.str, codes if known else None
