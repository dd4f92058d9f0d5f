"""Every fault ends in the right result or a prompt, typed error."""

import contextlib
import io
import json
import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hicserve
from benchmarks.soak import soak
from hicserve import errors
from hicserve._wire import npy
from tests import coolers
from tests.servers import (
    Served,
    authorization,
    cli,
    connect,
    eventually,
    front_end,
    is_gone,
    metrics,
    request,
    workers,
)

# Some seconds of work in many short jobs, with a small result.
BULK = {
    "samples": ["a"],
    "regions": ["chr1"] * 4000,
    "transform": [{"step": "smooth"}, {"step": "pool", "size": 1}],
}
# One job that takes far longer than any test waits.
ENDLESS = [
    {"step": "resize", "height": 3000, "width": 3000},
    *[{"step": "smooth", "sigma": 32}] * 30,
]


@pytest.fixture
def server(maps, client):
    client.fetch("a", "chrM", transform=[{"step": "log"}])  # so that the kernels are compiled
    with hicserve.launch(maps, workers=2, job_timeout=3, stall_timeout=1) as launched:
        yield launched


def post_and_leave_unread(server, body):
    connection = connect(server)
    connection.request("POST", "/v1/batch", json.dumps(body), authorization(server))
    return connection


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_worker_is_replaced_and_its_job_retried(server, client, number):
    expected, victim = client.fetch("a", "chr1"), workers(server)[0]
    server.fetch("a", "chr1")
    victim.suspend()
    with ThreadPoolExecutor() as threads:
        pending = threads.submit(server.fetch, "a", "chr1")
        eventually(lambda: metrics(server)["queue_depth"])
        victim.send_signal(number)
        np.testing.assert_array_equal(pending.result(), expected)
    eventually(lambda: metrics(server)["workers_ready"] == 2)
    assert not victim.is_running()  # reaped, not a zombie
    assert metrics(server)["worker_restarts_total"] == 1


def test_a_job_that_overruns_twice_fails_alone(server):
    with ThreadPoolExecutor() as threads:
        stuck = threads.submit(server.fetch, "a", "chrM", transform=ENDLESS)
        while not stuck.done():
            assert server.fetch("b", "chr1").shape == (1503, 1503)
    with pytest.raises(errors.DeadlineError, match=r"'a'.*--job-timeout"):
        stuck.result()


def test_a_job_that_ends_two_workers_fails_alone(maps):
    with hicserve.launch(maps, workers=1) as server, ThreadPoolExecutor() as threads:
        poison = threads.submit(server.fetch, "a", "chrM", transform=ENDLESS)
        innocent = None
        for _ in range(2):
            (worker,) = eventually(
                lambda: [w for w in workers(server) if w.memory_info().rss > 330e6], 60
            )
            innocent = innocent or threads.submit(server.fetch, "b", "chr2")
            worker.kill()
            eventually(lambda worker=worker: is_gone(worker))
        with pytest.raises(errors.WorkerError, match=r"'a'.*signal 9"):
            poison.result()
        assert innocent.result().shape == (700, 700)


def test_workers_that_cannot_start_end_the_service_with_the_reason(maps, tmp_path):
    (tmp_path / "deflate.py").write_text("raise ImportError('libdeflate is broken')")
    done = cli(
        "serve", maps, "--port", 0, env={**os.environ, "PYTHONPATH": str(tmp_path)}, check=False
    )
    assert done.returncode == 1
    assert "Workers cannot start: ImportError: libdeflate is broken" in done.stderr


def test_sigterm_drains_and_exits_with_0(maps):
    with Served(maps) as server, ThreadPoolExecutor() as threads:
        pending = threads.submit(request, server, "/v1/batch", BULK | {"regions": ["chr1"] * 20})
        eventually(lambda: metrics(server)["queue_depth"])
        for process in (front_end(server), *workers(server)):  # as a scheduler does
            process.terminate()
        assert np.load(io.BytesIO(pending.result().body)).shape == (1, 20, 1, 1)
        assert server.process.wait(20) == 0


def test_a_bulk_batch_starves_no_one_and_is_cancelled_with_its_client(server):
    with contextlib.closing(post_and_leave_unread(server, BULK)):
        eventually(lambda: metrics(server)["queue_depth"] > 1000)
        assert server.fetch("a", "chr1:0-100").shape == (10, 10)
        assert metrics(server)["queue_depth"] > 1000
    eventually(lambda: metrics(server)["queue_depth"] == metrics(server)["requests_active"] == 0, 5)


def test_a_stalled_reader_holds_no_worker_and_is_dropped(server):
    with contextlib.closing(
        post_and_leave_unread(server, {"samples": ["a"], "regions": ["chr1"] * 200})
    ):
        assert eventually(lambda: metrics(server)["stream_bytes"]) <= 32 << 20  # of 1.8 GB
        assert server.fetch("a", "chr1").shape == (1503, 1503)
        eventually(lambda: metrics(server)["stream_bytes"] == 0)


def test_200_connections_get_results_or_503_within_the_memory_bound(maps, client):
    expected = client.fetch("a", "chr1").tobytes()
    with hicserve.launch(maps, workers=2, max_requests=64, stream_memory="100MB") as server:
        front, gate = front_end(server), threading.Barrier(200)

        def ask(_):
            gate.wait()
            reply = request(server, "/v1/matrix", sample="a", region="chr1")
            assert (
                reply.body.endswith(expected)
                if reply.status == 200
                else reply.headers["retry-after"]
            )
            return reply.status

        idle = peak = front.memory_info().rss
        with ThreadPoolExecutor(200) as threads:
            replies = [threads.submit(ask, k) for k in range(200)]
            while not all(reply.done() for reply in replies):
                assert request(server, "/healthz").status == 200
                peak = max(peak, front.memory_info().rss)
        assert {reply.result() for reply in replies} == {200, 503}
        assert peak - idle < 100e6 + 64 * 0.5e6

        with ThreadPoolExecutor(20) as threads:  # the client waits its turn
            patient = hicserve.Client(server.url, server.token, "npy")
            assert all(
                threads.map(lambda _: patient.fetch("a", "chr1").tobytes() == expected, range(20))
            )


@pytest.mark.parametrize("transport", ["shm", "npy"])
def test_a_loader_survives_a_restart_in_mid_epoch(maps, client, transport):
    windows = hicserve.RandomWindows(coolers.CHROMSIZES, 3000, 10, count=40)
    expected = [batch.matrices for batch in hicserve.Loader(client, "a", windows, 2)]
    with Served(maps) as first:
        batches = iter(hicserve.Loader(first.client(transport=transport), "a", windows, 2))
        seen = [next(batches).matrices for _ in range(5)]
    with Served(maps, port=first.port):
        seen += [batch.matrices for batch in batches]
    np.testing.assert_array_equal(np.stack(seen), np.stack(expected))


@contextlib.contextmanager
def impostor(answer):
    """A server that says it cannot share memory, and gives `answer(request id)` to the rest."""
    listener = socket.create_server(("127.0.0.1", 0))

    def serve():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    head = connection.recv(65536).decode()
                    sent = head.partition("x-request-id: ")[2].split()[0]
                    body = b'{"socket": null, "instance": "", "proxied": false}'
                    if head.startswith("POST") and not head.endswith("}"):
                        connection.recv(65536)
                    echoed, body, missing = (
                        (sent, body, 0) if "/transport" in head else answer(sent)
                    )
                    lines = f"x-request-id: {echoed}\r\ncontent-length: {len(body) + missing}"
                    connection.sendall(
                        f"HTTP/1.1 200 OK\r\nconnection: close\r\n{lines}\r\n\r\n".encode() + body
                    )

    threading.Thread(target=serve, daemon=True).start()
    with listener:
        yield hicserve.Client(f"http://127.0.0.1:{listener.getsockname()[1]}", retry_for=0.2)
        listener.shutdown(socket.SHUT_RDWR)


WHOLE = (
    b'{"shape": [1, 1, 2, 2], "dtype": "float32", "warnings": []}\n'
    + npy.header((1, 1, 2, 2), "float32")
    + bytes(16)
)


def test_a_truncated_or_foreign_reply_is_never_a_result():
    with impostor(lambda sent: (sent, WHOLE, 0)) as client:
        assert client.fetch("a", "chr1").tolist() == [[0, 0], [0, 0]]
    for cut in (1, 16, 100, len(WHOLE) - 5):
        with (
            impostor(lambda sent, cut=cut: (sent, WHOLE[:-cut], cut)) as client,
            pytest.raises(errors.UnavailableError),
        ):
            client.fetch("a", "chr1")
    with (
        impostor(lambda sent: ("another", WHOLE, 0)) as client,
        pytest.raises(errors.UnavailableError, match="not to our request"),
    ):
        client.fetch("a", "chr1")


def test_a_silent_server_times_out():
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(TimeoutError, match=r"0.2 s"),
    ):
        hicserve.Client(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=0.2).samples()


@pytest.mark.timeout(240)
def test_a_short_soak(demo):
    findings = soak(14)
    assert findings["results"] > 100
    assert not any(findings["failures"].values()), findings
