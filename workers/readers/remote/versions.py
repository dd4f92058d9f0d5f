"""Asking a host which version of a file it has."""

import time

from hicserve._memory.lru import Lru
from hicserve.errors import FileChangedError
from hicserve.workers.protocol.files import FileVersion
from hicserve.workers.readers.remote.host import host_of
from hicserve.workers.readers.remote.urls import identity_of

_TICK = 1.0  # of Last-Modified, and of the ETags that web servers make from it
_ATTEMPTS = 3
_settled: Lru[str, str] = Lru(1024)


def remote_version(url: str, timeout: float) -> FileVersion:
    """A file that was written in this very second could change unseen, so that is waited out."""
    host = host_of(url, timeout)
    for _ in range(_ATTEMPTS):
        stamp = host.stamp()
        # Some hosts date every reply now, and yet have a true ETag.
        if not stamp.just_written or _settled.get(url) == stamp.content:
            return FileVersion(url, identity_of(url), stamp.content, 0)
        time.sleep(_TICK)
        _settled.put(url, stamp.content)
    raise FileChangedError("its remote file is still being written.")
