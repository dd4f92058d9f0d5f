"""Asking the front end for what it holds, because it is too large to come with every job."""

from collections.abc import Callable
from typing import Any

from hicserve.errors import FileChangedError
from hicserve.workers.protocol.jobs import Ask

_ask: Callable[[Ask], Any]


def connect(ask: Callable[[Ask], Any]) -> None:
    """`ask` sends a question, and waits for its answer."""
    global _ask
    _ask = ask


def fetch(key: str, part: slice | None = None) -> Any:
    """The value of a `Held`, or a slice of it."""
    value = _ask(Ask(key, part))
    if value is None:
        raise FileChangedError("A sample changed while it was being read. Try again.")
    return value
