import cooler
import numpy as np
import pytest

from hicserve import RegionPair
from tests.released import stored


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with stored.serve(tmp_path_factory.mktemp("released")) as launched:
        yield launched


@pytest.fixture(scope="session")
def check_windows():
    """Asserts that an array (regions, samples, H, W) holds cooler's values for those regions."""
    files = [cooler.Cooler(str(stored.FOLDER / f"{name}.cool")) for name in stored.SAMPLES]
    whole, extent = np.stack([file.matrix()[:] for file in files]), files[0].extent

    def bins(region):
        forward = np.arange(*extent((region.chrom, region.start, region.end)))
        return forward[::-1] if region.strand == "-" else forward

    def check(windows, regions):
        assert len(regions)
        for window, region in zip(windows, regions, strict=True):
            rows, columns = map(bins, region if isinstance(region, RegionPair) else [region] * 2)
            expected = whole[:, rows][:, :, columns].astype(np.float32)
            np.testing.assert_array_equal(np.asarray(window), expected, strict=True)

    return check
