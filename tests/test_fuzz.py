"""Seeded noise for the parsers, and schemathesis for the routes."""

import contextlib
import io
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hicserve
from hicserve import Region, errors
from hicserve._genome.chromosomes import Chromosomes
from hicserve._wire import npy
from tests.servers import request, run

PIECES = [*':-,.\t ;"\nek#+٣\0', "chr1", "HLA:01", "Mb", "0", "12", "000", "9" * 30, "start", "end"]
NOISE = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)


@settings(max_examples=600)
@given(text=st.one_of(NOISE, NOISE.map("chr1:".__add__), st.text()))
def test_a_region_is_refused_or_survives_a_round_trip(text):
    chromosomes = Chromosomes({"chr1": 1000, "HLA:01": 50})
    try:
        found = chromosomes.locate(text)
    except errors.RegionError:
        return
    assert found[1].start < found[1].end
    assert chromosomes.locate(str(found[1])) == found


@pytest.mark.filterwarnings("ignore:.*is not UTF-8")
@settings(max_examples=400)
@given(noise=st.one_of(NOISE.map(str.encode), st.binary(max_size=30)), place=st.integers(0, 40))
def test_a_bed_file_is_refused_or_keeps_its_untouched_lines(tmp_path, noise, place):
    clean = b"chr2\t10\t20\nchr2\t30\t40\nchr2\t50\t60\nchr2\t70\t80\n"
    (tmp_path / "x").write_bytes(clean[:place] + noise + clean[place:] + b"chr3\t5\t6\n")
    with contextlib.suppress(errors.TableError):
        assert hicserve.read_regions(tmp_path / "x")[-1] == Region("chr3", 5, 6)


@settings(max_examples=300)
@given(place=st.integers(0, 151), noise=st.binary(max_size=3), cut=st.booleans())
def test_an_npy_stream_is_refused_or_read_as_numpy_does(place, noise, cut):
    data = npy.header((2, 3), "int32") + np.arange(6, dtype=np.int32).tobytes()
    data = data[:place] + noise + (b"" if cut else data[place + len(noise) :])
    array = np.empty((2, 3), np.int32)
    try:
        npy.read_into(io.BytesIO(data), array)
    except errors.UnavailableError:
        return
    np.testing.assert_array_equal(array, np.load(io.BytesIO(data)))


def test_the_examples_in_the_spec_work(client):
    paths = request(client, "/openapi.json").json["paths"]
    query = {
        p["name"]: p["example"] for p in paths["/v1/matrix"]["get"]["parameters"] if "example" in p
    }
    assert request(client, "/v1/matrix", **query).status == 200
    for path in ("/v1/batch", "/v1/pileup"):
        for example in paths[path]["post"]["requestBody"]["content"]["application/json"][
            "examples"
        ].values():
            assert request(client, path, example["value"]).status == 200


@pytest.mark.timeout(240)
def test_schemathesis_finds_no_5xx_and_no_mismatch(client, tmp_path):
    (tmp_path / "spec.json").write_bytes(request(client, "/openapi.json").body)
    checks = "not_a_server_error,status_code_conformance"
    checks += ",content_type_conformance,response_schema_conformance"
    done = run(
        Path(sys.executable).with_name("schemathesis"),
        *(
            "run",
            "spec.json",
            "--url",
            client.url,
            "--header",
            f"Authorization: Bearer {client.token}",
        ),
        *(
            "--checks",
            checks,
            "--seed",
            1,
            "--max-examples",
            20,
            "--phases",
            "examples,coverage,fuzzing",
        ),
        *("--suppress-health-check", "all"),
        cwd=tmp_path,
        timeout=220,
    )
    assert "Tested: 13" in done.stdout
