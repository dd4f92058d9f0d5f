"""What a worker is started with, and framed messages on its private socket to the front end."""

import asyncio
import importlib
import pickle
import socket
from collections.abc import Callable
from typing import Any, NamedTuple

from hicserve._memory.shared import SharedMarks, SharedPages, SharedTables
from hicserve._store import Store
from hicserve.workers.protocol.jobs import Fill, SegmentRef

_PREFIX = 8


class WorkerSettings(NamedTuple):
    cache_size: int  # for all workers together
    index_size: int
    fast_reader: bool
    remote_timeout: float
    store: Store | None = None  # only if decoded tiles and remote bytes may go to disk
    fetched: SharedPages = SharedPages()  # of remote files
    verified: SharedMarks = SharedMarks()  # rows of coolers
    unpacked: Store | None = None  # for files that cannot be read as they are
    tables: SharedTables = SharedTables()


class Place(NamedTuple):
    """Which worker of how many it is, and the memory of their cache."""

    number: int
    workers: int
    cache: SegmentRef | None


def run_worker(*arguments: Any) -> None:
    """The target of a spawned process. The worker's own code is loaded there alone."""
    importlib.import_module("hicserve.workers.main").work(*arguments)


def encode(message: object) -> bytes:
    if type(message) is Fill:  # pickle takes longer to name a class than to write all of this
        message = [*vars(message).values()]
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return len(body).to_bytes(_PREFIX, "little") + body


def receive(connection: socket.socket) -> Any:
    """The worker's next message. Raises EOFError once the front end has gone."""
    length = int.from_bytes(_read(connection, _PREFIX), "little")
    message = pickle.loads(_read(connection, length))
    return Fill(*message) if type(message) is list else message


def _read(connection: socket.socket, count: int) -> bytearray:
    buffer = bytearray(count)
    unread = memoryview(buffer)
    while unread:
        received = connection.recv_into(unread)
        if not received:
            raise EOFError
        unread = unread[received:]
    return buffer


class Receiver(asyncio.Protocol):
    """The front end's side, which never blocks, even on half a message."""

    def __init__(self, on_message: Callable[[Any], None], on_close: Callable[[], None]) -> None:
        self._on_message = on_message
        self._on_close = on_close
        self._buffer = bytearray()

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        while len(self._buffer) >= _PREFIX:
            end = _PREFIX + int.from_bytes(self._buffer[:_PREFIX], "little")
            if len(self._buffer) < end:
                return
            message = pickle.loads(memoryview(self._buffer)[_PREFIX:end])
            del self._buffer[:end]
            self._on_message(message)

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_close()
