"""Regions as people write them."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hicserve import errors
from hicserve._genome.chromosomes import Chromosomes

PIECES = [*':-,.\t ;"\nek#+٣\0', "chr1", "HLA:01", "Mb", "0", "12", "000", "9" * 30, "start", "end"]
NOISE = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)
READABLE = ["chr1", "chr1:0-1k", "HLA:01", "HLA:01:12-"]


@settings(max_examples=600)
@given(text=st.one_of(st.sampled_from(READABLE), NOISE, NOISE.map("chr1:".__add__), st.text()))
def test_a_region_is_refused_or_survives_a_round_trip(text):
    chromosomes = Chromosomes({"chr1": 1000, "HLA:01": 50})
    try:
        found = chromosomes.locate(text)
    except errors.RegionError:
        assert text not in READABLE
        return
    assert found[1].start < found[1].end
    assert chromosomes.locate(str(found[1])) == found


def test_forms_of_a_region_are_equal(client):
    expected = client.fetch("a", "chrM")
    for region in ["MT", "m:0-", ("chrM", None, None), ["chrM", np.int64(0), "415"]]:
        np.testing.assert_array_equal(client.fetch("a.cool", region), expected)
