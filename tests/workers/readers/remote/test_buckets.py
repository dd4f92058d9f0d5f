"""S3, on loopback."""

import os

import pytest

from hicserve import errors
from hicserve.workers.readers.remote import addresses
from tests.hosts import Reply
from tests.nginx import free_port
from tests.workers.readers.remote.conftest import DATA, OTHER, open_url, replace

KEYS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"}


@pytest.fixture
def aws(host, monkeypatch, tmp_path):
    """Sets variables. The endpoint is `host`, whose bucket "lab" has `DATA` as x.hic."""

    def configure(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        for kept in (addresses._client, addresses._bucket):
            kept.cache_clear()

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    none = str(tmp_path / "none")
    configure(AWS_ENDPOINT_URL=host.url, AWS_EC2_METADATA_DISABLED="true", BOTO_CONFIG=none)
    configure(AWS_CONFIG_FILE=none, AWS_SHARED_CREDENTIALS_FILE=none)
    (host.root / "lab").mkdir()
    replace(host.root / "lab" / "x.hic", DATA)
    yield configure
    configure()


@pytest.mark.parametrize("stray", [KEYS, {"AWS_ACCESS_KEY_ID": "half"}])
def test_a_public_bucket_is_read_whatever_keys_are_set(aws, host, stray):
    aws(**stray)
    host.quirk = lambda target, reply: Reply(403) if "Signature" in target else reply
    assert open_url("s3://lab/x.hic").read(0, 9) == DATA[:9]
    with pytest.raises(errors.UnreadableFileError, match="404"):
        open_url("s3://lab/gone.hic")


def test_a_private_bucket_in_another_region(aws, host):
    def private(target, reply):
        if "Signature" not in target:
            return Reply(403)
        return reply if "eu-west-2" in target else Reply(400, body=b"<Region>eu-west-2</Region>")

    host.quirk = private
    with pytest.raises(errors.UnreadableFileError, match="not public, and no AWS keys"):
        open_url("s3://lab/x.hic")
    aws(**KEYS)
    file = open_url("s3://lab/x.hic")
    host.take_log()
    assert (file.read(0, 9), len(host.take_log())) == (DATA[:9], 1)
    with pytest.raises(errors.UnreadableFileError, match="404"):
        open_url("s3://lab/gone.hic")


def test_against_moto(aws):
    import boto3
    from moto.server import ThreadedMotoServer

    port = free_port()
    aws(AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}", AWS_DEFAULT_REGION="us-east-1", **KEYS)
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    try:
        s3, place = boto3.client("s3"), {"Bucket": "lab", "Key": "hic/a b+c.hic"}
        s3.create_bucket(Bucket="lab")
        s3.put_object(Body=DATA, **place)
        file = open_url("s3://lab/hic/a b+c.hic")
        assert file.read(3, 9) == DATA[3:12]
        assert open_url(s3.generate_presigned_url("get_object", place)).read(3, 9) == DATA[3:12]
        s3.put_object(Body=OTHER, **place)
        with pytest.raises(errors.FileChangedError):
            file.read(2_000_000, 8)
    finally:
        server.stop()
