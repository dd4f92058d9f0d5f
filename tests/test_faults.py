"""The whole service, when it is stopped and under mixed faults."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.soak import soak
from tests.app.loads import BULK
from tests.servers import Served, eventually, front_end, metrics, request, workers


def test_sigterm_drains_and_exits_with_0(maps):
    with Served(maps) as server, ThreadPoolExecutor() as threads:
        pending = threads.submit(request, server, "/v1/batch", BULK | {"regions": ["chr1"] * 60})
        eventually(lambda: metrics(server)["queue_depth"])
        (worker,) = workers(server)
        worker.terminate()  # a scheduler signals every process
        assert request(server, "/v1/matrix", sample="a", region="chrM").status == 200
        assert metrics(server)["worker_restarts_total"] == 0
        assert not pending.done()
        front_end(server).terminate()
        assert np.load(io.BytesIO(pending.result().body)).shape == (1, 60, 1, 1)
        assert server.process.wait(20) == 0


@pytest.mark.timeout(240)
def test_a_short_soak(demo):
    findings = soak(14)
    assert findings["results"] > 100
    assert not any(findings["failures"].values()), findings
