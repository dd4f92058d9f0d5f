"""The options of a fetch, declared once for HTTP, Python and the command line."""

import contextlib
import enum
import functools
import json
import operator
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeAlias, TypedDict

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from hicserve._genome.units import parse_bp
from hicserve._messages import choices, quote
from hicserve._steps import Step
from hicserve._steps.base import Trait
from hicserve._steps.presets import PRESETS, wants_counts
from hicserve._validation import explain
from hicserve.errors import InvalidRequestError, TransformError

if TYPE_CHECKING:
    AnyStep: TypeAlias = Step
else:
    AnyStep = Annotated[
        functools.reduce(operator.or_, Step.__subclasses__()), Field(discriminator="step")
    ]

BasePairs = Annotated[int, BeforeValidator(parse_bp, json_schema_input_type=int | str)]
Dtype: TypeAlias = Literal["float16", "float32", "float64", "int32", "int64"]
_Columns = Annotated[list[str], Field(min_length=1, max_length=16)]
_Sums = dict[str, Annotated[list[str], Field(min_length=1, fail_fast=True)]]
_Steps = Annotated[list[AnyStep], Field(fail_fast=True)]


def _read_json(value: Any) -> Any:
    """A query or a flag holds it as text."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


class Chooses(enum.Enum):
    """What an option decides. Each must say so, and all but the last choose a request's source."""

    SAMPLE = enum.auto()
    LEVEL = enum.auto()  # the bins, and which weights they have
    WEIGHT = enum.auto()
    PIXELS = enum.auto()
    WINDOW = enum.auto()  # what is cut from a source, and what is done to it


# Names are expanded before the server counts steps, and a body can hold millions of them.
_MOST_PRESETS = 32
# The nearest of our names would mislead.
_OF_OTHER_TOOLS = {
    **dict.fromkeys(("binsize", "bin_size"), "The bin size is resolution."),
    "num_workers": "The server's workers do the reading: set them with launch(workers=).",
}


def name_dtype(value: Any) -> str:
    if isinstance(value, type | np.dtype):
        return np.dtype(value).name
    return str(value).removeprefix("torch.")


class Options(BaseModel):
    """How to read a window."""

    model_config = ConfigDict(extra="forbid")

    resolution: Annotated[BasePairs | None, Chooses.LEVEL] = Field(
        default=None, description="Bin size, like 4000 or '4kb'. Optional if there is only one."
    )
    balance: Annotated[bool | str | _Columns, Chooses.WEIGHT] = Field(
        default=True,
        description="true for column 'weight', a column's name, or false for raw. A list of "
        "names means the first that a sample has.",
    )
    divisive_weights: Annotated[bool | None, Chooses.WEIGHT] = Field(
        default=None, description="Whether weights divide. Detected if left out."
    )
    field: Annotated[str, Chooses.PIXELS] = Field(default="count", description="The pixel column.")
    dtype: Annotated[Dtype, Chooses.WINDOW] = Field(
        default="float32", description="The integer types are for raw counts."
    )
    bins: Annotated[Annotated[int, Field(ge=1, le=2**31)] | None, Chooses.WINDOW] = Field(
        default=None, description="A fixed shape: this many bins from the one that holds start."
    )
    edge: Annotated[Literal["error", "pad"], Chooses.WINDOW] = Field(
        default="error", description="'pad' gives NaN beyond the ends of a chromosome."
    )
    transform: Annotated[_Steps | None, Chooses.WINDOW] = Field(
        default=None,
        description=f"A preset's name ({', '.join(PRESETS)}), or a list of steps and presets.",
    )
    derive: Annotated[bool | Literal["approximate"], Chooses.LEVEL] = Field(
        default=False,
        description="true allows what is exact: a multiple of a stored resolution, and computing a "
        "missing 'weight'. 'approximate' also allows any other resolution above the finest.",
    )
    cis_only: Annotated[bool, Chooses.LEVEL] = Field(
        default=False, description="Compute weights within each chromosome alone."
    )
    merged: Annotated[_Sums | None, BeforeValidator(_read_json), Chooses.SAMPLE] = Field(
        default=None, description='Names for sums of samples, like {"K562": ["rep1", "rep2"]}.'
    )

    @field_validator("balance", mode="before")
    @classmethod
    def _read_truth(cls, value: Any) -> Any:
        words = {"true": True, "false": False, "1": True, "0": False}
        if isinstance(value, str) and value.startswith('["'):
            return _read_json(value)
        return words.get(value.lower(), value) if isinstance(value, str) else value

    _name_dtype = field_validator("dtype", mode="before")(name_dtype)

    @field_validator(
        "transform",
        mode="before",
        json_schema_input_type=str | list[AnyStep] | list[AnyStep | str | list[AnyStep]] | None,
    )
    @classmethod
    def _expand_presets(cls, value: Any) -> Any:
        if isinstance(value, str) and value not in PRESETS:
            value = _json_list(value)
        elif isinstance(value, Step | str) or callable(value):
            value = [value]
        return _flat_steps(value) if isinstance(value, list | tuple) else value

    @property
    def needs_count_scale(self) -> bool:
        """Whether its steps would refuse the column "weight", and so computed weights too."""
        steps = self.transform or []
        return wants_counts(steps) or any(Trait.COUNT_SCALE in step.traits for step in steps)

    @model_validator(mode="after")
    def _counts_where_needed(self) -> Self:
        if self.field == "count" and wants_counts(self.transform or ()):
            names = self.balance if isinstance(self.balance, list) else [self.balance]
            if "balance" not in self.model_fields_set:
                self.balance = False
            elif True in names or "weight" in names:
                raise TransformError(
                    "corigami needs values on the scale of counts, and would be flat with the "
                    "column 'weight'. Use balance=False, or put a Scale step first."
                )
        return self

    @model_validator(mode="after")
    def _integers_are_raw(self) -> Self:
        if self.dtype.startswith("int") and self.balance is not False:
            raise InvalidRequestError(
                f"dtype {self.dtype} is for raw counts. Add balance=False, or use a float dtype."
            )
        return self


def options_that_choose(*wanted: Chooses) -> list[str]:
    names = []
    for name, field in Options.model_fields.items():
        if not (said := [mark for mark in field.metadata if isinstance(mark, Chooses)]):
            raise TypeError(f"The option {name} must say what it `Chooses`.")
        names += [name] * (said[0] in wanted)
    return names


_OF_A_SOURCE = options_that_choose(Chooses.LEVEL, Chooses.WEIGHT, Chooses.PIXELS)


def source_key(options: Options) -> str:
    """Tells the sources of one sample apart."""
    return repr([getattr(options, name) for name in _OF_A_SOURCE])


def _json_list(text: str) -> list[Any]:
    if not isinstance(parts := _read_json(text), list):
        raise TransformError(
            f"{quote(text)} is neither a preset nor a JSON list of steps. {choices(PRESETS, text)}"
        )
    return parts


def _flat_steps(parts: Sequence[Any]) -> list[Any]:
    """The steps of a list that may also hold presets, by name or as lists."""
    steps: list[Any] = []
    named = 0
    for part in parts:
        if callable(part):
            raise TransformError(_advice_on_function(part))
        if not isinstance(part, str):
            steps += part if isinstance(part, list | tuple) else [part]
        elif part not in PRESETS:
            raise TransformError(f"{quote(part)} is not a preset. {choices(PRESETS, part)}")
        elif (named := named + 1) > _MOST_PRESETS:
            raise TransformError(f"A transform may name at most {_MOST_PRESETS} presets.")
        else:
            steps += PRESETS[part]()
    return steps


def _advice_on_function(function: Any) -> str:
    if function in Step.__subclasses__() or function in PRESETS.values():
        return f"Write {function.__name__}(), with its brackets."
    return "Workers run only presets and steps. Give your own function to a Loader, as map=."


class OptionArguments(TypedDict, total=False):
    """`Options` as keyword arguments, for type checkers."""

    resolution: int | str | None
    balance: bool | str | Sequence[str]
    divisive_weights: bool | None
    field: str
    dtype: Any
    bins: int | None
    edge: Literal["error", "pad"]
    transform: str | Step | Sequence[str | Step | Mapping[str, Any] | Sequence[Step]] | None
    derive: bool | Literal["approximate"]
    cis_only: bool


def options_to_json(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Check keyword arguments, and give those that differ from the defaults as plain JSON."""
    for name in arguments.keys() & _OF_OTHER_TOOLS:
        raise InvalidRequestError(f"There is no option {name!r}. {_OF_OTHER_TOOLS[name]}")
    try:
        options = Options.model_validate(arguments)
    except ValidationError as failure:
        raise explain(failure, Options) from None
    return {
        name: value
        for name, value in options.model_dump(mode="json").items()
        if value != Options.model_fields[name].default
    }
