"""A pile-up's windows, one for each feature."""

import cooltools
import numpy as np
import pandas as pd
import pytest

import hicserve
from hicserve import Region
from hicserve import transforms as T


def test_the_stack_is_that_of_cooltools(client, reference):
    starts = np.array([3000, 20, 510, 6000, 510])
    sites = pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + 10})
    theirs = cooltools.pileup(reference("a"), sites, flank=50, min_diag=None)
    with pytest.warns(hicserve.HicserveWarning, match="1 of 5 features were skipped"):
        ours = client.pileup("a", sites, 50, stack=True, dtype="float64")
    assert np.isnan(ours[1]).all()
    np.testing.assert_allclose(ours, theirs, rtol=1e-14)


@pytest.mark.filterwarnings("ignore::hicserve.HicserveWarning", "ignore:Mean of empty")
@pytest.mark.parametrize("steps", [[], [T.Thin(0.5), T.FillNonFinite(), T.UpperTriangle()]])
def test_skipped_features_keep_their_places_and_the_mean_is_the_pile_up(client, steps):
    features = [
        "chrUn:0-10",
        Region("chr2", 500, 510, "-"),
        "chr1:0-10",
        ("chr1:900-910", "chr1:1200-1210"),
        "chrM:400-410",
    ]
    options = {"flank": 40, "over_expected": bool(steps), "transform": steps, "dtype": "float64"}
    stack = client.pileup("a", features * 4, stack=True, **options)
    assert [int(np.isnan(window).all()) for window in stack] == [1, 0, 1, 0, 1] * 4
    for k in (1, 3):
        np.testing.assert_array_equal(stack[k], client.pileup("a", [features[k]], **options))
    np.testing.assert_allclose(np.nanmean(stack, 0), client.pileup("a", features, **options))
