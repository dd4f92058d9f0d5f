"""The bins that a request gets, and the errors for bad ones."""

import json
import pickle

import numpy as np
import pytest

from hicserve import errors
from tests import coolers
from tests.servers import request


@pytest.mark.parametrize(
    ("region", "used"),
    [
        ("chr1:2,000,000-2,040,000", ["chr1", 2_000_000, 2_040_000]),
        ("chr1:2.01M-2.1Mb", ["chr1", 2_008_000, 2_100_000]),
        (" 1:4k-8001 ", ["chr1", 4000, 12_000]),
        ("CHR3:6400000-", ["chr3", 6_400_000, 6_401_234]),
        ("chr2:1e6-1.004e6", ["chr2", 1_000_000, 1_004_000]),
    ],
)
def test_the_reply_says_which_bins_were_used(client, region, used):
    reply = request(client, "/v1/matrix", sample="wildtype", region=region, resolution="4kb")
    manifest = json.loads(reply.headers["hicserve-manifest"])
    assert manifest["windows"][0][:3] == used
    assert manifest["samples"]["wildtype"]["divisive_weights"] is False


BAD = [
    ({"sample": "wildtyp"}, errors.UnknownSampleError, KeyError, "Did you mean 'wildtype'"),
    ({"sample": "../a"}, errors.UnknownSampleError, FileNotFoundError, "Choose from"),
    ({"sample": "wildtype/resolutions/4000"}, errors.UnknownSampleError, KeyError, "wildtype"),
    ({"region": "chr9"}, errors.UnknownChromosomeError, ValueError, "chr1, chr2, chr3"),
    ({"resolution": 5000}, errors.ResolutionError, KeyError, "4000, 16000, 64000"),
    ({"resolution": None}, errors.ResolutionError, ValueError, "4000, 16000, 64000"),
    ({"resolution": "fine"}, errors.ResolutionError, ValueError, "4kb"),
    ({"balance": "KR"}, errors.WeightError, ValueError, "weight.*balance=False"),
    ({"field": "score"}, errors.FieldError, KeyError, "count"),
    ({"region": "chr1:0-20-30"}, errors.RegionError, ValueError, "chr1:1M-3M"),
    ({"region": "chr1:0-1_0"}, errors.RegionError, ValueError, "Cannot read"),
    ({"region": "chr1:0-1,5M"}, errors.RegionError, ValueError, "Cannot read"),
    ({"region": "chr1:0.5-9"}, errors.RegionError, ValueError, "Cannot read"),
    ({"region": "chr1:5-5"}, errors.RegionError, ValueError, "empty"),
    ({"region": "chr3:6M-7M"}, errors.OutOfRangeError, ValueError, "6,401,234.*pad"),
    ({"region": "chr3:7M-"}, errors.OutOfRangeError, ValueError, "6,401,234"),
    ({"region": "chr3:6M-6.1M", "bins": 500}, errors.OutOfRangeError, ValueError, "500 bins"),
    ({"bins": 30_000, "edge": "pad"}, errors.LimitError, ValueError, "3.6 GB.*2 GB"),
    ({"dtype": "int32"}, errors.InvalidRequestError, ValueError, "balance=False"),
    ({"dtype": "uint8"}, errors.InvalidRequestError, ValueError, "float32"),
    ({"resolutoin": 1}, errors.InvalidRequestError, ValueError, "Did you mean 'resolution'"),
    ({"transform": "akitta"}, errors.TransformError, ValueError, "Did you mean 'akita'"),
    ({"transform": '[{"step":"eval"}]'}, errors.TransformError, ValueError, "coarsegrain"),
    (
        {"region": "chr3:6M-7M", "edge": "pad", "balance": False, "dtype": "int32"},
        errors.InvalidRequestError,
        ValueError,
        "float dtype",
    ),
]


@pytest.mark.parametrize(("change", "kind", "builtin", "words"), BAD)
def test_bad_requests_name_the_cause_and_the_choices(client, change, kind, builtin, words):
    arguments = {"sample": "wildtype", "region": "chr1:0-1M", "resolution": 4000} | change
    arguments = {name: value for name, value in arguments.items() if value is not None}
    with pytest.raises(kind, match=words) as caught:
        client.fetch(**arguments)
    assert isinstance(caught.value, builtin)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    reply = request(client, "/v1/matrix", **arguments)
    assert 400 <= reply.status < 500
    assert reply.headers["content-type"] == "application/problem+json"
    assert reply.json["code"] == caught.value.code == kind.code


def test_unequal_shapes_point_to_bins(client):
    regions = ["chr1:100-200", "chr1:105-205"]
    with pytest.raises(errors.ShapeError, match=r"regions\[1\].*\(11, 11\).*bins="):
        client.fetch_batch("a", regions)
    assert client.fetch_batch("a", regions, bins=10).shape == (1, 2, 10, 10)


@pytest.mark.filterwarnings("ignore:.*its bins vary in size")
def test_samples_whose_bins_differ_only_past_the_end_are_not_stacked(serve, tmp_path):
    bins, pixels = coolers.small_tables()
    coolers.write(tmp_path / "regular.cool", bins, pixels)
    bins.loc[170, "end"] = bins.loc[171, "start"] = 97  # on chr2, so chr1's bins stay the same
    coolers.write(tmp_path / "uneven.cool", bins, pixels)
    client, samples = serve(tmp_path), ["regular", "uneven"]
    regions = ["chr1:0-110", "chr1:1500-1608"]  # chr1 ends at 1605
    with pytest.raises(errors.ShapeError, match=r"regions\[1\].*\(12, 12\)"):
        client.fetch_batch(samples, regions, edge="pad")
    with pytest.raises(errors.InvalidRequestError, match=r"regions\[1\] needs padding"):
        client.fetch_batch(samples, regions, edge="pad", balance=False, dtype="int32")
    np.testing.assert_array_equal(*client.fetch_batch(samples, regions, edge="pad", bins=12))
