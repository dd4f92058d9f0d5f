"""DeepHiC's and Peakachu's examples, against their published steps on a real map."""

import re
import shutil
from pathlib import Path

import cooler
import h5py
import numpy as np
import pytest
import scipy.ndimage
from sklearn.isotonic import IsotonicRegression

import hicserve
from hicserve import errors, recipes
from tests import coolers

STEP = 2000


@pytest.fixture(scope="module")
def file(shared, tmp_path_factory):
    """A yeast map, with divisive weights that put it on the scale of counts."""
    path = tmp_path_factory.mktemp("yeast") / "x.cool"
    shutil.copyfile(shared / "real" / "scer_w303_g1_2kb_SRR8769554.cool", path)
    with h5py.File(path, "a") as handle:
        inverse = 1 / handle["bins/weight"][:]
        handle["bins/KR"] = inverse / np.nanmean(inverse)
    return cooler.Cooler(str(path))


@pytest.fixture
def yeast(serve, file):
    return serve(Path(file.filename).parent)


def epoch(client, regions, recipe):
    (batch,) = hicserve.Loader(client, "x", regions, 9999, as_tensor=False, **recipe)
    return batch


def cut(matrix):
    corners = range(0, len(matrix) - 40, 40)
    pairs = [(i, j) for i in corners for j in corners if 0 <= j - i <= 201]
    return np.array([matrix[i : i + 40, j : j + 40] for i, j in pairs])[:, None]


def compact(client, file, chroms, balanced):
    """Our tiles, and each chromosome's whole values on its unmasked bins."""
    matrices = []
    for chrom in chroms:
        norms = file.bins().fetch(chrom)["KR"].to_numpy()
        values = file.matrix(balance=False).fetch(chrom)
        kept = np.ix_(*[~np.isnan(norms)] * 2)
        matrices.append((values / norms / norms[:, None] if balanced else values)[kept].astype(int))
    grid = {"masked": client.masked_regions("x"), "compact": True, "chroms": chroms}
    return hicserve.BandTiles(dict(file.chromsizes), 40 * STEP, STEP, 201 * STEP, **grid), matrices


@pytest.mark.parametrize("balance", [{}, {"balance": False}])
def test_deephic_as_published(yeast, file, balance):
    tiles, matrices = compact(yeast, file, file.chromnames[:4], not balance)
    options = {"train": False, "published": True, "resolution": STEP, **balance}
    batch, whole = (epoch(yeast, tiles, recipes.deephic(f, **options)) for f in (1 / 16, 1))
    capped = [np.minimum(x, 255) for x in matrices]
    wanted = np.concatenate([cut(x / x.max()) for x in capped])
    np.testing.assert_array_equal(batch.matrices, wanted.astype(np.float32))
    reads = np.concatenate(list(map(cut, matrices)))
    np.testing.assert_allclose(whole.inputs["low"], np.minimum(reads, 100) / 100, rtol=1e-6)
    low = 100 * batch.inputs["low"].astype(float)
    np.testing.assert_allclose(low, np.rint(low), atol=1e-4)
    assert not low[reads == 0].any()
    # With replacement, the variance is the mean, and one read can come twice.
    some = (reads > 0) & (reads < 500)
    assert low[some].sum() == pytest.approx(reads[some].sum() / 16, rel=0.02)
    assert np.mean((low - reads / 16)[some] ** 2 / reads[some] * 16) == pytest.approx(1, abs=0.04)
    assert low[reads == 1].max() > 1.5


def test_deephic_divides_by_each_chromosomes_own_largest(client, reference):
    recipe = recipes.deephic(train=False, published=True, balance=False, resolution=10)
    (batch,) = hicserve.Loader(client, "a", ["chr1:0-400", "chr2:800-1200"], **recipe)
    one, two = map(reference("a").matrix(balance=False).fetch, ("chr1", "chr2"))
    assert 255 > one.max() != two.max()
    wanted = one[:40, :40] / one.max(), two[80:120, 80:120] / two.max()
    np.testing.assert_allclose(batch.matrices[:, 0], wanted, rtol=1e-6)


def test_deephic_thins_the_real_reads_and_afresh_in_training(yeast, file):
    tiles, (counts,) = compact(yeast, file, file.chromnames[3:4], False)
    reads, plain = cut(counts), {"resolution": STEP, "shuffle": False, "flip": False}
    loader = hicserve.Loader(yeast, "x", tiles, 999, as_tensor=False, **recipes.deephic(**plain))
    (first,), (second,) = loader, loader
    np.testing.assert_allclose(first.matrices, np.minimum(reads, 255) / 255, rtol=1e-6)
    low = np.rint(100 * first.inputs["low"])
    assert (low <= reads).all()
    assert low[reads < 500].sum() == pytest.approx(reads[reads < 500].sum() / 16, rel=0.02)
    assert (first.inputs["low"] != second.inputs["low"]).any()


def test_peakachu_as_published(yeast, file):
    chrom = file.chromsizes.idxmax()
    values = file.matrix().fetch(chrom)
    gap = np.flatnonzero(np.isnan(values).all(axis=0)[50:])[0] + 50
    corners = [(gap + 2, gap + 20), *((k, k + 8 + 11 * k % 380) for k in range(6, 370, 5))]
    loops = [[(chrom, k * STEP, (k + 1) * STEP) for k in corner] for corner in corners]
    around = hicserve.Around(loops, dict(file.chromsizes), 5 * STEP, STEP, clearance=0)
    batch = epoch(yeast, around, recipes.peakachu(400 * STEP, train=False, published=True))
    means = [np.nanmean(values.diagonal(k)) for k in range(401)]
    expected = IsotonicRegression(increasing=False).fit_transform(np.arange(401), means)
    assert not np.allclose(expected[:200], means[:200], rtol=0.01)

    def window(i, j):
        return np.nan_to_num(values[i - 5 : i + 6, j - 5 : j + 6])

    for (rows, columns), ours in zip(batch.regions, batch.matrices[:, 0], strict=True):
        i, j = rows.start // STEP + 5, columns.start // STEP + 5
        assert np.count_nonzero(window(i, j)) >= 12.1
        distances = abs(j - i + np.arange(11) - np.arange(11)[:, None])
        image = scipy.ndimage.gaussian_filter(window(i, j) / expected[distances], 1)
        np.testing.assert_allclose(ours, (image - image.min()) / np.ptp(image), atol=1e-6)
    full = [k for k, corner in enumerate(corners) if np.count_nonzero(window(*corner)) >= 12.1]
    assert batch.columns["feature"][batch.columns["label"] == 1].tolist() == full
    assert full[0] == 0
    assert len(full) < len(corners)

    # By default a masked bin is no dark stripe, and other windows are the same.
    filled = epoch(yeast, around, recipes.peakachu(400 * STEP, train=False))
    assert filled.matrices[0, 0, 3].mean() > batch.matrices[0, 0, 3].mean() + 0.1
    whole = [np.isfinite(file.matrix().fetch(*map(str, pair))).all() for pair in batch.regions[:9]]
    assert any(whole)
    np.testing.assert_array_equal(filled.matrices[:9][whole], batch.matrices[:9][whole])


def test_hicfoundation_trains_only_on_windows_that_are_5_percent_full(client):
    pairs = [("chr1:0-200", ("chr1", at, at + 200)) for at in range(0, 4000, 200)]
    shares = np.array([(client.fetch("a", *pair, balance=False) > 0).mean() for pair in pairs])
    assert ((shares > 0.04) & (shares < 0.05)).any()
    for train, least in ((True, 0.05), (False, 0)):
        recipe = recipes.hicfoundation(train=train, resolution=10, bins=20)
        (batch,) = hicserve.Loader(client, "a", pairs, 99, **recipe)
        assert sorted(batch.indices) == np.flatnonzero(shares >= least).tolist()


def test_deephic_says_what_it_needs(client):
    for wrong in ({"balance": True}, {"balance": ["KR", "weight"]}):
        with pytest.raises(errors.InvalidRequestError, match="scale of counts"):
            recipes.deephic(**wrong)
    for wrong in ({"fraction": 16}, {"fraction": None}, {"cap": None}, {"cap": "100"}):
        with pytest.raises(errors.InvalidRequestError, match="fraction is a share"):
            recipes.deephic(**wrong)
    with pytest.raises(errors.InvalidRequestError, match="cap is a positive count"):
        recipes.hicfoundation(cap="100")


@pytest.mark.parametrize("resolution", [10, 20])
def test_weights_that_would_be_refused_are_not_advised(client, serve, tmp_path, resolution):
    bins, pixels = coolers.small_tables()
    coolers.write(tmp_path / "a.cool", bins.drop(columns="weight"), pixels)
    corigami = {"transform": "corigami", "balance": "KR", "derive": True}
    for server in (client, serve(tmp_path)):
        for options in (recipes.deephic(published=True), corigami):
            with pytest.raises(errors.WeightError, match="use balance=False") as refused:
                list(hicserve.Loader(server, "a", ["chr1"], **options | {"resolution": resolution}))
            assert not re.search(r"balance=True|from: weight", str(refused.value))


def test_a_recipe_says_that_it_needs_bins_of_one_size(serve, tmp_path):
    bins, pixels = coolers.random_tables(0, {"chr1": 100})
    bins.loc[0, "end"] = bins.loc[1, "start"] = 7
    coolers.write(tmp_path / "x.cool", bins, pixels)
    coolers.write(tmp_path / "y.cool", bins, pixels, attrs={"bin-size": "null"})
    client = serve(tmp_path)
    for sample in "xy":
        with pytest.raises(errors.ResolutionError, match="recipe needs bins of one size"):
            list(hicserve.Loader(client, sample, ["chr1"], **recipes.deephic()))
