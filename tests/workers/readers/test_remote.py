"""Files over HTTP and S3, on loopback."""

import os
import shutil
import socket
from types import SimpleNamespace

import boto3
import cooler
import numpy as np
import pytest
from moto.server import ThreadedMotoServer

import hicserve
from hicserve import errors
from hicserve.workers.readers.remote import file as remote
from tests import coolers
from tests.nginx import FileHost, free_port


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
        for start in range(50_000, 490_000, 60_000):
            host.take_log()
            region = ("chr1", start, start + 3000)
            np.testing.assert_array_equal(client.fetch("large", region), local(large, region))
            sizes = host.take_log()
            assert 1 <= len(sizes) <= 4
            assert sum(sizes) < 0.05 * large.stat().st_size
        client.fetch("large", region)
        assert host.take_log() == []


@pytest.mark.parametrize("fast", [True, False])
def test_a_changed_etag_is_noticed_at_once(host, large, maps, fast):
    path = shutil.copy(maps / "a.cool", large.with_name("changing.cool"))
    with hicserve.launch(
        f"{host.url}/changing.cool", workers=1, cache_size=0, fast_reader=fast
    ) as client:
        client.fetch("changing", "chr1:0-100")
        shutil.copy(maps / "b.cool", path)
        os.utime(path, (1e9, 1e9))
        np.testing.assert_array_equal(client.fetch("changing", "chr2"), local(path, "chr2"))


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


def test_s3(maps, monkeypatch, tmp_path):
    port = free_port()
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    try:
        s3 = boto3.client("s3")
        s3.create_bucket(Bucket="lab")
        s3.upload_file(str(maps / "a.cool"), "lab", "hic/x.cool")
        with hicserve.launch(
            ["s3://lab/hic/x.cool", "s3://lab/gone.cool"], workers=1, cache_size=0
        ) as client:
            np.testing.assert_array_equal(
                client.fetch("x", "chr1:0-2000"), local(maps / "a.cool", "chr1:0-2000")
            )
            s3.upload_file(str(maps / "b.cool"), "lab", "hic/x.cool")
            np.testing.assert_array_equal(client.fetch("x", "chr2"), local(maps / "b.cool", "chr2"))
            with pytest.raises(errors.UnreadableFileError, match="404"):
                client.info("gone")
        # Between two checks of the version, only the pin on each request can notice a change.
        url, reading = "s3://lab/hic/x.cool", SimpleNamespace(remote_timeout=20)
        opened = remote.RemoteFile(remote.remote_version(url, 20), reading)
        s3.upload_file(str(maps / "a.cool"), "lab", "hic/x.cool")
        with pytest.raises(errors.FileChangedError):
            opened.read(8)
    finally:
        server.stop()
