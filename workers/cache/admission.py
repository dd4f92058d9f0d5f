"""Which misses are worth keeping."""

from collections.abc import Iterable
from enum import Enum

from hicserve.workers.cache.ring import Name
from hicserve.workers.protocol.cache_memory import CLOCK, CacheMemory


class Miss(Enum):
    THIN = "keeping it means decoding far more than was asked for"
    USUAL = "making its tiles adds a little to reading it"
    COSTLY = "it is computed from many others"


_REPLACE_ONE_IN = {Miss.THIN: 8, Miss.USUAL: 8, Miss.COSTLY: 4}


class Admission:
    """Epochs are cyclic scans, which get no hits from a small cache that takes every miss.

    So a full cache takes only what was missed before, and then only now and then, unless what
    it would replace lay unused in between. Workers note their misses in one table, where a race
    can only make a miss forgotten.
    """

    def __init__(self, memory: CacheMemory) -> None:
        self._counters = memory.counters
        self._misses = memory.misses
        self._candidates = 0

    def admits(self, names: Iterable[Name], miss: Miss, oldest_use: int | None) -> bool:
        """`oldest_use` is the clock when what would be replaced was used: None if there is room."""
        now = self._counters[CLOCK] = self._counters.item(CLOCK) + 1
        before = now
        for hashed in map(hash, names):
            noted = self._misses[hashed % len(self._misses)]
            before = min(before, noted.item(1) if noted.item(0) == hashed else 0)
            noted[0], noted[1] = hashed, now
        if not before:
            return miss is Miss.COSTLY or (miss is Miss.USUAL and oldest_use is None)
        if oldest_use is None or before > oldest_use:
            return True
        self._candidates += 1
        return self._candidates % _REPLACE_ONE_IN[miss] == 0
