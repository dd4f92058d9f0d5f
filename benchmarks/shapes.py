"""Other shapes of work and other formats, beside hictkpy."""

import functools

import numpy as np

import hicserve
from benchmarks import data, peers
from benchmarks.measuring import CORES, check, loader_rate, median_of, seconds, table


def _shapes():
    """Name, regions, batch size and resolution."""
    rng = np.random.default_rng(0)
    band = hicserve.BandTiles(data.CHROMS, 160_000, data.RESOLUTION, 804_000)
    tiles = [band[int(k)] for k in rng.integers(0, len(band), 1024)]
    trans = [data.windows(32, 5, chroms={name: size}) for name, size in data.CHROMS.items()]
    whole = hicserve.Region("chr12", 0, data.CHROMS["chr12"])
    return [
        ("scattered 21 x 21", data.windows(1024, 5, 84_000), 128, 4000),
        ("40 x 40 tiles, shuffled", tiles, 128, 4000),
        ("trans 500 x 500", list(zip(*trans, strict=True)), 8, 4000),
        ("one 8,000 x 8,000", [hicserve.Region("chr12", 40_000_000, 72_000_000)], 1, 4000),
        ("chr12 at 128 kb", [whole] * 4, 1, 128_000),
    ]


def run():
    everything, rows = data.maps(), []
    for name, regions, batch_size, resolution in _shapes():
        paths = everything if len(regions) > 1 else dict([next(iter(everything.items()))])
        if len(regions) > 1:
            peer = peers.Peer(peers.hictkpy_reader, paths.values(), regions, batch_size, resolution)
            theirs = median_of(peer.rate)
            del peer
        else:
            read = functools.partial(peers.hictkpy_reader(*paths.values(), resolution), *regions)
            theirs = median_of(lambda _, read=read: 1 / seconds(read))
        ours = _ours(paths, regions, batch_size, resolution=resolution)
        with hicserve.launch(paths.values(), workers=CORES) as client:
            check(client, paths, regions[:1], resolution)
        rows.append([name, theirs, *(rate / theirs for rate in ours)])
    rows += [_juicer(), _single_cells()]
    header = ["Shape", "hictkpy, windows/s", "Just started", "Uncached", "Warm"]
    table(header, rows)


def _ours(paths, regions, batch_size, names=None, **options):
    """Windows a second: on a new server without a cache, on later passes, and with a cache."""

    def rate(client):
        return loader_rate(client, names or list(paths), regions, batch_size, **options)

    with hicserve.launch(paths.values(), workers=CORES, cache_size=0) as client:
        first, uncached = rate(client), median_of(lambda _: rate(client))
    with hicserve.launch(paths.values(), workers=CORES) as client:
        rate(client), rate(client)
        return first, uncached, median_of(lambda _: rate(client))


def _juicer():
    path, regions = data.juicer(), data.windows(128, 6)
    reader = functools.partial(peers.hictkpy_reader, normalization=None)
    theirs = median_of(peers.Peer(reader, [path], regions).rate)
    ours = _ours({"juicer": path}, regions, 8, balance=False)
    return [".hic, 500 x 500, raw", theirs, *(rate / theirs for rate in ours)]


def _single_cells():
    path, region = data.cells(), "chr12"
    cells = [f"cell{cell:04}" for cell in range(data.CELLS)]

    def read_all():
        for cell in cells:
            uri = f"{path}::/cells/{cell}"
            peers.hictkpy_reader(uri, data.CELL_RESOLUTION, None)(region)

    # One process is timed, and credited with every core.
    theirs = median_of(lambda _: CORES * len(cells) / seconds(read_all))
    names = [f"cells/{cell}" for cell in cells]
    ours = _ours({"": path}, [region], 1, names, balance=False, resolution=None)
    return ["1,000 cells of a .scool, chr12", theirs, *(rate / theirs for rate in ours)]
