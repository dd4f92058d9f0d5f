"""Other shapes of work, beside hictkpy."""

import functools

import numpy as np

import hicserve
from benchmarks import data, peers
from benchmarks.measuring import CORES, check, loader_rate, median_of, seconds, table


def _tiles(seed):
    band = hicserve.BandTiles(data.CHROMS, 160_000, data.RESOLUTION, 804_000)
    return [band[k] for k in np.random.default_rng(seed).integers(0, len(band), 1024)]


def _trans(seed):
    sides = [data.windows(64, seed, chroms={name: size}) for name, size in data.CHROMS.items()]
    return list(zip(*sides, strict=True))


# The regions for a seed, the batch size and the resolution.
SHAPES = {
    "scattered 21 x 21": (lambda seed: data.windows(1024, seed, 84_000), 128, 4000),
    "40 x 40 tiles, shuffled": (_tiles, 128, 4000),
    "trans 500 x 500": (_trans, 8, 4000),
    "one 8,000 x 8,000": (lambda seed: data.windows(1, seed, 32_000_000), 1, 4000),
    "chr12 at 128 kb": (lambda seed: [hicserve.Region("chr12", 0, 133_275_309)] * 12, 1, 128_000),
}


def run():
    everything, rows = data.maps(), []
    for name, (draw, batch_size, resolution) in SHAPES.items():
        if len(draw(0)) > 1:
            paths = everything
            theirs = median_of(
                peers.Peer(peers.hictkpy_reader, paths.values(), draw, batch_size, resolution).rate
            )
        else:
            paths = dict([next(iter(everything.items()))])
            read = peers.hictkpy_reader(*paths.values(), resolution)
            theirs = median_of(lambda k, r=read, d=draw: 1 / seconds(functools.partial(r, *d(k))))
        ours = _ours(paths, draw, batch_size, resolution=resolution)
        with hicserve.launch(paths.values(), workers=CORES) as client:
            check(client, paths, draw(0)[:1], resolution)
        rows.append([name, theirs, *(rate / theirs for rate in ours)])
    reopening = peers.Peer(
        peers.reopening_hictkpy_reader, paths.values(), draw, batch_size, resolution
    )
    theirs = median_of(reopening.rate)
    rows.append([f"{name}, hictkpy's cache empty", theirs, *(rate / theirs for rate in ours)])
    del reopening
    with hicserve.launch(paths.values(), workers=CORES, cache_size="16MB") as client:
        rate = functools.partial(
            loader_rate, client, list(paths), draw(0), 1, resolution=resolution
        )
        rate()
        repeated = rows[-2][1]
        rows.append(
            [f"{name}, a 16 MB cache", repeated, "", "", median_of(lambda _: rate()) / repeated]
        )
    rows.append(_single_cells())
    table(["Shape", "hictkpy, windows/s", "First pass", "Uncached", "Warm"], rows)


def _ours(paths, draw, batch_size, names=None, **options):
    """Windows a second: a new server's first pass and its later ones, and with a cache."""

    def rate(client, seed):
        return loader_rate(client, names or list(paths), draw(seed), batch_size, **options)

    with hicserve.launch(paths.values(), workers=CORES, cache_size=0) as client:
        first, uncached = rate(client, 99), median_of(lambda seed: rate(client, seed))
    with hicserve.launch(paths.values(), workers=CORES) as client:
        for seed in (0, 1, 2) * 2:
            rate(client, seed)
        return first, uncached, median_of(lambda seed: rate(client, seed))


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
    ours = _ours({"": path}, lambda _: [region], 1, names, balance=False, resolution=None)
    return ["1,000 cells of a .scool, chr12", theirs, *(rate / theirs for rate in ours)]
