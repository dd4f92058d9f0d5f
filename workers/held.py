"""Asking the front end for what it holds: values too large to come with every job, and turns."""

from collections.abc import Callable
from typing import Any

from hicserve.errors import FileChangedError
from hicserve.workers.protocol.jobs import Ask, AskForHost

_ask: Callable[[Ask | AskForHost], Any]


def connect(ask: Callable[[Ask | AskForHost], Any]) -> None:
    """`ask` sends a question, and waits for its answer."""
    global _ask
    _ask = ask


def fetch(key: str, part: slice | None = None) -> Any:
    """The value of a `Held`, or a slice of it."""
    value = _ask(Ask(key, part))
    if value is None:
        raise FileChangedError("A sample changed while it was being read. Try again.")
    return value


def may_wait_on(host: str) -> bool:
    """Whether the running job may use a remote host, which must not come to hold every worker."""
    return bool(_ask(AskForHost(host)))
