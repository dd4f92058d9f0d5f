"""One process's dealings with a server: retries, and the choice of transport."""

import http.client
import math
import os
import random
import threading
import time
from collections.abc import Callable, Hashable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

import numpy as np
from pydantic_core import from_json

from hicserve import _clock
from hicserve._client.connections import Call, Cancellation, Connections, Endpoint
from hicserve._client.progress import Waiting
from hicserve._client.segments import SegmentPool
from hicserve._memory.buffers import Buffers
from hicserve._pickles import Pickled
from hicserve._wire import npy
from hicserve._wire.headers import FRAMED, SEGMENT, SHARE_FROM
from hicserve._wire.problems import PreparingError
from hicserve._wire.replies import TransportInfo
from hicserve.errors import OverloadedError, SharedMemoryError, UnavailableError

Outcome = TypeVar("Outcome")

# Under transport="auto", smaller results are not worth a segment.
_SHARE_FROM = 1 << 18
_PROBE_AGAIN_AFTER = 30.0
# A server that has never answered is more likely a wrong URL than a restart.
_FIRST_CONTACT = 2.0
_SHARING_TRIES = 3
_jitter = random.SystemRandom()  # leaves the user's random state alone


class Result(NamedTuple):
    manifest: dict[str, Any]
    data: Any  # an ndarray, or bytes for the other formats
    inputs: Mapping[str, Any] = MappingProxyType({})


class _Route(NamedTuple):
    proxied: bool
    segments: SegmentPool | None
    expires: float


class Session:
    """It is safe to share between threads, and is never used across a fork."""

    def __init__(self, endpoint: Endpoint, reached: bool) -> None:
        self.pid = os.getpid()
        self.connections = Connections(endpoint)
        self.connections.reached = reached
        # Whether waiting for the server can help. A launched server that has died stays dead.
        self.may_return: Callable[[], bool] = lambda: True
        self._endpoint = endpoint
        self._route: _Route | None = None
        self._probing = threading.Lock()
        self._buffers = Buffers()
        self._sizes: dict[Hashable, int] = {}

    def close(self) -> None:
        self.connections.close()
        self._forget(self._route)
        self._buffers = Buffers()

    def json(self, call: Call) -> Any:
        return self.retry(lambda: self.connections.send(call, {}, _read_json), call.cancellation)

    def encoded(self, call: Call) -> Result:
        """A result that is no npy array, as bytes."""

        def read(reply: http.client.HTTPResponse) -> Result:
            return Result(_read_manifest(reply), reply.read())

        return self.retry(lambda: self.connections.send(call, {"accept": FRAMED}, read))

    def is_proxied(self, cancellation: Cancellation | None) -> bool:
        return self.retry(lambda: self._probe(cancellation), cancellation).proxied

    def array(self, call: Call, kind: Hashable | None) -> Result:
        """An array. Calls of one `kind` are guessed to be of one size; None is always streamed."""
        return self.retry(lambda: self._try_array(call, kind), call.cancellation)

    def retry(
        self, attempt: Callable[[], Outcome], cancellation: Cancellation | None = None
    ) -> Outcome:
        """Try until the server answers or the time is up, pausing longer each time.

        While the server says that it is preparing the answer, there is no deadline.
        """
        try:
            return self._persist(attempt, cancellation)
        except PreparingError as error:
            progress = error.progress
        with Waiting() as waiting:
            while True:
                waiting.show(**progress.model_dump())
                try:
                    return self._persist(attempt, cancellation)
                except PreparingError as error:
                    progress = error.progress

    def _persist(
        self, attempt: Callable[[], Outcome], cancellation: Cancellation | None
    ) -> Outcome:
        started, pause, sharing_tries = math.inf, 0.0, 0
        while True:
            try:
                return attempt()
            except PreparingError:
                raise
            except UnavailableError as error:
                started = min(started, _clock.now())
                patience = self._endpoint.retry_for
                if not self.connections.reached:
                    patience = min(patience, _FIRST_CONTACT)
                sharing_tries += isinstance(error, SharedMemoryError)
                hopeless = sharing_tries == _SHARING_TRIES and self._endpoint.transport == "shm"
                # The first retry is free: the server may just have closed an idle connection.
                late = _clock.now() - started + pause > patience or not self.may_return()
                if hopeless or (pause and late):
                    raise
                if isinstance(error, OverloadedError):
                    pause = max(pause, 1.0)  # the server's Retry-After
            _clock.wait(pause * _jitter.uniform(0.5, 1.5), (cancellation or time).sleep)
            pause = min(max(2 * pause, 0.05), 2.0)

    def _try_array(self, call: Call, kind: Hashable | None) -> Result:
        headers = {"accept": FRAMED}
        route = None if kind is None else self._probe(call.cancellation)
        if route is not None and route.segments is not None:
            try:
                result = self._try_sharing(call, kind, route.segments)
            except SharedMemoryError:
                self._forget(route, rest=self._endpoint.transport == "auto")
                raise
            except UnavailableError as error:
                if type(error) is UnavailableError:  # the server may be a new one next time
                    self._forget(route)
                raise
            if result is not None:
                return result
        return self.connections.send(call, headers, self._read)[1]

    def _try_sharing(self, call: Call, kind: Hashable, pool: SegmentPool) -> Result | None:
        """None if no segment is to be had. A wrong guess at the size costs one more request."""
        least = _SHARE_FROM if self._endpoint.transport == "auto" else 1
        nbytes = self._sizes.get(kind, 0)
        for _ in range(3):
            headers = {"accept": FRAMED, SHARE_FROM: str(least)}
            pool.age(nbytes)
            segment = pool.lease(nbytes) if nbytes >= least else None
            if segment is not None:
                headers[SEGMENT] = segment.token
            elif nbytes >= least:
                break
            try:
                status, result = self.connections.send(call, headers, self._read)
            except BaseException:
                if segment is not None:
                    pool.retire(segment)
                raise
            places = _places(result.manifest)
            if len(self._sizes) > 256:
                self._sizes.clear()
            shape, dtype, offset = places[-1]
            nbytes = self._sizes[kind] = offset + math.prod(shape) * np.dtype(dtype).itemsize
            if segment is not None and status == 201:
                memory = pool.expose(segment, nbytes)
                arrays: list[Any] = [np.ndarray(s, d, memory, at) for s, d, at in places]
                return _result(result.manifest, arrays)
            if segment is not None:
                pool.give_back(segment)
            if status == 200:
                return result
        return None

    def _read(self, reply: http.client.HTTPResponse) -> tuple[int, Result]:
        manifest = _read_manifest(reply)
        if reply.status != 200:
            return reply.status, Result(manifest, None)
        arrays = [self._buffers.empty(shape, dtype) for shape, dtype, _ in _places(manifest)]
        for array in arrays:
            npy.read_into(reply, array)
        return reply.status, _result(manifest, arrays)

    def _probe(self, cancellation: Cancellation | None) -> _Route:
        """Find out whether this server and this process can share memory."""
        route = self._route
        if route is not None and time.monotonic() < route.expires:
            return route
        call = Call("/v1/transport", cancellation=cancellation)
        info = TransportInfo(**self.connections.send(call, {}, _read_json))
        with self._probing:
            if self._route is not None and self._route is not route:
                return self._route
            segments = None
            try:
                if info.socket is None:
                    raise SharedMemoryError("The server is behind a proxy, or cannot share memory.")
                if self._endpoint.transport != "npy":
                    address = os.environ.get("HICSERVE_SOCKET") if info.socket[0] != "@" else None
                    segments = SegmentPool(address or info.socket, info.instance)
            except SharedMemoryError as error:
                if self._endpoint.transport == "shm":
                    raise SharedMemoryError(f"{error} Use transport='auto' or 'npy'.") from None
            expires = math.inf if segments else time.monotonic() + _PROBE_AGAIN_AFTER
            route = self._route = _Route(info.proxied, segments, expires)
        return route

    def _forget(self, route: _Route | None, rest: bool = False) -> None:
        """Drop a route. To `rest` is to stream for a second before trying to share again."""
        if route is not None and self._route is route:
            self._route = _Route(route.proxied, None, time.monotonic() + 1) if rest else None
            if route.segments is not None:
                route.segments.close()


class Connected(Pickled):
    """What the package's other modules need of a client."""

    __slots__ = ("_current", "_endpoint")
    _current: Session
    _endpoint: Endpoint

    @property
    def url(self) -> str:
        raise NotImplementedError

    @property
    def _session(self) -> Session:
        if self._current.pid != os.getpid():
            self._current = Session(self._endpoint, self._current.connections.reached)
        return self._current


def session_of(client: Connected) -> Session:
    return client._session


def _places(manifest: dict[str, Any]) -> list[tuple[tuple[int, ...], str, int]]:
    """The shape, dtype and offset of the matrices, then of each further array."""
    arrays = (manifest, *manifest.get("inputs", {}).values())
    return [(tuple(array["shape"]), array["dtype"], array.get("offset", 0)) for array in arrays]


def _result(manifest: dict[str, Any], arrays: list[Any]) -> Result:
    inputs = dict(zip(manifest.get("inputs", ()), arrays[1:], strict=True))
    return Result(manifest, arrays[0], inputs)


def _read_json(reply: http.client.HTTPResponse) -> Any:
    return from_json(reply.read())


def _read_manifest(reply: http.client.HTTPResponse) -> dict[str, Any]:
    line = reply.readline()
    if not line.endswith(b"\n"):
        raise UnavailableError("The reply ended early.")
    manifest: dict[str, Any] = from_json(line)
    return manifest
