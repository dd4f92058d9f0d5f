"""Interrupting requests that other threads are waiting on."""

import contextlib
import socket
import threading
from collections.abc import Iterator


class Cancelled(Exception):
    """Nobody wants this request's result any more."""


class Cancellation:
    def __init__(self) -> None:
        self._event = threading.Event()
        self._sockets: set[socket.socket] = set()

    def cancel(self) -> None:
        self._event.set()
        for waiting in list(self._sockets):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(waiting, socket.SHUT_RDWR)  # beneath TLS, if any

    def sleep(self, seconds: float) -> None:
        if self._event.wait(seconds):
            raise Cancelled

    @contextlib.contextmanager
    def watching(self, waiting: socket.socket) -> Iterator[None]:
        self._sockets.add(waiting)
        try:
            if self._event.is_set():
                raise Cancelled
            yield
        finally:
            self._sockets.discard(waiting)
