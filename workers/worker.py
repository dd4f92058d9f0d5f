"""Putting a worker's parts together, and answering one job with them."""

import logging
import threading
from collections.abc import Hashable
from typing import Any

import numpy as np

from hicserve._arrays import Array
from hicserve._memory.lru import Lru
from hicserve._messages import printable_traceback
from hicserve.errors import HicserveError, LimitError, SharedMemoryError, WorkerError
from hicserve.workers.cache.matrix import CachedMatrix, Tally
from hicserve.workers.cache.results import Results
from hicserve.workers.cache.shared import SharedCache
from hicserve.workers.derived.stack import Stacks
from hicserve.workers.handlers import handlers
from hicserve.workers.inputs.filling import input_handlers
from hicserve.workers.mappings import Mappings
from hicserve.workers.matrix.interface import Matrix
from hicserve.workers.protocol.cache_memory import CacheMemory
from hicserve.workers.protocol.channel import Place, WorkerSettings
from hicserve.workers.protocol.jobs import Job, Postponed, Reply, Unfinished
from hicserve.workers.protocol.views import View
from hicserve.workers.readers.interface import ReaderSettings
from hicserve.workers.readers.open_files import OpenFiles
from hicserve.workers.readers.preparing import Preparing

logger = logging.getLogger("hicserve")

_RECENT_CHUNKS = 4 << 20
_KEPT_MATRICES = 1 << 14


class Worker:
    def __init__(self, settings: WorkerSettings, mappings: Mappings, place: Place) -> None:
        np.seterr(all="ignore")  # NaN and inf are ordinary values here
        self._pages: Lru[Hashable, Array] = Lru(settings.index_size)
        reading = ReaderSettings(
            self._pages,
            Lru(_RECENT_CHUNKS),
            settings.fast_reader,
            settings.remote_timeout,
            settings.store,
            settings.fetched,
            settings.verified,
            settings.unpacked,
            settings.tables,
        )
        if settings.unpacked is not None and place.number == 0:
            # In a thread, since the store's disk may hang.
            threading.Thread(target=settings.unpacked.secure, daemon=True).start()
        self._cache = _open_cache(settings, mappings, place)
        self._tally = Tally()
        self._files = OpenFiles(reading)
        self._matrices: Lru[Hashable, Matrix] = Lru(_KEPT_MATRICES)
        self._notes: dict[str, str] = {}
        self._stacks = Stacks(self._files, self._pages, self._notes)
        results = Results(self._cache, self._tally, self._notes, self._files.confirm_reads)
        self._handlers = handlers(
            self._files, self._open, results, mappings, settings.remote_timeout
        )
        self._handlers |= input_handlers(self._files, mappings, self._cache)
        self._preparing = Preparing(self._files)
        self._handlers |= self._preparing.handlers

    def answer(self, job: Job[Any]) -> Reply:
        """Run a job. Its result stands only if its files did not change meanwhile."""
        result, error = None, None
        try:
            try:
                result = self._handlers[type(job)](job)
            finally:
                self._files.confirm()
        except Postponed:
            result = Unfinished([])
        except HicserveError as typed:
            # The traceback holds this frame, which holds the error: a cycle that would keep
            # the job's arrays until the next full collection.
            error = typed.with_traceback(None)
            error.__context__ = error.__cause__ = None
        except MemoryError:
            error = LimitError(
                f"A worker ran out of memory on {job.subject!r}. Ask for less at once."
            )
        except Exception as unforeseen:
            logger.error("A job failed.\n%s", printable_traceback(unforeseen))
            error = WorkerError(f"A job on sample {job.subject!r} failed: {unforeseen!r}.")
        notes = self._notes.copy()
        self._notes.clear()
        tally = self._tally
        return None if error else result, error, notes, (tally.hits, tally.misses, tally.decoded)

    def tidy(self) -> None:
        self._files.close_changed()
        self._preparing.give_up()

    def _open(self, view: View) -> Matrix:
        """The stack of matrices behind a view."""
        self._stacks.use(view)
        name: Any = view._replace(steps=())
        matrix = self._matrices.get(name)
        if matrix is None:
            below = self._stacks.build(name)
            cached = CachedMatrix(below, self._cache, self._tally, self._files.confirm_reads)
            matrix = self._matrices.put(name, cached)
        return matrix


def _open_cache(settings: WorkerSettings, mappings: Mappings, place: Place) -> SharedCache | None:
    if place.cache is None:
        return None
    mappings.attach(place.cache)
    try:
        shared = mappings.bytes_of(place.cache.number)
    except SharedMemoryError:
        raise MemoryError("the cache cannot be mapped. Lower --cache-size.") from None
    memory = CacheMemory.over(shared, settings.cache_size, place.workers)
    return SharedCache(memory, place.number, settings.store)
