"""A job outlasts its timeout by compiling or by reporting progress, and in no other way."""

import asyncio
import os
import sys
import time
import types
from dataclasses import dataclass

import pytest

from hicserve.app.dispatch import process, supervision
from hicserve.app.dispatch.pool import WorkerPool
from hicserve.errors import DeadlineError
from hicserve.workers import progress
from hicserve.workers.protocol.channel import WorkerSettings, run_worker
from hicserve.workers.protocol.jobs import NO_COUNTS, Job

TIMEOUT = 0.4


@dataclass
class Busy(Job):
    kind: str
    subject = "x"

    def run(self):
        from numba.core import event

        from hicserve.workers import jit

        class Slowly(event.RecordingListener):
            def on_start(self, _):
                with progress.compiling():  # as for a kernel that this one calls
                    pass
                time.sleep(3 * TIMEOUT)

        if self.kind == "compiles":
            with event.install_listener("numba:compile", Slowly()):
                jit.kernel("void()")(lambda: None)()
        elif self.kind == "reports":
            end = time.monotonic() + 3 * TIMEOUT
            while time.monotonic() < end:
                progress.report()
        else:
            with progress.compiling():
                progress.report()
            while True:
                pass
        return self.kind


class BusyWorker:
    def __init__(self, *_):
        from hicserve.workers import jit

        jit.kernel("void()")(lambda: None)  # a real worker too has loaded numba's parts by now

    def answer(self, job):
        return job.run(), None, {}, NO_COUNTS


def run_busy_worker(*arguments):
    """A worker's own loop, without the readers, which take seconds to load."""
    sys.modules["hicserve.workers.worker"] = types.SimpleNamespace(Worker=BusyWorker)
    run_worker(*arguments)


def test_only_progress_and_compiling_extend_a_job(monkeypatch, tmp_path, caplog):
    supervision._announce_compiling.cache_clear()
    monkeypatch.setattr(process, "run_worker", run_busy_worker)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(os, "environ", os.environ.copy())

    async def main():
        pool = WorkerPool(1, WorkerSettings(0, 0, True, 1), TIMEOUT)
        try:
            await pool.start()
            for kind in ("compiles", "reports"):
                assert await pool.run_one(Busy(kind)) == kind
            assert pool.restarts == 0
            with pytest.raises(DeadlineError):
                await pool.run_one(Busy("falls silent"))
        finally:
            await pool.stop()

    asyncio.run(main())
    assert caplog.text.count("Compiling kernels") == 1
