"""Warnings for windows that touch a flaw of their map, or whose steps would mislead."""

from collections.abc import Iterable, Iterator

import numpy as np

from hicserve import transforms
from hicserve._arrays import Ints
from hicserve.app.catalog.samples import Source
from hicserve.workers.protocol.windows import Windows

_BY_DISTANCE = (
    transforms.Band,
    transforms.ClipToDiagonal,
    transforms.FillDiagonals,
    transforms.LocalObservedOverExpected,
    transforms.ObservedOverExpected,
    transforms.Stripes,
)
_FILLING = (transforms.Interpolate, transforms.Smooth)
_MOST_NAMED = 5


def flaws_in(source: Source, windows: Windows, steps: list[transforms.Step]) -> Iterator[str]:
    """Clauses that follow the sample's name."""
    yield from source.remarks
    yield from _of_weights(source, windows)
    if source.bins.resolution is not None and not source.bins.uniform:
        yield f"its bin-size is {source.bins.resolution:,}, but its bins vary in size"
    if source.bins.holes:
        yield from _of_holes(source, windows, steps)


def flaws_of_steps(windows: Windows, steps: list[transforms.Step]) -> Iterator[str]:
    """Whole sentences."""
    logged = False
    for step in steps:
        logged |= isinstance(step, transforms.Log)
        if logged and isinstance(step, transforms.ObservedOverExpected) and step._is_computed():
            yield (
                "ObservedOverExpected follows Log, so logs are divided by the expected of the "
                "contacts themselves. Put Log after it."
            )
    filling = next((s for s in steps if isinstance(s, _FILLING)), None)
    if filling is not None:
        before = windows.inside_first - windows.first
        after = windows.first + windows.size - windows.inside_end
        cropped = sum(step.margin for step in steps if isinstance(step, transforms.Crop))
        measured = (windows.inside_first < windows.inside_end).all(axis=1)  # others stay NaN
        if (np.maximum(before, after)[measured] > cropped).any():
            yield (
                f"A window passes an end of its chromosome, and {type(filling).__name__} fills "
                "that padding with values that were never measured. Keep windows within the "
                "chromosome, or leave those pixels out of losses and scores."
            )


def _of_weights(source: Source, windows: Windows) -> Iterator[str]:
    flaws, column = source.weight_flaws, f"column {source.view.weight!r}"
    column = "the computed weights" if source.view.computed_weights else column
    chroms = set(windows.chroms.ravel().tolist())
    if empty := chroms & flaws.empty:
        if source.view.computed_weights:
            yield (
                f"balancing masks every bin of {_names(source, empty)} for too few contacts, so "
                "the values there are NaN. Choose a coarser resolution, or balance=False"
            )
        elif source.view.weight in source.level.empty_weights:
            yield f"{column} is all NaN, and so is the result"
        else:
            yield (
                f"{column} has no weights on {_names(source, empty)}, so the values there are "
                "NaN. Choose another column, or balance=False"
            )
    if unconverged := chroms & source.unconverged - flaws.empty:
        everywhere = len(source.unconverged) == len(source.bins.chromsizes)
        where = "" if everywhere else f" on {_names(source, unconverged)}"
        advice = "Balance it again with more iterations or stricter filters"
        if source.view.computed_weights:
            advice = "Try cis_only=True if the map has few trans contacts, or a coarser resolution"
        yield (
            f"the balancing of {column} did not converge{where}, so rows may not sum equally. "
            + advice
        )
    if _any_within(flaws.zeros, windows.inside_first, windows.inside_end):
        yield (
            f"{column} masks bins with 0 instead of NaN, so their rows are 0 and count as "
            "measured. Store NaN for them"
        )


def _of_holes(source: Source, windows: Windows, steps: list[transforms.Step]) -> Iterator[str]:
    bins, holes = source.bins, source.bins.holes
    assert holes is not None
    first, last = bins.limits[:2, windows.chroms]
    whole = (windows.first == first) & (windows.size == last - first)
    for hole in np.flatnonzero(np.isin(holes.chroms, windows.chroms[whole]))[:1]:
        yield f"it has {bins.describe_hole(hole)}, so that chromosome is its stored bins alone"

    cis = windows[windows.chroms[:, 0] == windows.chroms[:, 1]]
    lo, hi = cis.inside_first.min(axis=1), cis.inside_end.max(axis=1)
    for step in steps:
        if isinstance(step, transforms.ObservedOverExpected) and step.expected is None:
            # An expected is a mean along the whole chromosome.
            lo, hi = bins.limits[:2, cis.chroms[:, 0]]
    by_distance = any(isinstance(step, _BY_DISTANCE) for step in steps)
    if by_distance and _any_within(holes.next_bins[holes.inner], lo + 1, hi):
        yield (
            "bins are missing within a chromosome, and steps count distance in stored bins, so "
            "distances across them are too short. Write the map with all its bins"
        )


def _any_within(ascending: Ints, lo: Ints, hi: Ints) -> bool:
    return bool(len(ascending) and np.any(ascending.searchsorted(lo) < ascending.searchsorted(hi)))


def _names(source: Source, chroms: Iterable[int]) -> str:
    names = [source.bins.chromosomes.names[chrom] for chrom in sorted(chroms)]
    more = f" and {len(names) - _MOST_NAMED:,} more" if names[_MOST_NAMED:] else ""
    return ", ".join(names[:_MOST_NAMED]) + more
