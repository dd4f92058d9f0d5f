import itertools

import cooler
import numpy as np
import pytest

import hicserve
from tests import coolers
from tests.servers import eventually, request


class Folder:
    """Coolers that are written while a server watches."""

    def __init__(self, path, client):
        self.path, self.client = path, client
        self._numbers = itertools.count()

    def add(self, bins, pixels, **options):
        """The sample's name, and the cooler."""
        name = f"map{next(self._numbers)}"
        draft = self.path / f"{name}.partial"
        floats = {"count": float} if pixels["count"].dtype.kind == "f" else None
        cooler.create_cooler(str(draft), bins, pixels, dtypes=floats, **options)
        return name, cooler.Cooler(str(self.publish(draft, f"{name}.cool")))

    def publish(self, draft, name):
        draft.rename(self.path / name)
        stem = name.rpartition(".")[0]
        eventually(lambda: any(s["name"].split("/")[0] == stem for s in self._listed(stem)))
        return self.path / name

    def _listed(self, search):
        return request(self.client, "/v1/samples", search=search, brief=True).json["samples"]


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("derived")
    with hicserve.launch(path, workers=2, log_level="error") as client:
        yield Folder(path, client)


def uneven_tables(seed, chromsizes, step=10, depth=150):
    """Without weights, and with bins that are seen more or less often, or hardly at all."""
    rng = np.random.default_rng(seed)
    bins, pixels = coolers.random_tables(seed, chromsizes, step, depth)
    seen = rng.uniform(0.4, 1, len(bins)) * rng.choice([1, 0.1, 0], len(bins), p=[0.9, 0.05, 0.05])
    pixels["count"] = rng.binomial(
        pixels["count"], seen[pixels["bin1_id"]] * seen[pixels["bin2_id"]]
    )
    return bins.drop(columns="weight"), pixels[pixels["count"] > 0]


def whole(client, sample, **options):
    return coolers.whole_genome(client, sample, **{"dtype": "float64"} | options)
