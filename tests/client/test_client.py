"""Results, the client and launched servers, across threads, forks and deaths."""

import json
import pickle
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import hicserve
from hicserve import errors
from tests.servers import (
    environment_for,
    eventually,
    front_end,
    is_gone,
    metrics,
    named_memory,
    run,
    script,
    segments_of,
    workers,
)


def segment_of(array):
    """The inode of an array's shared memory. A new segment often gets an old one's address."""
    with open("/proc/self/maps") as maps:
        for span, _, _, _, inode, *name in map(str.split, maps):
            start, end = (int(edge, 16) for edge in span.split("-"))
            if start <= array.ctypes.data < end and "hicserve-result" in "".join(name):
                return inode
    return None


def is_shared(array):
    return segment_of(array) is not None


def test_results_are_written_in_place_and_their_memory_is_reused(client):
    with hicserve.Client(client.url, client.token) as own:
        tensor = own.fetch("a", "chr2", as_tensor=True)
        assert is_shared(tensor.numpy())
        segment, corner = segment_of(tensor.numpy()), tensor[:5, :5]
        corner += 1
        expected = corner.clone()
        del tensor
        assert segment_of(own.fetch("b", "chr2")) != segment
        np.testing.assert_array_equal(corner, expected)
        del corner
        assert segment_of(own.fetch("b", "chr2")) == segment


def test_streamed_results_keep_their_memory_while_a_slice_lives(client):
    with hicserve.Client(client.url, client.token, "npy") as own:
        row = own.fetch("a", "chr2")[3]
        assert row.flags.writeable
        assert not is_shared(row)
        own.fetch("b", "chr2")
        np.testing.assert_array_equal(row, client.fetch("a", "chr2")[3])


def test_threads_and_pickled_copies_get_their_own_replies(client, reference):
    whole = reference("a").matrix().fetch("chr1").astype(np.float32)
    clients = [client, pickle.loads(pickle.dumps(client))]

    def is_right(k):
        ours = clients[k % 2].fetch("a", ("chr1", 10 * k, 10 * k + 3000))
        return np.array_equal(ours, whole[k : k + 300, k : k + 300], equal_nan=True)

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(is_right, range(400)))
    clients[1].close()
    assert client.samples()


def test_forked_children_get_their_own_replies_and_keep_inherited_results(client):
    code = """
        import os, hicserve, numpy as np
        client = hicserve.Client(os.environ["URL"], transport="shm")
        whole = client.fetch("a", "chr1").copy()
        client.fetch("a", "chr2")  # so that the next one gets a segment of its own size
        held = client.fetch("a", "chr2")
        expected, (wait, go), children = held.copy(), os.pipe(), []
        for child in range(4):
            if pid := os.fork():
                children.append(pid)
                continue
            same = lambda a, b: np.array_equal(a, b, equal_nan=True)
            fetch = lambda k: client.fetch("a", ("chr1", 10 * k, 10 * k + 500))
            right = all(same(fetch(k), whole[k : k + 50, k : k + 50]) for k in range(child, 200, 4))
            os.read(wait, 1)
            os._exit(not (right and same(held, expected)))
        del held
        client.fetch("b", "chr2")
        os.write(go, b"1234")
        print([os.waitpid(pid, 0)[1] for pid in children])
    """
    assert script(code, env=environment_for(client)) == "[0, 0, 0, 0]\n"


def test_2000_results_outlive_the_server_under_a_low_descriptor_limit(maps):
    code = """
        import resource, sys, cooler, hicserve, numpy as np
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        whole = cooler.Cooler(sys.argv[1] + "/a.cool").matrix().fetch("chr1").astype("f4")
        with hicserve.launch(sys.argv[1], workers=2, transport="shm") as client:
            regions = [("chr1", k // 2 * 10, k // 2 * 10 + 500) for k in range(2000)]
            kept = [client.fetch("a", region)[k % 2 :] for k, region in enumerate(regions)]
            spare = [open(sys.executable) for _ in range(150)]  # the user's own files still open
        print(sum(np.array_equal(x, whole[k // 2 :, k // 2 :][k % 2 : 50, :50], equal_nan=True)
                  for k, x in enumerate(kept)))
    """
    assert script(code, maps) == "2000\n"


def test_a_killed_launcher_takes_its_server_along_but_a_forked_child_does_not(maps, tmp_path):
    # This script has no __main__ guard, and the child that lingers holds the server's stdin.
    (tmp_path / "user.py").write_text(
        textwrap.dedent("""
            import os, sys, hicserve
            client = hicserve.launch(sys.argv[1], workers=2)
            if not os.fork():
                client.close()
                sys.exit()
            os.wait()
            held = client.fetch("a", "chr1")
            if os.fork():
                print(client._server._process.pid, flush=True)
            sys.stdin.read()
        """)
    )
    files = named_memory()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, tmp_path / "user.py", maps], **pipes) as user:
        server = psutil.Process(int(user.stdout.readline()))
        family = [server, *server.children()]
        assert segments_of(server) == 1
        user.kill()
        eventually(lambda: all(map(is_gone, family)))
    assert named_memory() == files


def test_a_killed_client_leaves_no_shared_memory(maps):
    code = "import os, hicserve; held = hicserve.Client(os.environ['URL']).fetch('a', 'chr1')"
    code += "; print(flush=True); input()"
    with hicserve.launch(maps, workers=2) as server:
        pipes = {
            "stdin": subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "env": environment_for(server),
        }
        with subprocess.Popen([sys.executable, "-c", code], **pipes) as user:
            user.stdout.readline()
            assert metrics(server)["shared_bytes"] == 4 * 1503**2
            assert all(map(segments_of, workers(server)))
            user.kill()
        eventually(lambda: not any(map(segments_of, [front_end(server), *workers(server)])))


def test_a_killed_front_end_takes_even_a_stopped_worker_along(maps):
    with hicserve.launch(maps, workers=2) as client:
        held, family = client.fetch("a", "chr1"), front_end(client).children()
        expected = held.copy()
        workers(client)[0].send_signal(signal.SIGSTOP)
        front_end(client).kill()
        eventually(lambda: all(map(is_gone, family)))
        with pytest.raises(errors.UnavailableError, match="running"):
            client.fetch("a", "chr1")
    np.testing.assert_array_equal(held, expected)


def test_shared_memory_needs_no_room_in_dev_shm(maps):
    if run("unshare", "--map-root-user", "--mount", "true", check=False).returncode:
        pytest.skip("Mount namespaces are not available.")
    code = f"""
import hicserve
with hicserve.launch({str(maps)!r}, workers=2, transport="shm") as client:
    result = client.fetch_batch(["a", "b"], ["chr1"] * 8)
    print(result.nbytes > 128e6, "hicserve-result" in open("/proc/self/maps").read())
"""
    shell = 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$0" -c "$1"'
    assert (
        run("unshare", "--map-root-user", "--mount", "sh", "-c", shell, sys.executable, code).stdout
        == "True True\n"
    )


def test_past_the_quota_results_are_streamed(maps, client):
    with hicserve.launch(maps, workers=1, max_shared="5MB") as limited:
        kept = [limited.fetch("a", "chr2") for _ in range(4)]
        assert [is_shared(result) for result in kept] == [True, True, False, False]
        np.testing.assert_array_equal(kept, [client.fetch("a", "chr2")] * 4)


def test_proxy_variables_do_not_divert_loopback(client):
    dead = dict.fromkeys(["http_proxy", "HTTP_PROXY", "ALL_PROXY"], "http://127.0.0.1:9")
    code = "import os, hicserve; print(hicserve.Client(os.environ['URL']).fetch('a', 'chrM').shape)"
    assert script(code, env=environment_for(client) | dead | {"no_proxy": ""}) == "(42, 42)\n"


def test_launch_reports_why_it_failed(maps):
    with pytest.raises(errors.StartupError, match="nowhere does not exist"):
        hicserve.launch("nowhere")
    with pytest.raises(errors.InvalidRequestError, match=r"cache_size.*4GB"):
        hicserve.launch(maps, cache_size="much")


def test_each_process_loads_only_its_own_libraries(client):
    client.fetch("a", "chr2", transform="akita")

    def loaded(process):
        paths = " ".join(mapping.path for mapping in process.memory_maps())
        return {name for name in ("h5py", "numba", "hictkpy", "torch") if f"/{name}/" in paths}

    assert loaded(front_end(client)) == set()
    assert all(loaded(worker) == {"h5py", "numba"} for worker in workers(client))
    modules = json.loads(script("import sys, json, hicserve; print(json.dumps(list(sys.modules)))"))
    heavy = {"h5py", "cooler", "hictkpy", "numba", "torch", "fastapi", "pandas", "scipy", "dask"}
    assert not (heavy | {"matplotlib"}) & set(modules)


def test_summaries_are_readable_and_escaped(client):
    info = client.info("wildtype")
    assert "4000, 16000, 64000" in repr(info)
    assert "&lt;b&gt;" in info.model_copy(update={"assembly": "<b>"})._repr_html_()
    assert "cohesin_depleted" in client._repr_html_()
    assert client.token not in repr(client) + client._repr_html_()


def test_a_path_is_no_url():
    with pytest.raises(errors.InvalidRequestError, match="launch"):
        hicserve.Client("maps/")


def test_a_lingering_child_does_not_keep_its_dead_parents_segments_registered(client):
    code = """
        import os, sys, hicserve
        client = hicserve.Client(os.environ["URL"], transport="shm")
        held = client.fetch("a", "chr1")
        if os.fork():
            os._exit(0)
        sys.stdin.read()
    """
    pipes = {"stdin": subprocess.PIPE, "env": environment_for(client)}
    before = metrics(client)["shared_bytes"]
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(code)], **pipes) as parent:
        assert parent.wait() == 0
        eventually(lambda: metrics(client)["shared_bytes"] <= before, 10)
