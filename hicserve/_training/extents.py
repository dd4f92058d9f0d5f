"""The coordinates that a transform leaves of a window."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

from hicserve._genome.regions import Region, RegionPair

# A step, as it is sent to the server.
_Step: TypeAlias = dict[str, Any]

_MOVING = ("crop", "flip")
_SCALING = ("pool", "resize", "band", "stripes")


def geometry_of(steps: Iterable[_Step]) -> list[_Step]:
    """The steps that `extents` needs. There are none if it would give the regions back."""
    kept = [step for step in steps if step["step"] in _MOVING + _SCALING]
    return kept if any(step["step"] in _MOVING for step in kept) else []


def extents(
    windows: Sequence[Region | RegionPair], resolutions: Sequence[int | None], steps: list[_Step]
) -> list[Region | RegionPair] | str:
    """Each window after the steps, or why that is not known."""
    found: list[Region | RegionPair] = []
    for window, resolution in zip(windows, resolutions, strict=True):
        if resolution is None and any(step["step"] == "crop" and step["margin"] for step in steps):
            return (
                "The sample's bins vary in size, so a cropped window's coordinates are not known. "
                "Use batch.regions with the sample's bin table."
            )
        sides = window if isinstance(window, RegionPair) else (window, window)
        # The columns of a band or of stripes are distances, so its rows stand for both sides.
        banded = any(step["step"] in ("band", "stripes") for step in steps)
        rows = _side(sides[0], resolution or 1, steps, 0)
        columns = rows if banded else _side(sides[1], resolution or 1, steps, 1)
        single = isinstance(window, Region) and rows == columns
        found.append(rows if single else RegionPair(rows, columns))
    return found


def _side(region: Region, resolution: int, steps: list[_Step], axis: int) -> Region:
    # A chromosome's last bin may be short. It counts as whole until it is cropped.
    pixels = -(-(region.end - region.start) // resolution)
    length, margin, strand = pixels * resolution, 0, region.strand
    for step in steps:
        if step["step"] == "crop":
            margin += round(Fraction((length - 2 * margin) * step["margin"], pixels))
            pixels -= 2 * step["margin"]
        elif step["step"] == "pool":
            pixels = step["size"] or pixels // step["factor"]
        elif step["step"] == "resize":
            pixels = step[("height", "width")[axis]]
        elif step["step"] == "flip" and step["axis"] in ("both", ("rows", "columns")[axis]):
            strand = "-" if strand == "+" else "+"
    end = region.start + length - margin if margin else region.end
    return Region(region.chrom, region.start + margin, end, strand)
