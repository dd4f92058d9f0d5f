"""Running a few calls ahead of their consumer."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import Generic, TypeVar

from hicserve._cancel import Cancellation

Key = TypeVar("Key")
Value = TypeVar("Value")

_JOIN_PATIENCE = 2.0


class _Pending(threading.Thread, Generic[Value]):
    """A daemon thread, unlike an executor's, cannot keep the interpreter from exiting."""

    def __init__(self, call: Callable[[], Value]) -> None:
        super().__init__(name="hicserve-prefetch", daemon=True)
        self._call = call
        self._values: list[Value] = []
        self._errors: list[BaseException] = []
        self.start()

    def run(self) -> None:
        try:
            self._values.append(self._call())
        except BaseException as error:
            self._errors.append(error)

    def result(self) -> Value:
        self.join()
        if self._errors:
            raise self._errors.pop()
        return self._values.pop()


def prefetch(
    call: Callable[[Key, Cancellation], Value], keys: Iterable[Key], depth: int
) -> Generator[Value, None, None]:
    """`call` for each key, in order, with `depth` in flight. Closing it cancels them."""
    cancellation, keys = Cancellation(), iter(keys)
    pending: deque[_Pending[Value]] = deque()

    def begin(key: Key) -> _Pending[Value]:
        return _Pending(lambda: call(key, cancellation))

    def advance() -> Value:
        value = pending[0].result()
        pending.popleft()
        pending.extend(map(begin, itertools.islice(keys, 1)))
        return value

    try:
        pending.extend(map(begin, itertools.islice(keys, depth)))
        while pending:
            yield advance()
    finally:
        cancellation.cancel()
        deadline = time.monotonic() + _JOIN_PATIENCE
        for thread in pending:
            if thread is not threading.current_thread():  # the collector runs in any thread
                thread.join(max(0.0, deadline - time.monotonic()))
        pending.clear()
