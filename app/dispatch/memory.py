"""Memory that the front end makes for workers to map."""

import itertools
import mmap
import os
import secrets
import tempfile

from hicserve._memory import memfd
from hicserve.workers.protocol.jobs import SegmentRef
from hicserve.workers.protocol.startup import PASSES_DESCRIPTORS

_numbers = itertools.count()


def create_memory(name: str, size: int) -> tuple[int | str, mmap.mmap]:
    """Zeros, and their descriptor or tag.

    They are in no folder, so nothing is left once the processes that hold them have gone.
    """
    if not PASSES_DESCRIPTORS:
        tag = f"hicserve-{secrets.token_hex(16)}"
        return tag, mmap.mmap(-1, size, tagname=tag)  # type: ignore[call-arg]
    try:
        descriptor = memfd.create(f"hicserve-{name}", size)
    except OSError:
        with tempfile.TemporaryFile() as file:
            file.truncate(size)
            descriptor = os.dup(file.fileno())
    try:
        return descriptor, mmap.mmap(descriptor, size)
    except OSError:
        os.close(descriptor)
        raise


def refer_to(size: int, handle: int | str) -> SegmentRef:
    return SegmentRef(next(_numbers), size, handle)
