"""Where each value of one window's result lies, for the page to draw and label it."""

from typing import Any

import numpy as np

from hicserve import transforms
from hicserve._genome.bins import Bins
from hicserve.app.planning.plan import MatrixOutput
from hicserve.errors import LimitError, TransformError
from hicserve.transforms._shapes import WindowShape

MOST_BINS = 4096


def describe_axes(output: MatrixOutput) -> dict[str, Any]:
    """The bins that are read for the rows and the columns, and which of them the result covers.

    An axis has `pixels` values, spread evenly from bin `first` to bin `last`. The result's `form`
    is a matrix, its triangle from diagonal `offset` on, or a stripe for each of the rows' pixels.
    """
    (window,), bins = output.windows, output.sources[0].bins
    read = (window.height, window.width)
    if max(read) > MOST_BINS:
        raise LimitError(
            f"That is {max(read):,} bins, and the page shows up to {MOST_BINS:,}. Choose a smaller "
            + ("region or a coarser resolution." if bins.resolution else "region.")
        )
    shape = WindowShape(read, read, bool(output.windows.are_on_diagonal()[0]))
    pixels, margins = np.array(read), np.zeros(2)
    layout: dict[str, Any] = {"form": "matrix"}
    for step in output.steps:
        if isinstance(step, transforms.Flip | transforms.Band):
            raise TransformError(f"The page cannot draw the result of {step.step}. Leave it out.")
        shape = step._shape_after(shape)
        if isinstance(step, transforms.Crop | transforms.Stripes):
            margins += step.margin * (read - 2 * margins) / pixels
            pixels -= 2 * step.margin
        if isinstance(step, transforms.Stripes):
            layout = {"form": "stripes"}
        elif isinstance(step, transforms.UpperTriangle):
            layout = {"form": "triangle", "offset": step.offset}
        elif layout["form"] == "matrix":
            pixels = np.array(shape.shape)
    sides = ((window.row_chrom, window.row), (window.column_chrom, window.column))
    for axis, name in enumerate(("rows", "columns")):
        covered = {"first": margins[axis], "last": read[axis] - margins[axis]}
        layout[name] = _edges(bins, *sides[axis], read[axis]) | covered
        layout[name]["pixels"] = int(pixels[axis])
    return layout


def _edges(bins: Bins, chrom: int, first: int, count: int) -> dict[str, Any]:
    numbers = np.arange(first, first + count)
    starts, ends = bins.span(np.full(count, chrom), numbers, numbers + 1)
    name, length = bins.chromosomes.names[chrom], bins.chromosomes.lengths[chrom]
    return {"chrom": name, "length": length, "starts": starts.tolist(), "ends": ends.tolist()}
