"""Bounds on what all requests together may hold."""

import asyncio
import contextlib
from collections.abc import Iterator

from hicserve.errors import OverloadedError

# Large claims stop at three quarters, so that bulk work cannot lock a small request out.
_SMALL_SHARE = 100
_LARGE_SHARE = 0.75


class Budget:
    """A counter with a ceiling. A claim over the ceiling gets in if no other large one is."""

    def __init__(self, ceiling: int, unit: str) -> None:
        self.ceiling = ceiling
        self.held = 0
        self._unit = unit
        self._large = 0
        self._freed = asyncio.Event()

    @contextlib.contextmanager
    def claim(self, amount: int) -> Iterator[None]:
        """Hold `amount`, or raise OverloadedError."""
        if not self._fits(amount):
            raise OverloadedError(
                f"The server is at its limit of {self.ceiling:,} {self._unit}. Try again shortly."
            )
        counted, large = self._count(amount), self._is_large(amount)
        self.held += counted
        self._large += large
        try:
            yield
        finally:
            self.held -= counted
            self._large -= large
            self._freed.set()

    async def room(self, amount: int, patience: float) -> None:
        """Wait a little for `amount` to fit."""
        if self._fits(amount):
            return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(patience):
                while not self._fits(amount):
                    self._freed.clear()
                    await self._freed.wait()

    def _is_large(self, amount: int) -> bool:
        return amount > max(1, self.ceiling // _SMALL_SHARE)

    def _count(self, amount: int) -> int:
        return min(amount, max(1, int(self.ceiling * _LARGE_SHARE)))

    def _fits(self, amount: int) -> bool:
        total = self.held + self._count(amount)
        if self._is_large(amount) and self._large:
            return total <= self.ceiling * _LARGE_SHARE
        return total <= self.ceiling
