"""A private server, which lives and dies with the process that launched it."""

import atexit
import contextlib
import json
import os
import secrets
import subprocess
import sys
import threading
from collections.abc import Iterable
from typing import Any, Literal

from hicserve._client.client import Client
from hicserve._wire.problems import error_from_reply
from hicserve.errors import StartupError

_START_PATIENCE = 600.0
_STOP_PATIENCE = 10.0


def launch(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] = (),
    *,
    workers: int | None = None,
    cache_size: int | str | None = None,
    transport: Literal["auto", "shm", "npy"] = "auto",
    **settings: Any,
) -> Client:
    """Start a server of your own, and return its client.

    The server is a separate program, so a script needs no ``__main__`` guard. It listens on a
    free loopback port with a token of its own, and ends when the client is closed or this
    process does. Closing a copy of the client in another process leaves it running.

    Parameters
    ----------
    paths
        Folders, files, ``file::/group`` URIs, URLs or sample sheets.
    workers
        By default, one for each usable CPU.
    cache_size
        Bytes of decoded counts in all workers, like ``"4GB"``. 0 turns the cache off.
    transport
        As for `Client`.
    **settings
        Any flag of ``hicserve serve``, such as ``demo=True`` or ``max_result="8GB"``.
    """
    Client(transport=transport)  # refuses a bad value before anything is started
    given = {"workers": workers, "cache_size": cache_size, **settings}
    chosen = {
        "paths": [paths] if isinstance(paths, str | os.PathLike) else list(paths),
        "token": secrets.token_urlsafe(24),
        # The environment's address, socket and samples belong to some other server.
        "host": "127.0.0.1",
        "port": 0,
        "socket": None,
        "tls_cert": None,
        "tls_key": None,
        "sheet": None,
        "demo": False,
        "log_level": "warning",
        "drain_timeout": 1,
        **{name: value for name, value in given.items() if value is not None},
    }
    server = PrivateServer(chosen)
    client = Client(server.url, chosen["token"], transport, ca_file=chosen["tls_cert"])
    client._server = server
    client._session.may_return = server.is_running
    client._session.connections.reached = True
    return client


class PrivateServer:
    def __init__(self, settings: dict[str, Any]) -> None:
        # The settings hold the token, so they go through a pipe, not the command line.
        line = json.dumps(settings, default=str).encode() + b"\n"
        self._owner = os.getpid()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "hicserve", "_private"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C in a notebook stops a cell, not the server
        )
        atexit.register(self.stop)
        try:
            self.url = self._handshake(line)
        except BaseException:
            self.stop()
            raise

    def is_running(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        if os.getpid() != self._owner:
            return
        atexit.unregister(self.stop)
        self._process.terminate()
        try:
            self._process.wait(_STOP_PATIENCE)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout):
            if pipe is not None:
                with contextlib.suppress(OSError):
                    pipe.close()

    def _handshake(self, settings: bytes) -> str:
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin is not None
        assert stdout is not None
        watchdog = threading.Timer(_START_PATIENCE, self._process.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            with contextlib.suppress(BrokenPipeError):
                stdin.write(settings)
                stdin.flush()
            answer = next((line for line in stdout if line.startswith(b'{"')), None)
        finally:
            watchdog.cancel()
        if answer is None:
            raise StartupError(
                "The server ended without a word; its standard error has the reason. To see it, "
                f"run: {sys.executable} -m hicserve serve PATH"
            )
        if "url" not in json.loads(answer):
            raise error_from_reply(500, answer)
        return str(json.loads(answer)["url"])
