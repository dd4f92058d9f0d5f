"""Who may ask: the bearer token, and the Host header of a loopback server."""

import hmac
from urllib.parse import urlsplit

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from hicserve._messages import quote
from hicserve.app.http.replies import problem, problem_for
from hicserve.app.http.request_state import state_of
from hicserve.app.settings import Settings, is_loopback
from hicserve.errors import AccessError

# The two pages hold no data, and must load before they can ask for the token.
_OPEN_PATHS = ("/healthz", "/readyz", "/", "/docs")


class Access:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._token = settings.token.get_secret_value().encode() if settings.token else None
        # A web page can point its own name at 127.0.0.1, but its requests still carry that name.
        self._check_host = is_loopback(settings.host) or bool(settings.allowed_host)
        self._hosts = {host.lower() for host in settings.allowed_host}
        self._last_host: str | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(scope) or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = state_of(scope).headers
        host = headers.get("host", "localhost")
        if self._check_host and host != self._last_host:
            if not self._is_ours(host):
                detail = (
                    f"This server does not answer to {quote(host)}. Add it with --allowed-host."
                )
                return problem(403, AccessError.code, detail)
            self._last_host = host
        path = scope["path"]
        if self._token is None or path in _OPEN_PATHS or path.startswith("/static/"):
            return None
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and hmac.compare_digest(token.encode(), self._token):
            return None
        if scheme.lower() == "bearer" and token:
            return problem_for(AccessError("The token is wrong. Use the one that the server has."))
        return problem_for(
            AccessError("This server needs a token. Send 'Authorization: Bearer TOKEN', or token=.")
        )

    def _is_ours(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        return is_loopback(name) or name in self._hosts
