"""Expected contact frequencies that the user supplies, in their wire form."""

import math
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from hicserve._genome.region_fields import RegionField
from hicserve._genome.regions import Region, RegionQuery
from hicserve._messages import choices, quote
from hicserve.errors import TransformError


class ExpectedBlock(BaseModel):
    """The expected between two regions: by distance in cis, a single value in trans."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    region1: RegionField
    region2: RegionField
    values: Annotated[list[float | None], Field(fail_fast=True)]


def curve(values: Any) -> list[float | None] | None:
    """A vector of numbers, with None for those that JSON cannot hold."""
    if values is None:
        return None
    try:
        return [None if x is None or not math.isfinite(x) else float(x) for x in values]
    except (TypeError, OverflowError):
        raise TransformError(
            "expected is a vector of numbers. For a table, use ObservedOverExpected.from_table."
        ) from None


def blocks_from_table(
    table: Any, column: str, view: Any, max_bins: int | None
) -> tuple[list[ExpectedBlock], int | None]:
    """The blocks of a cooltools table, and its resolution if it shows one."""
    for needed in ("region1", "region2", column):
        if needed not in table.columns:
            raise TransformError(
                f"The table has no column {quote(needed)}. {choices(list(table.columns), needed)}"
            )
    named: dict[str, RegionQuery] = {}
    if view is not None:
        rows = zip(view["name"], view["chrom"], view["start"], view["end"], strict=True)
        named = {str(name): Region(str(chrom), start, end) for name, chrom, start, end in rows}

    blocks = []
    for (first, second), group in table.groupby(["region1", "region2"], sort=False, observed=True):
        if "dist" in group.columns and group["dist"].notna().all():
            by_distance = group.set_index(group["dist"].astype(int))[column]
            length = min(int(by_distance.index.max()) + 1, max_bins or 2**62)
            values = by_distance.reindex(range(length))
        else:
            values = group[column].iloc[:1]
        region1, region2 = (named.get(str(name), str(name)) for name in (first, second))
        blocks.append(ExpectedBlock(region1=region1, region2=region2, values=curve(values) or []))

    resolution = None
    if {"dist", "dist_bp"} <= set(table.columns) and (table["dist"] == 1).any():
        resolution = int(table.loc[table["dist"] == 1, "dist_bp"].iloc[0])
    return blocks, resolution
