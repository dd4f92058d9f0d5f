"""What a list of steps makes of a window, and what that takes, known before it is read."""

from collections.abc import Sequence
from typing import NamedTuple

from hicserve.errors import TransformError
from hicserve.transforms._base import Step
from hicserve.transforms._shapes import WindowShape
from hicserve.transforms._steps import Band, Stripes

# Buffers whose size does not grow with the window, which no step declares.
FIXED_BYTES = 1 << 19
STRIP_ROWS = 256


class Outcome(NamedTuple):
    shape: tuple[int, ...]
    pixels: int  # the most at any stage
    nbytes: int  # a worker's peak
    largest: int  # the step, from 1, at that peak; 0 if it is before any
    work: int


class Diagonals(NamedTuple):
    """The diagonals that a step keeps of a square. They are read in strips of `STRIP_ROWS`."""

    step: int  # from 0
    first: int
    width: int


def kept_diagonals(steps: Sequence[Step], side: int) -> Diagonals | None:
    """None, unless the steps need only a band, and its strips are well under the whole square."""
    for number, step in enumerate(steps):
        if isinstance(step, Band | Stripes):
            first = step.offset if isinstance(step, Band) else 0
            narrow = 3 * (STRIP_ROWS + step.width) <= 2 * side
            return Diagonals(number, first, step.width) if narrow else None
        if not step._is_local():
            break
    return None


def outcome(steps: Sequence[Step], shape: tuple[int, ...], on_diagonal: bool) -> Outcome:
    """Raises TransformError if a step cannot apply."""
    whole = WindowShape(shape, shape, on_diagonal)
    at_once, kept = _follow(steps, whole), kept_diagonals(steps, shape[0])
    if kept is None:
        return at_once
    side, sides = shape[0], (STRIP_ROWS, STRIP_ROWS + kept.width - 1)
    strip = _follow(steps[: kept.step], WindowShape(sides, sides, False))
    taken = _after(steps[kept.step], kept.step + 1, whole)._replace(read=(side, 1))
    rest = _follow(steps[kept.step + 1 :], taken, kept.step + 1)
    # The diagonals are held beside a strip, and then beside the stripes that are made of them.
    reading = 8 * side * kept.width + max(strip.nbytes, taken.nbytes + FIXED_BYTES)
    nbytes, largest = max((reading, kept.step + 1), (rest.nbytes, rest.largest))
    pixels = max(strip.pixels, side * kept.width, rest.pixels)
    return Outcome(
        rest.shape, pixels, nbytes, largest, strip.work * -(-side // STRIP_ROWS) + rest.work
    )


def _follow(steps: Sequence[Step], window: WindowShape, done: int = 0) -> Outcome:
    pixels, nbytes, largest, work = window.pixels, window.nbytes, 0, 0
    for number, step in enumerate(steps, start=done + 1):
        after = _after(step, number, window)
        cost = step._cost(window, after)
        if (peak := window.nbytes + cost.nbytes) > nbytes:
            nbytes, largest = peak, number
        pixels, work, window = max(pixels, after.pixels), work + cost.work, after
    return Outcome(window.shape, pixels, nbytes + FIXED_BYTES, largest, work)


def _after(step: Step, number: int, window: WindowShape) -> WindowShape:
    try:
        after = step._shape_after(window)
    except TransformError as error:
        sides = " x ".join(map(str, window.shape))
        raise TransformError(
            f"Step {number} ({step.step}) cannot take a window of {sides}: {error}."
        ) from None
    return after._replace(untouched=False) if after.untouched else after
