import os
import shutil
import signal
import zlib

import cooler
import hypothesis
import numpy as np
import pandas as pd
import pytest

import hicserve
from hicserve._store import Store, default_folder
from hicserve.app.demo import ensure_demo
from tests import coolers, nginx, servers

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")
# A shell starts a background job with Ctrl-C ignored, and every child would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _private_environment(pytestconfig):
    # The demo takes a while to write, so it is kept for as long as its code stays the same.
    code = b"".join(path.read_bytes() for path in sorted(servers.ROOT.glob("workers/demo/*.py")))
    cache = pytestconfig.cache.mkdir(f"user-cache-{zlib.crc32(code)}")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("HICSERVE_")]:
            patch.delenv(name)
        patch.setenv("XDG_CACHE_HOME", str(cache))
        Store(default_folder(), 0).clear()  # of what other code computed
        yield


@pytest.fixture(scope="session")
def demo(_private_environment):
    """The demo's folder."""
    return ensure_demo()


@pytest.fixture(scope="session")
def maps(tmp_path_factory):
    """Files written by cooler: `a` and `b`, and `deep`, whose counts need every cached dtype."""
    folder = tmp_path_factory.mktemp("maps")
    for seed, name in enumerate(("a", "b", "deep")):
        bins, pixels = coolers.random_tables(seed)
        if name == "deep":
            pixels["count"] *= np.array([1, 100, 10_000, 300_001])[pixels["bin1_id"] // 128 % 4]
        cooler.create_cooler(str(folder / f"{name}.cool"), bins, pixels, assembly="toy")
    bins, pixels = coolers.random_tables(3)
    lower = pixels[pixels["bin1_id"] < pixels["bin2_id"]].iloc[::3]
    lower = lower.rename(columns={"bin1_id": "bin2_id", "bin2_id": "bin1_id"})
    square = pd.concat([pixels, lower]).sort_values(["bin1_id", "bin2_id"])
    cooler.create_cooler(
        str(folder / "square.cool"),
        bins,
        square,
        symmetric_upper=False,
        triucheck=False,
        assembly="toy",
    )
    return folder


@pytest.fixture(scope="session")
def client(maps, demo):
    """A server for `maps` and the demo, for tests that leave it as it is."""
    with hicserve.launch([maps, demo], workers=2) as launched:
        yield launched


@pytest.fixture(scope="session")
def _linked_server(tmp_path_factory):
    """A server whose folder is a link."""
    empty, link = tmp_path_factory.mktemp("empty"), tmp_path_factory.mktemp("link") / "served"
    link.symlink_to(empty)
    with hicserve.launch(link, workers=1) as launched:
        yield launched, link, empty


@pytest.fixture
def serve(_linked_server):
    """Serves a folder for one test, with one worker and the default settings, without a launch."""
    launched, link, empty = _linked_server

    def show(folder):
        link.unlink()
        link.symlink_to(folder)
        servers.eventually(lambda: is_empty() == (folder == empty))
        return launched

    def is_empty():
        return not servers.request(launched, "/v1/samples", limit=1).json["samples"]

    yield show
    show(empty)


@pytest.fixture(scope="module")
def cluster():
    """Dask in two processes."""
    import distributed

    options = {"dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as started:
        yield started


@pytest.fixture(scope="session")
def shared():
    if not servers.SHARED.is_dir():
        pytest.skip("The collection of public test files is not beside this checkout.")
    return servers.SHARED


@pytest.fixture(scope="session")
def needs_nginx():
    if nginx.NGINX is None:
        pytest.skip("nginx is not installed.")


@pytest.fixture(scope="session")
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("Chromium is not installed.")
    return path


@pytest.fixture(scope="session")
def reference(maps, demo):
    """Opens a sample with cooler."""

    def open_sample(name, resolution=4000):
        if (maps / f"{name}.cool").exists():
            return cooler.Cooler(str(maps / f"{name}.cool"))
        return cooler.Cooler(f"{demo / name}.mcool::/resolutions/{resolution}")

    return open_sample
