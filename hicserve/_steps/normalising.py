"""The steps that put a window's values on a model's scale."""

from typing import Literal

from pydantic import Field

from hicserve._steps.base import Step, Trait
from hicserve._steps.shapes import Cost, WindowShape
from hicserve.errors import TransformError

__all__ = ["ClipQuantile", "Floor", "MinMax", "RandomWalk", "ScaleToLargest", "ZScore"]

MOST_WALKS = 30


class Floor(Step):
    """Round down to whole numbers.

    Examples
    --------
    >>> T.apply(T.Floor(), [0.9, 2.0, -0.5]).tolist()
    [0.0, 2.0, -1.0]
    """

    always = Trait.LOCAL | Trait.ON_VALUES

    step: Literal["floor"] = "floor"


class ClipQuantile(Step):
    """Cap values at the quantile `q` of the window's finite values, as ``np.quantile`` gives it.

    Examples
    --------
    >>> T.apply(T.ClipQuantile(0.5), [[1, 2], [9, np.nan]]).tolist()
    [[1.0, 2.0], [2.0, nan]]
    """

    step: Literal["clip_quantile"] = "clip_quantile"
    q: float = Field(ge=0, le=1)

    def cost(self, window: WindowShape, after: WindowShape) -> Cost:
        return Cost(9 * window.pixels)


class MinMax(Step):
    """Scale the window's finite values to run from 0 to 1. If all are equal, they become 0.

    With `min`, that value becomes 0 in place of the smallest, so ``MinMax(0)`` is ``x / max``.
    If none is above `min`, all become 0.

    Examples
    --------
    >>> T.apply(T.MinMax(), [[1, 2], [5, np.nan]]).tolist()
    [[0.0, 0.25], [1.0, nan]]
    """

    step: Literal["min_max"] = "min_max"
    min: float | None = None

    def after(self, window: WindowShape) -> WindowShape:
        return window._replace(values="shifted values") if window.values == "contacts" else window

    def cost(self, window: WindowShape, after: WindowShape) -> Cost:
        return Cost(window.pixels)


class ScaleToLargest(Step):
    """Round down, cap at `cap`, and divide by the chromosome's largest such value, as DeepHiC does.

    It needs values on the scale of counts, and must be the first step.

    Examples
    --------
    >>> float(window(T.ScaleToLargest(cap=20), balance=False).max())
    1.0
    """

    always = Trait.LOCAL | Trait.NEEDS_SAMPLE | Trait.NEEDS_MEANS | Trait.COUNT_SCALE

    step: Literal["scale_to_largest"] = "scale_to_largest"
    cap: float = Field(default=255, ge=1)

    def after(self, window: WindowShape) -> WindowShape:
        if not window.untouched:
            raise TransformError("its largest is the sample's own, so it must be the first step")
        return window._replace(values="shifted values")


class ZScore(Step):
    """``(x - mean) / deviation``, of the sample's unmasked pixels at the same distance.

    They are those of the pixel's chromosome or, in trans, of its pair of chromosomes. Where they
    do not vary, the result is 0. It must be the first step.

    Examples
    --------
    >>> band = client.fetch("wildtype", "chr3", resolution="64kb", transform=[T.ZScore()])
    >>> round(float(np.nanstd(band.diagonal(5))), 3)
    1.0
    """

    always = Trait.LOCAL | Trait.BY_DISTANCE | Trait.ACROSS_SEAMS
    always |= Trait.NEEDS_SAMPLE | Trait.NEEDS_MEANS

    step: Literal["z_score"] = "z_score"

    def after(self, window: WindowShape) -> WindowShape:
        if not window.untouched:
            raise TransformError(
                "its means and deviations are of the sample's own values, so it must be the first "
                "step"
            )
        return window._replace(values="shifted values")

    def cost(self, window: WindowShape, after: WindowShape) -> Cost:
        return Cost(26 * window.pixels)


class RandomWalk(Step):
    """Impute a sparse square by a random walk with restart, as scHiCluster does.

    The window plus its transpose, with rows that sum to 1, is P. An empty row gets a 1 on the
    diagonal. The fixed point of ``Q = P @ ((1 - restart) * Q + restart * I)`` is added to its
    transpose, and divided by the roots of its row's and its column's sums. NaNs count as no
    contact, and stay.

    Parameters
    ----------
    tolerance
        Do not solve for the fixed point, but iterate from P, at most 30 times, until the change's
        Frobenius norm is under this. scHiCluster's is 0.01.

    Examples
    --------
    >>> T.apply(T.RandomWalk(), [[0, 7], [7, 0]]).round(2).tolist()
    [[0.33, 0.67], [0.67, 0.33]]
    """

    step: Literal["random_walk"] = "random_walk"
    restart: float = Field(default=0.5, ge=0.001, le=0.999)
    tolerance: float | None = Field(default=None, gt=0)

    def after(self, window: WindowShape) -> WindowShape:
        window.require_diagonal()
        return window._replace(values="shifted values")

    def cost(self, window: WindowShape, after: WindowShape) -> Cost:
        side = window.shape[0]
        if self.tolerance is None:
            return Cost(window.pixels + 32 * side, side**3)
        return Cost(25 * window.pixels + 32 * side, MOST_WALKS * side**3)
