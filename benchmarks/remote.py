"""A file behind nginx on loopback, read by hicserve and by cooler over fsspec."""

import statistics
import tempfile
from pathlib import Path

import cooler
import fsspec
import h5py
import numpy as np

import hicserve
from benchmarks import data
from benchmarks.measuring import seconds, table
from tests.nginx import FileHost


def run():
    name, path = next(iter(data.maps().items()))
    regions = data.windows(21, 12)
    with tempfile.TemporaryDirectory() as folder, FileHost(path.parent, Path(folder)) as host:
        url = f"{host.url}/{path.name}"

        def measure(label, read):
            costs = []
            for region in regions:
                host.take_log()
                elapsed = seconds(lambda region=region: read(region))
                sizes = host.take_log()
                costs.append((1000 * elapsed, len(sizes), 100 * sum(sizes) / path.stat().st_size))
            milliseconds, requests, share = zip(*costs[1:], strict=True)
            later = [statistics.median(milliseconds), statistics.median(requests), max(requests)]
            return [label, *costs[0][1:], *later, max(share)]

        with hicserve.launch(url, workers=1, cache_size=0) as client:

            def ours(region):
                return client.fetch(name, region, resolution=data.RESOLUTION)

            rows = [measure("hicserve, uncached", ours)]
            local = cooler.Cooler(f"{path}::/resolutions/{data.RESOLUTION}").matrix()
            np.testing.assert_allclose(ours(regions[0]), local.fetch(str(regions[0])), rtol=1e-6)

        for label, options in (("default", {}), ("64 kB blocks", {"block_size": 1 << 16})):
            with (
                fsspec.filesystem("http").open(url, **options) as stream,
                h5py.File(stream) as file,
            ):

                def theirs(region, file=file):
                    group = file[f"resolutions/{data.RESOLUTION}"]
                    return cooler.Cooler(group).matrix().fetch(str(region))

                rows.append(measure(f"cooler over fsspec, {label}", theirs))
    header = ["Reader", "Requests to open and read one", "% of file"]
    table([*header, "Later windows, ms", "Requests, median", "Most", "% of file, most"], rows)
