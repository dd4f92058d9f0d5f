"""The step that draws fewer reads."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from hicserve._messages import quote
from hicserve._steps.base import Step, Trait, later_field
from hicserve._steps.shapes import Cost, WindowShape
from hicserve.errors import TransformError

_Fraction = Annotated[float, Field(ge=0, le=1)]


class Thin(Step):
    """Keep each read with probability `fraction`. It must be the first step.

    A pixel's draw depends on `seed` and its two bins alone, so it is the same in every window
    and on both sides of the diagonal. Weights are applied afterwards, unchanged.

    Parameters
    ----------
    fraction
        A number, or ``(low, high)``: a loader then draws one uniformly for each example and
        epoch, which the example's samples share.
    total
        In place of `fraction`, the depth to aim at. The fraction is this over each sample's
        total count.
    fresh
        Draw other noise for each sample and, in a loader, for each example and epoch.
    resample
        Draw as DeepHiC does: with replacement, and from the balanced values, rounded down. They
        must be on the scale of counts, and the result is whole counts.

    Notes
    -----
    A plain fetch has no epoch, and gives the same result each time. A sample with fewer contacts
    than `total` is an error.

    Examples
    --------
    >>> thinned = window(T.Thin(0.25), balance=False)
    >>> round(float(thinned.sum() / window(balance=False).sum()), 2)
    0.25
    >>> half = T.Thin(total=client.info("wildtype").total_count // 2, fresh=True)
    >>> round(float(window(half, balance=False).sum() / thinned.sum()), 1)
    2.0
    """

    step: Literal["thin"] = "thin"
    fraction: _Fraction | tuple[_Fraction, _Fraction] | None = Field(
        description="A number, or [low, high]. With total it is null, or left out."
    )
    seed: int = Field(default=0, ge=0, lt=2**63)
    total: Annotated[int, Field(ge=1, lt=2**63)] | None = later_field(None)
    fresh: bool = later_field(False)
    resample: bool = later_field(False)

    @model_validator(mode="before")
    @classmethod
    def _total_stands_for_fraction(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and "total" in fields:
            return {"fraction": None, **fields}
        return fields

    @field_validator("fraction", mode="wrap")
    @classmethod
    def _explain_fraction(cls, value: Any, check: ValidatorFunctionWrapHandler) -> Any:
        """Pydantic would complain once for each form, and first of the one that was not meant."""
        try:
            return check(value)
        except ValidationError:
            raise TransformError(
                f"It is a number from 0 to 1, or a range (low, high) of them, not {quote(value)}."
            ) from None

    @model_validator(mode="after")
    def _one_depth(self) -> Self:
        if (self.fraction is None) == (self.total is None):
            raise TransformError("thin needs either fraction or total.")
        if self.resample and self.total:
            raise TransformError("thin needs a fraction to resample, since total is of raw counts.")
        if isinstance(self.fraction, tuple) and self.fraction[0] > self.fraction[1]:
            raise TransformError("thin needs a range (low, high) with low <= high.")
        return self

    @property
    def traits(self) -> Trait:
        random = Trait.RANDOM if self.fresh or isinstance(self.fraction, tuple) else Trait.NONE
        rounds = Trait.COUNT_SCALE if self.resample else Trait.NONE
        return Trait.LOCAL | Trait.NEEDS_SAMPLE | random | rounds

    def after(self, window: WindowShape) -> WindowShape:
        if not window.untouched:
            raise TransformError("it draws from the raw counts, so it must be the first step")
        return window

    def cost(self, window: WindowShape, after: WindowShape) -> Cost:
        return Cost(8 * window.pixels + 17 * sum(window.shape) * self.resample)
