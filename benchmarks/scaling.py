"""How cost grows with the job, the data and the workers."""

import shutil
import tempfile
from pathlib import Path

import hicserve
from benchmarks import data
from benchmarks.measuring import CORES, loader_rate, median_of, server_peak_mb, table
from tests.servers import metrics


def run():
    paths = data.maps()
    _tenfold(paths)
    _cache_sizes(paths)
    _worker_counts(paths)


def _tenfold(paths):
    def costs(label, files, count, chroms=data.CHROMS):
        names, row = [path.stem for path in files], [label]
        for cache_size, regions in ((0, count // 8), (None, count)):
            with hicserve.launch(files, workers=CORES, cache_size=cache_size) as client:

                def rate(seed, regions=regions, client=client):
                    return loader_rate(client, names, data.windows(regions, seed, chroms=chroms))

                rate(99)
                row += [1000 / median_of(rate), server_peak_mb(client)]
        return row

    files, chr21 = list(paths.values()), {"chr21": data.CHROMS["chr21"]}
    rows = [costs("4 samples, 512 regions", files, 512), costs("10x the regions", files, 5120)]
    with tempfile.TemporaryDirectory(dir=data.ROOT) as folder:
        copies = [shutil.copy(files[k % 4], Path(folder, f"copy{k}.mcool")) for k in range(40)]
        rows.append(costs("10x the samples", copies, 512))
    rows.append(costs("1 sample, chr21", files[:1], 1024, chr21))
    rows.append(costs("10x the depth", [data.deep()], 1024, chr21))
    table(["Job", "Uncached, ms a window", "Peak MB", "Warm, ms a window", "Peak MB"], rows)


def _cache_sizes(paths):
    names = list(paths)

    def rate(client, seed):
        return loader_rate(client, names, data.windows(256, seed))

    with hicserve.launch(paths.values(), workers=CORES) as client:
        loader_rate(client, names, data.windows(2048, 98))
        whole = metrics(client)["cache_bytes"]
    rows = []
    with hicserve.launch(paths.values(), workers=CORES, cache_size=0) as uncached:
        rate(uncached, 99)
        for factor in (0.5, 1.2, 2, 10):
            size = int(whole / factor)
            with hicserve.launch(paths.values(), workers=CORES, cache_size=size) as client:
                rate(client, 99)
                ratio = median_of(
                    lambda seed, client=client: rate(client, seed) / rate(uncached, seed)
                )
                rows.append([factor, ratio, metrics(client)["cache_bytes"] / size])
    table(["Data / cache", "x uncached", "Cache filled"], rows)


def _worker_counts(paths):
    names, regions = list(paths), data.windows(192, 11)
    with (
        hicserve.launch(paths.values(), workers=1, cache_size=0) as one,
        hicserve.launch(paths.values(), workers=2, cache_size=0) as two,
    ):
        # Each worker verifies a row's index on first reading it. That is not what is compared.
        for client in (one, two, two, two):
            loader_rate(client, names, regions)
        ratio = median_of(
            lambda _: loader_rate(two, names, regions) / loader_rate(one, names, regions)
        )
    table(["Measure", "Value"], [["Two workers / one, uncached", ratio]])
