"""Import time, time to the first matrix, and idle memory."""

import subprocess
import sys

import hicserve
from benchmarks import data
from benchmarks.measuring import CORES, median_of, seconds, table
from tests.servers import workers


def _import_seconds(module):
    code = f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    return median_of(lambda _: float(subprocess.check_output([sys.executable, "-c", code])))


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
    ]
    table(["Measure", "Value"], rows)
