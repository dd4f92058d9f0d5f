"""The requests and replies that client and server exchange."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema, model_validator

from hicserve import _summaries
from hicserve._options import BasePairs, Options
from hicserve._wire_regions import WireLocus, WireTarget
from hicserve.errors import InvalidRequestError

# Asked for by the Python client: one line of JSON (a Manifest), then the npy stream, if any.
FRAMED = "application/vnd.hicserve.framed"
REQUEST_ID = "x-request-id"
# The same id, as the client checks it: proxies put their own in the other header.
CALL_ID = "hicserve-call"
MANIFEST = "hicserve-manifest"
# The token of the segment to write into, and the size from which the client wants one.
SEGMENT = "hicserve-segment"
SHARE_FROM = "hicserve-share-from"
# What a proxy hashes to choose a replica.
ROUTE = "hicserve-route"

# Not all OpenAPI tools understand tuples.
_MIXED_LIST = WithJsonSchema({"type": "array", "items": {"type": ["string", "integer"]}})


class MatrixRequest(Options):
    """One window of one sample."""

    sample: str = Field(description="The sample's name.", examples=["wildtype"])
    region: str = Field(description="The rows; 0-based, half-open.", examples=["chr1:2M-4M"])
    region2: str | None = Field(default=None, description="The columns, if they differ.")
    strand: Literal["+", "-"] = Field(default="+", description="'-' reverses both axes.")
    format: Literal["npy", "json", "png", "npz"] = Field(
        default="npy", description="npz is sparse, for scipy.sparse.load_npz."
    )
    scale: Literal["auto", "log", "linear", "diverging"] = Field(
        default="auto", description="The colour scale of a png."
    )
    vmin: float | None = Field(
        default=None, allow_inf_nan=False, description="The value at the scale's low end."
    )
    vmax: float | None = Field(
        default=None, allow_inf_nan=False, description="The value at the scale's high end."
    )


class Item(BaseModel):
    """One window of a batch."""

    model_config = ConfigDict(extra="forbid")

    sample: str
    region: WireLocus
    region2: WireLocus | None = None


class BatchRequest(Options):
    """Every region of every sample, or a list of items."""

    samples: Annotated[list[str], Field(min_length=1, fail_fast=True)] | None = None
    regions: Annotated[list[WireTarget], Field(min_length=1, fail_fast=True)] | None = None
    items: Annotated[list[Item], Field(min_length=1, fail_fast=True)] | None = None
    order: Literal["samples", "regions"] = Field(
        default="samples", description="Which of the two is the first axis."
    )
    dry_run: bool = Field(
        default=False, description="Check the request and give its manifest, reading no pixel."
    )

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = (self.samples is not None, self.regions is not None, self.items is not None)
        if given not in ((True, True, False), (False, False, True)):
            raise InvalidRequestError("A batch has both 'samples' and 'regions', or only 'items'.")
        return self


class PileupRequest(Options):
    """The mean of the windows around many features."""

    sample: str
    features: list[WireTarget] = Field(min_length=1, fail_fast=True)
    edge: Literal["skip", "error", "pad"] = Field(  # type: ignore[assignment]
        default="skip", description="What to do with a window that passes a chromosome's end."
    )
    flank: BasePairs = Field(default=100_000, description="Base pairs on each side of a centre.")
    by_strand: bool = Field(default=True, description="Reverse features on the '-' strand.")
    over_expected: bool = Field(
        default=False, description="Divide each window by its chromosome's expected first."
    )


class MaskRequest(BaseModel):
    """Which weights to look at."""

    model_config = ConfigDict(extra="forbid")

    sample: str
    resolution: BasePairs | None = None
    weight: str = "weight"


class Reading(BaseModel):
    """How one sample was read."""

    resolution: int | None
    weight: str | None
    divisive_weights: bool | None
    version: str = Field(description="Changes whenever the sample's file does.")


class Manifest(BaseModel):
    """What a result is made of."""

    shape: list[int]
    dtype: str
    samples: dict[str, Reading]
    windows: list[Annotated[tuple[str, int, int, str, str, int, int, str], _MIXED_LIST]] = Field(
        description="For each region or item, the bins used: chrom, start, end and strand of "
        "the rows, then of the columns."
    )
    warnings: list[str]


class SampleSummary(BaseModel):
    """A row of the listing."""

    name: str
    format: str | None = None
    assembly: str | None = None
    resolutions: list[int] = []
    weights: list[str] = []
    metadata: dict[str, str] = {}
    readable: bool = True
    problems: list[str] = []


class SamplePage(BaseModel):
    """A page of the listing."""

    samples: list[SampleSummary]
    next_offset: int | None = Field(description="Where the next page starts, if there is one.")


class SampleInfo(BaseModel):
    """What a sample holds.

    Attributes
    ----------
    resolutions
        Bin sizes in base pairs, finest first. Empty if the bins vary in size.
    chromsizes
        Lengths in base pairs, in the file's order.
    weights, fields
        The names that ``balance=`` and ``field=`` take at one resolution or more.
    total_count
        The sum of the stored counts. None if the file does not say and is too large to add up.
    metadata
        The further columns of the sample sheet.
    """

    name: str
    format: str
    assembly: str | None
    resolutions: list[int]
    chromsizes: dict[str, int]
    weights: list[str]
    fields: list[str]
    total_count: int | float | None
    metadata: dict[str, str]
    warnings: list[str]

    def _facts(self) -> dict[str, str]:
        genome = f"{len(self.chromsizes):,}, {sum(self.chromsizes.values()):,} bp in all"
        return {
            "format": self.format,
            "assembly": self.assembly or "unknown",
            "resolutions": ", ".join(map(str, self.resolutions)) or "variable bins",
            "chromosomes": f"{_summaries.some(list(self.chromsizes))} ({genome})",
            "weights": ", ".join(self.weights) or "none",
            "fields": ", ".join(self.fields),
            "total count": "unknown" if self.total_count is None else f"{self.total_count:,}",
            **self.metadata,
            **({"warnings": " ".join(self.warnings)} if self.warnings else {}),
        }

    def __repr__(self) -> str:
        return _summaries.as_text(f"Sample {self.name}", self._facts())

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return _summaries.as_html(f"Sample {self.name}", self._facts())


class MaskedRegions(BaseModel):
    """The runs of bins that have no usable weight, each as chrom, start and end."""

    regions: list[Annotated[tuple[str, int, int], _MIXED_LIST]]


class TransportInfo(BaseModel):
    """How a client on this machine can share memory with the server."""

    socket: str | None = Field(description="A Unix socket; '@' starts an abstract name.")
    instance: str = Field(description="What that socket greets with.")
    proxied: bool = Field(description="Whether the request came through a proxy.")
