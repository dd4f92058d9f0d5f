"""The segments that a worker has mapped. Keeping a mapping saves its page faults."""

import mmap
import os
import socket

import numpy as np

from hicserve._arrays import Array
from hicserve.errors import SharedMemoryError
from hicserve.workers.protocol.jobs import SegmentRef


class Mappings:
    """The front end says what to map and unmap, and sends each descriptor over `descriptors`."""

    def __init__(self, descriptors: socket.socket) -> None:
        self._descriptors = descriptors
        self._mapped: dict[int, Array | OSError] = {}

    def attach(self, segment: SegmentRef) -> None:
        try:
            self._mapped[segment.number] = np.frombuffer(self._map(segment), np.uint8)
        except OSError as error:
            self._mapped[segment.number] = error.with_traceback(None)

    def bytes_of(self, number: int) -> Array:
        mapped = self._mapped[number]
        if isinstance(mapped, OSError):
            raise SharedMemoryError(f"A worker cannot map the result's memory: {mapped}.")
        return mapped

    def forget(self, number: int) -> None:
        del self._mapped[number]

    def _map(self, segment: SegmentRef) -> mmap.mmap:
        if isinstance(segment.handle, str):
            return mmap.mmap(-1, segment.size, tagname=segment.handle)  # type: ignore[call-arg]
        _, received, _, _ = socket.recv_fds(self._descriptors, 1, 1)
        if not received:
            raise OSError("it has too many open files")
        try:
            return mmap.mmap(received[0], segment.size)
        finally:
            os.close(received[0])
