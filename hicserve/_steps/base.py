"""What all steps have in common, and what each declares."""

from collections.abc import Iterable
from enum import Flag, auto
from typing import Any, ClassVar

from pydantic import ConfigDict, Field, ValidationError

from hicserve._pickles import PickledModel
from hicserve._steps.shapes import Cost, Fold, WindowShape
from hicserve._validation import explain
from hicserve.errors import TransformError


class Trait(Flag):
    """What the rest of the program must know of a step."""

    NONE = 0
    LOCAL = auto()  # a pixel's result follows from its value and its two bins alone
    ON_VALUES = auto()  # it follows from its value alone, in an array of any shape
    BY_DISTANCE = auto()  # it counts the bins between a pixel's two
    ACROSS_SEAMS = auto()  # it is right in a joined window too, though BY_DISTANCE
    MOVES = auto()  # it selects, joins or rearranges pixels, and does nothing else
    FILLS = auto()  # it puts numbers in place of NaN, though not in padding
    FILLS_PADDING = auto()
    NEEDS_COUNTS = auto()  # the raw ones, beside the values
    NEEDS_SAMPLE = auto()  # so it cannot run on a user's array
    NEEDS_MEANS = auto()  # the sample's, by distance, for which whole chromosomes are scanned
    COUNT_SCALE = auto()  # it rounds values down, so they must be as large as counts
    RANDOM = auto()  # it draws from the key of its example, so its results are never cached


class Step(PickledModel):
    """The base of all steps. On the wire a step is ``{"step": name, ...its fields}``.

    Fields may be given by position, in their order.

    Examples
    --------
    >>> T.Crop(32).model_dump()
    {'step': 'crop', 'margin': 32}
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    always: ClassVar[Trait] = Trait.NONE
    # The fields that stay in the front end, which gives workers the part that they need.
    tables: ClassVar[tuple[str, ...]] = ()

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
            raise TransformError(f"{type(self).__name__}: {explain(failure, type(self))}") from None

    @property
    def traits(self) -> Trait:
        """Those that it `always` has, unless they depend on its fields."""
        return self.always

    @property
    def fold(self) -> Fold | None:
        """The part of a square that it keeps in place of the square, if it does so."""
        return None

    def after(self, window: WindowShape) -> WindowShape:
        """The window after this step. Raises TransformError if the step cannot apply."""
        return window

    def cost(self, window: WindowShape, after: WindowShape) -> Cost:
        """The cost of making `after` from `window`. A step that works in place has none."""
        return Cost(0)

    def __repr_args__(self) -> Iterable[tuple[str | None, Any]]:
        fields = type(self).model_fields
        return [
            (name, value)
            for name, value in super().__repr_args__()
            if name
            and name != "step"
            and not (fields[name].exclude_if and value == fields[name].default)
        ]


def later_field(default: Any, **rules: Any) -> Any:
    """A field that is left out of JSON at its default, so that stored requests stay equal."""
    return Field(default=default, exclude_if=lambda value: value == default, **rules)
