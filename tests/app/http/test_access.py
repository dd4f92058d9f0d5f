"""Tokens, hosts, TLS, the socket, limits and logs."""

import fcntl
import json
import os
import resource
import socket
import stat
import subprocess
import sys

import pytest

import hicserve
from hicserve import _limits, errors
from tests.servers import Served, eventually, front_end, metrics, request, run, script, workers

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


def test_the_token_is_in_no_process_list_or_log_and_users_text_stays_text(maps, tmp_path):
    with (
        (tmp_path / "log").open("w") as log,
        Served(maps, "--log-level", "info", token="s3cret", stderr=log) as server,
    ):
        reply = request(server, MATRIX, headers={"X-Request-ID": "mine-1"})
        assert reply.headers["x-request-id"] == "mine-1"
        assert reply.headers["server-timing"].startswith("app;dur=")
        request(server, "/v1/samples/x%0AERROR%20forged%1B")
        assert not any(
            "s3cret" in " ".join(p.cmdline()) for p in (front_end(server), *workers(server))
        )
        lines = eventually(
            lambda: (found := (tmp_path / "log").read_text().splitlines())[1:] and found
        )
    assert "mine-1 GET '/v1/matrix' 200" in lines[0]
    assert r"x\nERROR forged\x1b" in lines[1]
    assert "s3cret" not in "".join(lines)


def test_json_logs_and_the_warning_for_an_open_server(maps):
    if run("unshare", "--map-root-user", "--net", "true", check=False).returncode:
        pytest.skip("Network namespaces are not available.")
    # In a network of its own, so that listening on every address reaches nobody.
    command = [
        "unshare",
        "--map-root-user",
        "--net",
        sys.executable,
        "-m",
        "hicserve",
        "serve",
        maps,
    ]
    environment = os.environ | {
        "HICSERVE_HOST": "0.0.0.0",
        "HICSERVE_LOG_JSON": "1",
        "HICSERVE_WORKERS": "1",
    }
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=environment) as process:
        event = json.loads(process.stderr.readline())
        process.kill()
    assert event["level"] == "WARNING"
    assert "WITHOUT A TOKEN" in event["message"]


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


def connect_control(server):
    address = request(server, "/v1/transport").json["socket"]
    control = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    control.connect(address.replace("@", "\0"))
    return control, control.recv(256)


def register(control, seals):
    descriptor = os.memfd_create("test", os.MFD_ALLOW_SEALING)
    os.ftruncate(descriptor, 1 << 16)
    fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, seals)
    socket.send_fds(control, [b"+"], [descriptor])
    os.close(descriptor)
    return control.recv(256).decode()


def test_a_client_reaches_only_its_own_segments(maps, tmp_path):
    def write_into(token):
        headers = {"accept": "application/vnd.hicserve.framed", "hicserve-segment": token}
        return request(server, MATRIX, headers=headers).status

    with Served(maps, "--socket", tmp_path / "s.sock") as server:
        assert stat.S_IMODE((tmp_path / "s.sock").stat().st_mode) == 0o600
        (mine, _), (theirs, _) = connect_control(server), connect_control(server)
        assert "sealed" in register(mine, 0)
        token = register(mine, fcntl.F_SEAL_SHRINK)
        theirs.send(token.encode())  # to release what is not theirs
        assert theirs.recv(1) == b""
        assert (write_into(token), write_into("0" * 32)) == (201, 409)
        mine.close()
        eventually(lambda: write_into(token) == 409)
        server.process.terminate()
        eventually(lambda: not (tmp_path / "s.sock").exists())


def test_another_user_is_not_greeted_on_the_socket(client):
    if os.geteuid() != 0:
        pytest.skip("Only root can act as another user.")
    address = request(client, "/v1/transport").json["socket"]
    code = f"""
        import os, socket
        os.setuid(54321)
        control = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        control.connect("\\0{address[1:]}")
        print(control.recv(256))
    """
    assert script(code) == "b''\n"


@pytest.fixture(scope="module")
def capped(maps):
    """Default limits, and little memory to spare in any process."""
    with hicserve.launch(maps, workers=1) as server:
        server.fetch_batch("a", ["chrM:0-10"] * 2000)
        for process in (front_end(server), *workers(server)):
            cap = process.memory_info().vms + 400_000_000
            process.rlimit(resource.RLIMIT_AS, (cap, cap))
        yield server


GRID = {"samples": ["a"], "regions": ["chr1"]}
HUGE = {"bins": 9000, "edge": "pad"}
OVER = {
    "--max-body": lambda: b" " * 32_000_001,
    "--max-json-depth": lambda: b"[" * 30_000_000,
    "--max-items": lambda: {"samples": ["a"] * 1000, "regions": ["chrM"] * 1000},
    "--max-items, nested": lambda: b'{"items": [' + b"[]," * 10_000_000 + b"[]]}",
    "--max-result": lambda: GRID | {"bins": 2**31, "edge": "pad"},
    "--max-source-pixels": lambda: GRID | HUGE | {"transform": "orca"},
    "--max-source-pixels, midway": lambda: (
        GRID
        | {
            "transform": [
                {"step": "resize", "height": 10**6, "width": 10**6},
                {"step": "pool", "size": 1},
            ]
        }
    ),
    "--max-steps": lambda: GRID | {"transform": [{"step": "log"}] * 100_000},
}


@pytest.mark.parametrize("limit", OVER)
def test_limits_are_refused_before_the_work(capped, limit):
    before = metrics(capped)
    reply = request(capped, "/v1/batch", OVER[limit]())
    assert reply.status == 413
    assert limit.partition(",")[0] in reply.json["detail"]
    assert all(
        metrics(capped)[k] == before[k] for k in ("cache_misses_total", "worker_restarts_total")
    )


def test_limits_on_other_formats(capped, maps):
    for encoding, flag in (("json", "--max-json-pixels"), ("png", "--max-source-pixels")):
        size = {"bins": 3000} if encoding == "json" else {}
        reply = request(
            capped, "/v1/matrix", sample="a", region="chr1", format=encoding, **HUGE | size
        )
        assert flag in reply.json["detail"]
    with (
        hicserve.launch(maps, workers=1, max_sparse_pixels=100) as server,
        pytest.raises(errors.LimitError, match="--max-sparse-pixels"),
    ):
        server.fetch("a", "chr1", sparse=True)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step",
            {
                "job/cpu.max": "50000 100000",
                "job/step/cpu.max": "max 100000",
                "job/memory.max": "1000",
            },
        ),
        (
            "3:cpu,cpuacct:/job\n2:memory:/job",
            {
                "cpu,cpuacct/job/cpu.cfs_quota_us": "100000",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
                "memory/job/memory.limit_in_bytes": "1000",
            },
        ),
    ],
)
def test_defaults_follow_the_cgroup(tmp_path, membership, files):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert _limits.cpu_count(tmp_path, tmp_path / "membership") == 1
    assert _limits.memory_limit(tmp_path, tmp_path / "membership") == 1000
