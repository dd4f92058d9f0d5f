"""What a list of steps makes of a window, and what that takes, known before it is read."""

from collections.abc import Sequence
from typing import NamedTuple

from hicserve.errors import TransformError
from hicserve.transforms._base import Step
from hicserve.transforms._shapes import WindowShape

# Buffers whose size does not grow with the window, which no step declares.
FIXED_BYTES = 1 << 19


class Outcome(NamedTuple):
    shape: tuple[int, ...]
    pixels: int  # the most at any stage
    nbytes: int  # a worker's peak
    largest: int  # the step, from 1, at that peak; 0 if it is before any
    work: int


def outcome(steps: Sequence[Step], shape: tuple[int, ...], on_diagonal: bool) -> Outcome:
    """Raises TransformError if a step cannot apply."""
    window = WindowShape(shape, shape, on_diagonal)
    pixels, nbytes, largest, work = window.pixels, window.nbytes, 0, 0
    for number, step in enumerate(steps, start=1):
        try:
            after = step._shape_after(window)
        except TransformError as error:
            sides = " x ".join(map(str, window.shape))
            raise TransformError(
                f"Step {number} ({step.step}) cannot take a window of {sides}: {error}."
            ) from None
        cost = step._cost(window, after)
        if (peak := window.nbytes + cost.nbytes) > nbytes:
            nbytes, largest = peak, number
        pixels, work = max(pixels, after.pixels), work + cost.work
        window = after._replace(untouched=False) if after.untouched else after
    return Outcome(window.shape, pixels, nbytes + FIXED_BYTES, largest, work)
