"""Import time, time to the first matrix, idle memory, and reading regions."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import hicserve
from benchmarks import data
from benchmarks.measuring import CORES, median_of, seconds, table
from tests.servers import workers


def _import_seconds(module):
    code = f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    return median_of(lambda _: float(subprocess.check_output([sys.executable, "-c", code])))


def _cpu_seconds(call):
    started = time.process_time()
    result = call()
    elapsed = time.process_time() - started
    del result  # freeing it is not part of reading it
    return elapsed


def region_rows(count=100_000):
    """CPU time to read BED and BEDPE files, against pandas. Three columns suit pandas best."""
    random = np.random.default_rng(0)
    starts = random.integers(0, 200_000_000, count)
    bed = pd.DataFrame({"chrom": random.integers(1, 23, count), "start": starts})
    bed = bed.assign(chrom="chr" + bed["chrom"].astype(str), end=starts + 10_000)
    named = bed.assign(name=bed.index.map("peak{}".format), score=0, strand="-")
    rows = []
    for kind, frame in (("BED3", bed), ("BED6", named), ("BEDPE", pd.concat([bed, bed], axis=1))):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "regions")
            frame.to_csv(path, sep="\t", header=False, index=False)
            assert len(hicserve.read_regions(path)) == count
            calls = partial(hicserve.read_regions, path), partial(pd.read_csv, path, sep="\t")
            ours, theirs = np.median([list(map(_cpu_seconds, calls)) for _ in range(9)], axis=0)
        rows += [
            [f"read_regions, {count:,} rows of {kind}, CPU s", ours],
            ["The same / pandas.read_csv", ours / theirs],
        ]
    return rows


def run():
    paths, clients = data.maps(), []

    def first_matrix():
        clients.append(hicserve.launch(paths.values(), workers=CORES))
        clients[-1].fetch(next(iter(paths)), "chr12:40M-42M", resolution=data.RESOLUTION)

    launching = median_of(lambda _: seconds(first_matrix))
    idle = max(worker.memory_info().rss for worker in workers(clients[-1])) / 1e6
    for client in clients:
        client.close()
    ours, theirs = _import_seconds("hicserve"), _import_seconds("cooler")
    rows = [
        ["import cooler, s", theirs],
        ["import hicserve, s", ours],
        ["launch to the first matrix, s", launching],
        ["The same / import cooler", launching / theirs],
        ["An idle worker, MB resident", idle],
        *region_rows(),
    ]
    table(["Measure", "Value"], rows)
