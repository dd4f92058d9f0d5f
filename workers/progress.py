"""Telling the pool that a long job is getting on, so that it is not taken for a stalled one."""

import contextlib
import time
from collections.abc import Iterator

from hicserve.workers import front_end
from hicserve.workers.protocol.jobs import Heartbeat

_INTERVAL = 0.05
_due = 0.0
_depth = 0  # compiling a kernel compiles those that it calls


def report() -> None:
    """Restart the running job's timeout. Call it from the job's thread, as often as you like.

    Call it only after a piece of work of which the job has finitely many, or in a wait that ends.
    """
    global _due
    if (now := time.monotonic()) >= _due:
        _due = now + _INTERVAL
        front_end.send(Heartbeat(compiling=False))


@contextlib.contextmanager
def compiling(anew: bool = False) -> Iterator[None]:
    """The compiler cannot report, so the pool allows it as long as a worker's start."""
    global _depth
    front_end.send(Heartbeat(compiling=True, anew=anew))
    _depth += 1
    try:
        yield
    finally:
        _depth -= 1
        front_end.send(Heartbeat(compiling=_depth > 0))
