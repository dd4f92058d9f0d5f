"""Thinning's depth and noise, and the expected that goes with them."""

import numpy as np
import pandas as pd
import pytest

from hicserve import transforms as T

WIDE = {"dtype": "float64"}
CURVE = 1 / np.arange(1, 2000)
TABLE = pd.DataFrame({"region1": "chr2", "region2": "chr2", "dist": range(1999), "x": CURVE})


@pytest.mark.parametrize(
    ("step", "regions"),
    [
        (T.ObservedOverExpected(), ["chr2"]),
        (T.ObservedOverExpected(scope="genome"), ["chr1", "chr2"]),
        (T.ObservedOverExpected(expected=CURVE), ["chr2"]),
        (T.ObservedOverExpected.from_table(TABLE, "x"), ["chr2"]),
    ],
)
def test_the_expected_is_thinned_too(client, step, regions):
    def fetch(*steps):
        return client.fetch("deep", *regions, transform=steps, **WIDE)

    thin, full, ratios = T.Thin(0.1), fetch(), fetch(step)
    known = np.isfinite(ratios) & (full > 0)
    expected = full[known] / ratios[known]
    ours = fetch(thin, step)
    np.testing.assert_allclose(ours[known], fetch(thin)[known] / (0.1 * expected))
    assert ours[known].mean() == pytest.approx(ratios[known].mean(), rel=0.1)


@pytest.mark.parametrize("expected", [None, CURVE / 50])
def test_orcas_target_keeps_its_level_after_thinning(client, expected):
    def level(*steps):
        transform = [*steps, T.orca(size=10, expected=expected)]
        return client.fetch("wildtype", "chr1:2M-4M", resolution=4000, transform=transform).mean()

    assert level(T.Thin(0.1)) == pytest.approx(level(), abs=0.05)
