"""What a worker is started with."""

import importlib
import socket
from typing import NamedTuple

from hicserve._memory.pages import SharedPages
from hicserve._store import Store

# Where sockets carry no descriptors, as on Windows, memory is shared by a tag.
PASSES_DESCRIPTORS = hasattr(socket, "SCM_RIGHTS")


class WorkerSettings(NamedTuple):
    cache_size: int
    index_size: int
    fast_reader: bool
    remote_timeout: float
    store: Store | None = None  # only if decoded tiles and remote bytes may go to disk
    fetched: SharedPages = SharedPages()  # of remote files


def run_worker(jobs: socket.socket, descriptors: socket.socket, settings: WorkerSettings) -> None:
    """The target of a spawned process. The worker's own code is loaded there alone."""
    importlib.import_module("hicserve.workers.main").work(jobs, descriptors, settings)
