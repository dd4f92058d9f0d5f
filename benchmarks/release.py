"""Today's server beside the released one, taking turns on the standard workload with one client."""

import contextlib
import io
import os
import statistics
import subprocess
import tarfile
from collections import defaultdict
from unittest import mock

import hicserve
from benchmarks import data
from benchmarks.measuring import CORES, loader_rate, table
from benchmarks.workload import EPOCH, get_latency
from tests.servers import ROOT, front_end

RELEASE = "57f6d64"
TURNS = 5


def _unpack(draft):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as packed:
        packed.extractall(draft, filter="data")


@contextlib.contextmanager
def _both(paths, **settings):
    with contextlib.ExitStack() as stack:
        clients = []
        for tree in (data.once(data.ROOT / RELEASE, _unpack), ROOT):
            with mock.patch.dict(os.environ, PYTHONPATH=str(tree)):
                launched = hicserve.launch(paths.values(), workers=CORES, **settings)
            clients.append(stack.enter_context(launched))
        yield clients


def run():
    paths = data.maps()
    names, found = list(paths), defaultdict(lambda: ([], []))

    def rate(label, side, client, regions, **options):
        found[label][side].append(loader_rate(client, names, regions, **options))

    with _both(paths, cache_size=0) as clients:
        for turn in range(-1, 3):
            for side, client in enumerate(clients):
                rate("uncached" if turn >= 0 else None, side, client, data.windows(128, 1))
    with _both(paths) as clients:
        for side, client in enumerate(clients):
            loader_rate(client, names, data.windows(2, 2, 2_048_000), transform="akita")
            rate("first epoch", side, client, data.windows(EPOCH, 3))
        for turn in range(TURNS):
            for side, client in enumerate(clients):
                regions, before = data.windows(4 * EPOCH, 10 + turn), front_end(client).cpu_times()
                rate("warm", side, client, regions)
                spent = sum(front_end(client).cpu_times()[:2]) - sum(before[:2])
                cost = 1e6 * spent / len(regions) / len(names)
                found["Front end CPU for a warm window, us"][side].append(cost)
                with hicserve.Client(client.url, client.token, "npy") as streaming:
                    rate("warm npy", side, streaming, data.windows(EPOCH, 20 + turn))
                rate("akita", side, client, data.windows(64, turn, 2_048_000), transform="akita")
                found["One warm GET, ms"][side].append(1000 * get_latency(client, names[0]))
    medians = {
        label: list(map(statistics.median, sides)) for label, sides in found.items() if label
    }
    rows = [[label, old, new, new / old] for label, (old, new) in medians.items()]
    table(["Windows a second, unless named", RELEASE, "Today", "Ratio"], rows)
