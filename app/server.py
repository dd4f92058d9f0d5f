"""Starting the service, running it, and ending it."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import socket
import ssl
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any

import uvicorn

from hicserve import _clock
from hicserve._memory.shared import SharedMarks, SharedPages, SharedTables
from hicserve._store import Store, default_folder
from hicserve.app import logs
from hicserve.app.catalog.catalog import Catalog
from hicserve.app.catalog.discovery import Scanner
from hicserve.app.catalog.merging import check_columns
from hicserve.app.delivery.segment_socket import SegmentSocket
from hicserve.app.delivery.stream_buffers import StreamBuffers
from hicserve.app.demo import ensure_demo
from hicserve.app.dispatch.pool import WorkerPool
from hicserve.app.dispatch.preparations import Preparations
from hicserve.app.http.policy import Policy, policy_for
from hicserve.app.settings import Settings, is_loopback
from hicserve.app.sources.deriving import Deriver
from hicserve.app.sources.sources import Sources
from hicserve.errors import StartupError
from hicserve.workers.protocol.channel import WorkerSettings
from hicserve.workers.protocol.files import host_of, is_remote

logger = logging.getLogger("hicserve")

OnReady = Callable[[Catalog, str, Policy], Awaitable[None]]


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        # uvicorn would raise the signal again after draining, and so not exit with 0.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.handle_exit)
        yield


def serve(settings: Settings, on_ready: OnReady, wanted: Callable[[], bool] = lambda: True) -> None:
    """Serve until a signal arrives or the server is no longer `wanted`.

    `on_ready` is given the catalog, its URL and who is served, once the workers have started.
    """
    logs.configure(settings.log_level, settings.log_json)
    settings = _with_absolute_paths(settings)
    _allow_many_descriptors()
    listener = _listen(settings)
    paths = [*settings.paths, *([str(ensure_demo())] if settings.demo else [])]
    scanner = Scanner(paths, settings.sheet, settings.chromsizes, settings.min_mapq)
    check_columns(settings.merge_by, scanner)
    store = Store(settings.cache_dir or default_folder(), settings.disk_size, settings.share_cache)
    worker = WorkerSettings(
        settings.cache_size,
        settings.index_size,
        settings.fast_reader,
        settings.remote_timeout,
        store if settings.cache_dir and settings.cache_size else None,
        SharedPages.create(),
        SharedMarks.create(),
        store,
        SharedTables.create(),
    )
    one_host = settings.sheet is None and len(set(map(host_of, paths))) == 1
    pool = WorkerPool(settings.workers, worker, settings.job_timeout, one_host)
    preparations = Preparations(store)
    sources = Sources(Deriver(pool, preparations, settings.max_bins))
    catalog = Catalog(scanner, pool, preparations, sources.of, settings)
    factory: Callable[[], asyncio.AbstractEventLoop] = asyncio.new_event_loop
    with contextlib.suppress(ImportError):
        from uvloop import new_event_loop as factory
    # The loop is not closed, which would wait for threads that hang on dead storage.
    factory().run_until_complete(_run(settings, catalog, pool, listener, on_ready, wanted))


async def _run(
    settings: Settings,
    catalog: Catalog,
    pool: WorkerPool,
    listener: socket.socket,
    on_ready: OnReady,
    wanted: Callable[[], bool],
) -> None:
    segments = SegmentSocket(settings.socket, settings.max_shared, pool)
    buffers = StreamBuffers(settings.stream_memory, pool)
    try:
        pool.spawn()
        segments.open()
        # FastAPI is imported here, while the workers load.
        from hicserve.app.http.api import create_app

        policy = policy_for(settings, listener)
        app = create_app(settings, policy, catalog, pool, segments, buffers)
        server = _Server(_configure(app, settings))
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
        address = f"[{host}]" if ":" in host else host
        url = f"http{'s' * bool(settings.tls_cert)}://{address}:{listener.getsockname()[1]}"

        async def start() -> None:
            await pool.start()
            gc.freeze()
            await on_ready(catalog, url, policy)

        serving = asyncio.create_task(server.serve([listener]))
        starting = asyncio.create_task(start())
        while not (await asyncio.wait([serving], timeout=_clock.TICK))[0]:
            _clock.now()  # keeps it running, for those who time work in other threads
            if pool.failure is not None or not wanted():
                server.should_exit = server.force_exit = True
        starting.cancel()
        await asyncio.gather(starting, return_exceptions=True)
        serving.result()
        if pool.failure is not None:
            raise pool.failure
    finally:
        segments.close()
        buffers.close()
        await pool.stop()


def _configure(app: Callable[..., Any], settings: Settings) -> uvicorn.Config:
    if settings.public:
        logger.warning("Serving WITHOUT A TOKEN to all who can reach %s (--public).", settings.host)
    config = uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=120,
        timeout_graceful_shutdown=round(settings.drain_timeout),
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
    )
    try:
        config.load()
    except (OSError, ssl.SSLError) as error:
        raise StartupError(f"The TLS certificate or key cannot be loaded: {error}.") from None
    return config


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise StartupError(
            f"Cannot listen on {settings.host}:{settings.port} ({error.strerror}). "
            "Choose another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Closing a connection waits for its data to leave; this ends one that never reads.
    _tune(listener, "TCP_USER_TIMEOUT", int(2000 * settings.stall_timeout))
    if is_loopback(settings.host):
        # Loopback has no congestion, and the pacing of newer algorithms only costs CPU.
        _tune(listener, "TCP_CONGESTION", b"reno")
    return listener


def _tune(listener: socket.socket, option: str, value: int | bytes) -> None:
    """Set a TCP option, if this Python and this system have it."""
    with contextlib.suppress(AttributeError, OSError):
        listener.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)


def _allow_many_descriptors() -> None:
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))


def _with_absolute_paths(settings: Settings) -> Settings:
    """The current folder may be deleted. With a relative PYTHONPATH, no worker could then start."""
    try:
        paths = [path if is_remote(path) else _absolute(path) for path in settings.paths]
        files = {
            name: Path(_absolute(str(path)))
            for name in ("sheet", "cache_dir", "socket", "tls_cert", "tls_key")
            if (path := getattr(settings, name)) is not None
        }
        if search := os.environ.get("PYTHONPATH"):
            os.environ["PYTHONPATH"] = os.pathsep.join(map(_absolute, search.split(os.pathsep)))
    except FileNotFoundError:
        raise StartupError(
            "The current folder has been deleted. Change to another, or give absolute paths."
        ) from None
    return settings.model_copy(update={"paths": paths, **files})


def _absolute(path: str) -> str:
    """Only a leading ".." is resolved: a later one may follow a link, or be in a group's name."""
    path = os.path.expanduser(path)
    if os.path.isabs(path):
        return path
    folder, parts = Path.cwd(), path.split("/")
    while parts and parts[0] in ("", ".", ".."):
        folder = folder.parent if parts.pop(0) == ".." else folder
    return os.path.join(folder, "/".join(parts)) if parts else str(folder)
