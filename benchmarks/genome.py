"""The standard workload over the whole genome, which no processor cache holds."""

from functools import partial

import hicserve
from benchmarks import data, peers
from benchmarks.maps import HG38
from benchmarks.measuring import CORES, check, loader_rate, median_of, table
from benchmarks.workload import EPOCH
from tests.servers import metrics

WHOLE = 4096  # regions, which cover the genome 2.6 times


def run():
    paths, draw = data.whole_genomes(), partial(data.windows, chroms=HG38)
    theirs = median_of(peers.Peer(peers.hictkpy_reader, paths.values(), partial(draw, EPOCH)).rate)

    def rate(client, count, seed):
        return loader_rate(client, list(paths), draw(count, seed))

    with hicserve.launch(paths.values(), workers=CORES, cache_size=0) as client:
        uncached = median_of(partial(rate, client, EPOCH))
    with hicserve.launch(paths.values(), workers=CORES) as client:
        first = rate(client, WHOLE, 10)
        rate(client, WHOLE, 11)
        warm = median_of(partial(rate, client, WHOLE))
        check(client, paths, draw(2, 12))
        cached = metrics(client)["cache_bytes"] / 1e6
    rows = {"hictkpy": theirs, "uncached": uncached, "first epoch": first, "warm": warm}
    table(["Row", "Windows/s", "x hictkpy"], [[k, rate, rate / theirs] for k, rate in rows.items()])
    table(["Measure", "Value"], [["Cache, MB", cached]])
