"""Tiles that cover chromosomes, ranks that see each once, and what a crop leaves of a window."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hicserve import BandTiles, Loader, Region, RegionPair, TiledWindows, errors
from hicserve import transforms as T
from hicserve._training.schedule import Schedule
from tests import coolers
from tests.training.loaders import TILES


@settings(max_examples=150)
@given(st.integers(1, 400), st.integers(1, 9), st.integers(0, 3), st.data())
def test_the_middles_of_tiles_cover_every_bin_and_every_pixel_in_reach(length, middle, edge, data):
    stride = data.draw(st.integers(1, middle))
    nearest, farthest = sorted(data.draw(st.tuples(st.integers(0, 25), st.integers(0, 25))))
    bins, size = -(-length // 10), 10 * (middle + 2 * edge)
    shared = {"stride": 10 * stride, "cover": True, "margin": 10 * edge}

    def inner(region):
        return slice(region.start // 10 + edge, region.end // 10 - edge)

    windows = TiledWindows({"a": length}, size, 10, **shared)
    assert [inner(w).start for w in windows] == list(range(0, stride * len(windows), stride))
    assert [inner(w).stop >= bins for w in windows] == [False] * (len(windows) - 1) + [True]

    nearest = min(nearest, bins - 1)
    seen = np.zeros((bins, bins), bool)
    pairs = BandTiles({"a": length}, size, 10, 10 * farthest, min_distance=10 * nearest, **shared)
    for rows, columns in pairs:
        seen[inner(rows), inner(columns)] = True
    distance = np.subtract.outer(range(bins), range(bins)).T
    assert seen[(nearest <= distance) & (distance <= farthest)].all()
    assert len(set(pairs)) == len(pairs)


def test_cover_keeps_the_filters_and_counts_no_padding_as_a_bin():
    sizes = {"a": 250, "b": 5}
    tiles = TiledWindows(sizes, 100, 10, cover=True, blacklist=["a:100-101"])
    assert list(map(str, tiles)) == ["a:0-100", "a:200-300", "b:0-100"]
    masked = {"masked": ["a:200-230"], "max_masked": 0.5}
    assert Region("a", 200, 300) not in TiledWindows(sizes, 100, 10, cover=True, **masked)
    pairs = BandTiles({"a": 25, "b": 25}, 30, 10, 0, cover=True, margin=10)
    assert [(a.chrom, a.start) for a, b in pairs if a == b] == [
        (chrom, start) for chrom in "ab" for start in (-10, 0, 10)
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cover": True, "stride": 110}, "leaves gaps.*at most 100"),
        ({"cover": True, "stride": 100, "margin": 10}, "leaves gaps.*at most 80"),
        ({"cover": True, "margin": 50}, "under half"),
        ({"cover": True, "margin": 5}, "multiple of 10"),
        ({"margin": 10}, "needs cover"),
    ],
)
def test_tiles_that_cannot_cover_are_refused(options, message):
    with pytest.raises(errors.InvalidRequestError, match=message):
        TiledWindows({"a": 1000}, 100, 10, **options)


def test_a_loader_pads_covering_tiles(client):
    tiles = TiledWindows(coolers.CHROMSIZES, 300, 10, cover=True, chroms="chrM")
    (batch,) = Loader(client, "a", tiles, shuffle=False, balance=False, as_tensor=False)
    assert np.isfinite(batch.matrices).sum(axis=(1, 2, 3)).tolist() == [30 * 30, 12 * 12]
    with pytest.raises(errors.InvalidRequestError, match="edge='pad'"):
        Loader(client, "a", tiles, edge="error")


@given(regions=st.integers(1, 60), size=st.integers(1, 9), ranks=st.integers(1, 5))
def test_uneven_ranks_see_every_region_once_in_full_batches(regions, size, ranks):
    schedules = [Schedule(regions, size, True, 1, False, k, ranks, False) for k in range(ranks)]
    batches = [[s.indices(2, number) for number in range(len(s))] for s in schedules]
    assert sorted(i for own in batches for batch in own for i in batch) == list(range(regions))
    assert all(len(batch) == size for own in batches for batch in own[:-1])


def test_uneven_ranks_count_epochs_and_resume(client):
    def loader(rank, count=17, **options):
        options = {"even": False, "as_tensor": False} | options
        return Loader(client, "a", TILES[:count], 1, rank=rank, world_size=2, **options)

    first, second = loader(0), loader(1)
    assert (len(first), len(second), len(loader(0, even=True))) == (9, 8, 8)
    batches = iter(first)
    seen, states = zip(
        *((next(batches).indices[0], first.state_dict()) for _ in range(9)), strict=True
    )
    assert sorted([*seen, *(batch.indices[0] for batch in second)]) == list(range(17))
    for state, wanted in zip(states[6:], [(0, 1, 1), (0, 0, 1), (1, 8, 2)], strict=True):
        second.load_state_dict(state)
        assert (second.epoch, len(list(second)), second.epoch) == wanted
    with pytest.raises(errors.StateError, match="even is False in the state but True here"):
        loader(0, even=True).load_state_dict(state)
    with pytest.raises(errors.StateError, match="even is True in the state but False here"):
        first.load_state_dict(loader(0, even=True).state_dict())

    idle = loader(1, count=1)
    assert [(idle.epoch, list(idle)) for _ in range(2)] == [(0, []), (1, [])]


WINDOWS = [
    Region("chr1", 200, 440),
    Region("chr1", 200, 440, "-"),
    Region("chrM", 180, 415, "-"),  # its last bin is short
    Region("chrM", 300, 540),
    Region("chr2", -40, 200, "-"),
    RegionPair(Region("chr1", 0, 240, "-"), Region("chr2", 500, 740)),
]


@pytest.mark.parametrize(
    ("steps", "rest"),
    [
        ([T.Log(1)], [T.Log(1)]),
        ([T.Crop(0)], []),
        ([T.Crop(3), T.Flip(), T.Crop(1)], []),
        ([T.Flip("rows"), T.Crop(2)], []),
        ([T.Flip("columns")], []),
        ([T.Pool(3), T.Crop(2)], [T.Pool(3)]),
        ([T.Crop(2), T.Pool(size=5), T.Crop(1)], [T.Pool(4)]),
    ],
)
def test_fetching_an_extent_gives_the_cropped_window(client, steps, rest):
    options = {"balance": False, "edge": "pad"}
    (batch,) = Loader(client, "a", WINDOWS, 9, False, transform=steps, as_tensor=False, **options)
    for extent, values in zip(batch.extents, batch.matrices[:, 0], strict=True):
        np.testing.assert_array_equal(client.fetch("a", extent, transform=rest, **options), values)
    assert batch.regions == WINDOWS
    assert pickle.loads(pickle.dumps(batch)).extents == batch.extents


@pytest.mark.parametrize(
    ("steps", "margin"),
    [
        (T.akita(crop=4), 40),
        ([T.Crop(3), T.Stripes(6, 3)], 30),
        ([T.Crop(1), T.Band(5)], 10),
        ([T.Resize(48, 48), T.Crop(3)], 15),
    ],
)
def test_the_extents_of_rearranged_and_resized_windows(client, steps, margin):
    (batch,) = Loader(client, "a", WINDOWS[1:2], transform=steps, mix=True, as_tensor=False)
    assert batch.extents == [Region("chr1", 200 + margin, 440 - margin, "-")]


def test_bins_of_variable_size_have_no_extent_after_a_crop(serve, tmp_path):
    bins, pixels = coolers.small_tables()
    bins.loc[0, "end"] = bins.loc[1, "start"] = 3
    coolers.write(tmp_path / "v.cool", bins, pixels, attrs={"bin-size": None})
    (batch,) = Loader(serve(tmp_path), "v", ["chr1:0-200"], transform=T.Crop(1), as_tensor=False)
    with pytest.raises(errors.TransformError, match="vary in size"):
        _ = batch.extents
