"""The step that draws fewer reads."""

from typing import Literal

from pydantic import Field

from hicserve.errors import TransformError
from hicserve.transforms._base import Step
from hicserve.transforms._shapes import Cost, WindowShape


class Thin(Step):
    """Keep each read with probability `fraction`. It must be the first step.

    A pixel's draw depends on `seed` and its two bins alone, so it is the same in every window
    and on both sides of the diagonal. Weights are applied afterwards, unchanged.

    Examples
    --------
    >>> thinned = window(T.Thin(fraction=0.25), balance=False)
    >>> round(float(thinned.sum() / window(balance=False).sum()), 2)
    0.25
    """

    step: Literal["thin"] = "thin"
    fraction: float = Field(ge=0, le=1)
    seed: int = Field(default=0, ge=0, lt=2**63)

    def _shape_after(self, window: WindowShape) -> WindowShape:
        if not window.untouched:
            raise TransformError("it draws from the raw counts, so it must be the first step")
        return window

    def _cost(self, window: WindowShape, after: WindowShape) -> Cost:
        return Cost(8 * window.pixels)
