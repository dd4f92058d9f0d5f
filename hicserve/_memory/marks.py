"""Numbers that a server's workers mark for each other, without a lock."""

import numpy as np
from numpy.typing import NDArray

from hicserve._memory.inherited import Inherited

_SLOTS = 1 << 22


class SharedMarks(Inherited):
    """A slot holds the last number that fell on it, so a mark may be lost but never made up."""

    SIZE = 8 * _SLOTS

    def add(self, lo: int, hi: int) -> None:
        numbers = np.arange(lo, hi)
        self._slots[numbers & _SLOTS - 1] = numbers

    def cover(self, lo: int, hi: int) -> bool:
        numbers = np.arange(lo, hi)
        return bool((self._slots[numbers & _SLOTS - 1] == numbers).all())

    @property
    def _slots(self) -> NDArray[np.int64]:
        return np.ndarray(_SLOTS, np.int64, self._memory)
