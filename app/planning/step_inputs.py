"""What steps need to know of the genome, worked out before their windows are sent off."""

import functools
from collections.abc import Awaitable, Callable

import numpy as np

from hicserve import transforms
from hicserve._arrays import Floats, Ints
from hicserve._genome.bins import Bins
from hicserve._genome.chromosomes import Chromosomes
from hicserve._genome.regions import Locus, split_region
from hicserve.app.planning.sources import Source
from hicserve.app.service import Service
from hicserve.errors import RegionError, TransformError
from hicserve.workers.protocol.jobs import Patch, Prior, Recipe
from hicserve.workers.protocol.windows import Window, clip

Pair = tuple[int, int]


async def write_recipe(
    service: Service, source: Source, steps: list[transforms.Step], windows: list[Window]
) -> Recipe:
    priors = [await _prior(step, service, source, windows) for step in steps]
    return Recipe(source.view, tuple(zip(map(_slim, steps), priors, strict=True)))


def _slim(step: transforms.Step) -> transforms.Step:
    """The step without its tables, which its prior replaces."""
    tables = {"regions", "expected", "blocks"} & type(step).model_fields.keys()
    return step.model_copy(update=dict.fromkeys(tables)) if tables else step


@functools.singledispatch
async def _prior(
    step: transforms.Step, service: Service, source: Source, windows: list[Window]
) -> Prior:
    return None


@_prior.register
async def _masked_runs(
    step: transforms.Mask, service: Service, source: Source, windows: list[Window]
) -> Prior:
    return await service.compute(len(step.regions), lambda: _merge(source, step.regions))


def _merge(source: Source, regions: list[Locus]) -> Ints:
    known = [locus for locus in regions if _is_known(source.bins.chromosomes, locus)]
    if regions and not known:
        raise TransformError(
            f"No region to mask lies on a chromosome of {source.sample.name!r}. Check the assembly."
        )
    runs: list[list[int]] = []
    for lo, hi in sorted(_extent(source.bins, locus)[1:] for locus in known):
        if runs and lo <= runs[-1][1]:
            runs[-1][1] = max(runs[-1][1], hi)
        else:
            runs.append([lo, hi])
    return np.array(runs, np.int64)


def _is_known(chromosomes: Chromosomes, locus: Locus) -> bool:
    if not isinstance(locus, str):
        return chromosomes.find(locus.chrom) is not None
    if chromosomes.find(locus) is not None:
        return True
    return ":" in locus and chromosomes.find(split_region(locus)[0]) is not None


def _extent(bins: Bins, locus: Locus) -> tuple[int, int, int]:
    chrom, region = bins.chromosomes.locate(locus)
    return chrom, *clip(
        *bins.cover(chrom, region.start, region.end), *bins.offsets[chrom : chrom + 2]
    )


@_prior.register
async def _expected(
    step: transforms.ObservedOverExpected, service: Service, source: Source, windows: list[Window]
) -> Prior:
    if step.resolution not in (None, source.level.resolution):
        raise TransformError(
            f"The expected table is for resolution {step.resolution}, not "
            f"{source.level.resolution}. Compute it at the resolution you fetch."
        )
    lengths = await service.compute(len(windows), lambda: _distances(windows))
    if step.blocks is not None:
        return _supplied(step, source, lengths)
    values = _given(step) if step.expected is not None else _computed(step, service, source)
    offsets = source.bins.offsets
    return {
        (a, b): [
            Patch((offsets[a], offsets[a + 1], offsets[b], offsets[b + 1]), await values((a, b), n))
        ]
        for (a, b), n in lengths.items()
    }


def _distances(windows: list[Window]) -> dict[Pair, int]:
    """For each pair of chromosomes, how many distances its windows reach."""
    lengths: dict[Pair, int] = {}
    for window in windows:
        r0, r1, c0, c1 = window.inside
        lengths[window.chroms] = max(lengths.get(window.chroms, 1), c1 - r0, r1 - c0)
    return lengths


def _given(step: transforms.ObservedOverExpected) -> Callable[[Pair, int], Awaitable[Floats]]:
    async def values(chroms: Pair, length: int) -> Floats:
        if chroms[0] != chroms[1]:
            raise TransformError("An expected vector has no value for trans windows. Use a table.")
        return np.array((step.expected or [])[:length], np.float64)

    return values


def _computed(
    step: transforms.ObservedOverExpected, service: Service, source: Source
) -> Callable[[Pair, int], Awaitable[Floats]]:
    store, view, bins = service.expected, source.view, source.bins

    async def values(chroms: Pair, length: int) -> Floats:
        cis = chroms[0] == chroms[1]
        if step.scope == "genome":
            totals, mean = await store.genome(view, bins)
        elif cis:
            totals = await store.chromosome(view, bins, chroms[0])
        else:
            mean = await store.between(view, bins, chroms)
        if not cis:
            return np.array([mean])
        curve = totals.curve(length)
        curve[: step.ignore_diagonals] = np.nan
        return curve

    return values


def _supplied(
    step: transforms.ObservedOverExpected, source: Source, lengths: dict[Pair, int]
) -> dict[Pair, list[Patch]]:
    patches: dict[Pair, list[Patch]] = {pair: [] for pair in lengths}
    for block in step.blocks or []:
        try:
            rows, columns = (_extent(source.bins, r) for r in (block.region1, block.region2))
        except RegionError as error:
            raise TransformError(
                f"In the expected table: {error} If it was made with a view, pass view=."
            ) from None
        for (a, r0, r1), (b, c0, c1) in {(rows, columns), (columns, rows)}:
            if (a, b) in patches:
                values = np.array(block.values[: lengths[a, b]], np.float64)
                patches[a, b].append(Patch((r0, r1, c0, c1), values))
    for pair, found in patches.items():
        if not found:
            names = " and ".join(source.bins.chromosomes.names[chrom] for chrom in set(pair))
            raise TransformError(f"The expected table has no rows for {names}. Add them.")
    return patches
