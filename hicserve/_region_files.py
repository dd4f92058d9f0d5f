"""Regions from BED, BEDPE and CSV files, and from DataFrames."""

import os
from collections.abc import Iterable
from typing import Any

from hicserve._genome.regions import Region, RegionPair
from hicserve._messages import choices, quote
from hicserve._region_tables import Layout, Row, Table, frame_table, position, text_table
from hicserve.errors import InvalidRequestError, TableError

_STRANDS = {"+": "+", "-": "-", "\N{MINUS SIGN}": "-", ".": "+", "*": "+", "": "+"}


def read_regions(
    source: str | os.PathLike[str] | Any, split: str | Iterable[str] | None = None
) -> list[Any]:
    """Read regions, 0-based and half-open, in the order given.

    Parameters
    ----------
    source
        A BED, BEDPE or CSV file, gzipped or not, or a DataFrame with the columns ``chrom``,
        ``start`` and ``end`` (or ``chrom1`` to ``end2``). The kind is told from the content.
    split
        Keep only the rows with this label, or these labels, in the column ``split``, ``fold`` or
        ``name``, or else in the column after the coordinates.

    Returns
    -------
    list of Region, or of RegionPair for BEDPE
        Strands come from the strand columns, if any.

    Examples
    --------
    >>> import pandas as pd
    >>> hicserve.read_regions(pd.DataFrame({"chrom": ["chr1"], "start": [0], "end": [500]}))
    [Region(chrom='chr1', start=0, end=500, strand='+')]
    """
    table = frame_table(source) if hasattr(source, "itertuples") else text_table(source)
    regions = [_parse(table, row) for row in table.rows]
    if split is None:
        return regions
    wanted = {split} if isinstance(split, str) else set(map(str, split))
    labels = [row.cell(table.layout.split) for row in table.rows]
    present = sorted(set(labels) - {""})
    for missing in sorted(wanted - set(present)):
        raise TableError(f"{table.name} has no split {quote(missing)}. {choices(present, missing)}")
    return [region for region, label in zip(regions, labels, strict=True) if label in wanted]


def _parse(table: Table, row: Row) -> Region | RegionPair:
    try:
        sides = [_side(row, table.layout, k) for k in range(len(table.layout.sides))]
    except InvalidRequestError as error:
        raise TableError(f"{table.place(row)}: {error}") from None
    return sides[0] if len(sides) == 1 else RegionPair(*sides)


def _side(row: Row, layout: Layout, k: int) -> Region:
    chrom, start, end = map(row.cell, layout.sides[k])
    strand: Any = row.cell(layout.strands[k])
    if chrom.lower() in ("", "total", "sum"):
        raise InvalidRequestError(f"{quote(chrom)} is no chromosome. Complete or remove the row.")
    return Region(chrom, position(start), position(end), _STRANDS.get(strand, strand))  # type: ignore[arg-type]
