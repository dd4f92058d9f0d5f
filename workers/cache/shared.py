"""One worker's way into the cache that all share."""

from collections.abc import Hashable

import numpy as np

from hicserve._arrays import Array
from hicserve._store import Store
from hicserve.workers.cache.admission import Admission, Miss
from hicserve.workers.cache.claims import Claims
from hicserve.workers.cache.folder import TileFolder
from hicserve.workers.cache.ring import Name, Ring, digest
from hicserve.workers.cache.tiles import Tile
from hicserve.workers.protocol.cache_memory import CacheMemory
from hicserve.workers.protocol.files import FileVersion
from hicserve.workers.readers.open_files import is_current

_JUST_NOW = 1 << 62


class SharedCache:
    """Tiles go to the folder if there is one, and to the ring if that does not take them."""

    def __init__(self, memory: CacheMemory, worker: int, store: Store | None) -> None:
        self.ring = Ring(memory, worker)
        self.claims = Claims(memory, worker)
        self.folder = None if store is None else TileFolder(store)
        self._admission = Admission(memory)
        self._folder_works = store is not None

    def admits(self, names: list[Name], miss: Miss, lasting: bool = True) -> bool:
        """Whether to keep what was missed. Only what is `lasting` may go to the folder."""
        if lasting and self.folder is not None and self._folder_works:
            oldest_use = _JUST_NOW if self.folder.is_crowded else None
        else:
            oldest_use = self.ring.oldest_use if self.ring.is_full else None
        return self._admission.admits(names, miss, oldest_use)

    def keep(self, name: Name, tile: Tile, note: str) -> None:
        self._folder_works = self.folder is not None and self.folder.put(name, tile, note)
        if not self._folder_works and self.ring.get(name) is None:
            self.ring.put(name, *tile)


class TrackPages:
    """The decoded pages of one track, which are arrays of uint16, in the ring."""

    def __init__(self, cache: SharedCache, file: FileVersion) -> None:
        self._cache = cache
        self._file = file

    def get(self, key: Hashable) -> Array | None:
        found = self._cache.ring.get(_name(key))
        if found is None:
            return None
        page = found[2].view(np.uint16).copy()
        return page if self._cache.ring.is_intact(found[0]) else None

    def put(self, key: Hashable, value: Array, cost: int) -> Array:
        name = _name(key)
        if self._cache.admits([name], Miss.USUAL, lasting=False) and is_current(self._file, True):
            self._cache.ring.put(name, 0, value.view(np.uint8))
        return value


def _name(key: Hashable) -> Name:
    return (*digest(repr(key)), 0, 0)
