"""Results equal cooler's, on every path."""

import functools
import io
import itertools

import cooler
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hicserve
from hicserve import Region, errors
from tests import coolers
from tests.servers import metrics, request, run

SETTINGS = {
    "cached": {},
    "uncached": {"cache_size": 0},
    "tiny cache": {"cache_size": "500kB", "workers": 3},
    "general reader": {"fast_reader": False, "stream_memory": "5MB"},
    "general reader, uncached": {"fast_reader": False, "cache_size": 0, "workers": 1},
    "general reader, tiny cache": {"fast_reader": False, "cache_size": "300kB", "workers": 1},
}
SAMPLES = ["a", "deep", "square"]


@pytest.fixture(scope="module", params=SETTINGS)
def clients(request, maps):
    """Both transports of one server."""
    with hicserve.launch(
        maps, **{"workers": 2, "transport": "shm", **SETTINGS[request.param]}
    ) as shm:
        yield shm, hicserve.Client(shm.url, shm.token, "npy")


@st.composite
def regions(draw):
    chrom = draw(st.sampled_from(["chr1", "chr1", "chr2", "chrM"]))
    ends = st.integers(0, coolers.CHROMSIZES[chrom])
    return chrom, *sorted(draw(st.lists(ends, min_size=2, max_size=2, unique=True)))


@functools.cache
def fetch_with_cooler(uri, a, b):
    return [cooler.Cooler(uri).matrix(balance=flag).fetch(a, b) for flag in (False, True)]


def agree(clients, file, sample, a, b):
    raw, balanced = fetch_with_cooler(file.uri, a, b)
    for client in clients:
        np.testing.assert_array_equal(client.fetch(sample, a, b, balance=False, dtype="int64"), raw)
        np.testing.assert_array_equal(client.fetch(sample, a, b), balanced.astype(np.float32))


@given(a=regions(), b=regions(), sample=st.sampled_from(SAMPLES))
def test_any_two_regions_give_coolers_matrix(clients, reference, a, b, sample):
    agree(clients, reference(sample), sample, a, b)


def test_every_relative_position_of_two_regions(clients, reference):
    # These cuts give all 13 relations of two intervals, here across blocks, tiles and spans.
    cuts = [1270, 1280, 2570, 8000, 9613]
    intervals = [("chr1", *pair) for pair in itertools.combinations(cuts, 2)]
    for a, b in itertools.product(intervals, repeat=2):
        agree(clients, reference("a"), "a", a, b)


@pytest.mark.parametrize("sample", SAMPLES)
def test_the_whole_genome_in_float64(clients, reference, sample):
    for client in clients:
        ours = coolers.whole_genome(client, sample, dtype="float64")
        np.testing.assert_array_equal(ours, reference(sample).matrix()[:])


def test_the_cache_keeps_to_its_setting(request, clients):
    setting = SETTINGS[request.node.callspec.params["clients"]].get("cache_size", "4GB")
    clients[0].fetch("a", "chr2")
    held = metrics(clients[0])["cache_bytes"]
    assert held <= {0: 0, "300kB": 300e3, "500kB": 500e3, "4GB": 4e9}[setting]
    assert held or setting != "4GB"


@given(
    starts=st.tuples(st.integers(-900, 800), st.integers(-900, 800)),
    bins=st.integers(1, 1100),
    strands=st.tuples(st.sampled_from("+-"), st.sampled_from("+-")),
)
def test_padding_and_strands(clients, reference, starts, bins, strands):
    padded = np.pad(reference("a").matrix().fetch("chr2"), 2000, constant_values=np.nan)
    rows, columns = (slice(2000 + start, 2000 + start + bins) for start in starts)
    expected = padded[rows, columns][tuple(slice(None, None, int(f"{s}1")) for s in strands)]
    sides = [
        Region("chr2", 10 * start + 3, 10 * start + 4, s)
        for start, s in zip(starts, strands, strict=True)
    ]
    for client in clients:
        ours = client.fetch("a", *sides, bins=bins, edge="pad", dtype="float64")
        np.testing.assert_array_equal(ours, expected)


@given(a=regions(), b=regions(), sample=st.sampled_from(SAMPLES), balance=st.booleans())
def test_sparse_results_equal_coolers(client, reference, a, b, sample, balance):
    ours = client.fetch(sample, a, b, sparse=True, balance=balance, dtype="float64")
    theirs = reference(sample).matrix(sparse=True, balance=balance).fetch(a, b)
    assert ours.nnz == theirs.nnz
    np.testing.assert_allclose(ours.toarray(), theirs.toarray(), rtol=1e-14)


def test_a_sparse_result_may_span_more_than_the_dense_limit(serve, tmp_path):
    bins, pixels = coolers.random_tables(0, {"chr1": 3_000_000}, depth=1)
    coolers.write(tmp_path / "x.cool", bins, pixels, chunk=50_000)
    client = serve(tmp_path)
    matrix = client.fetch("x", Region("chr1", 0, 3_000_000, "-"), sparse=True, balance=False)
    assert matrix.shape == (300_000, 300_000)
    first = pixels.iloc[0]
    assert matrix.tocsr()[299_999 - first.bin1_id, 299_999 - first.bin2_id] == first["count"]
    with pytest.raises(errors.LimitError, match="sparse"):
        client.fetch("x", "chr1")


def test_both_forms_of_batch(client, reference):
    spans = ["chr1:100-600", "chr2:0-500"]
    expected = np.array([[reference(s).matrix().fetch(r) for r in spans] for s in "ab"], np.float32)
    np.testing.assert_array_equal(client.fetch_batch(["a", "b"], spans), expected)
    grid = request(client, "/v1/batch", {"samples": ["a", "b"], "regions": spans})
    np.testing.assert_array_equal(np.load(io.BytesIO(grid.body)), expected)
    items = [
        {"sample": "b", "region": ["chr2", 0, 500]},
        {"sample": "a", "region": spans[0], "region2": spans[1]},
    ]
    ours = np.load(io.BytesIO(request(client, "/v1/batch", {"items": items}).body))
    np.testing.assert_array_equal(ours[0], expected[1, 1])
    np.testing.assert_allclose(ours[1], reference("a").matrix().fetch(*spans), rtol=1e-6)


def test_json_has_null_for_nan(client, reference):
    reply = request(
        client, "/v1/matrix", sample="a", region="chr1:5-995", format="json", dtype="float64"
    )
    expected = reference("a").matrix().fetch("chr1:5-995")
    assert np.isnan(expected).any()
    np.testing.assert_array_equal(np.array(reply.json["matrix"], float), expected)
    assert reply.json["windows"] == [["chr1", 0, 1000, "+"] * 2]
    assert reply.json["samples"]["a"]["weight"] == "weight"


def test_float16_rounds_and_refuses_overflow(client, reference):
    ours = client.fetch("a", "chr2", dtype=np.float16)
    np.testing.assert_array_equal(ours, reference("a").matrix().fetch("chr2").astype(np.float16))
    with pytest.raises(OverflowError, match=r"'deep'.*float16"):
        client.fetch("deep", "chr1", dtype="float16")


def test_a_real_file_fetched_with_curl(shared, tmp_path):
    path = shared / "real" / "yeast.10kb.cool"
    with hicserve.launch(path, workers=2) as client:
        for rows, columns in [
            ("chrIV", "chrIV"),
            ("chrIV:105000-205000", "chrII"),
            ("chrI", "chrXV"),
        ]:
            url = f"{client.url}/v1/matrix?sample=yeast.10kb&region={rows}&region2={columns}"
            run("curl", "-sSf", "--oauth2-bearer", client.token, "-o", tmp_path / "x.npy", url)
            theirs = cooler.Cooler(str(path)).matrix().fetch(rows, columns)
            np.testing.assert_allclose(np.load(tmp_path / "x.npy"), theirs, rtol=1e-6)
