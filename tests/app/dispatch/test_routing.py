"""Whatever the windows and the number of workers, each cell is written exactly once."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hicserve import transforms as T
from hicserve.app.dispatch.routing import Router
from hicserve.workers.protocol.files import FileVersion
from hicserve.workers.protocol.jobs import SegmentRef
from hicserve.workers.protocol.views import View
from hicserve.workers.protocol.windows import BLOCK, Windows, share, stored_rows

# The bins at which three chromosomes start and end, on a block's edge and off one.
BORDERS = np.array([0, 1536, 1561, 4000])
FIRST_BYTE = 64


def make_views(steps=()):
    kinds = [(4000, True), (4000, False), (90_000, True)]
    views = (
        View(f"s{k}", FileVersion("x", f"0:{k}", "", 0), "/", *kind, "count", None, False)
        for k, kind in enumerate(kinds)
    )
    return [view._replace(steps=steps) for view in views]


def make_windows(rng, count, shape):
    """Cis and trans, above and below the diagonal, padded, and wholly off the chromosome."""
    chroms = rng.choice([0, 0, 1, 2], (count, 2))
    limits = np.array([BORDERS[chroms], BORDERS[chroms + 1]])
    lo = rng.integers(limits[0] - shape - 20, limits[1] + 20)
    near = rng.random(count) < 0.5
    chroms[near, 1], limits[:, near, 1] = chroms[near, 0], limits[:, near, 0]
    lo[near, 1] = lo[near, 0] + rng.choice([0, 0, -1, 1, -200, 200], near.sum())
    lo = np.where(rng.random(lo.shape) < 0.3, lo // BLOCK * BLOCK, lo)
    return Windows.from_axes(lo, lo + shape, limits, chroms, rng.integers(0, 2, lo.shape))


def route(idle, decoding, views, view_of, windows):
    """The jobs, and the stored rows of each window's shares."""
    router, offsets = Router(), range(FIRST_BYTE, FIRST_BYTE + 8 * len(windows), 8)
    router.idle, router.decoding = idle, decoding
    jobs = router.fill_jobs(views, view_of, windows, offsets, SegmentRef(0, 0, 0), "float32")
    listed, shares = list(windows), [[] for _ in offsets]
    for _, job in pickle.loads(pickle.dumps(jobs)):
        unpacked = job.views
        found = job.shares(unpacked)
        handed_back = job.only(found[::-2])
        assert handed_back.shares(handed_back.views) == found[::-2]
        for number, lo, hi, offset, window in found:
            item = offsets.index(offset)
            assert (unpacked[number], window) == (views[view_of[item]], listed[item])
            shares[item].append((lo, hi))
    return jobs, shares


def check_cover(view, window, shares):
    top, bottom, left, right = window.inside
    writers = np.zeros((bottom - top, right - left), np.uint8)
    for lo, hi in shares:
        for r0, r1, c0, c1 in share(window.inside, lo, hi, view.symmetric):
            assert top <= r0 < r1 <= bottom
            assert left <= c0 < c1 <= right
            writers[r0 - top : r1 - top, c0 - left : c1 - left] += 1
            corners = [(r0, c0), (r1 - 1, c1 - 1)]
            assert all(lo <= (min(cell) if view.symmetric else cell[0]) < hi for cell in corners)
    assert (writers == 1).all()
    # The share that starts at the first stored row writes the padding.
    assert [lo for lo, _ in shares].count(stored_rows(window.inside, view.symmetric)[0]) == 1


@settings(max_examples=120)
@given(
    seed=st.integers(0, 2**32),
    idle=st.sampled_from([0, 1, 2, 3, 7, 32]),
    shape=st.tuples(*[st.sampled_from([1, 2, 127, 128, 129, 500, 1700, 5000])] * 2),
    decoding=st.booleans(),
)
def test_the_shares_cover_each_window_once(seed, idle, shape, decoding):
    rng, views = np.random.default_rng(seed), make_views()
    count = rng.integers(1, 20)
    windows, view_of = make_windows(rng, count, np.array(shape)), rng.integers(0, 3, count)
    _, shares = route(idle, decoding, views, view_of, windows)
    for number, window, own in zip(view_of, windows, shares, strict=True):
        check_cover(views[number], window, own)


@pytest.mark.parametrize(
    ("count", "idle", "decoding", "jobs"),
    [
        (32, 0, False, 1),
        (32, 2, False, 2),
        (32, 32, True, 32),
        (400, 0, False, 12),
        (2, 8, False, 1),
    ],
)
def test_a_batch_is_cut_for_idle_workers_or_for_its_size(count, idle, decoding, jobs):
    rng = np.random.default_rng(0)
    windows, view_of = make_windows(rng, count, np.array([500, 500])), rng.integers(0, 3, count)
    assert len(route(idle, decoding, make_views(), view_of, windows)[0]) == jobs


@pytest.mark.parametrize(("idle", "jobs"), [(0, 1), (16, 16)])
def test_steps_cut_a_batch_further_only_for_idle_workers(idle, jobs):
    rng, views = np.random.default_rng(0), make_views(((T.Log(), None),))
    windows, view_of = make_windows(rng, 32, np.array([500, 500])), rng.integers(0, 3, 32)
    assert len(route(idle, False, views, view_of, windows)[0]) == jobs


@given(seed=st.integers(0, 2**32), idle=st.integers(0, 9), decoding=st.booleans())
def test_a_transformed_window_is_never_cut(seed, idle, decoding):
    rng, views = np.random.default_rng(seed), make_views(((T.Log(), None),))
    windows, view_of = make_windows(rng, 40, rng.integers(1, 2000, (40, 2))), rng.integers(0, 3, 40)
    assert [len(own) for own in route(idle, decoding, views, view_of, windows)[1]] == [1] * 40


def test_requests_in_flight_begin_with_different_samples():
    router, views, view_of = Router(), make_views(), np.arange(39) % 3
    windows = make_windows(np.random.default_rng(0), 39, np.array([500, 500]))

    def first_sample():
        jobs = router.fill_jobs(views, view_of, windows, range(39), SegmentRef(0, 0, 0), "float32")
        job = jobs[0][1]
        return job.shares(job.views)[0][0]

    assert [first_sample() for _ in views] == [0, 1, 2]
