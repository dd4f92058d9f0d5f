"""Servers whose files are on a host."""

import os
import shutil
import socket

import cooler
import h5py
import numpy as np
import pytest

import hicserve
from hicserve import errors
from tests import coolers
from tests.nginx import FileHost


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = tmp_path_factory.mktemp("hosted") / "large.cool"
    cooler.create_cooler(str(path), *coolers.random_tables(0, {"chr1": 500_000}, depth=150))
    return path


@pytest.fixture
def host(needs_nginx, large, tmp_path):
    with FileHost(large.parent, tmp_path) as started:
        yield started


def local(path, region):
    return cooler.Cooler(str(path)).matrix().fetch(region).astype(np.float32)


def test_a_window_takes_few_requests_and_feeds_the_cache(host, large):
    with hicserve.launch(f"{host.url}/large.cool?signature=x", workers=1) as client:
        client.fetch("large", "chr1:0-2000")
        assert len(host.take_log()) <= 20
        for start in range(50_000, 490_000, 60_000):
            host.take_log()
            region = ("chr1", start, start + 3000)
            np.testing.assert_array_equal(client.fetch("large", region), local(large, region))
            sizes = host.take_log()
            assert 1 <= len(sizes) <= 6  # of three columns, a node of the index and the chunks
            assert sum(sizes) < 0.05 * large.stat().st_size
        client.fetch("large", region)
        assert host.take_log() == []


@pytest.mark.parametrize("fast", [True, False])
def test_a_changed_etag_is_noticed_at_once(host, large, fast):
    path = shutil.copy(large, large.with_name("changing.cool"))
    with hicserve.launch(
        f"{host.url}/changing.cool", workers=1, cache_size=0, fast_reader=fast
    ) as client:
        client.fetch("changing", "chr1:0-100")
        with h5py.File(path, "r+") as file:
            file["pixels/count"][-50_000:] += 1
        os.utime(path, (1e9, 1e9))
        end = "chr1:499000-500000"
        np.testing.assert_array_equal(client.fetch("changing", end), local(path, end))


def test_bad_hosts_are_named_and_stop_nothing_else(host, large, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        places = {
            "good": f"{host.url}/large.cool",
            "whole": f"{host.url}/whole/large.cool",
            "missing": f"{host.url}/missing.cool",
            "silent": f"http://127.0.0.1:{silent.getsockname()[1]}/x.cool?secret",
        }
        rows = "".join(f"{name},{url}\n" for name, url in places.items())
        (tmp_path / "s.csv").write_text(f"name,path\n{rows}")
        with hicserve.launch(tmp_path / "s.csv", workers=1, remote_timeout=0.3) as server:
            client = hicserve.Client(server.url, server.token, retry_for=0)
            with pytest.raises(errors.UnreadableFileError, match=r"'whole'.*ignores Range"):
                client.info("whole")
            with pytest.raises(errors.UnreadableFileError, match=r"'missing'.*404"):
                client.info("missing")
            with pytest.raises(errors.RemoteFileError, match=r"'silent'.*3 times") as caught:
                client.info("silent")
            assert "secret" not in str(caught.value)
            assert client.info("good").resolutions == [10]
