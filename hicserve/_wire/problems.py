"""Errors on their way over HTTP, as problem documents."""

import json
from collections.abc import Collection

from pydantic import BaseModel, ValidationError

from hicserve import errors
from hicserve._messages import choices, quote

_BY_CODE = {
    kind.code: kind
    for kind in vars(errors).values()
    if isinstance(kind, type) and issubclass(kind, errors.HicserveError)
}
_BY_OPTION = {"transform": errors.TransformError, "resolution": errors.ResolutionError}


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


def explain(failure: ValidationError, known: Collection[str] = ()) -> errors.InvalidRequestError:
    """Pydantic's first complaint, as one of our errors."""
    first = failure.errors(include_url=False)[0]
    place = ".".join(str(part)[:60] for part in first["loc"])
    cause = first.get("ctx", {}).get("error")
    kind = _BY_OPTION.get(place.partition(".")[0], errors.InvalidRequestError)
    if isinstance(cause, errors.InvalidRequestError):
        if type(cause) is not errors.InvalidRequestError:
            kind = type(cause)
        message = str(cause)
    elif first["type"] == "extra_forbidden":
        message = "No such option." + (f" {choices(known, place)}" if known else "")
    elif first["type"] in ("missing", "json_invalid"):
        message = f"{first['msg']}."
    else:
        message = f"{first['msg']}, not {quote(first['input'])}."
    return kind(f"{place}: {message}" if place else message)
