"""A whole chromosome's band beside cooler and hictkpy, and the way back to a file."""

import tempfile
from pathlib import Path

import cooler
import hictkpy
import numpy as np

import hicserve
from benchmarks import data
from benchmarks.measuring import CORES, median_of, peak_mb, seconds, table
from tests.servers import workers

CHROM, WIDTH = "chr12", 50
ROWS_AT_ONCE = 2000


def run():
    name, path = next(iter(data.maps().items()))
    file = cooler.Cooler(f"{path}::/resolutions/{data.RESOLUTION}")
    matrix = file.matrix(balance=False, sparse=True)
    other = hictkpy.File(str(path), data.RESOLUTION)
    peers = {
        "cooler": lambda rows, columns: matrix.fetch(rows, columns),
        "hictkpy": lambda rows, columns: other.fetch(rows, columns).to_coo(),
    }
    wanted = _band(peers["cooler"])
    np.testing.assert_array_equal(_band(peers["hictkpy"]), wanted)
    rows = [
        [peer, median_of(lambda _, fetch=fetch: seconds(lambda: _band(fetch))), ""]
        for peer, fetch in peers.items()
    ]
    options = {"resolution": data.RESOLUTION, "balance": False}
    for label, cache_size in (("hicserve, uncached", 0), ("hicserve, cached", None)):
        with hicserve.launch(path, workers=CORES, cache_size=cache_size) as client:

            def fetch(client=client):
                band = hicserve.transforms.Band(WIDTH)
                return client.fetch(name, CHROM, transform=band, **options)

            np.testing.assert_array_equal(np.nan_to_num(fetch()), wanted)
            taken = median_of(lambda _, fetch=fetch: seconds(fetch))
            rows.append([label, taken, max(map(peak_mb, workers(client)))])
            if cache_size is None:
                stitching = _stitching(client, name, options)
    table([f"{CHROM}, {WIDTH} diagonals", "Seconds", "Worker peak MB"], rows)
    table([f"{CHROM} in 40 x 40 tiles, 200 bins out", "Seconds"], stitching)


def _band(fetch):
    """From sparse strips along the diagonal, which is quicker than the whole chromosome."""
    length, step = data.CHROMS[CHROM], data.RESOLUTION
    band = np.zeros((-(-length // step), WIDTH))
    for top in range(0, len(band), ROWS_AT_ONCE):
        ends = (min((top + ROWS_AT_ONCE + more) * step, length) for more in (0, WIDTH))
        pixels = fetch(*(f"{CHROM}:{top * step}-{end}" for end in ends))
        distance = pixels.col - pixels.row
        near = (distance >= 0) & (distance < WIDTH)
        band[top + pixels.row[near], distance[near]] = pixels.data[near]
    return band


def _stitching(client, name, options):
    step, sizes = data.RESOLUTION, client.info(name).chromsizes
    tiles = hicserve.BandTiles(sizes, 40 * step, step, 200 * step, cover=True, chroms=CHROM)
    loader = hicserve.Loader(client, name, tiles, 256, flip=True, as_tensor=False, **options)
    batches, stitcher = list(loader), hicserve.Stitcher(sizes, step)
    adding = seconds(lambda: [stitcher.add(batch.extents, batch.matrices) for batch in batches])
    with tempfile.TemporaryDirectory() as folder:
        return [[f"add {len(tiles):,}", adding]] + [
            [
                f"to_cool, {suffix}",
                seconds(lambda s=suffix: stitcher.to_cool(Path(folder, "a" + s))),
            ]
            for suffix in (".cool", ".mcool")
        ]
