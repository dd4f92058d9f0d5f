"""From a query string or a body to a checked request, within the limits."""

from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError
from starlette.datastructures import QueryParams
from starlette.requests import Request

from hicserve._messages import quote
from hicserve._validation import explain
from hicserve.app.dispatch.tasks import off_loop
from hicserve.app.http.long_curves import from_json
from hicserve.app.http.request_state import state_of
from hicserve.app.planning.limits import Limits, check_counts
from hicserve.errors import InvalidRequestError, LimitError

Model = TypeVar("Model", bound=BaseModel)

_BYTES_AN_ITEM = 40
_CONTAINERS_AN_ITEM = 4
_JSON_AS_TEXT = ("transform", "merged")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


def parse_query(model: type[Model], query: QueryParams, limits: Limits) -> Model:
    values = dict(query)
    if len(values) < len(query.multi_items()):
        repeated = next(name for name in values if len(query.getlist(name)) > 1)
        raise InvalidRequestError(f"{quote(repeated)} is given twice. For many, POST /v1/batch.")
    if values.get("strand") == " ":  # an unescaped "+"
        values["strand"] = "+"
    for name in _JSON_AS_TEXT:
        _check_structure(values.get(name, "").encode(), limits)
    return _validate(model, values)


async def parse_body(model: type[Model], body: bytes, limits: Limits) -> Model:
    def parse() -> Model:
        _check_structure(body, limits)
        try:
            values = from_json(body)
        except ValueError as error:
            raise InvalidRequestError(f"The body is not JSON: {error}.") from None
        if not isinstance(values, dict):
            raise InvalidRequestError("The body must be a JSON object.")
        sizes = {name: len(value) for name, value in values.items() if isinstance(value, list)}
        steps = sizes.pop("transform", 0)
        grid = sizes.get("samples", 1) * sizes.get("regions", 1)
        check_counts(limits, max([grid, *sizes.values()]), steps)
        for name in _JSON_AS_TEXT:
            if isinstance(values.get(name), str):
                _check_structure(values[name].encode(), limits)
        return _validate(model, values)

    return await off_loop(len(body) // _BYTES_AN_ITEM, parse)


async def parse_either(model: type[Model], request: Request, limits: Limits) -> Model:
    """The body of a POST, or the query of a GET."""
    if request.method == "POST":
        return await parse_body(model, state_of(request.scope).body, limits)
    return parse_query(model, request.query_params, limits)


def _validate(model: type[Model], values: dict[str, Any]) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as failure:
        raise explain(failure, model) from None


def _check_structure(text: bytes, limits: Limits) -> None:
    """Refuse JSON that is too deep, or has too many parts, without building it."""
    if text.count(b"[") + text.count(b"{") <= limits.max_json_depth:
        return
    bare = text.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    marks = np.frombuffer(bare, np.uint8)
    quotes = marks == ord('"')
    brackets = marks[~(quotes | np.logical_xor.accumulate(quotes))]
    most = _CONTAINERS_AN_ITEM * limits.max_items + 1000
    opening = (brackets[: 2 * most] | 0x20) == ord("{")
    if np.where(opening, 1, -1).cumsum().max(initial=0) > limits.max_json_depth:
        raise LimitError(f"The JSON nests over {limits.max_json_depth} deep (--max-json-depth).")
    if len(brackets) > 2 * most:
        raise LimitError(f"The request has over {limits.max_items:,} items (--max-items).")
