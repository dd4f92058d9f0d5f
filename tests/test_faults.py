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
        pending = threads.submit(request, server, "/v1/batch", BULK | {"regions": ["chr1"] * 20})
        eventually(lambda: metrics(server)["queue_depth"])
        for process in (front_end(server), *workers(server)):  # as a scheduler does
            process.terminate()
        assert np.load(io.BytesIO(pending.result().body)).shape == (1, 20, 1, 1)
        assert server.process.wait(20) == 0


@pytest.mark.timeout(240)
def test_a_short_soak(demo):
    findings = soak(14)
    assert findings["results"] > 100
    assert not any(findings["failures"].values()), findings
