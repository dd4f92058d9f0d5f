"""The places that released pickles name, such as those inside torch checkpoints.

Public classes keep calling those places their module: ``torch.load`` matches the classes that it
was told to allow by that name.
"""

import sys
from importlib import import_module

from hicserve import transforms

# The released module, today's module, and the classes by their released names.
_MOVED = [
    ("_blocks", "_client.grids", "Block Grid"),
    ("_chromosomes", "_genome.chromosomes", "Chromosomes"),
    ("_client", "_client.client", "Client"),
    ("_dataset", "_training.dataset", "ContactDataset"),
    ("_expected_tables", "transforms._expected_tables", "ExpectedBlock"),
    ("_feed", "_training.examples", "Feed"),
    ("_http", "_client.connections", "Endpoint"),
    ("_loader", "_training.loader", "Batch Loader"),
    ("_regions", "_genome.regions", "Region RegionPair"),
    ("_samplers", "_training.samplers", "BandTiles RandomWindows TiledWindows"),
    ("_schedule", "_training.schedule", "Schedule"),
    ("_terrain", "_training.window_starts", "Terrain"),
    ("_wire", "_wire.replies", "SampleInfo"),
]
_RENAMED = {"Feed": "Examples", "Terrain": "WindowStarts"}


def keep_released_places(public: list[str]) -> None:
    for old, new, names in _MOVED:
        module = import_module(f"hicserve.{new}")
        place = sys.modules.setdefault(f"hicserve.{old}", module)
        for name in names.split():
            kind = getattr(module, _RENAMED.get(name, name))
            setattr(place, name, kind)
            if name in public:
                kind.__module__ = f"hicserve.{old}"
    for step in (transforms.Step, *transforms.Step.__subclasses__()):
        step.__module__ = transforms.__name__
