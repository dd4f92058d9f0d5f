"""Streamed results under slow readers and many readers."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import hicserve
from tests.app.loads import post_and_leave_unread
from tests.servers import eventually, front_end, metrics, request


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
            return reply.status, reply.status == 503 and "limit of 64 " in reply.json["detail"]

        idle = peak = front.memory_info().rss
        with ThreadPoolExecutor(200) as threads:
            replies = [threads.submit(ask, k) for k in range(200)]
            while not all(reply.done() for reply in replies):
                assert request(server, "/healthz").status == 200
                peak = max(peak, front.memory_info().rss)
        outcomes = {reply.result() for reply in replies}
        assert {status for status, _ in outcomes} == {200, 503}
        assert (503, True) in outcomes  # not all were for want of memory
        assert peak - idle < 100e6 + 64 * 0.5e6

        with ThreadPoolExecutor(20) as threads:  # the client waits its turn
            patient = hicserve.Client(server.url, server.token, "npy")
            assert all(
                threads.map(lambda _: patient.fetch("a", "chr1").tobytes() == expected, range(20))
            )
