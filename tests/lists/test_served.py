"""A list is a sample like any other."""

import base64
import gzip
import os
import re
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import cooler
import cooltools
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import hicserve
from hicserve import errors
from hicserve import transforms as T
from hicserve._cli import cooler_export
from hicserve._cli.commands import cli
from hicserve._store import Store
from hicserve._wire.headers import PROGRESS
from tests import servers
from tests.hosts import Host
from tests.lists.files import SIZES, binned, body, draw, header, whole
from tests.servers import eventually, request

DEEP, CELLS = draw(0, 20_000), [draw(seed, 50) for seed in range(1, 13)]
GOOD = [row for row in DEEP if min(row[4:]) >= 30]
RAW = {"resolution": 2048, "balance": False}


def as_cooler(path, contacts, resolution):
    matrix = binned(contacts, resolution)
    i, j = matrix.nonzero()
    pixels = pd.DataFrame({"bin1_id": i, "bin2_id": j, "count": matrix[i, j].astype(int)})
    cooler.create_cooler(str(path), cooler.binnify(pd.Series(SIZES), resolution), pixels)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lists")
    (folder / "H1.pairs.gz").write_bytes(gzip.compress((header() + body(DEEP)).encode(), 1))
    as_cooler(folder / "twin.cool", DEEP, 2048)
    (folder / "twin.pairs").write_text(header() + body(GOOD))
    (folder / "packed.cool.gz").write_bytes(gzip.compress((folder / "twin.cool").read_bytes()))
    shutil.copy(servers.ROOT / "tests/app/cases/kr_missing.hic", folder / "juicer.hic")
    (folder / "geo.hic.gz").write_bytes(gzip.compress((folder / "juicer.hic").read_bytes()))
    (folder / "toy.fa").write_text("".join(f">{c}\n{'A' * n}\n" for c, n in SIZES.items()))
    (folder / "toy.sizes").write_text("".join(f"{c}\t{n}\n" for c, n in SIZES.items()))
    (folder / "cells").mkdir()
    for k, cell in enumerate(CELLS):
        (folder / "cells" / f"c{k:02}.contact_1.tsv").write_text(body(cell, "short"))
    (folder / "other.txt").write_text(body(DEEP[:9]))
    (folder / "nginx.conf").write_text("# not a list\n")
    (folder / "pro.matrix").write_text("1\t1\t4\n1\t3\t2\n")
    (folder / "pro_abs.bed").write_text("I\t0\t10\t1\nI\t10\t14\t2\nI\t14\t30\t3\n")
    return folder


@pytest.fixture(scope="module")
def sheet(folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("sheet") / "sheet.csv"
    path.write_text("name,path,min_mapq,chromsizes\n")
    return path


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Store(tmp_path_factory.mktemp("store"), 0)


@pytest.fixture(scope="module")
def lists(folder, sheet, store):
    before = set(folder.rglob("*"))
    settings = {"chromsizes": "toy", "cache_dir": store.folder, "cache_size": 0}
    with hicserve.launch([folder, sheet], workers=1, **settings) as client:
        yield client
    assert set(folder.rglob("*")) == before


@pytest.fixture
def name(sheet):
    """Serves more samples, by rows of the sheet."""
    top = sheet.read_text()
    yield lambda *rows: sheet.write_text(top + "".join(f"{row}\n" for row in rows))
    sheet.write_text(top)


def test_a_folder_lists_without_reading_and_a_cooler_keeps_its_name(lists, store):
    cells = [f"cells/c{k:02}.contact_1" for k in range(12)]
    before = set(store.entries())
    assert lists.samples() == ["H1", *cells, "geo", "juicer", "packed", "pro", "twin", "twin.pairs"]
    rows = {row["name"]: row for row in request(lists, "/v1/samples").json["samples"]}
    assert (rows["packed"]["readable"], rows["packed"]["gzipped"]) == (True, True)
    assert '"packed"' in request(lists, "/api/v1/tilesets/").body.decode()
    shown = CliRunner().invoke(cli, ["ls", lists.url, "--token", lists.token]).output
    assert re.search(r"H1 +pairs +any\n(?s:.*)packed +cool +gzipped\n", shown)
    assert set(store.entries()) == before
    assert lists.info("twin").format == "cool"


def test_a_list_gives_what_its_cooler_gives(lists):
    steps = [T.ObservedOverExpected(), T.Log()]
    for options in (RAW, RAW | {"transform": [T.Thin(0.5)]}, {"derive": True, "transform": steps}):
        options = {"resolution": 2048} | options
        for regions in (["chr1:5k-45k"], ["chr2", "chr1"]):
            ours, theirs = (lists.fetch(one, *regions, **options) for one in ("H1", "twin"))
            if "Thin" in repr(options):
                assert ours.sum() == pytest.approx(theirs.sum(), rel=0.1)
            else:
                np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)
    piled = [lists.pileup(one, ["chr1:20480-22528"], 4096, **RAW) for one in ("H1", "twin")]
    np.testing.assert_array_equal(*piled)
    with pytest.raises(errors.ResolutionError, match="every resolution, so set one"):
        lists.fetch("H1", "chr1", balance=False)


def test_akitas_recipe_gets_exact_bins(lists):
    recipe = hicserve.recipes.akita("toy", train=False, bins=8, transform=None, balance=False)
    (batch,) = hicserve.Loader(lists, "H1", ["chr1:0-16384"], **recipe)
    np.testing.assert_array_equal(np.triu(batch.matrices[0, 0]), binned(DEEP, 2048)[:8, :8])


def test_lists_merge_with_each_other_and_with_coolers(lists):
    labels = {f"c{k:02}.contact_1": "AB"[k >= 10] for k in range(12)}
    many = hicserve.Merged.by_label(labels, prefix="cells/")[0]
    found = lists.fetch(many, "chr1", resolution=777, balance=False)
    expected = binned([row for cell in CELLS[:10] for row in cell], 777)[:65, :65]
    np.testing.assert_array_equal(np.triu(found), expected)
    assert lists.info(many).rows["kept"] == 500
    mixed = hicserve.Merged(["twin.pairs", "twin"])
    assert lists.info(mixed).resolutions == [2048]
    found = lists.fetch(mixed, "chr1", balance=False)
    np.testing.assert_array_equal(np.triu(found), binned(DEEP + GOOD, 2048)[:25, :25])


def test_a_cell_with_a_header_and_no_rows_is_zeros(lists, name, tmp_path):
    (tmp_path / "a.pairs.gz").write_bytes(gzip.compress(header().encode()))
    (tmp_path / "b.pairs").write_text("chrom1\tpos1\tchrom2\tpos2\r\n")
    name(f"a,{tmp_path}/a.pairs.gz,30,", f"b,{tmp_path}/b.pairs,,")
    assert lists.info("a").total_count == lists.info("b").rows["kept"] == 0
    assert lists.fetch_batch(["a", "b"], ["chr1"], **RAW).tolist() == [[[[0] * 25] * 25]] * 2
    features = lists.features(["a", "H1"], 9000, resolution=2048)
    assert features.any(axis=1).tolist() == [False, True]
    for options in (RAW, {"resolution": 2048, "derive": True}):
        merged, alone = (
            lists.fetch(one, "chr1", **options) for one in (hicserve.Merged(["a", "H1"]), "H1")
        )
        np.testing.assert_array_equal(merged, alone)
    with pytest.warns(hicserve.HicserveWarning, match="too few contacts"):
        assert np.isnan(lists.fetch("a", "chr1", resolution=2048, derive=True)).all()


def test_higlass_and_the_page_show_a_list(lists):
    sizes = request(lists, "/api/v1/tileset_info/", d="H1").json["H1"]["resolutions"]
    (tile,) = request(lists, "/api/v1/tiles/", d=f"H1.{len(sizes) - 1}.0.0").json.values()
    values = np.frombuffer(base64.b64decode(tile["dense"]), tile["dtype"]).reshape(256, 256)
    np.testing.assert_array_equal(np.triu(values[:50, :50].T), binned(DEEP, 1000)[:50, :50])
    assert request(lists, "/page/region", sample="H1", region="chr2").json["length"] == 30_001


def test_gzipped_maps_and_a_matrix_of_uneven_bins_are_samples(lists):
    np.testing.assert_array_equal(whole(lists, "packed"), binned(DEEP, 2048))
    assert lists.table().loc["packed", "resolutions"] == [2048]
    size = lists.info("geo").resolutions[-1]
    geo, juicer = (whole(lists, one, resolution=size) for one in ("geo", "juicer"))
    assert geo.any()
    np.testing.assert_array_equal(geo, juicer)
    assert lists.fetch("pro", "I:0-12", "I", balance=False).tolist() == [[4, 0, 2], [0, 0, 0]]


def test_quality_and_lengths_decide_the_counts_and_the_version(lists, folder, name, tmp_path):
    sizes, other = tmp_path / "genome.fa.fai", folder / "other.txt"
    sizes.write_text("".join(f"{c}\t{n}\t6\t60\t61\n" for c, n in SIZES.items()))
    rows = [f"all,{folder}/H1.pairs.gz,,", f"good,{folder}/H1.pairs.gz,30.0,"]
    name(
        *rows,
        f"few,{other},,{sizes}",
        f"unsure,{other},30,",
        f"lost,{other},,hg38",
        f"odd,{other},high,",
    )

    def version(sample):
        reply = request(lists, "/v1/matrix", sample=sample, region="chr1", format="json", **RAW)
        return reply.json["samples"][sample]["version"]

    np.testing.assert_array_equal(whole(lists, "good", resolution=999), binned(GOOD, 999))
    assert lists.info("good").rows["low_mapq"] == len(DEEP) - len(GOOD)
    assert version("all") != version("good")
    record = hicserve.Loader(lists, "good", ["chr1:0-4096"], **RAW).record()
    before = version("few")
    sizes.write_text("chr1\t60000\n")
    eventually(lambda: lists.info("few").chromsizes == {"chr1": 60_000})
    assert version("few") != before
    assert "'chr2'" in lists.info("few").warnings[0]
    faults = {"unsure": "no mapping qualities", "lost": "'hg38', is neither", "odd": "is 'high'"}
    for sample, words in faults.items():
        with pytest.raises(errors.UnreadableFileError, match=words):
            lists.info(sample)
    assert len(hicserve.Loader.from_record(lists, record)) == 1
    name(f"good,{folder}/H1.pairs.gz,31,")
    with pytest.raises(errors.StateError, match="same min_mapq"):
        hicserve.Loader.from_record(lists, record)


def test_a_list_without_lengths_or_bins_is_listed_with_the_fix(serve, tmp_path):
    (tmp_path / "x.pairs").write_text(body(DEEP[:5]))
    (tmp_path / "y.matrix").write_text("1 1 1\n")
    x, y = request(serve(tmp_path), "/v1/samples", brief=True).json["samples"]
    assert "Set chromsizes" in x["problems"][0]
    assert "X_abs.bed" in y["problems"][0]


def test_listing_a_group_unpacks_none_of_its_members(folder, tmp_path):
    (tmp_path / "sheet.csv").write_text(f"name,path,tissue\na,{folder}/packed.cool.gz,liver\n")
    settings = {"merge_by": "tissue", "cache_dir": tmp_path / "store"}
    with hicserve.launch(tmp_path / "sheet.csv", workers=1, **settings) as client:
        assert client.table()["resolutions"].to_dict() == {"a": [], "liver": []}
    assert not list(Store(tmp_path / "store", 0).entries())


def test_lists_and_gzipped_maps_may_be_at_a_url(lists, folder, name):
    with Host(folder) as host:
        files = {"a": "H1.pairs.gz", "b": "packed.cool.gz", "c": "pro.matrix"}
        rows = [f"{key},{host.url}/{file},," for key, file in files.items()]
        name(*rows, f"d,{host.url}/other.txt,,{host.url}/toy.sizes")
        for sample, contacts in {"a": DEEP, "b": DEEP, "d": DEEP[:9]}.items():
            found = whole(lists, sample, resolution=2048)
            np.testing.assert_array_equal(found, binned(contacts, 2048))
        assert whole(lists, "c").sum() == 6


def test_an_index_that_is_damaged_is_built_again(lists, store):
    expected = whole(lists, "H1", resolution=500)
    for entry in (entry for entry in store.entries() if entry.kind == "lists"):
        with open(entry.path, "r+b") as file:
            file.write(b"\x01\x02\x03")
    np.testing.assert_array_equal(whole(lists, "H1", resolution=500), expected)


SLOW = """
    import sys

    if "--multiprocessing-fork" in sys.orig_argv:
        import os, time
        from hicserve.workers.readers import kept_file, streaming

        kept_file._ABANDONED_AFTER, read_through = 1.0, streaming.read_through

        def gated(source, piece):
            for found in read_through(source, min(piece, 1 << 14)):
                if piece > 1 << 20:  # a build, and no look at the header
                    with open(os.environ["BUILDS"], "a") as log:
                        log.write(f"{os.getpid()}\\n")
                    time.sleep(0.3 * os.path.exists(os.environ["GATE"]))
                yield found

        streaming.read_through = gated
"""


def test_one_build_serves_all_while_others_are_served_and_a_killed_one_is_redone(
    lists, store, name, folder, tmp_path, monkeypatch
):
    path, log, gate = tmp_path / "slow.pairs", tmp_path / "log", tmp_path / "gate"
    path.write_text(header() + body(DEEP))
    gate.touch()
    monkeypatch.setenv("PYTHONPATH", servers.customised(tmp_path / "site", SLOW)["PYTHONPATH"])
    monkeypatch.setenv("BUILDS", str(log))
    monkeypatch.setenv("GATE", str(gate))
    name(f"slow,{path},,")
    with (
        hicserve.launch([path, folder / "twin.cool"], workers=1, cache_dir=store.folder) as first,
        ThreadPoolExecutor(1) as thread,
    ):

        def progress():
            reply = request(first, "/v1/samples/slow", headers={PROGRESS: "1"})
            return reply.json["progress"]["done"]

        eventually(progress)
        assert first.fetch("twin", "chr1", balance=False).any()
        assert progress() < 100
        (worker,) = servers.workers(first)
        os.kill(worker.pid, signal.SIGKILL)
        eventually(lambda: len(set(log.read_text().split())) == 2)
        waiting = thread.submit(whole, lists, "slow", resolution=2048)
        time.sleep(0.5)
        assert not waiting.done()  # by itself, it would take a moment
        gate.unlink()
        np.testing.assert_array_equal(waiting.result(), binned(DEEP, 2048))
        np.testing.assert_array_equal(whole(first, "slow", resolution=2048), binned(DEEP, 2048))
    assert not [entry for entry in store.entries() if entry.path.endswith(".partial")]


def export(client, *flags):
    words = ["cool", client.url, "--token", client.token, *map(str, flags)]
    CliRunner().invoke(cli, words, catch_exceptions=False)


def test_a_merged_sample_exports_as_an_mcool_with_its_weights(lists, tmp_path, monkeypatch):
    monkeypatch.setattr(cooler_export, "_BINS_A_REQUEST", 100)
    merged, out = '{"both": ["H1", "twin.pairs"]}', tmp_path / "both.mcool"
    export(lists, "both", "--merged", merged, "--resolutions", "333,2048", "--out", out)
    assert cooler.fileops.is_multires_file(str(out))
    for size in (333, 2048):
        clr = cooler.Cooler(f"{out}::/resolutions/{size}")
        counts = clr.matrix(balance=False)[:]
        np.testing.assert_array_equal(np.triu(counts), binned(DEEP + GOOD, size))
        assert (clr.binsize, dict(clr.chromsizes), counts.dtype) == (size, SIZES, np.int32)
        np.testing.assert_allclose(clr.bins()["weight"][:], cooler.balance_cooler(clr)[0], 1e-6)
    ours = lists.expected(hicserve.Merged(["H1", "twin.pairs"]), resolution=2048, derive=True)
    theirs = cooltools.expected_cis(clr, smooth=False, aggregate_smoothed=False)
    np.testing.assert_allclose(theirs["balanced.avg"], ours["balanced.avg"])


def test_an_export_says_how_it_is_stored_and_balanced(lists, name, tmp_path):
    square = np.random.default_rng(0).integers(1, 9, (30, 30))
    i, j = square.nonzero()
    pixels = pd.DataFrame({"bin1_id": i, "bin2_id": j, "count": square[i, j]})
    bins, path = cooler.binnify(pd.Series({"a": 300}), 10), str(tmp_path / "square.cool")
    cooler.create_cooler(path, bins, pixels, symmetric_upper=False, triucheck=False)
    name(f"square,{path},,")
    export(lists, "square", "--cis-only", "--out", tmp_path / "x.cool")
    clr = cooler.Cooler(str(tmp_path / "x.cool"))
    np.testing.assert_array_equal(clr.matrix(balance=False)[:], square)
    with clr.open() as file:
        about = file["bins/weight"].attrs
        assert (about["cis_only"], about["divisive_weights"]) == (True, False)


def test_an_approximate_level_exports_its_fractions(lists, tmp_path):
    options = {"resolution": 3000, "derive": "approximate"}
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    export(lists, "twin", *flags, "--no-balance", "--out", tmp_path / "x.cool")
    clr = cooler.Cooler(str(tmp_path / "x.cool"))
    expected = lists.fetch("twin", "chr1", "chr2", balance=False, **options)
    np.testing.assert_array_equal(clr.matrix(balance=False).fetch("chr1", "chr2"), expected)
    assert "weight" not in clr.bins().columns
    assert (expected % 1).any()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["H1"], "every resolution, so set one"),
        (["H1", "--resolutions", "1kb,2kb"], "For several, write an .mcool"),
        (["H1", "--resolution", 2048, "--derive", "false"], "no weight column"),
        (["H1", "--min-mapq", 30], "that server's serve"),
    ],
)
def test_an_export_that_is_refused_leaves_nothing(lists, tmp_path, flags, words):
    with pytest.raises(errors.HicserveError, match=words):
        export(lists, *flags, "--out", tmp_path / "x.cool")
    assert not list(tmp_path.iterdir())
