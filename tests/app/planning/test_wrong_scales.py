"""Requests whose values would be on a wrong scale get the right one, or an error."""

import h5py
import numpy as np
import pandas as pd
import pytest

import hicserve
from hicserve import errors
from hicserve import transforms as T
from tests import coolers, references

OE = T.ObservedOverExpected()


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scales")
    bins, pixels = coolers.small_tables()
    coolers.write(folder / "plain.cool", bins, pixels)
    with h5py.File(coolers.write(folder / "cis.cool", bins, pixels), "r+") as file:
        file["bins/weight"].attrs["cis_only"] = True
    bare = bins.drop(columns="weight")
    coolers.write(folder / "bare.cool", bare, pixels)
    coolers.write(folder / "juicer.cool", bare.assign(KR=1.1), pixels)
    coolers.write(folder / "stale.cool", bins, pixels, attrs={"sum": pixels["count"].sum() // 4})
    coolers.write(folder / "logs.cool", bare, pixels.assign(count=np.log(pixels["count"] / 3)))
    coolers.write(folder / "vast.cool", bare, pixels.assign(count=2**53 + 1))
    long_bins, long_pixels = coolers.random_tables(1, {"chr1": 500_000}, depth=2)
    coolers.write(folder / "long.cool", long_bins, long_pixels)
    with hicserve.launch(folder, workers=1) as launched:
        yield launched, pixels["count"].sum(), long_pixels["count"].sum()


def test_corigami_takes_counts_by_default(client):
    window = "wildtype", "chr1:2M-2836k"
    counts = client.fetch(*window, resolution=4000, balance=False, dtype="float64")
    for transform in ("corigami", T.corigami(), ["corigami", T.Scale(1)]):
        ours = client.fetch(*window, resolution=4000, transform=transform)
        np.testing.assert_allclose(ours, references.corigami(counts), rtol=1e-5, atol=1e-6)
    for balance in (True, "weight", ["weight", "KR"]):
        with pytest.raises(errors.TransformError, match="scale of counts"):
            client.fetch(*window, resolution=4000, transform="corigami", balance=balance)
    scaled = client.fetch(*window, resolution=4000, transform=[T.Scale(1000), "corigami"])
    balanced = client.fetch(*window, resolution=4000, dtype="float64")
    np.testing.assert_allclose(scaled, references.corigami(1000 * balanced), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("column", "balance"),
    [("balanced.avg", False), ("count.avg", True), ("contact_frequency", False)],
)
def test_a_tables_column_must_suit_the_values(client, column, balance):
    step = T.ObservedOverExpected.from_table(client.expected("a"), column, max_bins=50)
    with pytest.raises(errors.TransformError, match=f"use balance={not balance}"):
        client.fetch("a", "chr1:0-500", transform=[step], balance=balance)
    ratios = client.fetch("a", "chr1:0-500", transform=[step], balance=not balance)
    assert 0.7 < np.nanmean(ratios[np.triu_indices(50, 5)]) < 1.4


@pytest.mark.parametrize(
    ("before", "words"),
    [
        (T.Log(), "made logs"),
        (T.Scale(offset=1), "made shifted values"),
        (OE, "ratios already"),
        (T.LocalObservedOverExpected(), "ratios already"),
    ],
)
def test_only_contacts_are_divided_by_their_expected(client, before, words):
    with pytest.raises(errors.TransformError, match=words):
        client.fetch("a", "chr1:0-500", transform=[before, T.Crop(1), OE])


def test_a_pileup_is_not_divided_twice(client):
    with pytest.raises(errors.TransformError, match="over_expected=True"):
        client.pileup("a", ["chr1:500-510"], 50, over_expected=True, transform=[OE])


def test_a_batch_has_one_scale(own):
    client, region = own[0], "chr1:0-500"
    for samples, options in [
        (["plain", "juicer"], {"balance": ["weight", "KR"]}),
        (["plain", "cis"], {}),
        (["bare", "cis"], {"derive": True}),
    ]:
        with pytest.raises(errors.IncompatibleSamplesError, match="different scales"):
            client.fetch_batch(samples, [region], **options)
        with pytest.raises(errors.IncompatibleSamplesError, match="different scales"):
            client.fetch_items([(sample, region) for sample in samples], **options)


def test_cis_only_is_obeyed_whatever_is_stored(own):
    options = {"derive": True, "cis_only": True}
    stored, computed = own[0].fetch_batch(["plain", "bare"], ["chr1"], **options)
    np.testing.assert_array_equal(stored, computed)
    assert np.isfinite(stored).any()
    with pytest.raises(errors.WeightError, match="does not say that it is cis-only"):
        own[0].fetch("juicer", "chr1", balance="KR", **options)


@pytest.mark.parametrize(
    "options",
    [{"derive": True}, {"balance": False, "transform": [OE]}, {"transform": "corigami"}],
    ids=str,
)
def test_a_map_of_log_ratios_is_not_taken_for_contacts(own, options):
    with pytest.raises(errors.InvalidRequestError, match="negative"):
        own[0].fetch("logs", "chr1", **options)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_a_count_that_float64_rounds_is_refused_for_that_reason(own, dtype):
    with pytest.raises(errors.DtypeOverflowError, match=r"2\^53 or more.*round.*Ask for float64"):
        own[0].fetch("vast", "chr2", balance=False, dtype=dtype)


def test_a_total_is_counted(own):
    client, total, long_total = own
    assert client.info("stale").total_count == total
    options = {"balance": False, "dtype": "int64"}
    for sample, whole in [("stale", total), ("long", long_total)]:
        by_total, by_fraction = (
            client.fetch(sample, "chr1:0-1500", transform=[step], **options)
            for step in (T.Thin(total=whole // 9), T.Thin(whole // 9 / whole))
        )
        np.testing.assert_array_equal(by_total, by_fraction)
        assert by_total.any()


def test_a_dry_run_meets_what_steps_refuse(client):
    table = pd.DataFrame({"chrom": "chr1", "dist": range(9), "balanced.avg": 1.0})
    step = T.ObservedOverExpected.from_table(table)
    with pytest.raises(errors.TransformError, match="no rows for chr2"):
        client.to_dask("a", ["chr1:0-50", "chr2:0-50"], transform=[step])


def test_a_pile_up_does_not_leave_out_the_logs_of_zeros(client):
    features = [f"chr1:{k}000k-{k}004k" for k in range(1, 5)]
    options = {"flank": 200_000, "resolution": 4000, "balance": False}
    with pytest.raises(errors.InvalidRequestError, match="pseudocount"):
        client.pileup("wildtype", features, transform=[T.Log()], **options)
    stack = client.pileup("wildtype", features, stack=True, **options)
    ours = client.pileup("wildtype", features, transform=[T.Log(1)], **options)
    np.testing.assert_allclose(ours, np.log1p(stack).mean(axis=0), rtol=1e-5)


def test_assemblies_are_judged_on_all_shared_chromosomes(serve, tmp_path):
    for name, length in (("a", 400), ("corrected", 402), ("other", 900)):
        tables = coolers.random_tables(0, {"chr1": 500, "chr2": length}, depth=2)
        coolers.write(tmp_path / f"{name}.cool", *tables)
    client = serve(tmp_path)
    with pytest.raises(errors.IncompatibleSamplesError, match="chr2 is 400 bp in one and 900"):
        client.fetch_batch(["a", "corrected", "other"], ["chr1"])
    assert client.fetch_batch(["a", "corrected"], ["chr1"]).shape == (2, 1, 50, 50)
    with pytest.warns(hicserve.HicserveWarning, match="length of chr2"):
        client.fetch_items([("a", "chr1"), ("other", "chr1")])
