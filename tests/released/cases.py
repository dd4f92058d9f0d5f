"""Calls that the release made when it wrote the fixtures, and that the tests make again."""

import pandas as pd

import hicserve
from hicserve import BandTiles, ContactDataset, Loader, RandomWindows, Region, RegionPair
from hicserve import transforms as T
from tests.released.stored import SAMPLES

CHROMSIZES = {"chr1": 1605, "chr2": 400}
WINDOW = "chr1:200-360"
REGIONS = [Region("chr1", 30, 70), Region("chr2", 100, 140, "-")]
PAIR = RegionPair(*REGIONS)
BED = "chr1\t0\t40\t.\t0\t+\nchr2\t100\t140\t.\t0\t-\nchr2\t200\t240\t.\t0\t+\n"
# A region of this export fills a block, so that it can be stopped between two regions.
LARGE_EXPORT = ["--bins", "1024", "--edge", "pad", "--dtype", "float64"]
LARGE_BED = "chr2\t300\t400\nchr2\t100\t400\n"

# Between them, every option of a fetch.
OPTIONS = {
    "defaults": {},
    "raw": {"balance": False, "dtype": "int32", "field": "count", "resolution": "10bp"},
    "divided": {"balance": "weight", "divisive_weights": True, "dtype": "float64"},
    "padded": {"bins": 12, "edge": "pad", "dtype": "float16"},
}


def transforms():
    table = pd.DataFrame({"region1": "west", "region2": "west", "dist": range(20)})
    table["dist_bp"], table["balanced.avg"] = 10 * table["dist"], 1 / (1 + table["dist"])
    view = pd.DataFrame({"chrom": ["chr1"], "start": [0], "end": [800], "name": ["west"]})
    steps = [
        T.Band(width=3, offset=1),
        T.Clip(min=0.01, max=0.03),
        T.ClipToDiagonal(offset=3),
        T.Coarsegrain(cutoff=3, max_levels=2, min_shape=2),
        T.Crop(margin=3),
        T.FillDiagonals(count=1, value=7),
        T.FillNonFinite(value=-1),
        T.Flip(axis="rows"),
        T.Interpolate(),
        T.LocalObservedOverExpected(ratio=1.2),
        T.Log(pseudocount=0.5, base=2),
        T.Mask(regions=["chr1:220-240", Region("chr1", 300, 310)]),
        T.ObservedOverExpected(scope="genome", ignore_diagonals=1, pseudocount="min"),
        T.Pool(factor=2),
        T.Resize(height=5, width=7),
        T.Scale(factor=3, offset=1),
        T.Smooth(sigma=0.8),
        T.Thin(fraction=0.5, seed=4),
        T.UpperTriangle(offset=2),
    ]
    return {type(step).__name__: step for step in steps} | {
        "expected vector": T.ObservedOverExpected(expected=[float("nan"), 4, 3, 2, 1]),
        "expected table": T.ObservedOverExpected.from_table(table, view=view, max_bins=12),
        "akita": T.akita(blacklist=["chr1:220-230"], sigma=1, crop=2),
        "orca": T.orca(size=4),
        "corigami": T.corigami(size=6),
    }


def samplers():
    """Between them, every filter."""
    masked = {"masked": ["chr1:500-560"], "max_masked": 0.25}
    return {
        "RandomWindows": RandomWindows(CHROMSIZES, 40, 10, 11, 5, blacklist=["chr1:0-900"]),
        "TiledWindows": hicserve.TiledWindows(CHROMSIZES, 40, 10, 130, chroms=["chr1"], **masked),
        "BandTiles": BandTiles(
            CHROMSIZES, 40, 10, 160, 80, min_distance=80, exclude_chroms=["chr1"]
        ),
    }


def loaders(client):
    listed = [*REGIONS, PAIR, "chr1:400-440", *(("chr1", k, k + 40) for k in range(600, 900, 50))]
    moved = {"seed": 3, "jitter": 30, "flip": True}
    drawn = samplers()["RandomWindows"]
    return {
        "list": Loader(client, SAMPLES, listed, 3),
        "list in order": Loader(client, SAMPLES, listed, 3, False, drop_last=True, as_tensor=False),
        "list with jitter": Loader(client, SAMPLES, listed, 3, **moved),
        "sampler with jitter": Loader(client, SAMPLES, drawn, 3, **moved),
        "second rank": Loader(client, SAMPLES, drawn, 2, rank=1, world_size=2),
        **{name: Loader(client, SAMPLES, sampler, 2) for name, sampler in samplers().items()},
    }


def datasets(client):
    drawn = samplers()["RandomWindows"]
    return {
        "list": ContactDataset(client, SAMPLES, [*REGIONS, PAIR]),
        "sampler": ContactDataset(client, SAMPLES, drawn, seed=3, jitter=30, flip=True),
    }


def errors():
    return {
        name: kind
        for name, kind in vars(hicserve.errors).items()
        if isinstance(kind, type) and issubclass(kind, Exception) and not name.startswith("_")
    }


def spell(region):
    if isinstance(region, RegionPair):
        return " ".join(map(spell, region))
    return f"{region}{region.strand}"


def spell_batch(batch):
    return ", ".join(f"{k}={spell(r)}" for k, r in zip(batch.indices, batch.regions, strict=True))
