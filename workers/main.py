"""The life of a worker process."""

import contextlib
import ctypes
import gc
import selectors
import signal
import socket
import sys
from collections.abc import Iterator

from hicserve.errors import StartupError
from hicserve.workers import front_end
from hicserve.workers.mappings import Mappings
from hicserve.workers.protocol import channel
from hicserve.workers.protocol.channel import Place, WorkerSettings
from hicserve.workers.protocol.jobs import Forget, SegmentRef

_PR_SET_PDEATHSIG = 1
_TIDY_AFTER = 10.0


def work(
    connection: socket.socket, descriptors: socket.socket, settings: WorkerSettings, place: Place
) -> None:
    """Answer jobs in order until the front end closes the connection."""
    # Ctrl-C and schedulers signal the whole group; the front end decides when workers stop.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # A stuck or stopped worker would never see its connection close.
    with contextlib.suppress(TypeError, AttributeError):  # not every system has the call
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    with contextlib.suppress(EOFError, ConnectionError):
        try:
            # HDF5 and numba load here, in the child alone.
            with _without_blas():
                from hicserve.workers.worker import Worker

            mappings = Mappings(descriptors)
            worker = Worker(settings, mappings, place)
        except Exception as error:
            connection.sendall(channel.encode(StartupError(f"{type(error).__name__}: {error}")))
            return
        gc.freeze()  # the compiler makes much garbage, and each collection would scan all modules
        front_end.connection, early = connection, front_end.early
        front_end.send(None)
        selector = selectors.DefaultSelector()
        selector.register(connection, selectors.EVENT_READ)
        while True:
            while not early and not selector.select(_TIDY_AFTER):
                worker.tidy()
            message = early.popleft() if early else channel.receive(connection)
            if isinstance(message, SegmentRef):
                mappings.attach(message)
            elif isinstance(message, Forget):
                mappings.forget(message.number)
            else:
                front_end.send(worker.answer(message))


@contextlib.contextmanager
def _without_blas() -> Iterator[None]:
    """Keep numba from loading SciPy's BLAS, which no kernel uses, at 30 MB for each worker."""
    sys.modules["scipy.linalg"] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules["scipy.linalg"]
