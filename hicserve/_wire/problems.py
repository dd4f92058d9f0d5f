"""Errors on their way over HTTP, as problem documents."""

import json

from pydantic import BaseModel

from hicserve import errors
from hicserve._messages import quote

_BY_CODE = {
    kind.code: kind
    for kind in vars(errors).values()
    if isinstance(kind, type) and issubclass(kind, errors.HicserveError)
}


class Problem(BaseModel):
    """An error reply (RFC 9457)."""

    title: str
    status: int
    code: str
    detail: str


def error_from_reply(status: int, body: bytes) -> errors.HicserveError:
    """The exception for an HTTP error, which a proxy may have written."""
    try:
        problem = json.loads(body)
        return _BY_CODE.get(problem["code"], errors.HicserveError)(problem["detail"])
    except (ValueError, KeyError, TypeError):
        text = quote(body.decode(errors="replace"))
    if status in (429, 502, 503, 504):
        return errors.UnavailableError(f"A proxy answered {status}: {text}.")
    if status == 413:
        return errors.LimitError("A proxy refused the request's size. Send a smaller batch.")
    return errors.HicserveError(
        f"The reply is not from hicserve ({status}): {text}. Check the URL."
    )
