"""Today's server beside the released one, taking turns on the standard workload with one client."""

import contextlib
import io
import statistics
import subprocess
import tarfile
from collections import defaultdict

import hicserve
from benchmarks import data
from benchmarks.measuring import CORES, loader_rate, table
from benchmarks.workload import EPOCH, get_latency
from tests.servers import ROOT, Served, front_end

RELEASE = "57f6d64"
TURNS = 5
# The windows' length and the batch size. With small windows, the workers leave the front end its
# core and its place in the processor's caches, as on a node with many cores.
FRONT_END = {
    "Front end CPU for a warm window, us": (2_000_000, 8),
    "The same, in batches of 32 x 4": (2_000_000, 32),
    "The same, for windows of 64 x 64": (256_000, 8),
}


def _unpack(draft):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as packed:
        packed.extractall(draft, filter="data")


@contextlib.contextmanager
def _both(paths, *flags):
    with contextlib.ExitStack() as stack:
        servers = []
        for tree in (data.once(data.ROOT / RELEASE, _unpack), ROOT):
            there = {"prefix": ["env", "-C", tree], "env": {"PYTHONPATH": str(tree)}}
            served = Served(*paths.values(), "--workers", CORES, *flags, **there)
            servers.append(stack.enter_context(served))
        yield [(stack.enter_context(server.client()), front_end(server)) for server in servers]


def run():
    paths = data.maps()
    names, found = list(paths), defaultdict(lambda: ([], []))

    def rate(label, side, client, regions, **options):
        found[label][side].append(loader_rate(client, names, regions, **options))

    with _both(paths, "--cache-size", 0) as clients:
        for turn in range(-1, 3):
            for side, (client, _) in enumerate(clients):
                rate("uncached" if turn >= 0 else None, side, client, data.windows(128, 1))

    def first_epochs(clients):
        for side, (client, _) in enumerate(clients):
            loader_rate(client, names, data.windows(2, 2, 2_048_000), transform="akita")
            rate("first epoch", side, client, data.windows(EPOCH, 3))

    for _ in range(TURNS - 1):
        with _both(paths) as clients:
            first_epochs(clients)
    with _both(paths) as clients:
        first_epochs(clients)
        for turn in range(TURNS):
            for side, (client, process) in enumerate(clients):
                for label, (size, batch_size) in FRONT_END.items():
                    regions, before = data.windows(4 * EPOCH, 10 + turn, size), process.cpu_times()
                    shown = "warm" if (size, batch_size) == (2_000_000, 8) else None
                    rate(shown, side, client, regions, batch_size=batch_size)
                    spent = sum(process.cpu_times()[:2]) - sum(before[:2])
                    found[label][side].append(1e6 * spent / len(regions) / len(names))
                with hicserve.Client(client.url, client.token, "npy") as streaming:
                    rate("warm npy", side, streaming, data.windows(EPOCH, 20 + turn))
                rate("akita", side, client, data.windows(64, turn, 2_048_000), transform="akita")
                found["One warm GET, ms"][side].append(1000 * get_latency(client, names[0]))
    medians = {
        label: list(map(statistics.median, sides)) for label, sides in found.items() if label
    }
    rows = [[label, old, new, new / old] for label, (old, new) in medians.items()]
    table(["Windows a second, unless named", RELEASE, "Today", "Ratio"], rows)
