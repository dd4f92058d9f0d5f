"""The life of a worker process."""

import contextlib
import ctypes
import selectors
import signal
import socket
import sys
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

from hicserve.errors import StartupError
from hicserve.workers import held, progress
from hicserve.workers.mappings import Mappings
from hicserve.workers.protocol import channel
from hicserve.workers.protocol.jobs import (
    NO_COUNTS,
    Answer,
    Ask,
    AskForHost,
    Forget,
    Progress,
    SegmentRef,
)
from hicserve.workers.protocol.startup import Place, WorkerSettings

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
            reason = StartupError(f"{type(error).__name__}: {error}")
            connection.sendall(channel.encode((None, reason, {}, NO_COUNTS)))
            return
        connection.sendall(channel.encode((None, None, {}, NO_COUNTS)))
        progress.connect(lambda compiling: connection.sendall(channel.encode(Progress(compiling))))
        early: deque[Any] = deque()
        held.connect(partial(_ask, connection, early))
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
                connection.sendall(channel.encode(worker.answer(message)))


def _ask(connection: socket.socket, early: deque[Any], question: Ask | AskForHost) -> Any:
    """Messages that come before the answer wait in `early`."""
    connection.sendall(channel.encode(question))
    while not isinstance(message := channel.receive(connection), Answer):
        early.append(message)
    return message.value


@contextlib.contextmanager
def _without_blas() -> Iterator[None]:
    """Keep numba from loading SciPy's BLAS, which no kernel uses, at 30 MB for each worker."""
    sys.modules["scipy.linalg"] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules["scipy.linalg"]
