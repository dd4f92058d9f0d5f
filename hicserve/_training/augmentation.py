"""Moving and flipping windows."""

from dataclasses import replace
from typing import Any, Literal, TypeAlias

from hicserve._genome.chromosomes import Chromosomes, alias
from hicserve._genome.regions import Region

Flip: TypeAlias = bool | Literal["keep_diagonal"]


def allowed_shifts(
    sides: list[Region], reach: int, step: int, chromosomes: Chromosomes, options: dict[str, Any]
) -> range:
    """The moves of up to `reach` bins that keep a window on its chromosomes."""
    least, most = -reach, reach
    for side in sides if options.get("edge") != "pad" else ():
        length = chromosomes.lengths[chromosomes.index(side.chrom)]
        spare_bins = -(-length // step) - side.start // step - options.get("bins", 0)
        least = max(least, -(side.start // step))
        most = min(most, (length - side.end) // step, spare_bins)
    # One that is out of range already stays, and the server will say so.
    return range(least, most + 1) if least <= 0 <= most else range(1)


def flipped(sides: list[Region], flip: Flip) -> list[Region]:
    """On the other strand. There, a tile above the diagonal is below it, unless its sides swap."""
    turned = [replace(side, strand="-" if side.strand == "+" else "+") for side in sides]
    cis = alias(sides[0].chrom) == alias(sides[-1].chrom)
    return turned[::-1] if flip == "keep_diagonal" and cis else turned
