"""Work that is done once for many requests."""

import asyncio
import contextlib

import pytest

from hicserve import errors
from hicserve.app.dispatch.tasks import Memo


@pytest.mark.parametrize(
    ("error", "runs"), [(None, 1), (errors.UnreadableFileError, 3), (errors.WorkerError, 3)]
)
def test_results_are_remembered_but_no_error(error, runs):
    memo, started = Memo(), []

    async def compute():
        started.append(None)
        if error:
            raise error("x")

    async def ask():
        for _ in range(3):
            with pytest.raises(error) if error else contextlib.nullcontext():
                await memo.get("key", compute)

    asyncio.run(ask())
    assert len(started) == runs


def test_a_request_that_leaves_does_not_cancel_the_work_for_another():
    async def ask():
        memo, finished = Memo(), asyncio.Event()
        first, second = (asyncio.create_task(memo.get("key", finished.wait)) for _ in range(2))
        await asyncio.sleep(0)
        first.cancel()
        await asyncio.wait([first])
        finished.set()
        return await second

    assert asyncio.run(ask())
