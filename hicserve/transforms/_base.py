"""What all steps have in common."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from hicserve._validation import explain
from hicserve.transforms._errors import StepArgumentError
from hicserve.transforms._shapes import Cost, WindowShape


class Step(BaseModel):
    """The base of all steps. On the wire a step is ``{"step": name, ...its fields}``.

    Fields may be given by position, in their order.

    Examples
    --------
    >>> T.Crop(32).model_dump()
    {'step': 'crop', 'margin': 32}
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    step: str = Field(repr=False)

    def __init__(self, /, *values: Any, **fields: Any) -> None:
        if values:
            kind = type(self)
            names = [name for name in kind.model_fields if name != "step"]
            if len(values) > len(names):
                raise TypeError(
                    f"{kind.__name__}({', '.join(names)}) got {len(values)} positional arguments."
                )
            for name, value in zip(names, values, strict=False):
                if name in fields:
                    raise TypeError(f"{kind.__name__} got {name} both by position and by name.")
                fields[name] = value
        try:
            super().__init__(**fields)
        except ValidationError as failure:
            message = f"{type(self).__name__}: {explain(failure, type(self))}"
            raise StepArgumentError.of(message, failure.title, failure.errors()) from None

    def _shape_after(self, window: WindowShape) -> WindowShape:
        """The window after this step. Raises TransformError if the step cannot apply."""
        return window

    def _cost(self, window: WindowShape, after: WindowShape) -> Cost:
        """The cost of making `after` from `window`. A step that works in place has none."""
        return Cost(0)

    def _is_local(self) -> bool:
        """Whether a pixel's result follows from its value and its two bins alone.

        Such a step gives the same on any part of a window as on the whole.
        """
        return False

    def _doubt(self, balanced: bool) -> str | None:
        """A warning, if the step does not suit balanced values, or raw counts."""
        return None

    def __repr_args__(self) -> Iterable[tuple[str | None, Any]]:
        return [pair for pair in super().__repr_args__() if pair[0] != "step"]
