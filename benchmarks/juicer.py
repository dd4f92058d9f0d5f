"""The standard workload from .hic files, beside hictkpy on them and hicserve on the coolers."""

import functools
import statistics
from collections import defaultdict

import numpy as np

import hicserve
from benchmarks import data, peers
from benchmarks.measuring import CORES, REPEATS, loader_rate, server_peak_mb, table

EPOCH = 384  # regions
READER = functools.partial(peers.hictkpy_reader, normalization="KR")


def run():
    files = {f".hic v{version}": data.juicer_maps(version) for version in (9, 8)}
    rates, memory = defaultdict(list), {}
    for name, paths in files.items():
        peer = peers.Peer(READER, paths.values(), functools.partial(data.windows, 64))
        rates[name, "hictkpy"] = [peer.rate(repeat) for repeat in range(REPEATS)]
        del peer
    for name, paths in {**files, ".mcool": data.maps()}.items():
        balance = "KR" if name in files else "weight"
        with hicserve.launch(paths.values(), workers=CORES, cache_size=0) as client:
            rate = functools.partial(_rate, client, paths, balance)
            rate(EPOCH // 4, 20)  # as for the peer, one pass comes first
            rates[name, "uncached"] = [rate(EPOCH, 30 + repeat) for repeat in range(REPEATS)]
            memory[name] = server_peak_mb(client)
            if name in files:
                _check(client, paths)
        with hicserve.launch(paths.values(), workers=CORES) as client:
            rate = functools.partial(_rate, client, paths, balance)
            rates[name, "first epoch"] = [rate(EPOCH, 30)]
            rates[name, "warm"] = [rate(4 * EPOCH, 40 + repeat) for repeat in range(REPEATS)]
            if name in files:
                _check(client, paths)

    median = {key: statistics.median(values) for key, values in rates.items()}
    rows = [
        [
            name,
            median.get((name, "hictkpy"), ""),
            *(median[name, row] for row in ("uncached", "first epoch", "warm")),
            median[name, "uncached"] / median[name, "hictkpy"] if name in files else "",
            median[name, "warm"] / median[".mcool", "warm"],
            memory[name],
        ]
        for name in memory
    ]
    ratios = ["Uncached / hictkpy", "Warm / warm .mcool", "Uncached peak MB"]
    table(["Windows/s", "hictkpy", "Uncached", "First epoch", "Warm", *ratios], rows)


def _rate(client, paths, balance, count, seed):
    return loader_rate(client, list(paths), data.windows(count, seed), balance=balance)


def _check(client, paths):
    """Fail unless the values are hictkpy's, which divides in float32."""
    regions = data.windows(2, 10)
    ours = client.fetch_batch(list(paths), regions, resolution=data.RESOLUTION, balance="KR")
    for found, path in zip(ours, paths.values(), strict=True):
        read = READER(path, data.RESOLUTION)
        np.testing.assert_allclose(found, [read(region) for region in regions], rtol=1e-6)
