"""Everything that a worker keeps from job to job."""

import numpy as np

from hicserve._memory.lru import Lru
from hicserve.workers.main import WorkerSettings
from hicserve.workers.mappings import Mappings
from hicserve.workers.matrix.cache import BlockCache
from hicserve.workers.matrix.cached import CountReader
from hicserve.workers.readers.interface import Resources
from hicserve.workers.readers.open_files import Library

_RECENT_CHUNKS = 4 << 20


class Workbench:
    def __init__(self, settings: WorkerSettings, mappings: Mappings) -> None:
        # NaN and inf are ordinary values here.
        np.seterr(all="ignore")
        resources = Resources(
            pages=Lru(settings.index_size),
            chunks=Lru(_RECENT_CHUNKS),
            fast=settings.fast_reader,
            remote_timeout=settings.remote_timeout,
        )
        self.cache = BlockCache(settings.cache_size)
        self.library = Library(resources, on_change=self.cache.drop)
        self.counts = CountReader(self.library, self.cache)
        self.mappings = mappings
