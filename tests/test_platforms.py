"""Pythons, kernels, file systems and networks other than this machine's own."""

import os
import pickle
import sys
import textwrap

import cooler
import h5py
import numpy as np
import pytest

from hicserve import _limits
from hicserve.app.settings import load_settings
from tests import coolers, nginx
from tests.servers import Served, connect, customised, run, script

FETCH = """
    import os, sys, cooler, hicserve, numpy as np
    with hicserve.launch(sys.argv[1], workers=1) as client:
        expected = cooler.Cooler(sys.argv[1] + "/a.cool").matrix().fetch("chr2").astype("f4")
        shared = client.fetch("a", "chr2")
        np.testing.assert_array_equal(shared, expected)
        streamed = hicserve.Client(client.url, client.token, "npy").fetch("a", "chr2")
        np.testing.assert_array_equal(streamed, expected)
        print("hicserve-result" in open("/proc/self/maps").read())
"""
CONDA = """
    import fcntl, os
    for module in (os, fcntl):
        for name in dir(module):
            if name == "memfd_create" or "MFD_" in name or "_SEAL" in name:
                delattr(module, name)
"""
OLD_LIBC = """
    import ctypes
    find = ctypes.CDLL.__getitem__
    def find_old(library, name):
        return find(library, "absent" if name in ABSENT else name)
    ctypes.CDLL.__getitem__ = find_old
"""


@pytest.mark.parametrize(
    ("absent", "shares"),
    [([], True), (["memfd_create"], True), (["memfd_create", "syscall", "prctl"], False)],
    ids=["conda", "conda on an old C library", "no memfd at all"],
)
def test_memory_is_shared_where_the_kernel_can_and_else_streamed(maps, tmp_path, absent, shares):
    environment = customised(tmp_path / "site", f"ABSENT = {absent}", CONDA, OLD_LIBC)
    (tmp_path / "temporary").mkdir()
    environment["TMPDIR"] = str(tmp_path / "temporary")
    assert script(FETCH, maps, env=environment) == f"{shares}\n"
    assert not list((tmp_path / "temporary").iterdir())


def test_without_descriptor_passing_memory_is_shared_by_tag(maps, tmp_path):
    # Windows' tags, imitated with files.
    windows = f"""
        import mmap, os, socket
        del socket.SCM_RIGHTS, socket.SO_PEERCRED, socket.send_fds, socket.recv_fds
        class Tagged(mmap.mmap):
            def __new__(cls, descriptor, size, *more, tagname=None, **options):
                if tagname:
                    descriptor = os.open("{tmp_path}/" + tagname, os.O_RDWR | os.O_CREAT)
                    os.ftruncate(descriptor, size)
                return super().__new__(cls, descriptor, size, *more, **options)
        mmap.mmap = Tagged
    """
    assert script(FETCH, maps, env=customised(tmp_path / "site", windows)) == "False\n"
    assert list(tmp_path.glob("hicserve-*"))


def test_in_a_pid_namespace_with_the_hosts_proc(maps):
    unshare = ["unshare", "--map-root-user", "--pid", "--fork"]
    if run(*unshare, "true", check=False).returncode:
        pytest.skip("PID namespaces are not available.")
    assert run(*unshare, sys.executable, "-c", textwrap.dedent(FETCH), maps).stdout == "True\n"


def test_beside_a_kubernetes_service_called_hicserve(maps, client):
    code = """
        from hicserve.app.settings import load_settings
        print(load_settings({"demo": True}).port, load_settings({"demo": True, "port": 9}).port)
    """
    assert script(code, env=os.environ | {"HICSERVE_PORT": "tcp://10.96.0.7:80"}) == "8000 9\n"
    for path in ("/healthz", "/readyz"):
        connection = connect(client)
        connection.request("HEAD", path)
        assert connection.getresponse().status == 200
        connection.close()


def test_behind_a_proxy_that_sets_its_own_request_id(needs_nginx, client, tmp_path, monkeypatch):
    own = "proxy_set_header X-Request-ID $request_id; proxy_http_version"
    changed = tmp_path / "changed.conf"
    changed.write_text(nginx.SHIPPED.read_text().replace("proxy_http_version", own))
    monkeypatch.setattr(nginx, "SHIPPED", changed)
    with nginx.Proxy([client.url] * 3, tmp_path) as proxy:
        proxied = type(client)(proxy.url, client.token, retry_for=0)
        np.testing.assert_array_equal(proxied.fetch("a", "chr2"), client.fetch("a", "chr2"))


def test_a_rewrite_behind_a_stale_nfs_attribute_cache_is_never_mixed_in(tmp_path):
    # As on NFS, all processes share the cached answer to stat, until the file is opened.
    path, cached = tmp_path / "x.cool", tmp_path / "attributes"
    nfs = f"""
        import contextlib, os, pathlib, pickle
        cached, real_stat, real_open = pathlib.Path("{cached}"), os.stat, os.open
        def stat(path, **options):
            with contextlib.suppress(FileNotFoundError):
                if str(path) == "{path}":
                    return pickle.loads(cached.read_bytes())
            return real_stat(path, **options)
        def open(path, *arguments, **options):
            if str(path) == "{path}":
                cached.unlink(missing_ok=True)
            return real_open(path, *arguments, **options)
        os.stat, os.open = stat, open
    """
    coolers.write(path, *coolers.small_tables(), layout=None)
    with Served(path, env=customised(tmp_path / "site", nfs)) as server:
        client = server.client()
        client.fetch("x", "chr2")
        cached.write_bytes(pickle.dumps(path.stat()))
        with h5py.File(path, "r+") as file:
            file["pixels/count"][:] = file["pixels/count"][:] * 2
            file["bins/weight"][:] = file["bins/weight"][:] / 3
        expected = cooler.Cooler(str(path)).matrix().fetch("chr1")
        np.testing.assert_allclose(client.fetch("x", "chr1"), expected, rtol=1e-6)


@pytest.mark.parametrize("chunks", [100, 5000])
def test_an_hdf5_without_chunk_iter(tmp_path, chunks):
    from hicserve.workers.readers.cooler.chunks import Chunks
    from hicserve.workers.readers.cooler.layout import read_layout

    class OldHandle:
        def __getattr__(self, name):
            return getattr(dataset.id, name.replace("chunk_iter", "absent"))

    values = np.arange(4 * chunks)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("x", values.shape, values.dtype, chunks=(4,))[4:] = values[4:]
    with h5py.File(tmp_path / "x.h5") as file, pytest.MonkeyPatch.context() as patch:
        dataset = file["x"]
        patch.setattr(h5py.h5i, "get_file_id", lambda _: file.id)
        patch.setattr(Chunks, "_dataset", dataset)
        reader = Chunks(OldHandle(), read_layout(dataset.id, "x"), True)
        read = np.concatenate([reader.inflate(number) for number in range(chunks)])
    np.testing.assert_array_equal(read, np.where(values < 4, 0, values))


def test_unlike_processors_share_no_file_of_compiled_kernels(tmp_path):
    (tmp_path / "user.py").write_text(
        "from hicserve.workers.jit import kernel\n"
        "@kernel('i8(i8)')\ndef twice(x): return 2 * x\nprint(twice(4))"
    )

    def files(cpu):
        folder = tmp_path / f"cache-{cpu}"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(folder), "NUMBA_CPU_NAME": cpu}
        assert run(sys.executable, tmp_path / "user.py", env=environment).stdout == "8\n"
        return {path.name for path in folder.rglob("*.nb?")}

    generic, native = files("generic"), files("")
    assert generic
    assert generic.isdisjoint(native)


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
def test_defaults_follow_the_cgroup(tmp_path, monkeypatch, membership, files):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for limit in (_limits.cpu_count, _limits.memory_limit):
        monkeypatch.setattr(limit, "__defaults__", (tmp_path, tmp_path / "membership"))
    settings = load_settings({"demo": True})
    assert (settings.workers, settings.cache_size) == (1, 500)
