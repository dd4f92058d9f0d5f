"""Labels against masks painted base by base, functions as inputs, and a table's columns."""

import pickle

import bioframe
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hicserve
from hicserve import ContactDataset, Labels, Loader, Region, RegionPair, errors
from hicserve import transforms as T
from tests.coolers import CHROMSIZES

END = CHROMSIZES["chrM"]  # in the middle of a bin
COLUMNS = ["chrom", "start", "end"]
PAIRED = [name + side for side in "12" for name in COLUMNS]
spans = st.tuples(st.integers(0, END - 1), st.integers(1, 30) | st.integers(1, 300)).map(
    lambda span: (span[0], min(sum(span), END))
)
chroms = st.sampled_from(["chrM", "chrM", "chr2"])
windows = st.builds(
    lambda chrom, first, strand: Region(chrom, 10 * first, 10 * first + 200, strand),
    chroms,
    st.integers(-15, 40),
    st.sampled_from("+-"),
)


def one_batch(client, regions, labels, **options):
    options = {"edge": "pad", "as_tensor": False, "inputs": {"x": labels}} | options
    (batch,) = Loader(client, "a", regions, len(regions), **options)
    return batch


def binned(bases, region, size):
    """`bases` has a chromosome's values. Gives 200 bp of means over the bases that exist."""
    places = np.arange(region.start, region.start + 200)
    inside = (places >= 0) & (places < len(bases))
    sums = np.where(inside, bases[places.clip(0, len(bases) - 1)], 0).reshape(-1, size).sum(1)
    means = sums / inside.reshape(-1, size).sum(1).clip(1)
    return means[::-1] if region.strand == "-" else means


def painted(chrom, rows):
    total, depth = np.zeros((2, CHROMSIZES[chrom]))
    for own, start, end, value in rows:
        if own == chrom and not np.isnan(value):
            total[start:end] += value
            depth[start:end] += 1
    return total / depth.clip(1)


@given(
    rows=st.lists(
        st.tuples(
            chroms, spans, st.sampled_from([2, 10]), st.sampled_from([-0.3, 7.1, 1e9, np.nan])
        ),
        min_size=1,
    ),
    regions=st.lists(windows, min_size=1, max_size=4),
    size=st.sampled_from([None, 1, 8, 50]),
    valued=st.booleans(),
)
def test_regions_are_a_mask_painted_base_by_base(client, rows, regions, size, valued):
    table = pd.DataFrame([(c, *s, k, v) for c, s, k, v in rows], columns=[*COLUMNS, "kind", "v"])
    labels = Labels(table, size, by="kind", value="v" if valued else None)
    assert labels.classes == sorted(set(table["kind"]))
    batch = one_batch(client, regions, labels, jitter=30, flip=True)
    for region, got in zip(batch.regions, batch.inputs["x"], strict=True):
        for kind, channel in zip(labels.classes, got, strict=True):
            own = [(c, *s, v if valued else 1) for c, s, k, v in rows if k == kind]
            expected = binned(painted(region.chrom, own), region, size or 10)
            np.testing.assert_allclose(channel, expected, rtol=1e-6, atol=1e-12)


@given(
    rows=st.lists(st.tuples(chroms, spans, chroms, spans, st.sampled_from("pq")), min_size=1),
    pairs=st.lists(st.builds(RegionPair, windows, windows), min_size=1, max_size=4),
    size=st.sampled_from([None, 4, 50]),
    flip=st.sampled_from([True, "keep_diagonal"]),
)
def test_pairs_mark_each_pixel_that_touches_both_anchors(client, rows, pairs, size, flip):
    table = pd.DataFrame([(c, *a, d, *b, k) for c, a, d, b, k in rows], columns=[*PAIRED, "kind"])
    labels = Labels(table, size, by="kind")
    batch = one_batch(client, pairs, labels, jitter=30, flip=flip)

    def touched(side, chrom, span):
        return binned(painted(side.chrom, [(chrom, *span, 1)]), side, size or 10) > 0

    for (down, across), got in zip(batch.regions, batch.inputs["x"], strict=True):
        expected = np.zeros_like(got, bool)
        for c, a, d, b, kind in rows:
            expected[labels.classes.index(kind)] |= np.outer(
                touched(down, c, a), touched(across, d, b)
            ) | np.outer(touched(down, d, b), touched(across, c, a))
        np.testing.assert_array_equal(got, expected)


def test_labels_lie_on_the_maps_own_pixels(client):
    """Every contact as a pair gives the map's pattern, whatever is done to the window."""
    counts = client.fetch("a", "chrM", balance=False)
    pairs = [
        (("M", 10 * i, 10 * i + 5), ("M", 10 * j, 10 * j + 5)) for i, j in np.argwhere(counts > 2)
    ]
    regions = [("chrM:3-200", "chrM:220-415"), ("chrM:100-300", "chrM:0-200")] * 4
    batch = one_batch(client, regions, Labels(pairs), flip=True, balance=False)
    np.testing.assert_array_equal(batch.inputs["x"], batch.matrices > 2)
    assert 0.01 < batch.inputs["x"].mean() < 0.9


def test_real_peaks_have_bioframes_coverage(shared):
    path = shared / "regions" / "Bonev_CTCF+.bed"
    peaks = pd.read_csv(path, sep=r"\s+", header=None).iloc[:, :3].set_axis(COLUMNS, axis=1)
    bins = bioframe.binnify(pd.Series({"chr2": 40_000_000}), 10_000)
    inputs = {"x": Labels(path, 10_000)}
    (batch,) = Loader(None, None, ["chr2:0-40M"], inputs=inputs, as_tensor=False)
    expected = bioframe.coverage(bins, peaks)["coverage"] / 10_000
    assert expected.any()
    np.testing.assert_allclose(batch.inputs["x"][0, 0], expected, rtol=1e-6)


def test_a_table_of_bins_is_an_input_as_it_is(client, tmp_path):
    table = bioframe.binnify(pd.Series(CHROMSIZES), 10)
    table["E1"] = np.random.default_rng(0).normal(size=len(table))
    table.loc[::7, "E1"], table["is_boundary"] = np.nan, table["E1"] > 1
    table.to_csv(tmp_path / "eigs.tsv", sep="\t", index=False)
    table.dropna().iloc[:, :4].to_csv(tmp_path / "e.bedGraph", sep="\t", index=False, header=False)
    own = table[table["chrom"] == "chrM"]
    for file, column, expected in [
        ("eigs.tsv", "E1", own["E1"]),
        ("eigs.tsv", "is_boundary", own["is_boundary"]),
        ("e.bedGraph", "value", own["E1"]),
        ("e.bedGraph", 4, own["E1"]),
    ]:
        batch = one_batch(client, ["chrM"], Labels(tmp_path / file, value=column))
        np.testing.assert_array_equal(batch.inputs["x"][0, 0], expected.fillna(0).astype("f4"))


def test_a_pair_has_regions_labels_for_each_side_and_steps_run_on_both_kinds(client):
    pair, scale = [("chr1:0-20", "chr2:0-20")], [T.Scale(2, offset=-1)]
    batch = one_batch(client, pair, Labels(["chr1:0-5", "2:10-20"], transform=scale))
    assert batch.inputs["x"].tolist() == [[[[0, -1]], [[-1, 1]]]]
    batch = one_batch(client, pair, Labels([("chr2:10-20", "chr1:0-5")], transform=scale))
    assert batch.inputs["x"].tolist() == [[[[-1, 1], [-1, -1]]]]


def test_mixed_samples_have_their_own_labels_in_shared_channels(client):
    def table(name):
        return pd.DataFrame([("chr1", 0, 10, name)], columns=[*COLUMNS, "name"])

    labels = pickle.loads(pickle.dumps(Labels({"a": table("y"), "b": table("x")}, by="name")))
    options = {"inputs": {"x": labels}, "shuffle": False}
    (batch,) = Loader(client, ["a", "b"], ["chr1:0-10"], mix=True, **options)
    assert batch.inputs["x"].tolist() == [[[0], [1]], [[1], [0]]]
    with pytest.raises(errors.InvalidRequestError, match="mix=True"):
        list(Loader(client, ["a", "b"], ["chr1:0-10"], **options))


def test_orcas_peaks_are_1_where_a_pixel_touches_one(client, tmp_path):
    (tmp_path / "p.bed").write_text("chr1\t3999\t4001\tctcf\nchr1\t996000\t999000\tatac\n")
    recipe = hicserve.recipes.orca("genome", peaks=tmp_path / "p.bed", train=False, resolution=4000)
    (batch,) = Loader(client, None, ["chr1:0-1"], **recipe)
    assert batch.inputs["peaks"].shape == (1, 2, 250)
    assert batch.inputs["peaks"][0].nonzero().tolist() == [[0, 249], [1, 0], [1, 1]]
    assert batch.inputs["peaks"].sum() == 3


@pytest.mark.parametrize(
    ("text", "options", "error", "words"),
    [
        ("chrI\t0\t9\n", {}, errors.UnknownChromosomeError, "'chrI'"),
        ("chrI\t0\t9\nchrII\t0\t9\nchrM\t0\t9\n", {}, errors.UnknownChromosomeError, "'chrI'"),
        ("chr1\t0\t9\nchr2\t9000\t9010\n", {}, errors.OutOfRangeError, "another assembly"),
        ("chr1\t0\t9\nchr2\t6000\t8000\n", {}, errors.OutOfRangeError, "another assembly"),
        ("chr1\t0\t9\tx\n", {"by": "kind"}, errors.TableError, "no column 'kind'.*name"),
        ("chr1\t0\t9\t1\nchr1\t9\t19\tx\n", {"value": 4}, errors.TableError, "line 2: 'x'"),
        ("chr1\t0\t9\tinf\n", {"value": 4}, errors.TableError, "line 1: 'inf'"),
        ("chr1\t0\t9\tx\nchr1\t0\t9\n", {"by": "name"}, errors.TableError, "line 2 has no"),
        ("chr1\t0\t9\tchr1\t50\t59\t3\n", {"value": 7}, errors.InvalidRequestError, "mask"),
        ("chr1\t0\t9\n", {"resolution": 30}, errors.ShapeError, "'x'.*must divide"),
    ],
)
def test_bad_labels(client, tmp_path, text, options, error, words):
    (tmp_path / "x.bed").write_text(text)
    with pytest.raises(error, match=words):
        one_batch(client, ["chr1:0-100"], Labels(tmp_path / "x.bed", **options))


def test_a_function_gets_each_region_as_used_and_inputs_keep_their_order(client):
    buffer = torch.zeros(2)

    def own(region):
        return buffer.copy_(torch.tensor([region.start, region.strand == "-"]))

    inputs = {"own": own, "low": hicserve.Contacts(), "x": Labels(["chr1:0-5"])}
    options = {"inputs": inputs, "flip": True, "jitter": 90, "device": "cpu"}
    (batch,) = Loader(client, "a", ["chr1:505-600"] * 8, **options)
    assert list(batch.inputs) == list(inputs)
    assert batch.inputs["own"].tolist() == [[r.start, r.strand == "-"] for r in batch.regions]
    assert len(set(batch.regions)) > 2


@pytest.mark.parametrize(
    ("function", "words"),
    [(lambda r: np.zeros(r.start), r"'f'.*\(0,\) for chr1:0-10.*\(10,\)"), (str, "Labels or func"),
     (lambda r: None, "Return numbers")],
)  # fmt: skip
def test_bad_functions(client, function, words):
    with pytest.raises(errors.InvalidRequestError, match=words):
        list(Loader(client, "a", ["chr1:0-10", "chr1:10-20"], 2, False, inputs={"f": function}))


def test_a_column_that_a_mixed_sample_lacks_has_gaps_there(client):
    table = pd.DataFrame({"chrom": ["chr1"], "start": 0, "end": 10, "id": 7})
    regions = {
        "a": table.assign(name="p", score=3),
        "b": table.assign(id="x"),
        "square": ["1:0-10"],
    }
    options = {"mix": True, "balance": False, "as_tensor": False}
    batches = Loader(client, list(regions), regions, 1, False, **options)
    wanted = [("7", "p", 3), ("x", "", np.nan), ("", "", np.nan)]
    for batch, (number, name, score) in zip(batches, wanted, strict=True):
        np.testing.assert_equal(batch.columns, {"id": [number], "name": [name], "score": [score]})
        assert batch.columns["score"].dtype == np.float64


def test_columns_follow_the_batch_through_files_pickles_and_datasets(client, tmp_path):
    table = pd.DataFrame({"chrom": "chr1", "start": np.arange(9) * 10, "end": 10, "name": "p"})
    table["end"] += table["start"]
    table["name"] += table["start"].astype(str)
    table["score"] = table["start"] / 4
    table.to_csv(tmp_path / "x.bed", sep="\t", index=False, header=False)
    for regions in (table, tmp_path / "x.bed"):
        loader = Loader(client, ["a", "b"], {"a": regions, "b": table[::-1]}, 5, mix=True)
        for batch in pickle.loads(pickle.dumps(loader)):
            assert list(batch.columns) == ["name", "score"]
            assert batch.columns["name"] == [f"p{region.start}" for region in batch.regions]
            assert (batch.columns["score"] * 4).tolist() == [r.start for r in batch.regions]
            assert torch.is_tensor(batch.columns["score"])
    assert ContactDataset(client, "a", table)[2].shape == (1, 1, 1)
    dataset = ContactDataset(client, "a", table, columns=True, inputs={"f": lambda r: r.end})
    items = next(iter(torch.utils.data.DataLoader(dataset, 2)))
    assert items["columns"]["name"] == ["p0", "p10"]
    assert (items["columns"]["score"].tolist(), items["f"].tolist()) == ([0, 2.5], [10, 20])


@pytest.mark.parametrize("sample", ["a", None])
def test_a_joined_window_has_its_pieces_labels_end_to_end(client, sample):
    pieces = [Region("chr2", 100, 160, "-"), Region("chr1", 0, 40)]
    inputs = {
        "peaks": Labels(["chr2:95-123", "chr1:8-11"], 10),
        "loops": Labels([("chr2:100-115", "chr1:10-12"), ("chr1:0-5", "chr1:30-35")], 10),
        "own": lambda region: len(region.pieces) if isinstance(region, hicserve.Joined) else 0,
    }

    def labels(window, **options):
        (batch,) = Loader(client, sample, [window], inputs=inputs, as_tensor=False, **options)
        return {name: values[0] for name, values in batch.inputs.items()}

    whole, mirror = (
        labels(w) for w in (hicserve.Joined(pieces), hicserve.Joined(pieces).flipped())
    )
    np.testing.assert_array_equal(whole["peaks"], np.hstack([labels(p)["peaks"] for p in pieces]))
    inputs.pop("peaks")
    blocks = [[labels(RegionPair(a, b))["loops"] for b in pieces] for a in pieces]
    np.testing.assert_array_equal(whole["loops"], np.block(blocks))
    np.testing.assert_array_equal(whole["loops"], mirror["loops"][:, ::-1, ::-1])
    assert (whole["loops"].sum(), whole["own"]) == (6, 2)


@pytest.mark.parametrize("name", ["chr02", "chrII"])
def test_one_misnamed_chromosome_is_not_left_empty(client, name):
    rows = [("chr1", 0, 9)] * 9 + [(name, 0, 9)]
    with pytest.raises(errors.UnknownChromosomeError, match=name):
        list(Loader(client, "a", ["chr2:0-10"], inputs={"x": Labels(rows)}))
    with pytest.raises(errors.UnknownChromosomeError, match=name):
        hicserve.Around(rows, CHROMSIZES, 0, 10)
    rows[0], rows[-1] = ("chr2", 0, 9), ("scaffold_7", 0, 9)
    assert list(Loader(client, "a", ["chr2:0-10"], inputs={"x": Labels(rows)}))


def test_a_whole_chromosome_is_no_label():
    with pytest.raises(errors.RegionError, match="needs a start and an end"):
        Labels(["chr1"])


@pytest.mark.parametrize("by", ["strand", 6, "name"])
def test_only_the_strands_channels_change_places_on_the_other_strand(client, tmp_path, by):
    (tmp_path / "x.bed").write_text("chr1\t0\t10\t+\t0\t+\nchr1\t10\t20\t-\t0\t.\n")
    labels = pickle.loads(pickle.dumps(Labels(tmp_path / "x.bed", by=by)))
    regions = [("chr1", 0, 20, strand) for strand in "+-"]
    (batch,) = Loader(client, "a", regions, shuffle=False, inputs={"x": labels})
    plus, minus = batch.inputs["x"]
    assert labels.classes == list("+-" if by == "name" else "+-.")
    assert plus[0].tolist() == [1, 0]
    assert minus.equal(plus[[0, 1] if by == "name" else [1, 0, 2]].flip(1))


@pytest.mark.parametrize("cell", ["007", "12345678901234567891"])
def test_an_identifier_that_a_number_would_change_stays_text(client, tmp_path, cell):
    (tmp_path / "x.bed").write_text(f"chr1\t0\t10\t{cell}\t0.5\nchr1\t0\t10\t7\t0\n")
    (batch,) = Loader(client, "a", tmp_path / "x.bed", shuffle=False)
    assert batch.columns["name"] == [cell, "7"]
    assert batch.columns["score"].tolist() == [0.5, 0]
