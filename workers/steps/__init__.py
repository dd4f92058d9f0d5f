"""The kernels of the steps in `hicserve.transforms`. Importing a module registers its steps."""

from hicserve.workers.steps import (
    coarsegrain,
    expected,
    geometry,
    interpolation,
    pixelwise,
    resampling,
    thinning,
)

__all__ = [
    "coarsegrain",
    "expected",
    "geometry",
    "interpolation",
    "pixelwise",
    "resampling",
    "thinning",
]
