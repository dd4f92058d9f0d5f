"""The HDF5 filters that h5py lacks, such as zstd, blosc and bitshuffle."""

from typing import Any

import h5py

from hicserve._extras import require
from hicserve.errors import UnreadableFileError


def load_filters(handle: Any) -> None:
    """Have HDF5 know each filter of a low-level dataset, or say what is missing."""
    layout = handle.get_create_plist()
    for code, *_ in map(layout.get_filter, range(layout.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            require("hdf5plugin", "filters")  # importing it registers them
        if not h5py.h5z.filter_avail(code):
            raise UnreadableFileError(
                f"it needs HDF5 filter {code}, which neither h5py nor hdf5plugin has"
            )
