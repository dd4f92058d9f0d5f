"""What a training example holds beside its map: DNA, tracks, and other views of the map."""

import functools
import gzip
import math
import operator
import os
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypeAlias

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    StringConstraints,
    ValidationError,
    field_validator,
    model_serializer,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from hicserve._genome.chromosomes import Chromosomes
from hicserve._messages import choices, quote
from hicserve._pickles import PickledModel
from hicserve._steps import Step
from hicserve._steps.base import Trait, later_field
from hicserve._steps.chain import having
from hicserve._validation import explain
from hicserve._wire.options import BasePairs, Chooses, Options, name_dtype, options_that_choose
from hicserve._wire.track_steps import TrackStep, number
from hicserve.errors import InvalidRequestError

MOST_INPUTS = 32
_OF_THE_MAP = options_that_choose(Chooses.SAMPLE, Chooses.LEVEL, Chooses.PIXELS)
_OF_THE_WEIGHT = options_that_choose(Chooses.WEIGHT)
# What a dataset's items call their other parts.
_RESERVED = ("matrices", "sample")
# The third column of UCSC's older tables of aliases says whose name the first is.
_AUTHORITIES = {"assembly", "ensembl", "genbank", "ncbi", "refseq", "ucsc"}


def _nan_as_null(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value


def _as_list(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        raise InvalidRequestError("A set has another order in each process. Give a list.")
    return [value] if isinstance(value, str | Step) else value


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _absolute(value: Any) -> Any:
    """A path that means the same after a pickle."""
    is_path = isinstance(value, str | os.PathLike)
    return os.path.abspath(os.path.expanduser(value)) if is_path else value


# JSON has no NaN, so None stands for it.
Filling = Annotated[
    Annotated[float, Field(allow_inf_nan=False)] | None, BeforeValidator(_nan_as_null)
]
FloatDtype = Annotated[Literal["float16", "float32", "float64"], BeforeValidator(name_dtype)]
BinSize = Annotated[BasePairs, Field(ge=1, le=2**31)]
Stat: TypeAlias = Literal["mean", "max"]
_TrackSteps = Annotated[list[TrackStep], Field(fail_fast=True), BeforeValidator(_as_list)]
_Distance = Annotated[BasePairs, Field(ge=0, le=2**31)]
_Names = Annotated[list[str], BeforeValidator(_as_list), Field(min_length=1)]


class Input(PickledModel):
    """What every input declares. One that the server reads has a field `input`, its name there."""

    model_config = ConfigDict(extra="forbid")
    # The field that names its files, perhaps by sample. It may be given first, without a keyword.
    by_sample: ClassVar[str] = ""
    file_kind: ClassVar[str] = ""
    has_sample_axis: ClassVar[bool] = False

    def __init__(self, /, *first: Any, **fields: Any) -> None:
        if len(first) > bool(self.by_sample):
            raise TypeError(f"{type(self).__name__} takes its options by keyword.")
        try:
            super().__init__(**dict(zip([self.by_sample], first, strict=False)), **fields)
        except ValidationError as failure:
            raise explain(failure, type(self)) from None

    @property
    @abstractmethod
    def reach(self) -> int:
        """How far it may read beyond each end of a window, in base pairs."""

    @property
    def alignment(self) -> int:
        """What a window's start must be a multiple of."""
        return 1

    @property
    def steps(self) -> Sequence[Step]:
        return getattr(self, "transform", None) or []

    @property
    def is_random(self) -> bool:
        """Whether it needs each example's key."""
        return bool(having(Trait.RANDOM, self.steps))

    @property
    def is_personal(self) -> bool:
        """Whether the client makes it, from variants that no server is told of."""
        return False

    def impersonal(self) -> Self:
        """What a server can check of it."""
        return self

    def files(self, sample: str) -> list[str]:
        """The names of the served files that it reads for a sample."""
        return []

    def map_options(self, request: Options) -> Options | None:
        """How it reads the samples' maps, if it does."""
        return None

    def check_without_map(self, name: str) -> None:
        if not self.file_kind or isinstance(getattr(self, self.by_sample), dict):
            raise InvalidRequestError(
                f"Input {quote(name)} depends on the sample, and there is none. Leave it out, or "
                "give samples."
            )

    def renamed(self, chromosomes: Chromosomes, used: Iterable[str]) -> Chromosomes:
        """Its file's chromosomes, with the names in the `used` regions where aliases need that."""
        return chromosomes

    def resolved(self) -> Self:
        """With the user's own files read, which is for the client alone to do."""
        return self

    def to_json(self, samples: Sequence[str] | None = None, narrow: bool = False) -> dict[str, Any]:
        """What a request for these samples holds. A `narrow` result is for `widen` to finish."""
        return self.model_dump(mode="json")

    def widen(self, tensor: Any, torch: Any) -> Any:
        """What a device does with the narrow result."""
        return tensor


class FileInput(Input):
    """An input that reads served files of one kind along the window."""

    # Text is the path of a table. Only the client reads that, and sends what it holds.
    aliases: Annotated[dict[str, str] | str | None, BeforeValidator(_path_as_text)] = Field(
        default=None, repr=False, description="From the map's chromosome names to the file's."
    )
    offset: int = later_field(0, ge=-(2**31), le=2**31)

    def files(self, sample: str) -> list[str]:
        given = getattr(self, self.by_sample)
        if isinstance(given, dict):
            if sample not in given:
                raise InvalidRequestError(
                    f"{type(self).__name__} has no entry for sample {quote(sample)}. "
                    + choices(given, sample)
                )
            given = given[sample]
        return [given] if isinstance(given, str) else list(given)

    def renamed(self, chromosomes: Chromosomes, used: Iterable[str]) -> Chromosomes:
        if isinstance(self.aliases, str):
            raise InvalidRequestError("The server reads no table. Send aliases as an object.")
        if not (aliases := self.aliases):
            return chromosomes
        names = list(chromosomes.names)
        for name in {part for text in used for part in (text, text.rpartition(":")[0])}:
            target = aliases.get(name, name)
            same = [target, name, *(other for other in aliases if aliases[other] == target)]
            for index in [k for k in map(chromosomes.find, same) if k is not None][:1]:
                names[index] = name
        described = {own: second for own, second in chromosomes.described.items() if own in names}
        described |= {
            new: old for new, old in zip(names, chromosomes.names, strict=True) if new != old
        }
        return Chromosomes(dict(zip(names, chromosomes.lengths, strict=True)), described)

    def resolved(self) -> Self:
        """A table becomes a mapping from each name to the first of its chromosome."""
        if not isinstance(self.aliases, str):
            return self
        open_text = gzip.open if self.aliases.endswith(".gz") else open
        with open_text(self.aliases, "rt", encoding="utf-8-sig", errors="replace") as file:
            rows = [line.replace(",", " ").split() for line in file if not line.startswith("#")]
        aliases: dict[str, str] = {}
        for cells in rows:
            if names := [cell for cell in cells if cell not in _AUTHORITIES]:
                first = next((aliases[name] for name in names if name in aliases), names[0])
                aliases |= dict.fromkeys(names, first)
        return self.model_copy(update={"aliases": aliases})

    def to_json(self, samples: Sequence[str] | None = None, narrow: bool = False) -> dict[str, Any]:
        wanted, given = self, getattr(self, self.by_sample)
        if samples and isinstance(given, dict):
            wanted = self.model_copy(update={self.by_sample: {s: given[s] for s in samples}})
        # Unfinished exports hold this, and the older ones have no field for aliases.
        return wanted.model_dump(mode="json", exclude=None if self.aliases else {"aliases"})


class DNA(FileInput):
    """A window's DNA, on its strand: float32 (B, 4, L), one-hot.

    Parameters
    ----------
    genome
        A served genome's name, or a mapping from samples to names.
    channels
        The letters, in the order of their channels. Lower case counts as upper.
    unknown
        What every channel holds for any other letter, and beyond a chromosome's ends.
    shift
        Move the DNA alone by a random whole number of bases, up to this far either way.
    flank
        Base pairs to add on each side of the window.
    offset
        Move it this many bases towards the chromosome's end, on either strand.
    one_hot
        False gives uint8 (B, L): the letter's place in `channels`, or else ``len(channels)``.
    channels_last
        Gives (B, L, 4).
    aliases
        A mapping from the map's chromosome names to the genome's, or the path of a table with
        each chromosome's names in a row, such as UCSC's chromAlias.txt.
    variants, individual, haplotype
        A personal genome: the path of a phased VCF or BCF; a name in it, or with ``mix``, a mapping
        from samples to names; and 0, 1 or ``"random"``. The DNA starts at the same base, and goes
        on as ``bcftools consensus`` would. On "-" it is the reverse complement of that.

    Notes
    -----
    U counts as T, and ``channels="ATCGN"`` gives N a channel. `dtype` may also be float16, float64
    or uint8. An example's `DNA` inputs are shifted together. With bins of variable size, L runs
    from the first bin's start to the last one's end, and must be the same throughout a batch.

    Examples
    --------
    >>> inputs = {"dna": hicserve.DNA("genome", flank=100)}
    >>> (batch,) = hicserve.Loader(client, "wildtype", ["1:0-8k"], resolution=4000, inputs=inputs)
    >>> tuple(batch.inputs["dna"].shape)
    (1, 4, 8200)
    """

    by_sample = "genome"
    file_kind = "genome"

    input: Literal["dna"] = Field(default="dna", repr=False)
    genome: str | dict[str, str]
    channels: Annotated[str, StringConstraints(to_upper=True)] = "ACGT"
    unknown: Filling = 0.0
    shift: _Distance = 0
    flank: _Distance = 0
    one_hot: bool = True
    channels_last: bool = False
    dtype: Annotated[
        Literal["float16", "float32", "float64", "uint8"], BeforeValidator(name_dtype)
    ] = "float32"
    variants: SkipJsonSchema[Annotated[str | None, BeforeValidator(_absolute)]] = later_field(None)
    individual: SkipJsonSchema[str | dict[str, str] | None] = later_field(None)
    haplotype: SkipJsonSchema[Literal[0, 1, "random"]] = later_field(0)

    if TYPE_CHECKING:

        def __init__(self, genome: str | Mapping[str, str], **options: Any) -> None: ...

    @model_validator(mode="after")
    def _can_be_encoded(self) -> Self:
        letters = self.channels
        if not (letters.isascii() and letters.isalpha()) or len(set(letters)) < len(letters):
            raise InvalidRequestError(
                f"channels are distinct letters like ACGT, not {quote(letters)}."
            )
        if "U" in letters:
            raise InvalidRequestError("A U in a genome counts as T. Put T in channels.")
        if self.dtype == "uint8" and self.unknown not in (0, 1):
            raise InvalidRequestError("In uint8, unknown is 0 or 1. Use a float dtype.")
        if self.variants is None and (self.individual is not None or self.haplotype):
            raise InvalidRequestError("individual and haplotype choose from a VCF. Give variants.")
        return self

    @property
    def reach(self) -> int:
        return self.flank + self.shift + abs(self.offset)

    @property
    def is_random(self) -> bool:
        return self.shift > 0 or self.haplotype == "random"

    @property
    def is_personal(self) -> bool:
        return self.variants is not None

    def impersonal(self) -> Self:
        return self.model_copy(update={"variants": None, "individual": None, "haplotype": 0})

    def moved_by(self, key: int) -> int:
        """The bases towards the chromosome's end, for the example with this key."""
        return (key * (2 * self.shift + 1) >> 63) - self.shift + self.offset

    def form(self, length: int, narrow: bool = False) -> tuple[tuple[int, ...], str]:
        """The shape and dtype of so many bases."""
        if narrow or not self.one_hot:
            return (length,), "uint8"
        return (len(self.channels), length)[:: -1 if self.channels_last else 1], self.dtype

    def bases_of(self, item: Any, first: int, end: int) -> Any:
        """A part of one window's array."""
        return item[first:end] if self.channels_last else item[..., first:end]

    def to_json(self, samples: Sequence[str] | None = None, narrow: bool = False) -> dict[str, Any]:
        if self.is_personal:
            raise InvalidRequestError(
                "A record or an export holds no variants. Leave them out, or serve the FASTA that "
                "bcftools consensus makes of them."
            )
        return super().to_json(samples) | {"one_hot": self.one_hot and not narrow}

    def widen(self, tensor: Any, torch: Any) -> Any:
        """One-hot, from one byte a base."""
        if not self.one_hot:
            return tensor
        channels = torch.arange(len(self.channels), dtype=tensor.dtype, device=tensor.device)
        codes = tensor.unsqueeze(-1 if self.channels_last else -2)
        marked = codes == (channels if self.channels_last else channels.unsqueeze(-1))
        values = marked.to(getattr(torch, self.dtype))
        if self.unknown != 0:
            values.masked_fill_(codes == len(channels), number(self.unknown))
        return values


class Tracks(FileInput):
    """bigWig signal along a window, on its strand: float32 (B, tracks, L / resolution).

    Parameters
    ----------
    names
        Served tracks' names, or a mapping from samples to equally many names.
    resolution
        Each value is the exact mean of this many bases, or of as many as the chromosome has.
    stat
        ``"max"`` gives the largest of those bases, which keeps a narrow peak in a wide bin.
    flank
        Base pairs to add on each side of the window.
    missing
        What a base counts as in a gap, and a bin beyond a chromosome's ends. With NaN, a mean is
        over the other bases.
    transform
        `Clip`, `Scale`, `Log` and `FillNonFinite` steps, which run after binning.
    swap
        Pairs of stranded tracks, which change places on the "-" strand. Where one is stored as
        negative numbers, each place keeps its sign.
    channels_last
        Gives (B, L / resolution, tracks).
    offset, aliases
        As for `DNA`.

    Notes
    -----
    `resolution` must divide the window with its flanks. `dtype` may also be float16 or float64. A
    track with values too negative for its `Log`, such as a log ratio, is an error.

    Examples
    --------
    >>> inputs = {"marks": hicserve.Tracks(["ctcf", "atac"], resolution=100)}
    >>> (batch,) = hicserve.Loader(client, "wildtype", ["1:0-8k"], resolution=4000, inputs=inputs)
    >>> tuple(batch.inputs["marks"].shape)
    (1, 2, 80)
    """

    by_sample = "names"
    file_kind = "track"

    input: Literal["tracks"] = Field(default="tracks", repr=False)
    names: _Names | dict[str, _Names]
    resolution: BinSize = 1
    stat: Stat = later_field("mean")
    flank: _Distance = 0
    missing: Filling = 0.0
    transform: _TrackSteps | None = None
    swap: list[Annotated[list[str], Field(min_length=2, max_length=2)]] | None = None
    channels_last: bool = False
    dtype: FloatDtype = "float32"

    if TYPE_CHECKING:

        def __init__(
            self, names: Sequence[str] | Mapping[str, Sequence[str]], **options: Any
        ) -> None: ...

    _no_set = field_validator("names", mode="before")(_as_list)

    @field_validator("swap", mode="before")
    @classmethod
    def _list_pairs(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return list(dict.fromkeys(tuple(sorted(pair)) for pair in value.items()))
        one = isinstance(value, list | tuple) and value and isinstance(value[0], str)
        return [value] if one else value

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        lists = list(self.names.values()) if isinstance(self.names, dict) else [self.names]
        if len(set(map(len, lists))) > 1:
            raise InvalidRequestError("Every sample needs equally many tracks.")
        swapped = [name for pair in self.swap or () for name in pair]
        if len(set(swapped)) < len(swapped):
            raise InvalidRequestError("swap names a track twice. Give each one partner.")
        for pair in self.swap or ():
            present = [sum(name in names for name in pair) for names in lists]
            if 1 in present or not any(present):
                raise InvalidRequestError(f"swap pairs {quote(pair)}. Put both among the names.")
        return self

    @property
    def reach(self) -> int:
        return self.flank + abs(self.offset)

    def to_json(self, samples: Sequence[str] | None = None, narrow: bool = False) -> dict[str, Any]:
        sent = super().to_json(samples)
        if samples and self.swap:
            used = {track for sample in samples for track in self.files(sample)}
            sent["swap"] = [pair for pair in self.swap if pair[0] in used]
        return sent


class Contacts(Input, Options):
    """The same windows, read another way: (B, samples, H, W), or the transform's shape.

    It takes the options of `Client.fetch`, apart from ``bins`` and ``edge``. Those left out are
    the loader's, apart from ``transform``. Another resolution must divide the window.

    Notes
    -----
    An integer ``dtype`` of the loader is not taken either. Jitter moves by whole bins of the
    coarsest view. Each view draws its own fresh noise, and its own depth from a range.

    Examples
    --------
    >>> inputs = {"low": hicserve.Contacts(balance=False, transform=[T.Thin(fraction=1 / 16)])}
    >>> (batch,) = hicserve.Loader(client, "wildtype", ["1:0-8k"], resolution=4000, inputs=inputs)
    >>> tuple(batch.inputs["low"].shape)
    (1, 1, 2, 2)
    """

    has_sample_axis = True

    input: Literal["contacts"] = Field(default="contacts", repr=False)

    @model_validator(mode="after")
    def _integers_are_raw(self) -> Self:
        """That is checked in `map_options`, once `balance` is known."""
        if {"bins", "edge"} & self.model_fields_set:
            raise InvalidRequestError(
                "Contacts reads the loader's windows. Set bins and edge there."
            )
        if "merged" in self.model_fields_set:
            raise InvalidRequestError("Contacts reads the loader's samples. Merge them there.")
        return self

    @model_serializer(mode="wrap")
    def _only_what_was_given(self, serialize: Any) -> Any:
        given = {*self.model_fields_set, "input"}
        return {name: value for name, value in serialize(self).items() if name in given}

    def __repr_args__(self) -> list[tuple[str | None, Any]]:
        return [pair for pair in super().__repr_args__() if pair[0] in self.model_fields_set]

    @property
    def reach(self) -> int:
        return 0

    @property
    def alignment(self) -> int:
        return self.resolution or 1

    def map_options(self, request: Options) -> Options:
        """The request's options, changed by these."""
        own = {name: getattr(self, name) for name in self.model_fields_set - {"input"}}
        inherited = _OF_THE_MAP + ([] if "balance" in own else _OF_THE_WEIGHT)
        # Integers suit only the raw counts that they were asked for.
        inherited += [] if request.dtype.startswith("int") else ["dtype"]
        try:
            return Options(**{name: getattr(request, name) for name in inherited} | own)
        except ValidationError as failure:
            raise explain(failure, Options) from None


def served_inputs(base: type[Input] = Input) -> list[type[Input]]:
    """The declarations of the inputs that a request can name."""
    if "input" in base.model_fields:
        return [base]
    return [kind for child in base.__subclasses__() for kind in served_inputs(child)]


def file_kinds() -> list[str]:
    """What is served beside the maps."""
    return list(dict.fromkeys(kind.file_kind for kind in served_inputs() if kind.file_kind))


def _any_served(_: Any, handler: Any) -> Any:
    union = functools.reduce(operator.or_, served_inputs())
    return handler.generate_schema(Annotated[union, Field(discriminator="input")])


AnyInput: TypeAlias = Annotated[Input, GetPydanticSchema(_any_served)]
Inputs: TypeAlias = Mapping[str, Input]


def checked_inputs(inputs: Any, samples: Sequence[str]) -> dict[str, Input]:
    """The ``inputs`` argument, ready to be sent for any of these samples."""
    inputs = {} if inputs is None else inputs
    if not isinstance(inputs, Mapping) or not all(
        isinstance(name, str) and isinstance(wanted, Input) for name, wanted in inputs.items()
    ):
        kinds = ", ".join(kind.__name__ for kind in served_inputs())
        raise InvalidRequestError(
            f"inputs maps names to {kinds}, Labels or functions, like "
            f"{{'dna': hicserve.DNA('hg38')}}, not {quote(inputs)}."
        )
    for wanted in inputs.values():
        for sample in samples:
            wanted.files(sample)
    return check_input_names({name: each.resolved() for name, each in inputs.items()}) or {}


def check_input_names(inputs: dict[str, Any] | None) -> dict[str, Any] | None:
    if len(inputs or ()) > MOST_INPUTS:
        raise InvalidRequestError(f"There may be {MOST_INPUTS} inputs. Put tracks together in one.")
    for name in _RESERVED:
        if name in (inputs or ()):
            raise InvalidRequestError(f"An input cannot be called {name!r}. Choose another name.")
    return inputs


def any_random(steps: Sequence[Step], inputs: Iterable[Input]) -> bool:
    """Whether the map's steps or an input draw from an example's key."""
    return bool(having(Trait.RANDOM, steps)) or any(wanted.is_random for wanted in inputs)
