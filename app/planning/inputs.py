"""Planning a batch's inputs, on the very windows and strands of its maps."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from hicserve._genome.bins import Bins
from hicserve._genome.chromosomes import alias
from hicserve._genome.regions import Region
from hicserve._messages import choices
from hicserve._wire.inputs import DNA, Contacts, Tracks
from hicserve._wire.requests import BatchRequest, Item
from hicserve.app.catalog.catalog import Catalog
from hicserve.app.catalog.inputs import InputFile, find_inputs
from hicserve.app.catalog.samples import Source
from hicserve.app.planning.limits import Limits, check_counts, check_size
from hicserve.app.planning.matrices import plan_batch
from hicserve.app.planning.plan import Coordinates, Output, Plan
from hicserve.app.planning.stretches import DNAOutput, TracksOutput
from hicserve.errors import (
    IncompatibleSamplesError,
    InvalidRequestError,
    ShapeError,
    UnknownChromosomeError,
)
from hicserve.workers.protocol.inputs import Stretch
from hicserve.workers.protocol.windows import Windows

# For each input, its files or its sources, by name.
Found: TypeAlias = dict[str, dict[str, InputFile] | dict[str, Source]]

# Patch releases of one assembly differ by less; hg19 and hg38, by thousands at the least.
_SAME_ASSEMBLY = 100


class _Side(NamedTuple):
    """The base pairs of a window's rows, or of its columns."""

    sample: str
    bins: Bins
    chrom: int
    start: int
    length: int
    reverse: bool
    key: int


async def look_up_inputs(catalog: Catalog, request: BatchRequest, samples: list[str]) -> Found:
    found: Found = {}
    samples = list(dict.fromkeys(samples))
    for name, wanted in (request.inputs or {}).items():
        if isinstance(wanted, Contacts):
            found[name] = await catalog.sources(samples, wanted._within(request))
            continue
        named = [wanted._for(sample) for sample in samples]
        if not request.items and any(each != named[0] for each in named):
            raise InvalidRequestError(
                f"Input {name!r} differs between samples that share a window. Use mix=True, or "
                "items, so that each example has one sample."
            )
        if isinstance(wanted, DNA):
            found[name] = await find_inputs(catalog, "genome", dict.fromkeys(named))
        else:
            tracks = dict.fromkeys(track for each in named for track in each)
            found[name] = await find_inputs(catalog, "track", tracks)
    return found


def add_inputs(
    plan: Plan, request: BatchRequest, named: dict[str, Source], found: Found, limits: Limits
) -> Plan:
    outputs: list[Output] = []
    warnings, origins = list(plan.warnings), []
    for name, wanted in (request.inputs or {}).items():
        parts: dict = found[name]  # type: ignore[type-arg]
        try:
            if isinstance(wanted, Contacts):
                other = _plan_contacts(wanted, request, plan, named, parts, limits)
                # Two views that are thinned afresh must not get the same noise.
                other.matrices.windows.keys[:] ^= zlib.crc32(name.encode(errors="replace")) + 1
                outputs.append(replace(other.matrices, name=name))
                warnings += other.warnings
                continue
            leading, sides = _sides(request, plan, named)
            if isinstance(wanted, DNA):
                outputs.append(_plan_dna(name, wanted, leading, sides, parts, request))
            else:
                check_counts(limits, len(sides) * len(wanted._for(sides[0].sample)), 0)
                check_counts(limits, 1, len(wanted.transform or []))
                outputs.append(_plan_tracks(name, wanted, leading, sides, parts))
        except InvalidRequestError as error:
            raise type(error)(f"Input {name!r}: {error}") from None
        for side in {side.sample: side for side in sides}.values():
            own = wanted._for(side.sample)
            files = [parts[own]] if isinstance(own, str) else [parts[track] for track in own]
            warnings += filter(None, (_mismatch(side.bins, file) for file in files))
        origins += [file.origin for file in parts.values()]
    check_size(limits, [plan.matrices, *outputs])
    return replace(plan, further=tuple(outputs), warnings=warnings, origins=tuple(origins))


def _extents(coordinates: Coordinates, sizes: Sequence[int], bins: Bins) -> list[Region]:
    """A window's rows and columns. A chromosome's last, short bin counts as a whole one."""
    sides = []
    for (chrom, start, end, strand), size in zip(
        (coordinates[:4], coordinates[4:]), sizes, strict=True
    ):
        if bins.resolution and (bins.edges is None or end == bins.chromsizes[chrom]):
            end = max(end, start + size * bins.resolution)
        sides.append(Region(chrom, start, end, "-" if strand == "-" else "+"))
    return sides


def _examples(
    request: BatchRequest, plan: Plan, named: dict[str, Source]
) -> list[tuple[str, list[Region]]]:
    """For each region or item: its sample (of a grid, the first), and its rows and columns."""
    windows: Windows = plan.matrices.windows
    if request.items:
        samples = [item.sample for item in request.items]
    else:
        grid = request.samples or []
        samples = grid[:1] * len(plan.coordinates)
        windows = windows[:: len(grid)] if request.order == "regions" else windows[: len(samples)]
    return [
        (sample, _extents(coordinates, sizes, named[sample].bins))
        for sample, coordinates, sizes in zip(
            samples, plan.coordinates, windows.size.tolist(), strict=True
        )
    ]


def _sides(
    request: BatchRequest, plan: Plan, named: dict[str, Source]
) -> tuple[tuple[int, ...], list[_Side]]:
    """An input's leading axes, and its items: one for each region, or two for each pair."""
    seconds = [item.region2 for item in request.items or ()] or [
        b for _, b in request.regions or ()
    ]
    paired = {second is not None for second in seconds}
    if len(paired) > 1:
        raise ShapeError("it has two sides for a pair, so give only regions, or only pairs.")
    count = 2 if True in paired else 1
    sides = []
    for number, (sample, regions) in enumerate(_examples(request, plan, named)):
        bins, key = named[sample].bins, request.keys[number] if request.keys else 0
        for region in regions[:count]:
            chrom, length = bins.chromosomes.index(region.chrom), region.end - region.start
            sides.append(
                _Side(sample, bins, chrom, region.start, length, region.strand == "-", key)
            )
    other = next((side for side in sides if side.length != sides[0].length), None)
    if other is not None:
        same_bins = other.bins.resolution and other.bins.resolution == sides[0].bins.resolution
        fix = "Set bins=" if same_bins and not request.bins else "Use bins of one fixed size"
        raise ShapeError(
            f"it needs windows of one length, but they have {sides[0].length:,} and "
            f"{other.length:,} bp. {fix}."
        )
    return (len(seconds), 2)[:count], sides


def _plan_dna(
    name: str,
    dna: DNA,
    leading: tuple[int, ...],
    sides: list[_Side],
    genomes: dict[str, InputFile],
    request: BatchRequest,
) -> Output:
    if dna.shift and request.keys is None:
        raise InvalidRequestError("shift is drawn for each example. Use a Loader, or send 'keys'.")
    stretches = []
    for side in sides:
        shift = (side.key * (2 * dna.shift + 1) >> 63) - dna.shift
        stretches.append([_stretch(genomes[dna._for(side.sample)], side, shift - dna.flank)])
    length = sides[0].length + 2 * dna.flank
    shape = (len(dna.channels), length)[:: -1 if dna.channels_last else 1]
    form = (shape, dna.dtype) if dna.one_hot else ((length,), "uint8")
    indexes = {file.version.identity: file.index for file in genomes.values()}
    return DNAOutput(name, leading, *form, stretches, length, dna, indexes)


def _plan_tracks(
    name: str,
    tracks: Tracks,
    leading: tuple[int, ...],
    sides: list[_Side],
    files: dict[str, InputFile],
) -> Output:
    length, rest = divmod(sides[0].length + 2 * tracks.flank, tracks.resolution)
    if rest:
        raise ShapeError(
            f"its resolution, {tracks.resolution:,}, must divide the {sides[0].length:,} bp of a "
            f"window and its flanks of {tracks.flank:,}. Change the resolution or the flank."
        )
    partners = {a: b for pair in tracks.swap or () for a, b in (pair, pair[::-1])}
    stretches = [
        [
            _stretch(files[partners.get(n, n) if side.reverse else n], side, -tracks.flank)
            for n in tracks._for(side.sample)
        ]
        for side in sides
    ]
    shape = (len(stretches[0]), length)[:: -1 if tracks.channels_last else 1]
    return TracksOutput(name, leading, shape, tracks.dtype, stretches, length, tracks)


def _plan_contacts(
    contacts: Contacts,
    request: BatchRequest,
    plan: Plan,
    named: dict[str, Source],
    sources: dict[str, Source],
    limits: Limits,
) -> Plan:
    changes = dict(contacts._within(request))
    check_counts(limits, 1, len(changes["transform"] or []))
    if all(sources[sample].bins is source.bins for sample, source in named.items()):
        changes |= {"bins": request.bins, "edge": request.edge}
        return plan_batch(request.model_copy(update=changes), sources, limits)
    examples = _examples(request, plan, named)
    for sample, regions in examples:
        size = sources[sample].bins.resolution
        for region in regions:
            if size is None or region.start % size or region.end % size:
                raise ShapeError(
                    f"bins of {size} bp do not divide the window {region}. Align the windows to "
                    "the coarsest resolution."
                )
    if request.items:
        changes["items"] = [Item(sample=name, region=a, region2=b) for name, (a, b) in examples]
    else:
        changes["regions"] = [tuple(regions) for _, regions in examples]
    return plan_batch(request.model_copy(update=changes | {"edge": "pad"}), sources, limits)


def _stretch(file: InputFile, side: _Side, move: int) -> Stretch:
    name, length = (
        side.bins.chromosomes.names[side.chrom],
        side.bins.chromosomes.lengths[side.chrom],
    )
    own = file.chromosomes
    chrom = own.find(name)
    if chrom is None:
        raise UnknownChromosomeError(
            f"the {file} has no chromosome {name!r}. Leave it out of the regions. "
            + choices(own.names, name)
        )
    # A map that was cut to a locus ends with it, and does not know its chromosome's length.
    bins, excess = side.bins, own.lengths[chrom] - length
    first = bins.offsets[side.chrom]
    is_locus = bins.starts(side.chrom, first, first + 1).any() if excess > 0 else False
    if abs(excess) > _SAME_ASSEMBLY and not is_locus:
        raise IncompatibleSamplesError(
            f"sample {side.sample!r} and the {file} are on different assemblies: {name} is "
            f"{length:,} bp in one and {own.lengths[chrom]:,} bp in the other. Use files of one "
            "assembly."
        )
    return Stretch(file.name, file.version, own.names[chrom], side.start + move, side.reverse)


def _mismatch(bins: Bins, file: InputFile) -> str:
    """A warning that is the same for every batch, so that it is shown once."""
    if bins not in file.mismatches:
        own = {alias(name): length for name, length in file.chromosomes.sizes.items()}
        pairs = [(name, size, own.get(alias(name), size)) for name, size in bins.chromsizes.items()]
        differing = [(abs(a - b), name, a, b) for name, a, b in pairs if a != b]
        file.mismatches[bins] = ""
        if differing:
            _, name, in_map, in_file = max(differing)
            file.mismatches[bins] = (
                f"The map and the {file} differ in the length of {len(differing)} of their "
                f"chromosomes, most for {name}: {in_map:,} and {in_file:,} bp. Positions are taken "
                "as they are. Check that the two are of one assembly."
            )
    return file.mismatches[bins]
