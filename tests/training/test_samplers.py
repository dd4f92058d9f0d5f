"""Where samplers put their windows."""

import collections
import random
import tracemalloc

import numpy as np
import pytest

from hicserve import BandTiles, Loader, RandomWindows, Region, TiledWindows, errors
from hicserve._training.compact_starts import CompactStarts
from hicserve._training.footprint import Footprint
from hicserve._training.random_numbers import shuffled
from hicserve._training.window_starts import Cover, WindowStarts
from tests import coolers

SIZES = {"chr1": 1005, "chr2": 400, "chrM": 50}


def test_random_windows_are_uniform_over_what_is_allowed():
    windows = RandomWindows(SIZES, 100, 10, count=20_000, blacklist=["1:195-801", "chrUn"])
    counts = collections.Counter((region.chrom, region.start) for region in windows)
    allowed = [("chr1", s) for s in (*range(0, 100, 10), *range(810, 910, 10))]
    assert set(counts) == {*allowed, *(("chr2", start) for start in range(0, 310, 10))}
    assert max(counts.values()) < 1.5 * min(counts.values())


def test_a_size_in_bins_is_refused():
    with pytest.raises(errors.InvalidRequestError, match="For 4 bins, give 40"):
        RandomWindows(SIZES, 4, 10, count=1)


def test_tiles_follow_their_stride_and_leave_held_out_chromosomes():
    tiles = TiledWindows(SIZES, 300, 10, stride=350, exclude_chroms=["2"])
    assert tiles[:] == [Region("chr1", start, start + 300) for start in (0, 350, 700)]
    with pytest.raises(errors.UnknownChromosomeError):
        TiledWindows(SIZES, 300, 10, exclude_chroms=["chr22"])
    with pytest.raises(errors.InvalidRequestError, match="No window"):
        TiledWindows(SIZES, 300, 10, chroms="chrM")


def test_band_tiles():
    tiles = BandTiles(
        SIZES, 100, 10, max_distance=250, min_distance=100, blacklist=["chr1:300-1005"]
    )
    assert [(rows.chrom, rows.start, columns.start) for rows, columns in tiles] == [
        (chrom, i, j)
        for chrom, end in (("chr1", 300), ("chr2", 400))
        for i in range(0, end, 100)
        for j in range(i + 100, min(i + 251, end), 100)
    ]


def test_the_masked_fraction_is_capped_even_after_jitter(client):
    masked = client.masked_regions(["a", "b"])
    tiles = TiledWindows(coolers.CHROMSIZES, 200, 10, masked=masked, max_masked=0.05)

    def fraction(matrices):
        return np.isnan(matrices).all(axis=-1).any(axis=0).mean()

    everything = TiledWindows(coolers.CHROMSIZES, 200, 10)
    fetched = client.fetch_batch(["a", "b"], everything).swapaxes(0, 1)
    assert list(tiles) == [
        r for r, x in zip(everything, fetched, strict=True) if fraction(x) <= 0.05
    ]
    (batch,) = Loader(client, ["a", "b"], tiles, 999, jitter=100, as_tensor=False)
    assert set(batch.regions) != set(tiles)
    assert max(map(fraction, batch.matrices)) <= 0.05


def test_every_index_is_about_equally_likely_to_come_first():
    firsts = collections.Counter(shuffled(0, 7, 0, epoch) for epoch in range(7000))
    assert all(880 < firsts[index] < 1120 for index in range(7))


def test_memory_follows_the_filters_and_not_the_bins():
    sizes = {"chr1": 248_956_422, "chr2": 242_193_529}
    filters = {"blacklist": ["chr1:9M-10M"], "masked": ["chr2:5M-8M"], "max_masked": 0.1}
    tracemalloc.start()
    try:
        windows = RandomWindows(sizes, "1Mb", 1, 9, within=["chr1:1M-200M", "chr2"], **filters)
        RandomWindows(sizes, 200, 1, 9, blacklist=["chr1"])
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()
    assert windows._allowed.runs.tolist() == [
        [0, 1_000_000, 8_000_001],
        [0, 10_000_000, 199_000_001],
        [1, 0, 4_100_001],
        [1, 7_900_000, 241_193_530],
    ]


@pytest.mark.parametrize("kind", [WindowStarts, CompactStarts])
def test_runs_are_the_starts_that_obey_the_filters_one_by_one(kind):
    rng, compared = random.Random(0), 0

    def spans(longest):
        starts = [rng.randrange(800) for _ in range(rng.randint(1, 5))]
        return [("chr1", start, min(start + rng.randint(1, longest), 1005)) for start in starts]

    for _ in range(150):
        step, bins = rng.choice([1, 5, 10]), rng.randint(1, 20)
        filters = {"masked": spans(99), "max_masked": rng.choice([0, 0.25, 0.5, 1])}
        filters |= {"blacklist": rng.choice([None, spans(50)])}
        filters |= {"within": rng.choice([None, spans(600)])}
        cover = rng.choice([None, Cover(2, 3, 4)])
        footprint = Footprint(
            rng.choice([1, 7, 10]), rng.choice([None, 9]), rng.choice([0, 13]), rng.random() < 0.5
        )
        try:
            whole = kind({"chr1": 1005}, bins * step, step, cover, **filters)
        except errors.InvalidRequestError:
            continue
        firsts = np.array(whole._starts(0))
        for allowed in (whole, whole.narrowed(footprint)):
            firsts = firsts[allowed._obeys(0, firsts * step, firsts * step)]
            runs = np.split(firsts, np.flatnonzero(np.diff(firsts) > 1) + 1)
            assert allowed.runs.tolist() == [[0, r[0], r[-1] + 1] for r in runs if len(r)]
        compared += 1
    assert compared > 100
