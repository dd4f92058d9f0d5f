"""Sources that no file holds as they are: other resolutions, sums of samples, and weights."""

import asyncio
import hashlib
import logging
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from hicserve._arrays import Floats
from hicserve._genome.bins import Bins, even_bins
from hicserve._messages import quote
from hicserve._warnings import Notice
from hicserve._wire.options import Options
from hicserve.app.catalog.merging import check_chromosomes
from hicserve.app.catalog.samples import (
    Sample,
    Source,
    digest,
    load_bins,
    options_to_compute,
    origin_of,
    shared_bins,
    weight_columns,
)
from hicserve.app.dispatch.pool import WorkerPool
from hicserve.app.dispatch.preparations import Preparations, Report
from hicserve.app.sources import balancing
from hicserve.errors import (
    IncompatibleSamplesError,
    InvalidRequestError,
    LimitError,
    ResolutionError,
    WeightError,
)
from hicserve.workers.protocol.derived import Derivation, EvenBins, Part
from hicserve.workers.protocol.files import Level
from hicserve.workers.protocol.jobs import Offer
from hicserve.workers.protocol.views import View

logger = logging.getLogger("hicserve")

# In the keys of tiles and of the store. Change it with any change to the counts.
_METHOD = "sum 1"
_COMPUTED = "weight"
_COARSEST = 1 << 40


class _Counts(NamedTuple):
    """A sample's raw values at one resolution."""

    level: Level
    bins: Bins
    view: View
    derivation: Derivation
    offer: Offer | None  # if no file holds them


class Deriver:
    def __init__(self, pool: WorkerPool, preparations: Preparations, max_bins: int) -> None:
        self._max_bins = max_bins
        self._pool = pool
        self._preparations = preparations
        # Each uses all workers, and has temporary files.
        self._balancing = asyncio.Semaphore(2)

    async def source(self, sample: Sample, options: Options) -> Source:
        """What the file holds wins, if it is what was asked for."""
        counts = await self._counts(sample, options, options.field)
        level, bins, view, derivation, offer = counts
        offered, wanted = [offer] if offer else [], weight_columns(options.balance)
        if not offered and (not wanted or _has_weights(sample, level, wanted, options)):
            return await sample.source(level, sample.view_for(level, options))
        if wanted:
            _check_computable(sample, counts, wanted, options)
            check_bins(f"Balancing {sample.name!r}", level.n_bins, self._max_bins)
            raw = counts if options.field == "count" else await self._counts(sample, options)
            key = f"{balancing.METHOD}|{raw.view.lasting_key}|cis_only={options.cis_only}"
            label = f"Balancing {sample.name}"
            label += f" at {level.resolution} bp" if level.resolution else ""
            compute = partial(self._balance, raw, options.cis_only, label)
            result = await self._preparations.get("weights", key, label, compute)
            weights, converged = np.split(result, [level.n_bins])
            if not converged.any():
                raise WeightError(
                    f"No weights make the rows of {quote(sample.name)} sum equally, for too few "
                    "contacts. Choose a coarser resolution, or balance=False."
                )
            offered.append(self._pool.offer(_name(key), weights))
            view = view._replace(weight=_COMPUTED, computed_weights=_name(key))
            level = replace(
                level,
                weights={_COMPUTED: False},
                unconverged={_COMPUTED: np.flatnonzero(converged == 0).tolist()},
                cis_only=frozenset([_COMPUTED] * options.cis_only),
            )
        origin, derived = _labels(sample, view, derivation, options.cis_only)
        source = Source(sample, level, bins, view, origin, derived, offered, _remarks(sample))
        if source.unchecked:
            await source.check_weights(range(len(bins.chromsizes)))
        return source

    async def _balance(self, raw: _Counts, cis_only: bool, label: str, report: Report) -> Floats:
        logger.info("%s.", ascii(label)[1:-1])
        async with self._balancing:
            return await balancing.balance(self._pool, raw.view, raw.derivation, cis_only, report)

    async def _counts(self, sample: Sample, options: Options, field: str = "count") -> _Counts:
        members, resolution = sample.members or (sample,), options.resolution
        if resolution is None:
            resolution = sample.level(None).resolution
        try:
            levels = [_origin(member, resolution, options.derive, field) for member in members]
            views = [m.view(lv, False, field=field) for m, lv in zip(members, levels, strict=True)]
        except InvalidRequestError as error:
            raise type(error)(
                f"In {quote(sample.name)}: {error}" if sample.members else error
            ) from None
        pairs, tables = list(zip(members, levels, strict=True)), await load_bins(members, levels)
        bins = _common_bins(sample, pairs, tables, resolution)

        # Uneven bins are only ever added to their like, so their size does not matter.
        grids = {
            each: EvenBins(each.resolution or 1, np.array(each.offsets, np.int64), each.limits[2])
            for each in {bins, *tables}
        }
        parts = [
            Part(view, grids[table], member.pixels_behind(level))
            for view, table, (member, level) in zip(views, tables, pairs, strict=True)
        ]
        parts.sort(key=lambda part: part.view.lasting_key)
        derivation = Derivation(parts, grids[bins])
        if not sample.members and levels[0].resolution == resolution:
            return _Counts(levels[0], bins, views[0], derivation, None)
        identity = _name([_METHOD, resolution, [part.view.lasting_key for part in parts]])
        offer = self._pool.offer(_name([identity, [part.view for part in parts]]), derivation)
        group, n_bins = f"derived/{resolution}", bins.offsets[-1]
        level = Level(group, resolution, n_bins, levels[0].symmetric, {}, [field], b"")
        view = parts[0].view._replace(
            sample=sample.name, group=group, n_bins=n_bins, derivation=identity, parts=offer.key
        )
        return _Counts(level, bins, view, derivation, offer)


def check_bins(work: str, bins: int, most: int) -> None:
    if bins > most:
        raise LimitError(
            f"{work} takes {bins:,} bins; the limit is {most:,} (--max-bins). Choose a coarser "
            "resolution, with derive=True."
        )


def _has_weights(sample: Sample, level: Level, wanted: list[str], options: Options) -> bool:
    """Whether the first of the wanted columns that a level has will do."""
    name = next((name for name in wanted if name in level.weights), None)
    if name is None:
        return False
    if name in level.cis_only or not options.cis_only:
        return True
    if _COMPUTED not in wanted:
        advice = ", or use balance=True to compute such weights" * (not options.needs_count_scale)
        raise WeightError(
            f"The column {name!r} of {quote(sample.name)} does not say that it is cis-only. Leave "
            f"cis_only out{advice}."
        )
    return False


def whole_counts_needed(sample: str, by: str) -> str:
    return (
        f"This resolution of {quote(sample)} is approximate, so its counts are not whole numbers, "
        f"which {by} needs. Choose a multiple of a stored resolution."
    )


def _origin(sample: Sample, resolution: int | None, derive: bool | str, field: str) -> Level:
    """The stored level from which a resolution is made."""
    stored, description = sample.resolutions, sample.description
    absent = resolution not in description.levels and str(resolution) not in description.broken
    absent &= not sample.any_resolution
    if derive and absent and resolution is not None and stored and stored[0] < resolution:
        if resolution > _COARSEST:
            raise ResolutionError(f"Resolution {resolution:,} is longer than any genome.")
        # Coarser levels often lack the pixel columns other than the counts.
        stored = [size for size in stored if field in description.levels[size].fields] or stored
        dividing = [size for size in stored if resolution % size == 0]
        if dividing or (derive == "approximate" and stored[0] < resolution):
            return description.levels[dividing[-1] if dividing else stored[0]]
    return sample.level(resolution)


def _common_bins(
    sample: Sample, pairs: list[tuple[Sample, Level]], tables: list[Bins], resolution: int | None
) -> Bins:
    """The bins to which all the levels can be moved."""
    (first, first_level), ours = pairs[0], tables[0]
    for member, level in pairs:
        if level.symmetric != first_level.symmetric:
            raise IncompatibleSamplesError(
                f"Of the members of {quote(sample.name)}, {first.name!r} and {member.name!r} "
                "differ: one stores the upper triangle, and one the whole square. Leave one out."
            )
    for theirs, (member, level) in dict(zip(tables, pairs, strict=True)).items():
        check_chromosomes(sample.name, first, ours, member, theirs)
        if level.resolution != resolution and theirs.edges is not None:
            raise ResolutionError(
                f"Resolution {resolution} cannot be derived from sample {member.name!r}, whose "
                "bins do not cover each chromosome evenly from its start. Use its own resolution. "
                "A recipe needs bins of one size, and so another map."
            )
        if (ours.edges is not None or theirs.edges is not None) and not (
            ours.offsets == theirs.offsets and np.array_equal(ours.edges or (), theirs.edges or ())
        ):
            raise IncompatibleSamplesError(
                f"Of the members of {quote(sample.name)}, {first.name!r} and {member.name!r} have "
                "different bins. Leave one out."
            )
    if first_level.resolution == resolution or resolution is None:
        return ours
    return shared_bins(even_bins(ours.chromsizes, resolution))


def _check_computable(sample: Sample, counts: _Counts, wanted: list[str], options: Options) -> None:
    if _COMPUTED in wanted and options.derive:
        return
    if counts.offer is None:
        sample.view_for(counts.level, options)
    what = "Merged sample" if sample.members else f"Resolution {counts.level.resolution} of sample"
    changes = options_to_compute(wanted, options.derive)
    advice = f"To compute them as cooler balance does, use {changes}. "
    raise WeightError(
        f"{what} {quote(sample.name)} has no stored weights. "
        f"{advice * (not options.needs_count_scale)}For raw counts, use balance=False."
    )


def _labels(
    sample: Sample, view: View, derivation: Derivation, cis_only: bool
) -> tuple[tuple[str, ...], dict[str, Any]]:
    """A source's origin, and what its manifests say of how it was made."""
    parts, facts = derivation.parts, dict[str, Any]()
    if sizes := {part.grid.size for part in parts} - {derivation.grid.size}:
        inexact = {size for size in sizes if derivation.grid.size % size}
        facts["derived_from"] = max(inexact or sizes)
    if derivation.approximate:
        facts["approximate"] = True
        _log_approximate(sample.name, derivation.grid.size, facts["derived_from"])
    if view.computed_weights:
        facts["computed_weight"] = "cis_only" if cis_only else "genome"
    origins = [origin_of(sample.name, part.view.file, part.view.group) for part in parts]
    if not sample.members:
        return origins[0], facts
    groups, machine, stamps = (sorted(origin[k] for origin in origins) for k in (1, 2, 3))
    facts["version"] = digest(repr(sorted(member.content for member in sample.members)))
    facts["members"] = len(parts)
    return (sample.name, digest(repr(groups)), machine[0], digest(repr(stamps))), facts


@lru_cache(4096)
def _log_approximate(sample: str, resolution: int, stored: int) -> None:
    """Once, since it may be a recipe that asked for it, and not the user."""
    text = "Sample %r at %d bp is approximate: its %d bp pixels are shared out by area."
    logger.warning(text, sample, resolution, stored)


def _remarks(sample: Sample) -> list[str]:
    labelled = (member for member in sample.members if member.description.assembly)
    named = {str(member.description.assembly).casefold(): member.name for member in labelled}
    listed = ", ".join(f"{name!r} is {label!r}" for label, name in list(named.items())[:4])
    return [Notice.MEMBERS_ASSEMBLIES(listed=listed)] * (len(named) > 1)


def _name(facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]
