import pytest

import hicserve


@pytest.fixture
def server(maps, client):
    """A server of this test's own, with short timeouts."""
    client.fetch("a", "chrM", transform=[{"step": "log"}])  # so that the kernels are compiled
    with hicserve.launch(maps, workers=2, job_timeout=3, stall_timeout=1) as launched:
        yield launched
