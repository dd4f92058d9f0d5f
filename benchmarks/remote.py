"""Files on a host with 30 ms of delay, read by hicserve and by cooler over fsspec."""

import atexit
import tempfile
from functools import partial

import cooler
import fsspec
import h5py
import numpy as np

import hicserve
from benchmarks import data, peers
from benchmarks.measuring import CORES, REPEATS, check, loader_rate, seconds, table
from benchmarks.workload import EPOCH
from tests.hosts import Host

DELAY = 0.03
# fsspec's options, and the regions that are timed. Only the last keeps what it has fetched, so the
# others go at one rate from the start.
PEERS = {
    "default": ({}, 4),
    "64 kB blocks": ({"block_size": 1 << 16}, 4),
    "keeping the whole file": (
        {"block_size": 1 << 22, "cache_type": "blockcache", "cache_options": {"maxblocks": 64}},
        EPOCH,
    ),
}


def run():
    formats = {
        "mcool": (data.maps(), True),
        ".hic v9": (data.juicer_maps(9), "KR"),
        ".hic v8": (data.juicer_maps(8), "KR"),
    }
    with Host(data.ROOT, DELAY) as host:
        rows = [[name, *first_window(host, *files)] for name, files in formats.items()]
        table(["To the first window", "Requests", "% of file", "ms"], rows)
        rows = [row for name in ("mcool", ".hic v9") for row in epochs(host, name, *formats[name])]
        theirs = [peer_epoch(host, name, *peer) for name, peer in PEERS.items()]
    best = max(rate for _, rate, *_ in theirs)
    table(
        ["Epoch", "Windows/s", "x the best cooler", "Requests a window", "kB a window"],
        [[name, rate, rate / best, *costs] for name, rate, *costs in (*theirs, *rows)],
    )


def urls_of(host, paths):
    return [f"{host.url}/{path.relative_to(data.ROOT)}" for path in paths.values()]


def traffic(host, windows=1):
    """Requests and kilobytes for each window, since the last call."""
    log = host.take_log()
    return len(log) / windows, sum(request.nbytes for request in log) / windows / 1000


def first_window(host, paths, balance):
    """The worst of three new servers. The time includes loading the kernels."""
    name, path = next(iter(paths.items()))
    local = cooler.Cooler(f"{data.maps()[name]}::/resolutions/{data.RESOLUTION}").matrix()
    costs = []
    for region in data.windows(3, 12):
        with hicserve.launch(urls_of(host, paths)[0], workers=CORES) as client:
            fetch = partial(client.fetch, name, region, resolution=data.RESOLUTION, balance=balance)
            host.take_log()
            elapsed = seconds(fetch)
            requests, kilobytes = traffic(host)
            costs.append((int(requests), 1e5 * kilobytes / path.stat().st_size, 1000 * elapsed))
            np.testing.assert_allclose(fetch(), local.fetch(str(region)), rtol=1e-6)
    return map(max, zip(*costs, strict=True))


def epochs(host, label, paths, balance):
    """The standard workload, each time on a new server."""
    regions = data.windows(EPOCH, 30)

    def epoch(opened=False, **settings):
        with hicserve.launch(urls_of(host, paths), workers=CORES, **settings) as client:
            if opened:
                loader_rate(client, list(paths), data.windows(CORES, 99), 1, balance=balance)
            host.take_log()
            rate = loader_rate(client, list(paths), regions, balance=balance)
            costs = traffic(host, EPOCH * len(paths))
            if balance is True:
                check(client, paths, regions[:1])
        return rate, *costs

    def each_way():
        with tempfile.TemporaryDirectory() as folder:
            return [epoch(opened=True), epoch(), epoch(cache_dir=folder), epoch(cache_dir=folder)]

    titles = "opened beforehand", "with opening", "filling a cache folder", "from a cache folder"
    medians = np.median([each_way() for _ in range(REPEATS)], axis=0)
    return [
        (f"hicserve, {label}, {title}", *row) for title, row in zip(titles, medians, strict=True)
    ]


def fsspec_reader(options, url, resolution):
    file = h5py.File(fsspec.filesystem("http").open(url, **options))
    atexit.register(file.close)  # HDF5 would otherwise call into Python after its end, and crash
    matrix = cooler.Cooler(file[f"resolutions/{resolution}"]).matrix()
    return lambda region: matrix.fetch(str(region))


def peer_epoch(host, label, options, count):
    """Its time leaves out opening the files, and a first window in each worker."""
    paths = data.maps()

    def draw(seed):
        return data.windows(count if seed == 30 else CORES, seed)

    peer = peers.Peer(partial(fsspec_reader, options), urls_of(host, paths), draw, batch_size=1)
    host.take_log()
    return f"cooler over fsspec, {label}", peer.rate(30), *traffic(host, count * len(paths))
