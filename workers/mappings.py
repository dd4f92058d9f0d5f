"""The segments that a worker has mapped. Keeping a mapping saves its page faults."""

import mmap
import os

import numpy as np

from hicserve.errors import SharedMemoryError
from hicserve.workers.arrays import Array
from hicserve.workers.descriptors import descriptor_share
from hicserve.workers.jobs import SegmentRef
from hicserve.workers.lru import Lru


class Mappings:
    def __init__(self) -> None:
        self._mapped: Lru[int, Array] = Lru(descriptor_share(1024))

    def open(self, segment: SegmentRef) -> Array:
        """The segment's bytes."""
        mapped = self._mapped.get(segment.number)
        if mapped is not None:
            return mapped
        try:
            # The path names a descriptor, whose number may by now belong to something else.
            if os.stat(segment.path).st_ino != segment.inode:
                raise FileNotFoundError("it was released")
            with open(segment.path, "r+b", buffering=0) as file:
                if os.fstat(file.fileno()).st_ino != segment.inode:
                    raise FileNotFoundError("it was released")
                memory = mmap.mmap(file.fileno(), segment.size)
        except OSError as error:
            raise SharedMemoryError(f"A worker cannot map the result's memory: {error}.") from None
        return self._mapped.put(segment.number, np.frombuffer(memory, np.uint8))

    def forget(self, number: int) -> None:
        self._mapped.drop(number)
