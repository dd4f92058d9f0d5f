import pytest

import hicserve


@pytest.fixture(scope="package")
def server(maps, client):
    """A server for faults that it recovers from."""
    client.fetch("a", "chrM", transform=[{"step": "log"}])  # so that the kernels are compiled
    with hicserve.launch(maps, workers=2, stall_timeout=1) as launched:
        yield launched
