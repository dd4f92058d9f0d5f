"""Steps that turn a window into a training target, and presets made of them.

Pass a preset's name, or a list of steps and presets, as ``transform=``::

    from hicserve import transforms as T
    steps = [T.ObservedOverExpected(), T.Log(), T.Clip(-2, 2)]

Steps are plain data. The server's workers run them in float64, in order.

The examples in their docstrings use the demo data, through this function::

    def window(*steps, **options):
        return client.fetch("wildtype", "chr1:2M-4M", resolution=4000, transform=steps, **options)
"""

from hicserve.transforms._base import Step
from hicserve.transforms._presets import PRESETS, akita, akita2, corigami, orca
from hicserve.transforms._steps import (
    Band,
    Clip,
    ClipToDiagonal,
    Coarsegrain,
    Crop,
    FillDiagonals,
    FillNonFinite,
    Flip,
    Interpolate,
    IsFinite,
    LocalObservedOverExpected,
    Log,
    Mask,
    ObservedOverExpected,
    Pool,
    Resize,
    Scale,
    Smooth,
    Stripes,
    UpperTriangle,
)
from hicserve.transforms._thin import Thin

__all__ = [
    "PRESETS",
    "Band",
    "Clip",
    "ClipToDiagonal",
    "Coarsegrain",
    "Crop",
    "FillDiagonals",
    "FillNonFinite",
    "Flip",
    "Interpolate",
    "IsFinite",
    "LocalObservedOverExpected",
    "Log",
    "Mask",
    "ObservedOverExpected",
    "Pool",
    "Resize",
    "Scale",
    "Smooth",
    "Step",
    "Stripes",
    "Thin",
    "UpperTriangle",
    "akita",
    "akita2",
    "corigami",
    "orca",
]
