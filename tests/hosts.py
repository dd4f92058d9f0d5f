"""A host of files on loopback, which can be as far away and as awkward as real ones are."""

import email.utils
import http.server
import re
import socket
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote


class Request(NamedTuple):
    target: str  # as it was sent
    headers: dict
    nbytes: int  # of the reply


@dataclass
class Reply:
    status: int
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    pieces: object = None  # an iterable that is sent in place of the body, whose length is stated


class Host:
    """Serves the files in `root` by ranges, each reply after `delay` seconds.

    `quirk(target, reply)` may change a reply, or give another. As for a signed URL, HEAD is refused
    if there is a query.
    """

    def __init__(self, root, delay=0.0, quirk=None):
        self.root, self.delay, self.quirk = Path(root), delay, quirk
        self.most_at_once = self._at_once = 0
        self._log, self._lock = [], threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.host = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def take_log(self):
        """The requests since the last call."""
        with self._lock:
            log, self._log = self._log, []
        return log

    def answer(self, target, headers):
        with self._lock:
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        time.sleep(self.delay)
        reply = self._read(self.root / unquote(target.partition("?")[0]).lstrip("/"), headers)
        reply = (self.quirk and self.quirk(target, reply)) or reply
        with self._lock:
            self._at_once -= 1
            self._log.append(Request(target, headers, len(reply.body)))
        return reply

    def _read(self, path, headers):
        if not path.is_file():
            return Reply(404)
        status = path.stat()
        first, last = re.fullmatch(r"bytes=(\d+)-(\d+)", headers["Range"]).groups()
        first, last = int(first), min(int(last), status.st_size - 1)
        if first > last:
            return Reply(416, {"Content-Range": f"bytes */{status.st_size}"})
        about = {
            "Content-Range": f"bytes {first}-{last}/{status.st_size}",
            "ETag": f'"{status.st_mtime_ns:x}-{status.st_size:x}"',
            "Last-Modified": email.utils.formatdate(status.st_mtime, usegmt=True),
        }
        with open(path, "rb") as file:
            file.seek(first)
            return Reply(206, about, file.read(last + 1 - first))


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, address):
        """Clients hang up on the replies that they do not want."""


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def setup(self):
        super().setup()
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def do_HEAD(self):
        reply = self.server.host.answer(self.path, {"Range": "bytes=0-0"})
        size = reply.headers.get("Content-Range", "/0").rpartition("/")[2]
        self.send_response_only(403 if "?" in self.path else 200 if reply.body else reply.status)
        self.send_header("Content-Length", size)
        self.end_headers()

    def do_GET(self):
        reply = self.server.host.answer(self.path, dict(self.headers))
        self.send_response_only(reply.status)
        for name, value in ({"Content-Length": len(reply.body)} | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.close_connection = reply.pieces is not None
        for piece in [reply.body] if reply.pieces is None else reply.pieces:
            self.wfile.write(piece)

    def log_message(self, *_):
        pass
