"""Bounds on what all requests together may hold."""

import asyncio
import contextlib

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
        self._largest_small = max(1, ceiling // _SMALL_SHARE)
        self._most_counted = max(1, int(ceiling * _LARGE_SHARE))
        self._large = 0
        self._freed = asyncio.Event()

    def claim(self, amount: int) -> None:
        """Hold `amount` until it is released, or raise OverloadedError."""
        if not self._fits(amount):
            raise OverloadedError(
                f"The server is at its limit of {self.ceiling:,} {self._unit}. Try again shortly."
            )
        self.held += min(amount, self._most_counted)
        self._large += amount > self._largest_small

    def release(self, amount: int) -> None:
        self.held -= min(amount, self._most_counted)
        self._large -= amount > self._largest_small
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

    def _fits(self, amount: int) -> bool:
        total = self.held + min(amount, self._most_counted)
        if amount > self._largest_small and self._large:
            return total <= self.ceiling * _LARGE_SHARE
        return total <= self.ceiling
