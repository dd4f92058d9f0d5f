"""Tiles in the store, where they outlive the server and other servers find them.

They are read and checked at each use, never mapped. So the system's page cache is their one copy
in memory, and a file that is damaged or cut short at any time is only a miss.
"""

import struct
import sys

import numpy as np

from hicserve._arrays import Array
from hicserve._memory.buffers import page_aligned
from hicserve._store import Store
from hicserve.workers.cache.ring import Name
from hicserve.workers.cache.tiles import WIDTH, Tile
from hicserve.workers.protocol.windows import BLOCK

# Count this up whenever the same file would give other tiles.
_VERSION = f"1 {BLOCK} {WIDTH} {sys.byteorder}"
# After a tile's bytes come a note on its matrix, and then their length and form.
_TRAILER = struct.Struct("<II")
_LARGEST = BLOCK * WIDTH * 8 + (1 << 16)


class TileFolder:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._scratch = page_aligned(_LARGEST).data

    @property
    def is_crowded(self) -> bool:
        return self._store.is_crowded

    def get(self, name: Name) -> tuple[int, Array, str] | None:
        """A tile's form, its bytes until the next call, and what decoding it brought to light."""
        entry = self._store.get_into("tiles", f"{_VERSION}{name}", self._scratch)
        if entry is None:
            return None
        length, form = _TRAILER.unpack(entry[-_TRAILER.size :])
        note = str(entry[length : -_TRAILER.size], "utf-8")
        return form, np.frombuffer(entry, np.uint8, length), note

    def put(self, name: Name, tile: Tile, note: str) -> bool:
        form, content = tile
        parts = content.data, note.encode(errors="replace"), _TRAILER.pack(len(content), form)
        return self._store.put("tiles", f"{_VERSION}{name}", b"".join(parts))
