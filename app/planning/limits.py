"""What a request must pass before any work is done for it."""

from collections.abc import Sequence
from typing import Protocol

from hicserve._genome.units import format_bytes
from hicserve.app.planning.plan import Output
from hicserve.app.planning.windows import Label
from hicserve.errors import InvalidRequestError, LimitError, ShapeError
from hicserve.transforms import Step
from hicserve.transforms._steps import shape_after
from hicserve.workers.protocol.windows import Windows


class Limits(Protocol):
    """The server's settings that bound one request."""

    max_items: int
    max_steps: int
    max_result: int
    max_source_pixels: int
    max_sparse_pixels: int
    max_json_pixels: int
    max_json_depth: int


def check_counts(limits: Limits, items: int, steps: int) -> None:
    if items > limits.max_items:
        raise LimitError(
            f"The request has {items:,} windows; the limit is {limits.max_items:,} "
            "(--max-items). Split it."
        )
    if steps > limits.max_steps:
        raise LimitError(
            f"The transform has {steps:,} steps; the limit is {limits.max_steps} (--max-steps)."
        )


def check_unpadded(windows: Windows, label: Label) -> None:
    padded = windows.are_padded()
    if padded.any():
        raise InvalidRequestError(
            f"{label(int(padded.argmax()))} needs padding with NaN, which takes a dense result "
            "with a float dtype."
        )


def common_shape(
    limits: Limits, windows: Windows, steps: Sequence[Step], whole: bool, label: Label
) -> tuple[int, ...]:
    """The shape that all windows have after the steps. A `whole` one is held at once."""
    kinds = list(zip(*windows.size.T.tolist(), strict=True))
    if steps:
        kinds = list(zip(*windows.size.T.tolist(), windows.are_on_diagonal().tolist(), strict=True))
    first: tuple[int, ...] = ()
    for kind in dict.fromkeys(kinds):
        shape, most = shape_after(steps, kind[:2], on_diagonal=bool(steps) and kind[2])
        if (whole or steps) and most > limits.max_source_pixels:
            raise LimitError(
                f"{label(kinds.index(kind))} takes {most:,} pixels, over the limit of "
                f"{limits.max_source_pixels:,} (--max-source-pixels). Ask for a smaller region "
                "or a coarser resolution."
            )
        first = first or shape
        if shape != first:
            raise ShapeError(
                f"{label(kinds.index(kind))} has the shape {shape}, but {label(0)} has {first}. "
                "Set bins= for a fixed shape, or align the regions to the bins."
            )
    return first


def check_size(limits: Limits, outputs: Sequence[Output]) -> None:
    nbytes = sum(output.nbytes for output in outputs)
    if nbytes > limits.max_result:
        arrays = " and ".join(f"{output.shape} in {output.dtype}" for output in outputs)
        raise LimitError(
            f"The result, {arrays}, would be {format_bytes(nbytes)}; the limit is "
            f"{format_bytes(limits.max_result)} (--max-result). Ask for fewer or smaller "
            "regions, a coarser resolution, or a sparse matrix."
        )
