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
    return [
        View(f"s{k}", FileVersion("x", f"0:{k}", "", 0), "/", *kind, "count", None, False, steps)
        for k, kind in enumerate(kinds)
    ]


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


def route(router, views, view_of, windows):
    """The jobs, and the worker and the stored rows of each window's shares."""
    offsets = range(FIRST_BYTE, FIRST_BYTE + 8 * len(windows), 8)
    jobs = list(router.fill_jobs(views, view_of, windows, offsets, SegmentRef(0, 0, 0), "float32"))
    listed, shares = list(windows), [[] for _ in offsets]
    for worker, job in pickle.loads(pickle.dumps(jobs)):
        unpacked = job.views
        for number, lo, hi, offset, window in job.shares(unpacked):
            item = offsets.index(offset)
            assert (unpacked[number], window) == (views[view_of[item]], listed[item])
            shares[item].append((worker, lo, hi))
    return jobs, shares


def check_cover(router, view, window, shares):
    top, bottom, left, right = window.inside
    writers = np.zeros((bottom - top, right - left), np.uint8)
    for worker, lo, hi in shares:
        for r0, r1, c0, c1 in share(window.inside, lo, hi, view.symmetric):
            assert top <= r0 < r1 <= bottom
            assert left <= c0 < c1 <= right
            writers[r0 - top : r1 - top, c0 - left : c1 - left] += 1
            corners = [(r0, c0), (r1 - 1, c1 - 1)]
            assert all(lo <= (min(cell) if view.symmetric else cell[0]) < hi for cell in corners)
        assert {router.owner(view, row) for row in (lo, *range(lo, hi, 50), max(lo, hi - 1))} == {
            worker
        }
    assert (writers == 1).all()
    # The share that starts at the first stored row writes the padding.
    assert [lo for _, lo, _ in shares].count(stored_rows(window.inside, view.symmetric)[0]) == 1


@pytest.mark.parametrize("picked_by_workers", [False, True])
@settings(max_examples=120)
@given(
    seed=st.integers(0, 2**32),
    workers=st.sampled_from([1, 2, 3, 4, 5, 7, 8, 32]),
    shape=st.tuples(*[st.sampled_from([1, 2, 127, 128, 129, 300, 500, 1700])] * 2),
    cached=st.booleans(),
)
def test_the_shares_cover_each_window_once(picked_by_workers, seed, workers, shape, cached):
    rng, views = np.random.default_rng(seed), make_views()
    count = 3 * workers if picked_by_workers or not cached else rng.integers(1, 3 * workers)
    if picked_by_workers:
        shape, cached = np.minimum(shape, 500), True
    router, windows = Router(workers, cached), make_windows(rng, count, np.array(shape))
    view_of = rng.integers(0, len(views), count)
    jobs, shares = route(router, views, view_of, windows)
    assert {job.owner is not None for _, job in jobs} == {picked_by_workers}
    for number, window, own in zip(view_of, windows, shares, strict=True):
        check_cover(router, views[number], window, own)


@pytest.mark.parametrize("cached", [False, True])
def test_a_bulk_batch_is_cut_into_many_jobs_and_loses_no_share(cached):
    rng, views, router = np.random.default_rng(0), make_views(), Router(3, cached)
    windows, view_of = make_windows(rng, 400, np.array([500, 500])), rng.integers(0, 3, 400)
    jobs, shares = route(router, views, view_of, windows)
    assert len(jobs) > 9
    for number, window, own in zip(view_of, windows, shares, strict=True):
        check_cover(router, views[number], window, own)


@given(seed=st.integers(0, 2**32), workers=st.integers(1, 9), cached=st.booleans())
def test_a_transformed_window_goes_whole_to_its_home(seed, workers, cached):
    rng, views = np.random.default_rng(seed), make_views(((T.Log(), None),))
    router, view_of = Router(workers, cached), rng.integers(0, len(views), 40)
    windows = make_windows(rng, 40, rng.integers(1, 900, (40, 2)))
    _, shares = route(router, views, view_of, windows)
    assert [[worker for worker, _, _ in own] for own in shares] == [
        [router.home(views[number], window)]
        for number, window in zip(view_of, windows, strict=True)
    ]


@pytest.mark.parametrize("workers", [1, 2, 3, 7])
def test_a_block_has_one_owner_and_a_sample_uses_every_worker(workers):
    for view in make_views():
        owners = [Router(workers, True).owner(view, row) for row in range(0, view.n_bins, 64)]
        assert all(a == b for a, b in zip(owners[::2], owners[1::2], strict=False))
        assert set(owners) == set(range(workers))
