"""A sample as one request reads it, and the windows of its regions."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hicserve._genome.bins import Bins
from hicserve._genome.chromosomes import alias
from hicserve._genome.regions import Locus, Target
from hicserve._wire.options import Options
from hicserve.app.catalog.catalog import Catalog
from hicserve.app.catalog.samples import Sample
from hicserve.app.dispatch.tasks import gather
from hicserve.errors import IncompatibleSamplesError
from hicserve.workers.protocol.files import Level
from hicserve.workers.protocol.windows import View, Window, clip

Coordinates = tuple[str, int, int, str, str, int, int, str]


@dataclass(frozen=True, eq=False)
class Source:
    sample: Sample
    level: Level
    bins: Bins
    view: View


async def open_sources(
    catalog: Catalog, names: Iterable[str], options: Options
) -> dict[str, Source]:
    """Each named sample at the options' resolution, weight and field."""
    samples = await catalog.samples(names)
    chosen = {}
    for name, sample in samples.items():
        level = sample.level(options.resolution)
        view = sample.view(level, options.balance, options.divisive_weights, options.field)
        chosen[name] = (sample, level, view)
    missing = {
        (sample.file, level.bins_key): (sample, level)
        for sample, level, _ in chosen.values()
        if level.bins_key not in sample.file.tables
    }
    if missing:
        await gather(sample.bins(level) for sample, level in missing.values())
    return {
        name: Source(sample, level, sample.file.tables[level.bins_key], view)
        for name, (sample, level, view) in chosen.items()
    }


Axis = tuple[int, int, int, bool]  # chromosome, first bin, end bin, reversed


def locate(bins: Bins, target: Target, count: int | None, pad: bool) -> Window:
    def axis(locus: Locus) -> Axis:
        chrom, region = bins.chromosomes.locate(locus)
        return chrom, *bins.extent(chrom, region, count, pad), region.strand == "-"

    rows = axis(target[0])
    return window_between(bins, rows, rows if target[1] is None else axis(target[1]))


def window_between(bins: Bins, rows: Axis, columns: Axis) -> Window:
    (a, r0, r1, flip_rows), (b, c0, c1, flip_columns) = rows, columns
    offsets = bins.offsets
    inside = clip(r0, r1, offsets[a], offsets[a + 1]) + clip(c0, c1, offsets[b], offsets[b + 1])
    return Window(r0, c0, r1 - r0, c1 - c0, inside, (a, b), flip_rows, flip_columns)


def coordinates(bins: Bins, window: Window) -> Coordinates:
    """The chromosome, start, end and strand of a window's rows, then of its columns."""
    (a, b), names = window.chroms, bins.chromosomes.names
    return (
        names[a],
        *bins.span(a, window.row, window.row + window.height),
        "-" if window.flip_rows else "+",
        names[b],
        *bins.span(b, window.column, window.column + window.width),
        "-" if window.flip_columns else "+",
    )


def check_aligned(first: Source, window: Window, other: Source, theirs: Window) -> None:
    """Refuse to stack one region of two samples unless its bins are the same in both."""
    names = f"Samples {first.sample.name!r} and {other.sample.name!r}"
    ours, others = first.bins, other.bins
    for axis in (0, 1):
        a, b = window.chroms[axis], theirs.chroms[axis]
        chrom = ours.chromosomes.names[a]
        lengths = ours.chromosomes.lengths[a], others.chromosomes.lengths[b]
        if lengths[0] != lengths[1]:
            raise IncompatibleSamplesError(
                f"{names} are on different assemblies: {chrom} is {lengths[0]:,} bp in one and "
                f"{lengths[1]:,} bp in the other. Fetch them separately, or as items."
            )
        same = ours.resolution == others.resolution
        if ours.edges is not None or others.edges is not None:
            mine, yours = (w.inside[2 * axis : 2 * axis + 2] for w in (window, theirs))
            same = ours.span(a, *mine) == others.span(b, *yours) and np.array_equal(
                ours.starts(a, *mine), others.starts(b, *yours)
            )
        if not same:
            raise IncompatibleSamplesError(
                f"{names} have different bins on {chrom} (resolutions {ours.resolution} and "
                f"{others.resolution}). Set a resolution that both have, or fetch them separately."
            )


def disagreements(sources: list[Source]) -> list[str]:
    """Warnings for samples of one batch that differ in assembly, lengths or resolution."""
    found = []
    assemblies = {source.sample.overview.assembly: source.sample.name for source in sources}
    assemblies.pop(None, None)
    if len({str(label).casefold() for label in assemblies}) > 1:
        listed = ", ".join(f"{name!r} is {label!r}" for label, name in list(assemblies.items())[:4])
        found.append(f"The samples name different assemblies: {listed}.")
    (ours, first), *rest = {source.bins: source.sample.name for source in sources}.items()
    lengths = {alias(name): length for name, length in ours.chromsizes.items()} if rest else {}
    for bins, name in rest:
        differing = (
            c for c, length in bins.chromsizes.items() if lengths.get(alias(c), length) != length
        )
        if (chrom := next(differing, None)) is not None:
            return [*found, f"Samples {first!r} and {name!r} disagree on the length of {chrom}."]
        if bins.resolution != ours.resolution:
            return [*found, f"Samples {first!r} and {name!r} have different resolutions."]
    return found
