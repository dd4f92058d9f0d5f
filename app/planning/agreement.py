"""Whether the samples of one batch share their coordinates."""

import functools

import numpy as np

from hicserve._genome.chromosomes import alias
from hicserve.app.catalog.samples import Source
from hicserve.errors import IncompatibleSamplesError
from hicserve.workers.protocol.windows import Windows


def check_aligned(first: Source, windows: Windows, other: Source, theirs: Windows) -> None:
    """Refuse to stack the same regions of two samples unless their bins are the same in both."""
    names = f"Samples {first.sample.name!r} and {other.sample.name!r}"
    ours, others = first.bins, other.bins
    columns = [c for w in (windows, theirs) for c in (w.chroms, w.inside_first, w.inside_end)]
    regular = ours.edges is None and others.edges is None
    axes = np.stack(columns, axis=-1).reshape(-1, 6) * ([1, 0, 0] * 2 if regular else 1)
    for axis in dict.fromkeys(map(tuple, axes.tolist())):
        mine, yours = axis[:3], axis[3:]
        chrom = ours.chromosomes.names[mine[0]]
        lengths = ours.chromosomes.lengths[mine[0]], others.chromosomes.lengths[yours[0]]
        if lengths[0] != lengths[1]:
            raise IncompatibleSamplesError(
                f"{names} are on different assemblies: {chrom} is {lengths[0]:,} bp in one and "
                f"{lengths[1]:,} bp in the other. Fetch them separately, or as items."
            )
        same = ours.resolution == others.resolution
        if not regular:
            same = ours.span(*mine) == others.span(*yours) and np.array_equal(
                ours.starts(*mine), others.starts(*yours)
            )
        if not same:
            raise IncompatibleSamplesError(
                f"{names} have different bins on {chrom} (resolutions {ours.resolution} and "
                f"{others.resolution}). Set a resolution that both have, or fetch them separately."
            )


@functools.lru_cache(8)
def disagreements(sources: tuple[Source, ...]) -> list[str]:
    """Warnings for samples of one batch that differ in assembly, lengths or resolution."""
    found = []
    assemblies = {source.sample.description.assembly: source.sample.name for source in sources}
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
