"""Jobs that wait for a worker, in an order that is fair between requests."""

import asyncio
import heapq
import itertools
from dataclasses import dataclass
from typing import Any

from hicserve.workers.protocol.jobs import Job


@dataclass(eq=False, slots=True)
class QueuedJob:
    job: Job[Any]
    outcome: asyncio.Future[Any]
    sent: bool = False
    strikes: int = 0  # how many workers it has taken down


class FairQueue:
    """Start-time fair queuing: a request's n-th job waits for n rounds, not for a whole batch."""

    def __init__(self) -> None:
        self._heap: list[tuple[int, int, QueuedJob]] = []
        self._round = 0
        self._arrivals = itertools.count()

    def __len__(self) -> int:
        return sum(not queued.outcome.done() for *_, queued in self._heap)

    def push(self, queued: QueuedJob, rounds: int) -> None:
        heapq.heappush(self._heap, (self._round + rounds, next(self._arrivals), queued))

    def pop(self) -> QueuedJob | None:
        """The next queued that is still wanted."""
        while self._heap:
            due, _, queued = heapq.heappop(self._heap)
            if not queued.outcome.done():
                self._round = max(self._round, due)
                return queued
        return None
