"""One worker's share of the decoded cache, and what it keeps."""

from collections import OrderedDict
from dataclasses import dataclass, field

from hicserve._memory.lru import Lru
from hicserve.workers.cache.tiles import Tile
from hicserve.workers.protocol.jobs import Counters

_REMEMBERED_MISSES = 1 << 16
_REPLACE_ONE_IN = 8


@dataclass(slots=True)
class Block:
    """The tiles of one block of rows, by their distance from the diagonal."""

    tiles: dict[int, Tile] = field(default_factory=dict)
    nbytes: int = 0
    used: int = 0


class BlockCache:
    """Blocks within a byte budget.

    Epochs are cyclic scans, on which plain LRU gets no hits once the data is over budget. So a
    full cache takes a block only if it was missed twice while the oldest resident lay unused,
    and then only now and then, since making tiles costs more than reading past the cache.
    """

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self._reserved = 0
        self.hits = self.misses = self.decoded = 0
        self._size = 0
        self._full = False
        self._clock = 0
        self._candidates = 0
        self._blocks: OrderedDict[tuple[str, int], Block] = OrderedDict()
        self._missed: Lru[tuple[str, int], int] = Lru(_REMEMBERED_MISSES)

    @property
    def counters(self) -> Counters:
        return self.hits, self.misses, self.decoded, self._size + self._reserved

    def tiles(self, key: str, number: int) -> dict[int, Tile]:
        """What the cache has of a block."""
        block = self._blocks.get((key, number))
        if block is None:
            return {}
        self._blocks.move_to_end((key, number))
        self._clock += 1
        block.used = self._clock
        return block.tiles

    def admits(self, key: str, numbers: list[int], small: bool) -> bool:
        """Whether to decode and keep these missed blocks. A `small` read needs a second miss."""
        if not self.budget:
            return False
        self._clock += 1
        before = min(self._missed.get((key, number)) or 0 for number in numbers)
        for number in numbers:
            self._missed.put((key, number), self._clock)
        if small and not before:
            return False
        if not self._full:
            return True
        oldest = next(iter(self._blocks.values()), Block())
        self._candidates += before > oldest.used
        return before > oldest.used and self._candidates % _REPLACE_ONE_IN == 0

    def add(self, key: str, number: int, tiles: dict[int, Tile]) -> dict[int, Tile]:
        """Keep new tiles of a block, and give all that it has."""
        block = self._blocks.pop((key, number), None) or Block()
        block.tiles = tiles | block.tiles
        nbytes = sum(tile.nbytes for tile in block.tiles.values())
        self._size += nbytes - block.nbytes
        block.nbytes, block.used = nbytes, self._clock
        self._blocks[key, number] = block
        self.decoded += 1
        self._evict()
        return block.tiles

    def reserve(self, nbytes: int) -> None:
        """Leave this much of the budget to the decoded pages of tracks."""
        self._reserved = nbytes
        self._evict()

    def _evict(self) -> None:
        while self._blocks and self._size + self._reserved > self.budget:
            self._size -= self._blocks.popitem(last=False)[1].nbytes
            self._full = True

    def drop(self, prefix: str) -> None:
        """Forget the blocks of one version of a file."""
        for name in [name for name in self._blocks if name[0].startswith(prefix)]:
            self._size -= self._blocks.pop(name).nbytes
            self._full = False
