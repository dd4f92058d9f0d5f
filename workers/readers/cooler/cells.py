"""Telling quickly that a cell is laid out as another, whose description then holds for it too.

The cells of a .scool link to one bin table. All calls here are h5py's low-level ones, since its
objects cost several times as much as HDF5's own work.
"""

import contextlib
import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import h5py
import numpy as np

from hicserve.workers.readers.cooler.bin_table import read_whole
from hicserve.workers.readers.cooler.chunks import Chunks
from hicserve.workers.readers.cooler.filters import lies_elsewhere
from hicserve.workers.readers.cooler.pixels import ROW_COLUMNS

_SHARED, _OWN = (b"bins", b"chroms"), (b"pixels", b"indexes")
_EDGES = (b"chrom", b"start", b"end")
_NUMBER, _TEXT = np.dtype(np.float64), h5py.string_dtype()
_IN_MEMORY = {kind: h5py.h5t.py_create(kind) for kind in (_NUMBER, _TEXT)}


class Cell(NamedTuple):
    layout: Hashable  # all else that decides its description
    columns: dict[str, Chunks]  # all that its rows are read from, by path
    total: float  # NaN if it states none


def read_cell(group: Any, open_column: Callable[[str], Chunks]) -> Cell | None:
    """None if the low-level group is anything but a plain cooler. It may raise if it is damaged."""
    facts: list[Hashable] = []
    paths = dict.fromkeys(ROW_COLUMNS)
    weights: list[bytes] = []

    def note(path: bytes, link: Any) -> bool | None:
        """Anything but None ends the visit."""
        table, _, column = path.partition(b"/")
        if link.type != h5py.h5l.TYPE_HARD or table not in _SHARED + _OWN:
            return True
        facts.append((path, link.u) if column and table in _SHARED else path)
        if table == b"bins" and column and column not in _EDGES:
            weights.append(column)
        elif table == b"pixels" and column:
            paths[path.decode()] = None
        return None

    if group.links.visit(note, info=True):
        return None
    columns = {path: open_column(path) for path in paths}
    facts.append(_content(h5py.h5d.open(group, b"indexes/chrom_offset")))
    size = _attribute(group, b"bin-size", _NUMBER)
    if size is None:  # the group's name may then give it
        return None
    mode = _attribute(group, b"storage-mode", _TEXT) or _attribute(group, b"symmetric", _NUMBER)
    assembly = _attribute(group, b"genome-assembly", _TEXT) or _attribute(group, b"assembly", _TEXT)
    # The writer's name says whether weights divide.
    writer = weights and _attribute(group, b"generated-by", _TEXT)
    total = _attribute(group, b"sum", _NUMBER)
    layout = *facts, size, mode, assembly, writer or None
    return Cell(layout, columns, math.nan if total is None else total)


def _content(dataset: Any) -> Hashable:
    """The values, or the sole chunk that holds them, which is quicker to compare."""
    with contextlib.suppress(RuntimeError, OSError, ValueError):
        chunk: tuple[int, bytes] = dataset.read_direct_chunk((0,))
        if len(chunk[1]) == dataset.get_storage_size():
            return chunk
    if lies_elsewhere(dataset.get_create_plist()):
        raise ValueError("the values are in another file")
    values = read_whole(dataset)
    return values.shape, values.tobytes()


def _attribute(group: Any, name: bytes, kind: np.dtype[Any]) -> Any:
    try:
        attribute, value = h5py.h5a.open(group, name), np.empty((), kind)
    except KeyError:
        return None
    if attribute.shape != ():
        raise ValueError("an attribute is not a single value")
    attribute.read(value, _IN_MEMORY[kind])
    return value.item()
