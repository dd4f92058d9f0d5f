"""Hi-C contact matrices by region, straight from the original files.

The names below, with those in `hicserve.errors` and `hicserve.transforms`, are the public API.
"""

from hicserve import errors, transforms
from hicserve._client import Client
from hicserve._dataset import ContactDataset
from hicserve._launch import launch
from hicserve._loader import Batch, Loader
from hicserve._region_files import read_regions
from hicserve._regions import Region, RegionPair
from hicserve._samplers import BandTiles, RandomWindows, TiledWindows
from hicserve._version import __version__
from hicserve._wire import SampleInfo
from hicserve.errors import HicserveError, HicserveWarning

__all__ = [
    "BandTiles",
    "Batch",
    "Client",
    "ContactDataset",
    "HicserveError",
    "HicserveWarning",
    "Loader",
    "RandomWindows",
    "Region",
    "RegionPair",
    "SampleInfo",
    "TiledWindows",
    "__version__",
    "errors",
    "launch",
    "read_regions",
    "transforms",
]
