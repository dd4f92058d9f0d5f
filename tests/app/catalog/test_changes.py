"""No change to a served file or sheet leaves an old value in force."""

import shutil

import cooler
import h5py
import numpy as np
import pytest

import hicserve
from hicserve import Merged, errors
from tests.coolers import dense, random_tables, small_tables, write
from tests.servers import eventually, request


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Two files, and their counts on chr2."""
    folder = tmp_path_factory.mktemp("pair")
    paths = [write(folder / f"{seed}.cool", *small_tables(seed)) for seed in (0, 1)]
    return paths, [dense(path)[161:, 161:] for path in paths]


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    """A server with a sheet, and a function that rewrites its rows."""
    path = tmp_path_factory.mktemp("sheet") / "s.csv"
    path.write_text("name,path,tissue\nx,x.cool,skin\n")

    def rewrite(*rows):
        path.write_text("name,path,tissue\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows))

    with hicserve.launch(path, workers=1, merge_by="tissue") as client:
        yield client, rewrite, path


def raw(client, sample):
    return client.fetch(sample, "chr2", balance=False)


def wait_for(client, names):
    def listed():
        return [row["name"] for row in request(client, "/v1/samples").json.get("samples", ())]

    eventually(lambda: listed() == names, 5)


def test_the_next_fetch_of_a_large_merge_has_a_replaced_member(serve, pair, tmp_path):
    (paths, counts), names = pair, [f"m{k:02}" for k in range(12)]
    for name in names:
        shutil.copy(paths[0], tmp_path / f"{name}.cool")
    client, merged = serve(tmp_path), Merged(names)
    for replaced, name in enumerate(names[4:8]):
        for _ in range(3):  # the last comes from the cache
            wanted = (12 - replaced) * counts[0] + replaced * counts[1]
            np.testing.assert_array_equal(raw(client, merged), wanted)
        shutil.copy(paths[1], tmp_path / "new.tmp").replace(tmp_path / f"{name}.cool")
    raw(client, merged)
    (tmp_path / "m09.cool").unlink()
    with pytest.raises(errors.UnknownSampleError, match="m09"):
        raw(client, merged)


def test_data_in_another_file_is_refused(serve, pair, tmp_path):
    (target, _), (counts, _) = pair

    def altered(name, column):
        file = h5py.File(shutil.copy(target, tmp_path / f"{name}.cool"), "r+")
        return file, file.pop(column)

    with h5py.File(tmp_path / "level.mcool", "w") as file:
        file["resolutions/10"] = h5py.ExternalLink(str(target), "/")
    file, _ = altered("index", "indexes/bin1_offset")
    with file:
        file["indexes/bin1_offset"] = h5py.ExternalLink(str(target), "indexes/bin1_offset")
    file, old = altered("virtual", "pixels/count")
    with file:
        layout = h5py.VirtualLayout(old.shape, old.dtype)
        layout[:] = h5py.VirtualSource(str(target), "pixels/count", old.shape)
        file.create_virtual_dataset("pixels/count", layout)
    file, old = altered("outside", "bins/weight")
    with file:
        file.create_dataset("bins/weight", data=old[:], external=str(tmp_path / "weights.bin"))
    cooler.fileops.cp(f"{tmp_path}/level.mcool::/resolutions/10", str(tmp_path / "copied.cool"))
    client = serve(tmp_path)
    for name in ("level", "index", "virtual", "outside"):
        with pytest.raises(errors.UnreadableFileError, match=r"another file.*Serve that file"):
            raw(client, name)
    np.testing.assert_array_equal(raw(client, "copied"), counts)


def test_a_sample_named_like_a_tissue_is_told_from_the_merge(sheet, pair):
    (client, rewrite, _), (paths, counts) = sheet, pair
    rewrite(("liver", paths[0], "liver"), ("other", paths[1], "liver"))
    eventually(lambda: request(client, "/v1/samples/other").status == 200)
    for name in ("liver", Merged(["liver", "other"])):
        with pytest.raises(errors.AmbiguousSampleError, match="name=liver, tissue=liver"):
            raw(client, name)
    assert client.samples() == ["name=liver", "other", "tissue=liver"]
    np.testing.assert_array_equal(raw(client, "name=liver"), counts[0])
    np.testing.assert_array_equal(raw(client, "tissue=liver"), sum(counts))


def test_a_sheet_that_goes_bad_is_not_replaced_by_the_old_one(sheet, pair):
    (client, rewrite, path), (paths, counts) = sheet, pair
    rewrite(("a", paths[0], ""), ("dropped", paths[1], ""))
    wait_for(client, ["a", "dropped"])
    np.testing.assert_array_equal(raw(client, "a"), counts[0])
    rewrite(("a", paths[1], ""), ("pathless", "", ""))
    wait_for(client, [])
    for name in ("a", "dropped"):
        with pytest.raises(errors.TableError, match="line 3 needs both"):
            raw(client, name)
    path.unlink()
    with pytest.raises(errors.UnavailableError, match="sample sheet cannot be read"):
        raw(hicserve.Client(client.url, client.token, retry_for=0), "a")
    rewrite(("a", paths[1], ""))
    np.testing.assert_array_equal(raw(client, "a"), counts[1])


def test_no_client_sees_the_secrets_of_a_url_in_a_sheets_other_columns(sheet, pair):
    (client, rewrite, path), (paths, _) = sheet, pair
    url = "https://ann:SECRET@example.org/x?signature=SECRET"
    rows = f"a,{paths[0]},skin,see {url}\ng,g.fa,,{url}\n"
    path.write_text("name,path,tissue,source\n" + rows)
    wait_for(client, ["a", "skin"])
    (batch,) = hicserve.Loader(client, "a", ["chr2"])
    assert batch.metadata[0]["source"] == "see https://example.org/x?..."
    for route in ("samples", "samples/a", "samples/skin", "genomes"):
        body = request(client, f"/v1/{route}").body
        assert b"example.org" in body
        assert b"SECRET" not in body
    assert not request(client, "/v1/samples", search="SECRET").json["samples"]
    # Without their queries, these two would be summed as one tissue.
    rewrite(("a", paths[0], f"{url}1"), ("b", paths[1], f"{url}2"))
    wait_for(client, [])
    with pytest.raises(errors.TableError, match=r"'tissue'.*URL"):
        raw(client, "a")


@pytest.mark.parametrize(
    "options", [{}, {"balance": False, "inputs": {"x": hicserve.Contacts(balance=True)}}]
)
def test_a_running_mixture_compares_its_samples_again(sheet, pair, tmp_path, options):
    (client, rewrite, _), (paths, _) = sheet, pair
    for group in ("all", "cis"):
        write(path := tmp_path / "two.cool", *small_tables(), group)
    with h5py.File(path, "r+") as file:
        file["cis/bins/weight"].attrs["cis_only"] = True
    longer = write(tmp_path / "x.cool", *random_tables(0, {"chr1": 3000, "chr2": 400}, depth=2))

    def serve(a, b, mark):
        rewrite(("a", a, ""), ("b", b, ""), (mark, a, ""))
        wait_for(client, sorted(["a", "b", mark]))

    serve(paths[0], f"{path}::/all", "first")
    arguments, options = (client, ["a", "b"], ["chr2"]), options | {"mix": True}
    loader = hicserve.Loader(*arguments, 1, **options)
    assert len(list(loader)) == 2
    for other, words in ((f"{path}::/cis", "different scales"), (longer, "different assemblies")):
        serve(paths[0], other, words)
        dataset = hicserve.ContactDataset(*arguments, **options)
        for examples in (loader, loader, (dataset[k] for k in range(2))):
            with pytest.raises(errors.IncompatibleSamplesError, match=words):
                list(examples)
    serve(f"{path}::/cis", f"{path}::/cis", "last")
    assert len(list(loader)) == 2
