"""Jobs that wait for a worker, in an order that is fair between requests."""

import asyncio
import heapq
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from hicserve.workers.protocol.jobs import Job


@dataclass(eq=False, slots=True)
class QueuedJob:
    job: Job[Any]
    outcome: asyncio.Future[Any]
    request: list["QueuedJob"]  # all jobs of its request, or none once that has ended
    worker: int | None = None
    running: bool = False
    strikes: int = 0  # how many workers it has taken down


class FairQueue:
    """Start-time fair queuing: a request's n-th job waits for n rounds, not for a whole batch."""

    def __init__(self) -> None:
        self._heap: list[tuple[int, int, QueuedJob]] = []
        self._round = 0
        self._arrivals = itertools.count()

    def __len__(self) -> int:
        return sum(not queued.outcome.done() for *_, queued in self._heap)

    @property
    def is_empty(self) -> bool:
        return not self._heap

    def push(self, queued: QueuedJob, rounds: int) -> None:
        heapq.heappush(self._heap, (self._round + rounds, next(self._arrivals), queued))

    def pop(self) -> QueuedJob | None:
        """The next job that is still wanted."""
        while self._heap:
            due, _, queued = heapq.heappop(self._heap)
            if not queued.outcome.done():
                self._round = max(self._round, due)
                return queued
        return None


class Waiting:
    """The jobs for any worker, those for one worker, and those that wait for a remote host."""

    def __init__(self) -> None:
        # By worker or host, and None for the rest. One that has had its turn moves to the end.
        self._queues: dict[int | str | None, FairQueue] = {}

    def __bool__(self) -> bool:
        return bool(self._queues)

    def __iter__(self) -> Iterator[FairQueue]:
        return iter(self._queues.values())

    def push(self, queued: QueuedJob, rounds: int, host: str | None = None) -> None:
        name = host if queued.worker is None else queued.worker
        if name not in self._queues:
            self._queues[name] = FairQueue()
        self._queues[name].push(queued, rounds)

    def pop(
        self, worker: int, has_room: Callable[[str], bool]
    ) -> tuple[QueuedJob, str | None] | None:
        """A worker's next job, and the host that it waited for."""
        for name in [*self._queues]:
            host = name if isinstance(name, str) else None
            if name in (None, worker) or (host is not None and has_room(host)):
                queue = self._queues.pop(name)
                queued = queue.pop()
                if not queue.is_empty:
                    self._queues[name] = queue
                if queued is not None:
                    return queued, host
        return None
