"""Files on S3 or HTTPS, read through fsspec by range requests that pin one version."""

import errno
import functools
import gc
import io
import random
import time
from collections.abc import Callable
from typing import Any, TypeVar

from hicserve._extras import require
from hicserve._memory.lru import Lru
from hicserve.errors import FileChangedError, RemoteFileError, UnreadableFileError
from hicserve.workers.protocol.files import FileVersion
from hicserve.workers.readers.interface import ReaderSettings

Outcome = TypeVar("Outcome")

_ATTEMPTS = 3
_SMALLEST_REQUEST = 2304  # holds a node of a chunk index
_LARGEST_READ_AHEAD = 32 << 20
_KEPT_BYTES = 2 << 20


def remote_version(url: str, timeout: float) -> FileVersion:
    """Ask the host which version it has now."""
    filesystem = _filesystem(url, timeout)

    def ask() -> dict[str, Any]:
        filesystem.invalidate_cache()
        return dict(filesystem.info(url))

    info = _retry(ask)
    if info.get("size") is None or info.get("type") != "file":
        raise UnreadableFileError("its host gives no file of known size. Check the URL.")
    validator = info.get("ETag") or ""
    if validator.startswith("W/") or not validator:
        validator = info.get("Last-Modified", "")
    return FileVersion(url, url, f"{info['size']}-{validator}", 0)


class RemoteFile(io.RawIOBase):
    """A seekable file for h5py. Once told that more chunks follow, it fetches them together."""

    def __init__(self, version: FileVersion, settings: ReaderSettings) -> None:
        self._url = version.location
        size, _, self._validator = version.content.partition("-")
        self._size = int(size)
        self._filesystem = _filesystem(self._url, settings.remote_timeout)
        self._position = 0
        self._chunks_ahead = 0
        self._extents: Lru[int, bytes] = Lru(_KEPT_BYTES)
        self._latest = (0, b"")

    def announce(self, chunks: int) -> None:
        """Say that the next reads are this many consecutive chunks of one column."""
        self._chunks_ahead = chunks

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        start = self._position
        end = min(start + len(buffer), self._size)
        if end <= start:
            return 0
        base, data = self._extent(start, end)
        memoryview(buffer).cast("B")[: end - start] = data[start - base : end - base]
        self._position = end
        return end - start

    def _extent(self, start: int, end: int) -> tuple[int, bytes]:
        """Bytes that include `start` to `end`, and where they begin."""
        base, data = self._latest
        if base <= start and end <= base + len(data):
            return self._latest
        for base, data in self._extents.items():
            if base <= start and end <= base + len(data):
                self._extents.get(base)
                return base, data
        wanted = max(end - start, _SMALLEST_REQUEST)
        if self._chunks_ahead > 1:
            # Writers lay a column's chunks end to end, with index nodes between them. The
            # margin covers those, and chunks that compress less than this one.
            ahead = (end - start) * self._chunks_ahead * 3 // 2 + 14 * _SMALLEST_REQUEST
            wanted = max(wanted, min(ahead, _LARGEST_READ_AHEAD))
        data = _retry(lambda: self._download(start, min(start + wanted, self._size)))
        self._latest = (start, data)
        if len(data) < _KEPT_BYTES // 4:
            self._extents.put(start, data, len(data))
        return self._latest

    def _download(self, start: int, end: int) -> bytes:
        if self._url.startswith("s3://"):
            bucket, key, _ = self._filesystem.split_path(self._url)
            pinned = {"IfMatch": self._validator} if self._validator else {}
            sync = require("fsspec.asyn", "remote").sync

            async def get() -> bytes:
                reply = await self._filesystem._call_s3(
                    "get_object", Bucket=bucket, Key=key, Range=f"bytes={start}-{end - 1}", **pinned
                )
                async with reply["Body"] as body:
                    return bytes(await body.read())

            data = sync(self._filesystem.loop, get)
        else:
            condition = "If-Match" if self._validator.startswith('"') else "If-Unmodified-Since"
            headers = {condition: self._validator} if self._validator else {}
            options = {"size": self._size, "cache_type": "none", "headers": headers}
            with self._filesystem.open(self._url, **options) as file:
                file.seek(start)
                data = file.read(end - start)
        if len(data) != end - start:
            raise FileChangedError("its remote file has changed size. Try again.")
        return bytes(data)


def _filesystem(url: str, timeout: float) -> Any:
    return _connect(url.startswith("s3://"), timeout)


@functools.cache
def _connect(s3: bool, timeout: float) -> Any:
    fsspec = require("fsspec", "remote")
    if not s3:
        limits = require("aiohttp", "remote").ClientTimeout(total=timeout)
        return fsspec.filesystem("http", client_kwargs={"timeout": limits, "trust_env": True})
    require("s3fs", "remote")
    config = {"connect_timeout": timeout, "read_timeout": timeout, "retries": {"max_attempts": 0}}
    # Public buckets need no keys, and refuse nothing to a request that has none.
    keyless = require("botocore.session", "remote").get_session().get_credentials() is None
    filesystem = fsspec.filesystem("s3", anon=keyless, config_kwargs=config)
    filesystem.retries = 1
    return filesystem


def _retry(request: Callable[[], Outcome]) -> Outcome:
    """Run a request, again if its failure may pass. Errors omit the URL, which may be signed."""
    for attempt in range(_ATTEMPTS):
        if attempt:
            time.sleep(random.uniform(0.1, 0.3) * attempt)
        # h5py holds its lock while it waits for us. If fsspec's thread collected an h5py object
        # meanwhile, it would wait for that lock.
        gc.disable()
        try:
            return request()
        except FileChangedError:
            raise
        except Exception as error:
            cause = error.__cause__ or error
            status = _status(cause)
            if status in (412, 416):
                raise FileChangedError("its remote file has changed. Try again.") from None
            if isinstance(error, ValueError) and "range requests" in str(error):
                raise UnreadableFileError(
                    "its host ignores Range requests, so it must be downloaded and served locally"
                ) from None
            if status in (401, 403, 404, 410) or (
                cause is error and isinstance(error, FileNotFoundError | PermissionError)
            ):
                refusal = UnreadableFileError(
                    f"its host answers {status or 404}. Check the URL and the credentials."
                )
                refusal.errno = errno.EACCES  # it says nothing of the file's content
                raise refusal from None
        finally:
            gc.enable()
    reason = f"status {status}" if status else type(cause).__name__
    raise RemoteFileError(f"its host failed {_ATTEMPTS} times ({reason}). Check the network.")


def _status(error: BaseException) -> int | None:
    """The HTTP status in an error from aiohttp or botocore."""
    reply = getattr(error, "response", None)
    if isinstance(reply, dict):
        return reply.get("ResponseMetadata", {}).get("HTTPStatusCode")  # type: ignore[no-any-return]
    return getattr(error, "status", None)
