"""A worker's every fault ends in the right result or a prompt, typed error."""

import contextlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hicserve
from hicserve import errors
from tests.app.loads import BULK, ENDLESS, SLOW, post_and_leave_unread
from tests.servers import cli, eventually, is_gone, metrics, workers


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_worker_is_replaced_and_its_job_retried(server, client, number):
    expected, victim = client.fetch("a", "chr1"), workers(server)[0]
    server.fetch("a", "chr1")
    restarts = metrics(server)["worker_restarts_total"]
    victim.suspend()
    # Giving up long before the job's timeout, which would replace a stopped worker too.
    impatient = hicserve.Client(server.url, server.token, timeout=15)
    with ThreadPoolExecutor() as threads:
        pending = threads.submit(impatient.fetch, "a", "chr1")
        eventually(lambda: metrics(server)["queue_depth"])
        victim.send_signal(number)
        np.testing.assert_array_equal(pending.result(), expected)
    eventually(lambda: metrics(server)["workers_ready"] == 2)
    assert not victim.is_running()  # reaped, not a zombie
    assert metrics(server)["worker_restarts_total"] == restarts + 1


def test_a_job_that_overruns_twice_fails_alone(maps, client):
    client.fetch("a", "chrM", transform=[{"step": "log"}])  # so that the kernels are compiled
    with hicserve.launch(maps, workers=2, job_timeout=3) as server, ThreadPoolExecutor() as threads:
        stuck = threads.submit(server.fetch, "a", "chrM", transform=SLOW)
        while not stuck.done():
            assert server.fetch("b", "chr1").shape == (1503, 1503)
    with pytest.raises(errors.DeadlineError, match=r"'a'.*--job-timeout"):
        stuck.result()


def test_a_job_that_ends_two_workers_fails_alone(maps):
    with hicserve.launch(maps, workers=1) as server, ThreadPoolExecutor() as threads:
        server.fetch("b", "chr2")  # so that the next fetch is a single job
        poison = threads.submit(server.fetch, "a", "chrM", transform=ENDLESS)
        innocent = None
        for _ in range(2):
            (worker,) = eventually(
                lambda: [w for w in workers(server) if w.memory_info().rss > 330e6], 60
            )
            innocent = innocent or threads.submit(server.fetch, "b", "chr2")
            eventually(lambda: metrics(server)["queue_depth"] == 2)  # the worker holds both jobs
            worker.kill()
            eventually(lambda worker=worker: is_gone(worker))
        with pytest.raises(errors.WorkerError, match=r"'a'.*signal 9"):
            poison.result()
        assert innocent.result().shape == (700, 700)


def test_workers_that_cannot_start_end_the_service_with_the_reason(maps, tmp_path):
    (tmp_path / "numba.py").write_text("raise ImportError('numba is broken')")
    done = cli(
        "serve", maps, "--port", 0, env={**os.environ, "PYTHONPATH": str(tmp_path)}, check=False
    )
    assert done.returncode == 1
    assert "Workers cannot start: ImportError: numba is broken" in done.stderr


def test_a_bulk_batch_starves_no_one_and_is_cancelled_with_its_client(server):
    with contextlib.closing(post_and_leave_unread(server, BULK)):
        eventually(lambda: metrics(server)["queue_depth"] > 1000)
        assert server.fetch("a", "chr1:0-100").shape == (10, 10)
        assert metrics(server)["queue_depth"] > 1000
    eventually(lambda: metrics(server)["queue_depth"] == metrics(server)["requests_active"] == 0, 5)
