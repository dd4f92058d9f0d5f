"""Tokens, hosts and TLS."""

import pytest

import hicserve
from hicserve import errors
from tests.servers import Served, request, run

MATRIX = "/v1/matrix?sample=a&region=chrM"


def test_a_launched_server_needs_its_token(client):
    for path in (
        MATRIX,
        "/v1/samples",
        "/metrics",
        "/openapi.json",
        "/api/v1/tilesets/",
        "/v1/transport",
    ):
        for header in ("", "Bearer wrong", f"Basic {client.token}", "Bearer é"):
            assert request(client, path, headers={"Authorization": header}).status == 401
    for path in ("/healthz", "/readyz", "/"):
        assert request(client, path, headers={"Authorization": ""}).status == 200
    with pytest.raises(PermissionError, match="needs a token"):
        hicserve.Client(client.url).samples()


def test_foreign_hosts_and_origins_are_refused(client):
    assert request(client, MATRIX, headers={"Host": "rebound.example:8000"}).status == 403
    assert request(client, MATRIX, headers={"Host": "localhost:1"}).status == 200
    assert (
        "access-control-allow-origin"
        not in request(client, MATRIX, headers={"Origin": "http://x.example"}).headers
    )


def test_tls(maps, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    run(
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-keyout",
        key,
        "-out",
        cert,
        *subject,
    )
    with Served(maps, "--tls-cert", cert, "--tls-key", key) as server:
        results = [
            server.client(ca_file=cert, transport=t).fetch_batch("a", ["chr1"] * 4)
            for t in ("npy", "shm")
        ]
        assert results[0].tobytes() == results[1].tobytes()
        with pytest.raises(errors.AccessError, match="ca_file"):
            server.client().samples()
